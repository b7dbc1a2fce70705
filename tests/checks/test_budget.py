"""What a budget buys, and what the report says of it."""

import numpy as np
import pytest

import madlinq as ml
from madlinq import sim
from madlinq.checks import steps
from madlinq.node.check_policy import Inspector
from madlinq.node.steps import Compute
from madlinq.sim.machines import Size
from madlinq.sim.simulation import Simulation
from madlinq.sim.timing import Timing

A = ml.random((8, 8), seed=0, tile=4, block=2)


def test_no_budget_costs_nothing():
    simulation, tasks = Simulation(A @ (A + 1), Size(2, 2, 1 << 20), 0, (), {"check": 0}), []
    simulation.observers.append(lambda _, event, __: tasks.append(getattr(event, "task", None)))
    report = simulation.run().report
    kernels = [task for task in tasks if isinstance(task, Compute)]
    assert len(kernels) == report.steps
    assert all(task.care is None for task in kernels)
    assert (report.check_cost, report.check_coverage) == (0, 0)
    assert report.unchecked["matmul"] == 1


def test_more_budget_buys_more_coverage_and_is_kept_to():
    x = np.sin(ml.random((32, 32), seed=0, tile=16, block=2))
    budgets = (0.05, 0.2, 0.5)
    reports = [sim.run(x, 1, check=budget, invariants=False).report for budget in budgets]
    for budget, report in zip(budgets, reports, strict=True):
        assert budget / 2 < report.check_cost < budget * 1.2
        assert budget / 2 < report.check_coverage < budget * 1.5


def test_the_budget_adapts_to_what_checks_turn_out_to_cost(monkeypatch):
    x = np.sin(ml.random((32, 32), seed=0, tile=16, block=2))
    usual = sim.run(x, 1, check=0.3, invariants=False).report
    monkeypatch.setattr("madlinq.sim.timing.estimate", lambda step: 3 * steps.estimate(step))
    dear = sim.run(x, 1, check=0.3, invariants=False).report
    assert dear.check_cost < 0.3 * 1.2
    assert dear.check_coverage < usual.check_coverage / 2


def test_idle_threads_buy_coverage_that_the_budget_cannot():
    X, Y = (ml.from_array(np.full((n, 500), 2.0), 1000, 500) for n in (1000, 500))
    busy, idle = (
        [sim.run(X @ Y, 1, seed, threads=threads, check=1e-6).report for seed in range(4)]
        for threads in (1, 8)
    )
    assert max(report.check_coverage for report in busy) < 0.01
    # Nothing waits for such an audit, so it counts only where it ends in time.
    assert max(report.check_coverage for report in idle) > 0.7
    assert max(report.check_cost for report in idle) < 0.02


def test_a_sample_of_a_users_operation_is_run_again_on_another_node():
    @ml.tile_op
    def halve(x):
        return x / 2

    x = halve(ml.random((60, 2), seed=0, tile=2))
    fault = sim.Fault("wrong_node", target="node-2", repeats=True)
    assert 0 < sim.run(x, 3, check=1.0).report.check_coverage < 0.5
    run = sim.run(x, 3, 0, fault, check=2.0)
    assert {(fault.node, fault.caught_by) for fault in run.report.faults} == {("node-2", "audit")}
    np.testing.assert_array_equal(run.result, x.compute())


@pytest.mark.parametrize("odd", [np.nan, np.inf])
def test_a_product_of_input_that_is_not_finite_is_reported_as_unchecked(client, odd):
    array = np.ones((8, 8))
    array[1, 2] = odd
    job = client.submit(ml.from_array(array, tile=4) @ A, check="all")
    assert not np.isfinite(job.result()[1]).any()
    assert not job.report.faults
    assert job.report.unchecked == {"matmul": pytest.approx(0.5)}


def test_a_short_sparse_job_keeps_to_its_budget():
    S = ml.random((16, 16), seed=0, density=0.1, tile=8)
    for seed in range(3):
        assert sim.run(S @ S, 1, seed, check=0.05, invariants=False).report.check_cost < 0.05


def test_sparse_steps_count_by_their_time(monkeypatch):
    """Both strips have one area, but only the first, which takes nine times as long, is checked."""

    def is_first(vertex):
        return vertex.order.outputs[0].tile == 0

    monkeypatch.setattr(Inspector, "_pays_its_way", lambda self, vertex, *_: is_first(vertex))
    monkeypatch.setattr(Inspector, "_foresee", lambda *_: None)
    monkeypatch.setattr(
        Timing,
        "task_s",
        lambda self, task: (
            0.9 if isinstance(task, Compute) and is_first(task.admission.vertex) else 0.1
        ),
    )
    A = ml.random((8, 4), seed=0, density=0.5, tile=4)
    B = ml.random((4, 4), seed=1, density=0.5, tile=4)
    assert sim.run(A @ B).report.unchecked["matmul"] == pytest.approx(0.1)
