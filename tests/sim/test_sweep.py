"""Whatever the faults, the result has the bits of a run without them."""

import itertools
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import madlinq as ml
from madlinq import sim
from madlinq.sim.jobs import JOBS
from madlinq.sim.sweep import SweepCase, run_seed


def sweep(seeds):
    failures, struck = [], 0
    for seed in seeds:
        try:
            struck += bool(run_seed(seed).injected)
        except sim.SimulationError as error:
            failures.append(f"madlinq simulate --seed {seed}: {str(error).splitlines()[0]}")
    assert not failures, "\n".join(failures)
    assert struck > 0.7 * len(seeds)


@pytest.mark.parametrize("first", range(0, 300, 10))
def test_seeds(first):
    sweep(range(first, first + 10))


@pytest.mark.soak
@pytest.mark.parametrize("first", range(0, 100_000, 500))
def test_many_seeds(first):
    sweep(range(first, first + 500))


@pytest.mark.parametrize("job", ["cholesky", "iterating", "user", "sparse", "pagerank", "cached"])
def test_a_simulated_result_is_the_real_one(job):
    x = JOBS[job](True)
    x = x if isinstance(x, tuple) else (x,)
    for simulated, real in zip(sim.run(x).result, ml.compute(*x), strict=True):
        np.testing.assert_array_equal(simulated, real)


QUICK = ("sorting", "assignment", "mixed_cholesky", "multifrontal", "cg")


@pytest.mark.parametrize(
    "job", [job if job in QUICK else pytest.param(job, marks=pytest.mark.soak) for job in JOBS]
)
def test_each_job_is_right_and_survives_a_crash(job):
    case = SweepCase(job, uploaded=True, pipelined=True, tight=False, nodes=2, threads=1)
    run_seed(0, case, sim.Faults(crashes=1))


def test_a_result_that_is_not_numpys_fails(monkeypatch):
    wrong = replace(JOBS["product"], reference=lambda A, B: (A @ B).sum(axis=1) + 1e-5)
    monkeypatch.setitem(JOBS, "wrong", wrong)
    with pytest.raises(sim.SimulationError, match="but NumPy's is"):
        run_seed(0, SweepCase.random(0)._replace(job="wrong"))


def test_tight_memory_spills_and_meets_disk_faults():
    case = SweepCase("cholesky", uploaded=False, pipelined=True, tight=True, nodes=2, threads=1)
    runs = [run_seed(seed, case, sim.Faults(disk_faults=3)) for seed in range(3)]
    assert all(run.report.bytes_spilled for run in runs)
    assert {f.kind for run in runs for f in run.injected} == {"damaged_spill", "deleted_spill"}


def test_the_same_seed_gives_the_same_trace_in_another_process():
    code = (
        "from madlinq.sim.sweep import run_seed\n"
        "print(*[run_seed(seed).trace for seed in reversed(range(2))][::-1])"
    )
    environment = {**os.environ, "PYTHONHASHSEED": "12345"}
    there = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    here = [run_seed(seed).trace for seed in range(2)]
    assert there.split() == here
    assert len(set(here)) == len(here)


@pytest.mark.parametrize("kind", ["crash", pytest.param("engine_crash", marks=pytest.mark.soak)])
@pytest.mark.parametrize("first", range(7))
def test_a_crash_at_every_event(kind, first):
    A = ml.from_array([[4.0, 1.0], [1.0, 3.0]], tile=1)
    x = ml.linalg.cholesky(A)
    clean = sim.run(x, nodes=2, threads=1)
    redone = 0
    for event, node in itertools.product(range(first, clean.events, 7), ("node-1", "node-2")):
        run = sim.run(x, 2, 0, sim.Fault(kind, event=event, target=node, duration_s=0.2), threads=1)
        assert [fault.event for fault in run.injected] == [event]
        assert run.result.tobytes() == clean.result.tobytes(), event
        redone += run.report.steps_redone
    assert redone


def test_a_seed_does_not_depend_on_the_cluster_that_its_job_last_met(monkeypatch):
    roomy = SweepCase("lsqr", uploaded=True, pipelined=False, tight=False, nodes=2, threads=1)
    monkeypatch.setitem(JOBS, "alone", JOBS["lsqr"])
    run_seed(0, roomy._replace(tight=True, nodes=1), sim.Faults())
    later, alone = (run_seed(0, roomy._replace(job=job), sim.Faults()) for job in ("lsqr", "alone"))
    assert later.trace == alone.trace
