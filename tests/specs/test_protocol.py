"""The protocol passes, its seeded bugs do not, and TLC agrees on both."""

import os
import re
from pathlib import Path

import pytest

from madlinq import fgp
from specs import tlc
from specs.check import check
from specs.model import GLOBAL_ACTIONS, NODE_ACTIONS, Model
from specs.rules import BUGS, Rules
from specs.state import Constants

JAR = os.environ.get("TLA2TOOLS_JAR")
needs_tlc = pytest.mark.skipif(not JAR, reason="TLA2TOOLS_JAR is not set")


def documented():
    """The README's table of configurations, each with its count of states."""
    text = tlc.SPEC.with_name("README.md").read_text()
    rows = re.findall(r"^\| (\w+)((?: \| \d){4}) \| (yes|no) \| ([\d,]+) \|", text, re.M)
    assert rows
    for graph, numbers, slow, states in rows:
        constants = Constants(graph, *map(int, re.findall(r"\d", numbers)), slow == "yes")
        yield constants, int(states.replace(",", ""))


def case(constants, states):
    marks = [pytest.mark.soak, pytest.mark.timeout(600)] if states > 35_000 else []
    return pytest.param(constants, states, marks=marks, id="-".join(map(str, constants)))


@pytest.mark.parametrize(("constants", "states"), [case(*row) for row in documented()])
def test_the_protocol_is_safe_and_ends(constants, states):
    outcome = check(constants)
    assert outcome.counterexample is None
    assert outcome.states == states


def test_every_action_is_taken():
    runs = [Constants("Pair", MaxCrashes=1, SlowOrders=True), Constants("Pair", 1, MaxFaults=1)]
    taken = {name.partition("(")[0] for run in runs for name in check(run).taken}
    assert taken == {*GLOBAL_ACTIONS, *NODE_ACTIONS}


CAUGHT = [
    ("drop-in", Constants("Chain"), "NeedEquation", 5),
    ("drop-out", Constants("Chain"), "FutureEquation", 4),
    ("drop-out", Constants("Chain"), "NoStepOutsideFuture", 5),
    ("drop-out", Constants("Chain"), "NoRedoWithoutFailure", 5),
    ("free-early", Constants("Diamond"), "NoRedoWithoutFailure", 6),
    ("overwrite-early", Constants("Diamond"), "NoRedoWithoutFailure", 9),
    ("ignore-generations", Constants("Pair", MaxFaults=1), "NoWrongResult", 18),
    ("forget-lost-checks", Constants("Pair", MaxCrashes=1, MaxFaults=1), "NoWrongResult", 14),
]


@pytest.mark.parametrize(("bug", "constants", "invariant", "actions"), CAUGHT)
def test_a_seeded_bug_is_caught(bug, constants, invariant, actions):
    counterexample = check(constants, BUGS[bug], [invariant]).counterexample
    assert counterexample.violates == invariant
    assert len(counterexample.trace) - 1 == actions


# Too deep for a search from the start, so the order of the actions is given.
UNREPORTED_COPY_SPREADS = (
    "Place Run(1) Check(1) Receive(1) Place Run(1) Check(1) Receive(1) "  # a and c are on 1.
    "Place Fetch(2) Land(2) Report(2) Run(2) "  # 2 says that it has a, then overwrites it.
    "Crash(1) Notice(1) Place Miscompute(2) "  # 2 makes a again, wrongly.
    "Receive(2) Place Fetch(1) Land(1) Run(1) Check(1) Receive(1) "  # The old report names 2.
    "Crash(2) Notice(2) "  # Nobody knows that 2 owed a check.
    "Place Run(1) Finish(1) Check(1) Receive(1) Place Run(1) Check(1) Receive(1) Deliver"
)


@pytest.mark.parametrize(("rules", "wrong"), [(BUGS["serve-unreported"], True), (Rules(), False)])
def test_a_holder_must_serve_only_the_copy_it_reported(rules, wrong):
    model = Model(Constants("Diamond", MaxCrashes=2, MaxFaults=1), rules)
    actions = {action.name: action for action in model.Next()}
    states = {model.Init()}
    for name in UNREPORTED_COPY_SPREADS.split():
        states = {after for state in states for after in actions[name].successors(state)}
    assert any(state.result == "wrong" for state in states) == wrong


def test_every_seeded_bug_is_tried():
    assert {bug for bug, *_ in CAUGHT} | {"serve-unreported"} == set(BUGS)


def test_a_node_that_asks_for_nothing_deadlocks():
    rules = Rules(need=lambda dep_future, in_: 0)
    counterexample = check(Constants("Pair"), rules, []).counterexample
    assert counterexample.violates == "Termination"
    assert counterexample.loop == []


def test_freeing_early_can_redo_work_for_ever():
    counterexample = check(Constants("Pair", 1), BUGS["free-early"], []).counterexample
    assert counterexample.violates == "Termination"
    assert {"Run(1)", "Free"} <= {action for action, _ in counterexample.loop}


def test_the_rules_are_the_products_own():
    rules = Rules()
    assert (rules.need, rules.future) == (fgp.need, fgp.future)
    assert (rules.accepts, rules.overwritable) == (fgp.accepts, fgp.overwritable)


@needs_tlc
@pytest.mark.parametrize(
    "constants",
    [
        Constants("Pair", MaxCrashes=1, MaxReports=2, SlowOrders=True),
        pytest.param(Constants("Chain", MaxCrashes=1), marks=pytest.mark.soak),
        pytest.param(Constants("Fold", 1, MaxFaults=1), marks=pytest.mark.soak),
    ],
)
def test_tlc_finds_as_many_states(constants):
    assert tlc.distinct_states(constants, Path(JAR)) == check(constants).states


@needs_tlc
@pytest.mark.soak
@pytest.mark.parametrize(
    ("right", "wrong", "invariant"),
    [
        ("== depFuture \\ in", "== depFuture", "NeedEquation"),
        ("(childrenNeed \\cap all) \\ out", "childrenNeed \\cap all", "FutureEquation"),
        ("Freeable(Out, Closed)", "Freeable(Out, Declared)", "NoRedoWithoutFailure"),
        ("== generation >= current", "== TRUE", "NeedEquation"),
    ],
)
def test_tlc_catches_the_seeded_bugs(right, wrong, invariant, tmp_path):
    text = tlc.SPEC.read_text()
    assert text.count(right) == 1
    seeded = tmp_path / "seeded.tla"
    seeded.write_text(text.replace(right, wrong))
    with pytest.raises(tlc.TlcError, match=f"Invariant {invariant} is violated"):
        tlc.distinct_states(Constants("Pair", MaxFaults=1), Path(JAR), seeded)
