"""What follows a fault: repair and blame, or an error with nothing delivered."""

import itertools

import numpy as np
import pytest

import madlinq as ml
from madlinq import sim
from madlinq.backend import blas
from madlinq.io.formats import npy
from madlinq.ops.dense.products import accumulate
from madlinq.ops.programs import matmul
from madlinq.sim.jobs import JOBS
from tests.sharing import Log

A = ml.random((6, 6), seed=0, tile=2)
B = ml.random((6, 2), seed=1, tile=2)
SLIP = sim.Fault("kernel_corruption", operation="gemm", error=1e-6)


def test_a_failed_step_redoes_nothing_else():
    clean, run = (sim.run(A @ B, 2, 0, faults, check="all") for faults in (None, SLIP))
    (fault,) = run.report.faults
    assert (fault.operation, fault.caught_by) == ("gemm", "step check")
    assert fault.node == run.injected[0].target
    assert fault.block in ("[0:2, 0:2]", "[2:4, 0:2]", "[4:6, 0:2]")
    assert run.result.tobytes() == clean.result.tobytes()
    assert run.report.steps_redone <= 3


def test_repair_redoes_only_the_forward_slice():
    """One tile of eight is found wrong after a second operation may have read it."""
    calls, flawed = Log(), Log()

    @ml.tile_op(dtype=float)
    def first(x):
        calls.append(("first", x[0, 0]))
        return x + (x[0, 0] == 5 and calls.count(calls[-1]) <= 2 * (calls[-1] in flawed))

    @ml.tile_op(dtype=float, check=lambda y, x: y == 2 * x)
    def second(x):
        calls.append(("second", x[0, 0]))
        return 2 * x

    x = second(first(ml.from_array(np.arange(0.0, 40, 5)[:, None], tile=1)))
    # Wrong twice running, it passes its own node's second look and is left to the audit.
    clean = sim.run(x, 3, threads=1, check="all")
    usual = {call: calls.count(call) for call in calls}
    calls.clear()
    flawed.append(("first", 5))
    run = sim.run(x, 3, threads=1, check="all")
    assert run.report.faults
    assert run.result.tobytes() == clean.result.tobytes()
    assert {call[1] for call in calls if calls.count(call) != usual.get(call)} <= {5, 6}


def test_counted_corruptions_are_repaired():
    x = A @ B
    runs = [sim.run(x, 2, seed, sim.Faults(corruptions=1), check="all") for seed in range(2)]
    assert any(run.report.faults for run in runs)
    for run in runs:
        np.testing.assert_allclose(run.result, x.compute(), rtol=1e-12)


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("job", ["factor", "product", "user"])
def test_a_node_that_is_always_wrong_is_named(job, repeats):
    x = JOBS[job](False)
    fault = sim.Fault("wrong_node", target="node-2", repeats=repeats)
    run = sim.run(x, 3, 0, fault, threads=1, check="all")
    assert run.result.tobytes() == x.compute().tobytes()
    assert {fault.node for fault in run.report.faults} - {""} == {"node-2"}


def test_a_wrong_input_is_not_taken_for_an_indefinite_matrix():
    x = JOBS["factor"](False)
    fault = sim.Fault("wrong_node", target="node-1", repeats=True, error=-50)
    for seed in range(3):
        run = sim.run(x, 3, seed, fault, threads=1, check="all")
        assert run.result.tobytes() == x.compute().tobytes()


def test_a_fault_can_be_raised_rather_than_repaired():
    with pytest.raises(ml.FaultDetected, match=r"result of gemm was wrong at \[.*\] on node-\d"):
        sim.run(A @ B, 2, 0, SLIP, check="all", on_fault="raise")


def wrong_kernel(monkeypatch):
    right = blas.gemm

    def gemm(alpha, a, b, beta, c):
        right(alpha, a, b, beta, c)
        c[0, 0] += 1e-6

    monkeypatch.setattr(blas, "gemm", gemm)
    return "gemm"


def wrong_program(monkeypatch):
    """It skips one update of the nine."""
    count = itertools.count()

    def skipping(a, b, c):
        return c if next(count) % 9 == 4 else accumulate(a, b, c)

    monkeypatch.setattr(matmul, "accumulate", skipping)
    return "matmul"


@pytest.mark.parametrize("plant", [wrong_kernel, wrong_program])
def test_a_bug_delivers_persists_and_writes_nothing(client, monkeypatch, tmp_path, plant):
    x, path = A @ B, tmp_path / "x.npy"
    path.write_bytes(b"old")
    with monkeypatch.context() as patch:
        name = plant(patch)
        for act in (x.compute, x.persist, lambda **options: x.write(path, **options)):
            with pytest.raises(ml.FaultDetected, match=f"^{name} .* nothing is delivered"):
                act(check="all")
    assert [(file, file.read_bytes()) for file in tmp_path.iterdir()] == [(path, b"old")]
    np.testing.assert_allclose(x.compute(check=0), A.compute() @ B.compute())


def test_a_block_written_wrongly_is_written_again(client, monkeypatch, tmp_path):
    op, slips = npy.write_npy, [1.0]
    right = op.kernel
    monkeypatch.setattr(
        op, "kernel", lambda x, **to: right(x + (slips.pop() if slips else 0), **to)
    )
    with pytest.warns(RuntimeWarning, match="repaired a fault"):
        A.write(tmp_path / "A.npy", check="all")
    np.testing.assert_array_equal(np.load(tmp_path / "A.npy"), A.compute())


def test_a_users_check_has_a_slip_repaired_and_a_bug_refused(client):
    slips = Log([1.0])

    @ml.tile_op(dtype=float, check=lambda root, x, bias: np.allclose(root**2, x))
    def root(x, bias):
        return np.sqrt(x) + bias + (slips.pop() if slips else 0)

    job = client.submit(root(B, 0), check="all")
    with pytest.warns(RuntimeWarning, match="result of root was wrong"):
        np.testing.assert_array_equal(job.result(), np.sqrt(B.compute()))
    assert [fault.caught_by for fault in job.report.faults] == ["step check"]
    with pytest.raises(ml.FaultDetected, match=r"^root "):
        root(B, 0.1).compute(check="all")


@pytest.mark.parametrize("nodes", [1, 2, 3])
@pytest.mark.parametrize("check", [2.0, "all"])
def test_an_operation_that_never_repeats_is_no_fault(nodes, check):
    count = itertools.count()

    @ml.tile_op(dtype=float)
    def stamp(x):
        return x + next(count)

    report = sim.run(stamp(A), nodes, check=check, on_fault="raise").report
    assert next(count) > 9
    assert report.unchecked["stamp"] == 1
