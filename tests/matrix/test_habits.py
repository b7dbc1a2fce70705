"""Habits from NumPy, SciPy and pandas get errors that say what to write instead."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import madlinq as ml


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda A: ml.compute(ml.linalg.qr(A), A), "unpack"),
        (lambda A: ml.linalg.eigh(A, UPLO="U"), "keyword argument 'UPLO'"),
        (lambda A: ml.linalg.eigh(A, "U"), "second argument is k"),
        (lambda A: ml.linalg.eigh(A, A), "second argument is k"),
        (lambda A: ml.linalg.svd("a.csv"), "madlinq.read"),
        (lambda A: ml.random((3, 3), 0.5), "a seed is a whole number"),
    ],
)
def test_a_call_in_the_manner_of_numpy(call, message):
    with pytest.raises(TypeError, match=message):
        call(ml.eye(3))


def test_a_table_with_dummy_columns():
    table = pd.DataFrame({"x": [1.5, 2.5], "flag": [True, False]})
    assert ml.from_array(table).compute().tolist() == [[1.5, 1], [2.5, 0]]
    assert np.array_equal(ml.from_frame(table).compute(), [[1.5, 1], [2.5, 0]])


def test_a_reader_called_in_the_manner_of_pandas(tmp_path):
    path = tmp_path / "r.csv"
    path.write_text("user,film,rating\n1,2,3\n")
    with pytest.raises(TypeError, match=r"sep= does not apply.*delimiter="):
        ml.read(path, sep=",")
    with pytest.raises(ml.InputError, match="'film' and 1 are the same column"):
        ml.read_entries(path, row="film")


def test_in_asks_whether_any_entry_is_equal():
    assert 1 in ml.eye(3) and 0 in ml.eye(3, sparse=True)
    assert 2 not in ml.eye(3) and None not in ml.eye(3)


def test_a_small_table_is_taken_as_it_is_at_the_call():
    table = pd.DataFrame(np.ones((2, 2)))
    x = ml.linalg.solve(ml.eye(2), table)
    table.iloc[0, 0] = 7
    assert np.array_equal(x.compute(), np.ones((2, 2)))


def test_equality_with_any_number_or_sequence_is_by_entries_or_refused():
    v = ml.from_array([0, 1, 5])
    assert (v == range(3)).compute().tolist() == [True, True, False]
    for number in (Fraction(1), Decimal(1)):
        with pytest.raises(TypeError, match="numbers or booleans"):
            _ = v != number


def test_an_array_of_a_matrix_is_a_copy():
    A = ml.ones(3).persist()
    np.asarray(A)[0] = 5
    assert (np.asarray(A) == 1).all()
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(A, copy=False)
