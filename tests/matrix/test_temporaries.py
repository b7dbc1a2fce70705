"""Calls that write to a matrix: to a temporary view they raise, and to any other they work."""

import numpy as np
import pytest

import madlinq as ml

CALLS = [
    "{}.sort()",
    "{}.partition(0)",
    "{}.fill(7)",
    "{}.put([0], 7)",
    "np.add(x, 1, out={})",
    "np.add(x, 1, out=({},))",
    "np.add(x, 1, {})",
    "np.add(1, 1, out={})",
    "kept = np.negative(x, out={}, where=x > 1)",
    "np.add.accumulate(x, out={})",
    "np.clip(x, 0, 1, out={})",
    "np.clip(x, 0, 1, {})",
    "np.cumsum(np.ones(3), out={})",
    "x.clip(0, 1, out={})",
    "x.clip(0, 1, {})",
    "A.sum(0, out={})",
    "np.copyto({}, x)",
    "np.putmask({}, x > 1, 7)",
]


def names(wrap):
    A, x = wrap(np.arange(9.0)[::-1].reshape(3, 3).copy()), wrap(np.arange(3.0))
    return {"np": np, "A": A, "x": x, "held": [A[0]]}


@pytest.mark.parametrize("call", CALLS)
def test_writing_to_a_temporary_view_raises(call):
    for view in ("A[0]", "A.T[1]", "x.T", "x.real", "x.reshape(3)", "np.split(x, 1)[0]"):
        with pytest.raises(ValueError, match="temporary copy"):
            exec(call.format(view), names(ml.from_array))


@pytest.mark.parametrize("call", CALLS)
def test_a_view_that_something_holds_is_written_to(call):
    ours, theirs = names(ml.from_array), names(np.asarray)
    for given in (ours, theirs):
        exec(call.format("held[0]"), given)
    np.testing.assert_array_equal(ours["held"][0].compute(), theirs["held"][0])


def test_a_new_matrix_serves_as_out():
    x = ml.from_array([0.0, 2.0])
    zeroed = np.divide(1, x, out=np.zeros_like(x), where=x != 0)
    kept = np.divide(1, x, out=x[::-1].copy(), where=x != 0)
    np.testing.assert_array_equal(ml.compute(zeroed, kept), [[0, 0.5], [2, 0.5]])


@pytest.mark.parametrize(
    "statement",
    [
        "np.fill_diagonal(A[:2, :2], 0)",
        "for row in A: row /= 2",
        "for row in A: row[0] = 1",
        "for column in A.T: column.sort()",
    ],
)
def test_other_writes_that_would_miss_the_matrix_raise(statement):
    with pytest.raises(ValueError, match="would not change the matrix"):
        exec(statement, names(ml.from_array))
