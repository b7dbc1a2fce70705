"""The array API standard, where it asks for more than NumPy's functions."""

import operator
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import madlinq as ml
import madlinq.numpy as xp

a = np.array([[3.0, 1, 3], [0, 5, -2]])


def same(A, expected):
    assert isinstance(A, ml.Matrix)
    np.testing.assert_array_equal(A.compute(), expected, strict=True)


def test_the_namespace_and_its_inspection():
    A, info = xp.asarray(a), xp.__array_namespace_info__()
    assert A.__array_namespace__() is A.__array_namespace__(api_version="2023.12") is xp
    assert info.capabilities()["max dimensions"] == 2
    assert list(info.devices()) == [A.device] and A.to_device(A.device) is A
    assert info.dtypes(kind="real floating") == {"float32": xp.float32, "float64": xp.float64}
    assert xp.finfo(A).eps == 2**-52 and xp.iinfo(A.astype(xp.int8)).max == 127


def test_asarray_copies_only_if_it_must():
    A = xp.asarray(a)
    assert xp.asarray(A) is xp.asarray(A, dtype=xp.float64, copy=False) is A
    B = xp.asarray(A, copy=True)
    B[...] = 0
    same(A, a)
    same(xp.asarray(A, dtype=xp.int8), a.astype(np.int8))
    same(xp.asarray([A[1], [A[0, 0], 1, 2]]), np.array([a[1], [3, 1, 2]]))
    assert xp.asarray(scipy.sparse.csr_array(a)).sparse


def test_the_standards_names_and_keywords():
    A = xp.asarray(a)
    for turned in (A.mT, np.matrix_transpose(A), xp.permute_dims(A, (1, 0))):
        same(turned, a.T)
    same(xp.concat([A, xp.pow(A, 2)], axis=1), np.hstack([a, a**2]))
    same(xp.sort(A, descending=True), np.array([[3.0, 3, 1], [5, 0, -2]]))
    same(xp.argsort(A, descending=True), np.array([[0, 2, 1], [1, 0, 2]]))
    same(xp.from_dlpack(a), a)
    np.testing.assert_array_equal(np.from_dlpack(A.T), a.T)
    assert "abcd"[A.argmax(axis=1)[1]] == "b"


def test_a_mask_of_no_dimensions_takes_all_or_nothing():
    x = xp.asarray(a[0])
    same(x[x.sum() > 0], a[:1])
    same(x[x.sum() < 0], a[:0])
    x[x.sum() < 0] = 9
    same(x, a[0])
    x[x.sum() > 0] = 9
    same(x, np.full(3, 9.0))


def test_three_axes_can_be_indexed_back_to_two():
    b = np.arange(24).reshape(2, 3, 4)
    for B in (xp.stack([xp.asarray(x) for x in b]), xp.reshape(xp.arange(24), (-1, 3, 4))):
        for key in (1, (0, ...), np.s_[:, 1, 2], np.s_[::-1, -1], np.s_[..., 3]):
            same(B[key], b[key])
        np.testing.assert_array_equal(np.asarray(B), b)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda A: A.__array_namespace__(api_version="1999.12"), ValueError, "api_version"),
        (lambda A: A.to_device("cuda"), ValueError, "device"),
        (lambda A: A[0].mT, ValueError, "two dimensions"),
        (lambda A: operator.index(A[0, 0]), TypeError, "not an integer"),
        (lambda A: xp.asarray(A, dtype=int, copy=False), ValueError, "copy=False"),
        (lambda A: xp.asarray([[[1]]]), ValueError, "third axis"),
        (lambda A: xp.stack([A, A])[:1], ValueError, "third axis"),
        (lambda A: np.stack([A, A]), ValueError, "third axis"),
        (lambda A: np.from_dlpack(A, copy=False), BufferError, "without a copy"),
    ],
)
def test_what_is_refused(call, error, text):
    with pytest.raises(error, match=text):
        call(xp.asarray(a))


def estimators(*arguments):
    subprocess.run(
        [sys.executable, "-m", "tests.numpy.estimators", *arguments],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"SCIPY_ARRAY_API": "1"},
        check=True,
    )


def test_scikit_learn_gives_numpys_answers():
    estimators("60", "5", "pca_full", "ridge", "standard", "split")


@pytest.mark.soak
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("shape", [("60", "5"), ("90000", "100")])
def test_every_estimator_stays_on_the_nodes(shape):
    estimators(*shape)
