"""What a user's function keeps from the moment of the call."""

import dataclasses
from functools import partial
from types import SimpleNamespace

import cloudpickle
import numpy as np
import pytest

import madlinq as ml
from madlinq.matrix.binding import bound
from tests.strategies import assert_same

RATE = 1.0
CALLS = 0
TABLE = None


def scaled(x):
    return x * RATE


def through_a_helper(x):
    return scaled(x)


def plain(i):
    return np.sqrt(i)


def fill_table():
    global TABLE
    TABLE = 7.0


@pytest.fixture
def rates(monkeypatch):
    return (monkeypatch.setitem(globals(), "RATE", rate) for rate in (2.0, 3.0, 5.0))


def as_program(op, **declared):
    @ml.program(**declared)
    def each(A):
        for i, j in A.indices():
            A[i, j] = op(A[i, j])
        return A

    return each


@pytest.mark.parametrize(
    "step",
    [
        ml.tile_op(scaled),
        ml.tile_op(through_a_helper),
        ml.tile_op(partial(scaled)),
        as_program(scaled),
        as_program(ml.tile_op(scaled)),
        as_program(ml.tile_op(scaled), out=(3,)),
        lambda X: ml.tile_op(lambda x, f: f(x))(X, scaled),
        lambda X: X * ml.from_function(lambda i: through_a_helper(1), 3),
    ],
)
def test_globals_are_bound_at_the_call(step, rates):
    X = ml.ones(3, tile=2)
    for _ in rates:
        X = step(X)
    assert_same(X, np.full(3, 30.0))


def test_closure_variables_are_bound_at_the_call():
    @ml.program
    def count(A):
        for _ in range(k):
            A[0] = A[0] + 1
        return A

    results = []
    for k in range(3):
        results.append(count(ml.from_function(lambda i: 10 * k, 1)))  # noqa: B023
    assert [x[0] for x in ml.compute(results)] == [0, 11, 22]


def test_a_name_may_change_within_a_program():
    @ml.program
    def descend(A, rates):
        step = ml.tile_op(lambda x: x * rate)
        for rate in rates:  # noqa: B007
            for i in range(A.grid[0]):
                A[i] = step(A[i])
        return A

    X = descend(ml.ones(8, tile=1), [2.0] * 2 + [3.0, 5.0])
    assert_same(X, np.full(8, 60.0))
    # Equal rates share an operation, also where pickle has made two objects of one.
    recipe = cloudpickle.loads(cloudpickle.dumps(X._expr.stage.body))
    assert len(recipe.expand().templates) == 3


def test_what_is_shared_assigned_or_not_yet_bound_stays_live(monkeypatch):
    monkeypatch.setitem(globals(), "CALLS", 0)
    monkeypatch.setitem(globals(), "TABLE", None)
    seen, calls = [], 0

    def count(i):
        global CALLS
        nonlocal calls
        CALLS, calls = CALLS + 1, calls + 1
        seen.append(i)
        return later

    def look_up(i):
        fill_table()
        return TABLE

    X = ml.from_function(count, 1) + ml.from_function(look_up, 1)
    X = X + ml.from_function(lambda i: LATER, 1)  # noqa: F821
    later = 10
    monkeypatch.setitem(globals(), "LATER", 100)
    assert X.compute(check=0) == [117]
    assert (CALLS, calls, len(seen)) == (1, 1, 1)


def test_an_importable_function_is_copied_only_if_it_reads_data(rates):
    assert bound(plain) is plain and bound(np.ones) is np.ones
    copies = [bound(through_a_helper) for _ in rates]
    assert [f(1) for f in cloudpickle.loads(cloudpickle.dumps(copies))] == [2, 3, 5]


@dataclasses.dataclass
class Settings:
    scale: float


@pytest.mark.parametrize("record", [Settings, SimpleNamespace])
def test_records_are_copied_at_the_call(record):
    op = ml.tile_op(lambda x, settings: x * settings.scale)

    @ml.program
    def ramp(A, settings):
        for i in range(A.grid[0]):
            settings.scale += 1
            A[i] = op(A[i], settings)
        return A

    settings = record(scale=2.0)
    X, Y = op(ml.ones(2), settings), ramp(ml.ones(2, tile=1), settings)
    settings.scale = 9.0
    assert_same(X, [2.0, 2.0])
    assert_same(Y, [3.0, 4.0])
