import tracemalloc
from functools import partial

import numpy as np
import pytest

import madlinq as ml
from madlinq import sim
from madlinq.sim.bandwidth import Fabric
from madlinq.sim.clock import Clock

PAPER = sim.Hardware()
BLOCK_BYTES = 8 * 2048**2


def cholesky(tiles=4, nodes=4, hardware=PAPER, **options):
    A = ml.ones((4096 * tiles,) * 2, tile=4096, block=2048)
    x = ml.linalg.cholesky(A, check_finite=False)
    return sim.run(x, nodes, hardware=hardware, inputs=A, **{"check": 0, **options})


def arrivals(*transfers):
    """When each (from, to, bytes) ends, on links of one byte a second."""
    clock, ended = Clock(), {}
    fabric = Fabric(clock, 1.0)

    def note(number):
        ended[number] = clock.now_s

    for number, (source, sink, nbytes) in enumerate(transfers):
        fabric.carry((source, sink), (source, sink), nbytes, partial(note, number))
    while len(ended) < len(transfers):
        clock.step()
    return [ended[number] for number in range(len(transfers))]


@pytest.mark.parametrize(
    ("transfers", "expected_s"),
    [
        ([("a", "b", 6), ("b", "a", 6)], [6, 6]),
        ([("a", "b", 6), ("a", "b", 2)], [6, 8]),
        ([("a", "b", 6), ("a", "c", 2)], [8, 4]),
        ([("a", "c", 6), ("b", "c", 6)], [12, 12]),
        # `d` holds `a` to a third of its link, so the rest of that goes to `e`.
        ([("a", "d", 4), ("b", "d", 4), ("c", "d", 4), ("a", "e", 4)], [12, 12, 12, 6]),
    ],
)
def test_links_are_full_duplex_and_shared_fairly(transfers, expected_s):
    assert arrivals(*transfers) == pytest.approx(expected_s)


def test_one_core_takes_the_flops_over_its_rate():
    run = cholesky(nodes=1, threads=1, hardware=sim.Hardware(gflops=5))
    assert run.seconds == pytest.approx(16384**3 / 3 / 5e9, rel=0.01)
    assert run.utilisation.mean() == pytest.approx(1, abs=0.01)
    assert run.report.bytes_sent == 0


def test_the_series_add_up_to_the_work_and_the_bytes():
    run = cholesky(threads=2)
    busy_s = run.utilisation.mean() * run.seconds * 8
    assert busy_s == pytest.approx(16384**3 / 3 / 9e9, rel=0.01)
    assert run.traffic_bytes_s.mean() * run.seconds == pytest.approx(run.report.bytes_sent)
    assert 0 < run.traffic_bytes_s.max() <= 4 * 125e6 * (1 + 1e-9)
    assert 0 < run.times_s[0] < run.times_s[-1] < run.seconds


@pytest.mark.parametrize("worse", [{"gbit": 0.1}, {"event_s": 0.5}, {"latency_s": 0.5}])
def test_worse_hardware_is_slower(worse):
    assert cholesky(hardware=sim.Hardware(**worse)).seconds > 1.2 * cholesky().seconds


def test_pipelining_gains_on_a_wide_cluster():
    assert cholesky(6, 8, pipelined=False).seconds > 1.15 * cholesky(6, 8).seconds


def test_a_popular_tile_spreads_by_a_tree():
    A, B = (ml.ones((4096, 4096 * tiles), tile=4096, block=2048) for tiles in (1, 16))
    run = sim.run(A @ B, 16, hardware=sim.Hardware(gflops=1e4), inputs=(A, B), check=0)
    tile_bytes = 4 * BLOCK_BYTES
    assert run.report.bytes_sent >= 14 * tile_bytes
    assert run.seconds < 8 * tile_bytes / 125e6


def test_the_same_seed_gives_the_same_run():
    first, second = cholesky(seed=3), cholesky(seed=3)
    assert (first.seconds, first.events) == (second.seconds, second.events)


def test_inputs_are_made_before_the_clock_starts():
    A = ml.random((8192, 8192), seed=0, tile=4096, block=2048)
    given, made = (sim.run(A.T @ A, hardware=PAPER, inputs=x, check=0) for x in (A, ()))
    assert made.report.steps - given.report.steps == 16


def test_no_block_takes_memory_though_it_is_checked_sent_and_spilled():
    tracemalloc.start()
    try:
        run = cholesky(3, 2, memory=8 * BLOCK_BYTES, check="all")
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert run.report.bytes_sent and run.report.bytes_spilled and run.report.check_cost
    assert peak_bytes < BLOCK_BYTES / 2


def test_spilling_goes_at_the_rate_of_the_disks():
    run = cholesky(3, 1, sim.Hardware(disk_mb_s=2), memory=8 * BLOCK_BYTES)
    assert run.seconds > run.report.bytes_spilled / (2 * 2e6) > cholesky(3, 1).seconds


def test_machines_can_go_and_come_back():
    crash = partial(sim.Fault, "crash", time_s=10, duration_s=15, restart=True, silent=True)
    run = cholesky(faults=sim.Faults(chosen=[crash(target="node-1"), crash(target="node-2")]))
    assert [fault.time_s for fault in run.injected] == pytest.approx([10, 10])
    assert run.report.steps_redone > 0
    assert run.utilisation[(run.times_s > 11) & (run.times_s < 25)].max() <= 0.5 + 1e-9
    assert run.utilisation[run.times_s > 25].max() > 0.5


@pytest.mark.parametrize("seed", range(3))
def test_a_job_ends_under_a_mix_of_faults(seed):
    sorts = ("crashes", "hangs", "partitions", "slow_links", "broken_connections", "leaves")
    faults = sim.Faults(scheduler_restarts=1, disk_faults=2, **dict.fromkeys(sorts, 1))
    run = cholesky(3, seed=seed, faults=faults, memory=10 * BLOCK_BYTES)
    assert len(run.injected) >= 7
    assert run.report.steps >= cholesky(3).report.steps


def test_an_uploaded_input_crosses_the_link_of_the_client():
    A = ml.from_array(np.ones((64, 64)), tile=32)
    run = sim.run(A + 1, hardware=sim.Hardware(gbit=1e-4), check=0)
    assert run.seconds >= 64 * 64 * 64 / 1e5


def test_what_has_no_cost_without_data_is_refused():
    A = ml.ones((8, 8))
    with pytest.raises(ValueError, match="is sparse"):
        sim.run(ml.random((8, 8), density=0.1), hardware=PAPER)
    with pytest.raises(ValueError, match="kernel_corruption needs data"):
        sim.run(A, hardware=PAPER, faults=sim.Fault("kernel_corruption"))
    with pytest.raises(ValueError, match="no part of the job"):
        sim.run(A, hardware=PAPER, inputs=ml.eye(8))
    with pytest.raises(ValueError, match="needs hardware="):
        sim.run(A, inputs=A)
    with pytest.raises(TypeError, match="must be a Hardware"):
        sim.run(A, hardware=9)
    with pytest.raises(ValueError, match="gbit must be"):
        sim.Hardware(gbit=0)
