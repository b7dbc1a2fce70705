"""Faults at chosen points, as a user injects them."""

import re

import numpy as np
import pytest
from typer.testing import CliRunner

import madlinq as ml
from madlinq import sim
from madlinq.cli.app import app
from madlinq.sim.sweep import run_seed

A = ml.random((6, 6), seed=0, tile=4, block=2)
X = A @ A


@pytest.fixture(scope="module")
def clean():
    return sim.run(X)


@pytest.mark.parametrize(
    "kind",
    [
        *("crash", "engine_crash", "hang", "engine_hang", "busy_engine", "partition", "slow_link"),
        *("broken_connection", "scheduler_restart", "join", "leave", "wire_corruption"),
    ],
)
def test_each_fault_takes_effect_and_is_survived(kind, clean):
    run = sim.run(X, faults=sim.Fault(kind, progress=0.3, duration_s=8))
    assert [fault.kind for fault in run.injected] == [kind]
    assert run.trace != clean.trace
    assert run.result.tobytes() == clean.result.tobytes()


def test_points():
    assert sim.run(X, faults=sim.Fault("join", event=77)).injected[0].event == 77
    assert sim.run(X, faults=sim.Fault("join", time_s=0.25)).injected[0].time_s == 0.25
    early, late = (sim.run(X, faults=sim.Fault("join", progress=p)) for p in (0.1, 0.8))
    assert early.injected[0].event < late.injected[0].event
    assert sim.run(X, faults=sim.Fault("crash", operation="gemm")).injected
    assert not sim.run(X, faults=sim.Fault("crash", operation="potrf")).injected


def test_a_job_waits_out_the_loss_of_every_node(clean):
    run = sim.run(X, faults=sim.Fault("crash", progress=0.5, target="all", duration_s=100))
    assert len(run.injected) == 4
    assert run.report.seconds > 100
    assert run.result.tobytes() == clean.result.tobytes()


def test_a_node_that_leaves_costs_no_step():
    L = ml.linalg.cholesky(A @ A.T + ml.eye(6, tile=4, block=2))
    for seed in range(24):
        leave = sim.Fault("leave", progress=0.1 + seed % 8 / 10)
        run = sim.run(L, 2 + seed % 2, seed, leave, threads=1, invariants=False)
        assert run.injected and not run.report.steps_redone, seed


def test_a_busy_engine_is_waited_for_and_a_stopped_one_is_not():
    busy, stopped = (
        sim.run(X, faults=sim.Fault(kind, operation="gemm", duration_s=40)).report.seconds
        for kind in ("busy_engine", "engine_hang")
    )
    assert stopped < 10 < 40 < busy


@pytest.mark.parametrize(
    "fault",
    [
        sim.Fault("kernel_corruption", operation="gemm", error=0.5),
        sim.Fault("kernel_corruption", operation="gemm", bit=51),
        sim.Fault("memory_corruption", operation="gemm", error=0.5),
        sim.Fault("wrong_node", target="node-2"),
        sim.Fault("kernel_bug", operation="gemm"),
    ],
    ids=repr,
)
def test_without_checks_a_corruption_reaches_the_result(fault, clean):
    run = sim.run(X, faults=fault, check=0)
    assert {injected.kind for injected in run.injected} == {fault.kind}
    assert not np.allclose(run.result, clean.result)


def test_an_error_has_the_size_asked_for():
    x = ml.random((2, 2), seed=0)
    fault = sim.Fault("kernel_corruption", error=1e-6)
    right, wrong = sim.run(x).result, sim.run(x, faults=fault, check=0).result
    assert abs(wrong - right).sum() == pytest.approx(1e-6 * right.max())


def test_a_jobs_own_error_is_raised_as_it_is():
    with pytest.raises(np.linalg.LinAlgError):
        sim.run(ml.linalg.cholesky(-ml.eye(4, tile=2)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sim.Fault("flood"), "no fault 'flood'"),
        (lambda: sim.Fault("crash", event=1, time_s=1), "only one of"),
        (lambda: sim.Fault("crash", progress=50), "progress must be"),
        (lambda: sim.Fault("kernel_bug"), "needs the operation"),
        (lambda: sim.Faults(crashes=-1), "crashes must be"),
        (lambda: sim.run(X, nodes=0), "nodes must be"),
        (lambda: sim.run(X, faults=sim.Fault("crash", target="node1")), "no machine 'node1'"),
        (lambda: sim.run(X, faults=sim.Fault("crash", target="client")), "cannot strike"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_the_command_reruns_a_seed_of_the_sweep():
    result = CliRunner().invoke(app, ["simulate", "--seed", "5"])
    assert result.exit_code == 0
    assert run_seed(5).trace in result.output


def test_the_command_fails_on_a_broken_product_and_on_an_unknown_job(monkeypatch):
    assert CliRunner().invoke(app, ["simulate", "--job", "lu"]).exit_code == 2
    monkeypatch.setattr("madlinq.node.store.Store.unreserve", lambda self, nbytes: None)
    result = CliRunner().invoke(app, ["simulate", "--seeds", "2", "--crashes", "1"])
    assert result.exit_code == 1
    assert re.search(r"seed 1 \(\w+\): memory accounting", result.output)
