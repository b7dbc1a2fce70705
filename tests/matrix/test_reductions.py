import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import madlinq as ml
from tests.strategies import assert_same, examples, matrices, seeds, tilings

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NAMES = ["sum", "mean", "min", "max", "argmin", "argmax", "any", "all"]
axes = st.sampled_from([None, 0, 1, -1])


@examples(300)
@given(matrices(), st.sampled_from(NAMES), axes, st.booleans())
def test_reductions(pair, name, axis, keepdims):
    A, x = pair
    axis = axis if x.ndim else None
    try:
        expected = getattr(x, name)(axis=axis, keepdims=keepdims)
    except ValueError as error:
        with pytest.raises(type(error)):
            getattr(A, name)(axis=axis, keepdims=keepdims)
    else:
        assert_same(getattr(np, name)(A, axis=axis, keepdims=keepdims), expected, name == "mean")


@examples(80)
@given(seeds, tilings, st.sampled_from(NAMES), axes)
def test_nans_infinities_and_ties(seed, tiling, name, axis):
    values = [np.nan, np.inf, -np.inf, 0, 1]
    x = np.random.default_rng(seed).choice(values, (6, 7), p=[0.05, 0.1, 0.1, 0.4, 0.35])
    assert_same(getattr(ml.from_array(x, **tiling), name)(axis), getattr(x, name)(axis), True)


@examples(30)
@given(matrices((5, 7)), axes)
def test_count_nonzero(pair, axis):
    assert_same(pair[0].count_nonzero(axis), np.count_nonzero(pair[1], axis))


def test_a_half_precision_mean_does_not_overflow():
    x = np.full(100, 60000, np.float16)
    assert_same(ml.from_array(x, tile=30).mean(), x.mean())


def test_generated_tiles_are_summed():
    A = ml.from_function(lambda i, j: i // 256, (200 * 256, 256), tile=256)
    assert A.sum().compute() == 1_304_166_400


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_reductions_by_ufunc_stay_lazy(axis):
    x = np.array([[1, 2, 0], [4, -5, 6], [7, 8, 9]], np.int8)
    A = ml.from_array(x, tile=2)
    assert_same(np.prod(A, axis), np.prod(x, axis))
    assert_same(np.prod(ml.eye(2, tile=1), axis), np.prod(np.eye(2), axis))
    assert_same(np.ptp(A, axis), np.ptp(x, axis))
    assert_same(np.add.reduce(A), np.add.reduce(x))
    out = np.empty(() if axis is None else 3)
    assert np.add.reduce(A, axis, out=out) is out and np.array_equal(out, x.sum(axis))
    assert_same(np.prod(A, axis, initial=2), np.prod(x, axis, initial=2))


def test_the_methods_take_what_the_functions_take():
    x = np.array([[1, 2, 0], [4, -5, 6]])
    for call in (
        lambda A: A.sum(0, None, None, True, 7),
        lambda A: A.mean(1, where=A > 0),
        lambda A: A.max(0, initial=3),
        lambda A: A.argmin(0, np.zeros_like(A[0])),
    ):
        assert_same(call(ml.from_array(x)), call(x))
    assert_same(ml.from_array(x).argmax(0, None, True), x.argmax(0, keepdims=True))


def test_a_scalar_has_an_axis_0():
    assert_same(ml.from_array(2.0).sum(axis=0), 2.0)
    assert_same(ml.from_array(2.0).argmax(axis=-1), 0)


@pytest.mark.parametrize(
    "function",
    [np.sum, np.prod, np.max, np.any, np.mean, np.std, np.nanvar, np.count_nonzero, np.nanmean],
)
def test_no_axes_reduce_each_entry_alone(function):
    x = np.array([[0, -2, 3], [4, 0, np.inf]], "f4")
    with np.errstate(all="ignore"):
        expected = function(x, axis=())
    np.testing.assert_array_equal(function(ml.from_array(x), ()).compute(), expected, strict=True)
