"""A large gather that the user did not write is announced before it happens."""

import inspect
import warnings

import numpy as np
import pytest
import scipy.linalg
import scipy.special

import madlinq as ml
from madlinq.matrix import gather_warning


@pytest.fixture
def low_limit(monkeypatch):
    monkeypatch.setattr(gather_warning, "QUIET_BYTES", 8 * 16)


@pytest.mark.parametrize(
    ("convert", "text"),
    [
        (lambda A: np.asarray(A), "converting a Matrix to an array .* leave out np.asarray"),
        (lambda A: np.unwrap(A), "numpy.unwrap .* no lazy form"),
        (lambda A: scipy.linalg.sqrtm(A), "scipy.linalg.sqrtm .* madlinq.scipy.linalg"),
        (lambda A: scipy.special.softmax(A), "scipy.special.softmax .* madlinq.scipy.special"),
        (lambda A: [np.asarray(row) for row in A], "iterating .* over 160 B .* whole axes"),
    ],
)
def test_the_warning_names_the_line_and_the_lazy_way(low_limit, convert, text):
    with pytest.warns(ml.GatherWarning, match=text) as caught:
        convert(ml.eye(5))
    (warning,) = caught
    line = inspect.getsourcelines(convert)[1]
    assert (warning.filename, warning.lineno) == (__file__, line)
    assert f"{__file__}:{line}" in str(warning.message)


def test_the_arguments_of_one_call_count_together(low_limit):
    v = ml.ones(10)
    with pytest.warns(ml.GatherWarning, match="numpy.polyadd .* 160 B"):
        np.testing.assert_array_equal(np.polyadd(v, v), np.full(10, 2))


def test_it_comes_before_the_gather_and_from_64_mib():
    @ml.tile_op(blockwise="elements", dtype=float)
    def never(x):
        raise KeyError

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(ml.GatherWarning, match=r"67\.1 MB"):
            np.asarray(never(ml.ones((8 << 20) + 1)))
        with pytest.raises(ml.GatherWarning, match="makes a sparse matrix dense"):
            np.asarray(ml.eye(3000, sparse=True))
        gather_warning.converting(ml.ones(8 << 20))


def test_what_the_user_asks_for_and_what_is_small_pass_in_silence(low_limit):
    A = ml.ones((5, 5))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert A.compute().sum() == ml.compute(A)[0].sum() == sum(row.sum() for row in A) == 25
        assert all(np.asarray(A[:4, :4]).sum() == 16 for _ in range(3))
