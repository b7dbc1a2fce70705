"""The protocol passes, its seeded bugs do not, and TLC agrees on both. The README has the cases."""

import os
import re
import sys
from pathlib import Path

import pytest

import madlinq as ml
from madlinq import fgp, sim
from specs import tlc
from specs.__main__ import parse
from specs.bugs import BUGS, seeded
from specs.check import check
from specs.model import GLOBAL_ACTIONS, NODE_ACTIONS

JAR = os.environ.get("TLA2TOOLS_JAR")
needs_tlc = pytest.mark.skipif(not JAR, reason="TLA2TOOLS_JAR is not set")

README = tlc.SPEC.with_name("README.md").read_text()
COUNTS = re.findall(r"^\| `([A-Z][^`]*)` \| ([\d,]+) \|", README, re.M)
CAUGHT = re.findall(r"^\| `([a-z-]+)` \|.*\| `(\w+)` \| `([^`]+)` \| (\d+) \|$", README, re.M)


def constants(arguments):
    return parse(arguments.split())[0]


def case(arguments, count):
    states = int(count.replace(",", ""))
    marks = [pytest.mark.soak, pytest.mark.timeout(600)] if states > 5_000 else []
    return pytest.param(arguments, states, marks=marks, id=arguments)


@pytest.mark.parametrize(("arguments", "states"), [case(*row) for row in COUNTS])
def test_the_protocol_is_safe_and_ends(arguments, states):
    outcome = check(constants(arguments))
    assert outcome.counterexample is None
    assert outcome.states == states


def test_every_action_is_taken():
    runs = ["Pair --crashes 1 --slow-orders", "One --audit A --faults 1"]
    taken = {name.partition("(")[0] for run in runs for name in check(constants(run)).taken}
    assert taken == {*GLOBAL_ACTIONS, *NODE_ACTIONS}


@pytest.mark.parametrize(("bug", "invariant", "arguments", "actions"), CAUGHT)
def test_a_seeded_bug_is_caught(bug, invariant, arguments, actions):
    with seeded(bug):
        counterexample = check(constants(arguments), [invariant]).counterexample
    assert counterexample.violates == invariant
    assert len(counterexample.trace) - 1 == int(actions)


def test_the_readme_lists_every_seeded_bug_and_some_counts():
    assert {bug for bug, *_ in CAUGHT} == set(BUGS)
    assert COUNTS


@pytest.mark.parametrize("invariant", ["NoStepOutsideFuture", "NoRedoWithoutFailure"])
def test_a_future_that_ignores_out_breaks_more_than_its_equation(invariant):
    with seeded("drop-out"):
        assert check(constants("Chain"), [invariant]).counterexample.violates == invariant


def test_stale_reports_can_keep_the_scheduler_condemning():
    with seeded("ignore-generations"):
        found = check(constants("One --audit A --faults 1"), ["NoEndlessCondemning"])
    assert found.counterexample.violates == "NoEndlessCondemning"


@pytest.mark.soak
def test_two_faulty_nodes_of_two_can_have_a_wrong_result_delivered():
    found = check(constants("One --audit A --faults 3 --faulty 2"))
    assert found.counterexample.violates == "NoWrongResult"


def test_a_node_that_asks_for_nothing_deadlocks(monkeypatch):
    monkeypatch.setattr(fgp, "need", lambda dep_future, in_: 0)
    counterexample = check(constants("Pair"), []).counterexample
    assert (counterexample.violates, counterexample.loop) == ("Termination", [])


def test_freeing_what_is_needed_can_redo_work_for_ever():
    with seeded("free-needed"):
        counterexample = check(constants("Pair --nodes 1"), []).counterexample
    assert counterexample.violates == "Termination"
    assert {"Run(1)", "Free"} <= {action for action, _ in counterexample.loop}


def test_the_actors_call_every_function_that_a_bug_replaces():
    A, called = ml.random((4, 4), seed=0, tile=2), set()
    liar = sim.Fault("wrong_node", target="node-1", repeats=True)
    faults = sim.Faults(chosen=[liar, sim.Fault("crash", operation="gemm", silent=False)])
    sys.setprofile(lambda frame, event, _: called.add(frame.f_code))
    try:
        sim.run(ml.linalg.qr(A @ A), 4, 0, faults, threads=1, invariants=False, check="all")
    finally:
        sys.setprofile(None)
    assert [bug for bug, (function, _) in BUGS.items() if function.__code__ not in called] == []


@needs_tlc
@pytest.mark.soak
@pytest.mark.timeout(600)
@pytest.mark.parametrize(("arguments", "states"), [case(*row) for row in COUNTS])
def test_tlc_finds_as_many_states(arguments, states):
    assert tlc.distinct_states(constants(arguments), Path(JAR)) == states


@needs_tlc
@pytest.mark.soak
@pytest.mark.parametrize(
    ("bug", "right", "wrong"),
    [
        ("drop-in", "== depFuture \\ in", "== depFuture"),
        ("drop-out", "(childrenNeed \\cap all) \\ out", "childrenNeed \\cap all"),
        ("free-needed", "== out \\ childrenNeed", "== out"),
        ("overwrite-early", "== mine \\ othersNeed", "== mine"),
        ("ignore-generations", "== generation = current", "== TRUE"),
        ("spare-readers", "Condemned(S \\cup more)", "S"),
        ("trust-primary", "IF Prevails(runs, Len(runs) - 1, distrusted)", "IF TRUE"),
        ("forget-lost-audits", "   == blocks\n", " == {}\n"),
    ],
)
def test_tlc_catches_the_seeded_bugs(bug, right, wrong, tmp_path):
    text, spec = tlc.SPEC.read_text(), tmp_path / "seeded.tla"
    assert text.count(right) == 1
    spec.write_text(text.replace(right, wrong))
    (arguments,) = (row[2] for row in CAUGHT if row[0] == bug)
    with seeded(bug):
        invariant = check(constants(arguments)).counterexample.violates
    with pytest.raises(tlc.TlcError, match=f"Invariant {invariant} is violated"):
        tlc.distinct_states(constants(arguments), Path(JAR), spec)
