"""The search, on state spaces small enough to judge by eye."""

from specs.explore import Action, explore


def action(name, moves, fair=True):
    return Action(name, lambda state: [b for a, b in moves if a == state], fair)


def run(*actions, **invariants):
    return explore(0, actions, invariants, lambda state: state == "done")


SPIN = action("spin", [(0, 1), (1, 0)])


def test_the_counterexample_is_a_shortest_one():
    walk = action("walk", [(n, n + 1) for n in range(9)])
    found = run(walk, action("jump", [(1, 8)]), Small=lambda state: state < 9).counterexample
    assert found.violates == "Small"
    assert found.trace == [("Init", 0), ("walk", 1), ("jump", 8), ("walk", 9)]


def test_a_cycle_that_starves_a_fair_action_is_no_counterexample():
    outcome = run(SPIN, action("exit", [(0, "done"), (1, "done")]))
    assert (outcome.states, outcome.counterexample) == (3, None)


def test_weak_fairness_does_not_force_an_action_that_comes_and_goes():
    found = run(SPIN, action("exit", [(0, "done")])).counterexample
    assert found.violates == "Termination"
    assert (found.trace, found.loop) == ([("Init", 0)], [("spin", 1), ("spin", 0)])


def test_the_loop_shown_is_itself_fair():
    detour = action("detour", [(0, 2), (1, 2), (2, 0)])
    found = run(action("spin", [(0, 1), (1, 0), (2, 1)]), detour).counterexample
    assert {name for name, _ in found.loop} == {"spin", "detour"}
    assert found.loop[-1][1] == found.trace[-1][1]


def test_an_unfair_action_is_no_way_out_of_a_deadlock():
    found = run(action("go", [(0, 1)]), action("exit", [(1, "done")], fair=False)).counterexample
    assert (found.violates, found.trace[-1], found.loop) == ("Termination", ("go", 1), [])


def test_a_move_that_changes_nothing_does_not_satisfy_fairness():
    assert run(action("try", [(0, 0), (0, "done")])).counterexample is None
