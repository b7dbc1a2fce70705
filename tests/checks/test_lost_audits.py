"""With every check on, a block whose audit is cut short is made and audited again."""

import pytest

import madlinq as ml
from madlinq import sim
from madlinq.scheduler.faults import repair

X = ml.random((4, 4), seed=0, tile=4)


def run(x, *chosen, nodes=4):
    return sim.run(x, nodes, 0, sim.Faults(chosen=chosen), threads=1, check="all")


@pytest.fixture
def first_audit(monkeypatch):
    """The nodes of the primary and the replica, in a run of ``X`` with no fault."""
    audits, judge = [], repair.judge
    with monkeypatch.context() as patch:
        patch.setattr(repair, "judge", lambda state, a: audits.append(a) or judge(state, a))
        run(X)
    return audits[0].primary.node.name, audits[0].replica.node.name


def test_a_wrong_block_is_not_delivered_because_its_auditor_died(first_audit):
    liar = sim.Fault("wrong_node", target=first_audit[0], repeats=True)
    struck = run(X, liar).injected[0].event
    for event in range(struck - 9, struck + 9, 3):
        crash = sim.Fault("crash", target=first_audit[1], event=event, silent=False)
        assert run(X, liar, crash).result.tobytes() == X.compute().tobytes()


def test_a_wrong_block_is_not_delivered_because_its_auditor_slipped(first_audit):
    liar = sim.Fault("wrong_node", target=first_audit[0], repeats=True)
    slip = sim.Fault("kernel_corruption", target=first_audit[1], error=0.1)
    assert run(X, liar, slip).result.tobytes() == X.compute().tobytes()


@pytest.mark.parametrize("target", ["node-1", "node-2"])
def test_an_only_auditor_that_always_fails_does_not_hold_the_job_up(target):
    # With so many steps, the replica fails long before the primary ends.
    x = ml.random((12, 12), seed=0, tile=12, block=2)
    found = run(x, sim.Fault("wrong_node", target=target, repeats=False), nodes=2)
    assert found.result.tobytes() == x.compute().tobytes()
    assert {fault.node for fault in found.report.faults} == {target}
