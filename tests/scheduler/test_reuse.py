"""Small stages that repeat are traced once or twice, and never mistaken for one another."""

import gc
import weakref

import numpy as np
import pytest

import madlinq as ml
from madlinq.client.driver import describe_stages
from madlinq.plan.program import Recipe
from madlinq.plan.stage import is_persisted, lineage

ARRAY = np.arange(36.0).reshape(6, 6)


@pytest.fixture
def traced(monkeypatch):
    names, expand = [], Recipe.expand
    monkeypatch.setattr(Recipe, "expand", lambda x: names.append(x.program.name) or expand(x))
    with ml.Client(threads=1):
        yield names


def test_a_repeated_stage_is_traced_twice_in_all(traced):
    for k in range(5):
        A = ml.from_array(ARRAY + k, tile=3)
        np.testing.assert_array_equal((A @ A).compute(), (ARRAY + k) @ (ARRAY + k))
    assert traced.count("matmul") == 2


def test_parameters_views_and_needs_tell_stages_apart(traced):
    for k in range(4):
        A, a = ml.from_array(ARRAY + k, tile=3), ARRAY + k
        for f in (
            lambda x: (x @ x)[:2],
            lambda x: x @ x,
            lambda x: x.T @ (x + 1),
            lambda x: x @ (x + 2),
            lambda x: x.sum(axis=0),
            lambda x: x.sum(axis=1),
        ):
            np.testing.assert_array_equal(f(A).compute(), f(a))


def test_a_users_data_is_not_kept_alive(traced):
    def run():
        table = ARRAY.copy()
        A = ml.from_function(lambda i, j: table[i, j], table.shape)
        for _ in range(3):
            np.testing.assert_array_equal(A.compute(), table)
        (cell,) = A._expr.stage.params["params"]["function"].__closure__
        return weakref.ref(cell.cell_contents)  # The copy that was made at the call.

    table = run()
    for _ in range(2):  # The last job's sinks are released before the next one starts.
        ml.ones(1).compute()
    gc.collect()
    assert table() is None


def test_the_stages_of_a_chain_share_what_the_scheduler_keeps_of_them():
    A, x = ml.from_array(ARRAY, tile=3), ml.from_array(ARRAY[0], tile=3)
    for _ in range(50):
        x = A @ x
    calls = describe_stages(lineage([x._expr], is_persisted), {}, seal=True)
    assert len(calls) > 50 and len({id(call.spec) for call in calls}) < 8
