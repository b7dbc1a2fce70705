"""``madlinq.scipy.special`` beside SciPy's."""

import numpy as np
import pytest
import scipy.special

import madlinq as ml
from madlinq.scipy import special

x = np.array(
    [
        [0, -40, -50],
        [1000, 1000, -3],
        [-np.inf, -np.inf, -np.inf],
        [np.inf, 800, 2],
        [np.nan, 1, 2],
        [-1000, -1001, -np.inf],
    ]
)
weights = np.array([[1, -2, 0.5], [1, -1, 2], [1, 1, 1], [0, 0, 3], [0, 1, -1], [-1, 1, 2]])


@pytest.mark.parametrize(
    ("name", "a", "options"),
    [
        ("logsumexp", x, {"axis": 1}),
        ("logsumexp", x[:2].astype("f4"), {"axis": 0, "keepdims": True, "b": 2}),
        ("logsumexp", np.arange(6).reshape(2, 3), {}),
        ("logsumexp", x[:2] + 1j * weights[:2], {"axis": -1}),
        (
            "logsumexp",
            x[[0, 3, 4, 5]],
            {"axis": 1, "b": weights[[0, 3, 4, 5]], "return_sign": True},
        ),
        ("logsumexp", x[0], {"axis": 1, "b": weights[[0, 2, 5]]}),
        ("softmax", x, {"axis": 1}),
        ("softmax", x[:2], {}),
        ("log_softmax", x, {"axis": 1}),
    ],
)
def test_the_values_are_scipys(name, a, options):
    with np.errstate(all="ignore"):
        expected = getattr(scipy.special, name)(a, **options)
    found = ml.compute(getattr(special, name)(ml.from_array(a, tile=2), **options))
    found = np.array(found) if isinstance(expected, tuple) else found[0]
    if name == "logsumexp" and a.dtype == np.float32:  # SciPy 1.15 widens it for Python's numbers.
        expected = np.asarray(expected, np.float32)
    np.testing.assert_allclose(found, expected, 8 * np.finfo(found.dtype).eps, strict=True)


def test_the_ufuncs_are_there_too():
    assert special.expit is scipy.special.expit and not hasattr(special, "comb")
