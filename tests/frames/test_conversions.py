"""Tables and Dask arrays, to and from an embedded client."""

import subprocess
import sys
from dataclasses import replace

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import madlinq as ml
from madlinq.client import worker_clients
from madlinq.interop.lending import Loan
from madlinq.io import pieces

KINDS = {
    "pandas": lambda table: table,
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "dask": lambda table: dd.from_pandas(table, 3, sort=False),
}
LISTED = pd.DataFrame(
    {"film": ["b", "a", "b", "007", "b"], "user": [30, 10, 30, 20, 10], "stars": [1, 2, 3, 4, 5.5]}
)
every_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture(scope="module", autouse=True)
def _embedded():
    with ml.Client(threads=2), dask.config.set(scheduler="threads"):
        yield


def as_pandas(table):
    if isinstance(table, dd.DataFrame):
        return table.compute()
    return table if isinstance(table, pd.DataFrame) else table.to_pandas()


@every_kind
@pytest.mark.parametrize("categorical", [False, True])
@pytest.mark.parametrize("kept_bytes", [0, 1 << 20])
def test_triples_both_ways(kind, categorical, kept_bytes, monkeypatch):
    monkeypatch.setattr(pieces, "KEPT_BYTES", kept_bytes)
    table = LISTED.astype({"film": "category", "stars": "category"}) if categorical else LISTED
    A = ml.from_frame(KINDS[kind](table), row="film", col="user", value="stars", tile=2)
    assert (list(A.row_labels), list(A.col_labels)) == (["007", "a", "b"], [10, 20, 30])
    assert_array_equal(A.compute().toarray(), [[0, 4, 0], [2, 0, 0], [5.5, 0, 4]])
    back = as_pandas(A.T.to_frame(kind, row="user", col="film"))
    assert list(back.columns) == ["user", "film", "value"]
    expected = [(10, "a", 2), (10, "b", 5.5), (20, "007", 4), (30, "b", 4)]
    assert sorted(back.itertuples(index=False)) == expected


@every_kind
def test_dense_table_both_ways(kind):
    table = pd.DataFrame({"x": [1, 2, 3], "y": [0.5, 0, -1]}, pd.Index(["c", "a", "b"], name="id"))
    given = KINDS[kind](table.reset_index() if kind == "polars" else table)
    A = ml.from_frame(given, row="id" if kind == "polars" else None, tile=(2, 1))
    assert not A.sparse
    back = as_pandas(A.to_frame(kind, row="id"))
    back = back if back.index.name else back.set_index("id")
    pd.testing.assert_frame_equal(back, table.astype(float), check_index_type=False)
    assert len(as_pandas(A.to_frame(kind, value="v"))) == 6
    assert list(as_pandas(A.sum(axis=1).to_frame(kind))["value"]) == [1.5, 2, 2]


def test_patterns_fixed_axes_and_nan():
    A = ml.from_frame(LISTED, 0, 1, labels=(["b", "a", "007", "z"], None))
    assert_array_equal(A.compute().toarray(), [[1, 0, 1], [1, 0, 0], [0, 1, 0], [0, 0, 0]])
    table = pd.DataFrame({"i": [0, 2], "j": [1, 1], "x": [np.nan, 1j]})
    B = ml.from_frame(table, "i", "j", "x", shape=(3, 2))
    assert_array_equal(B.compute().toarray(), [[0, np.nan], [0, 0], [0, 1j]])
    assert_array_equal(B.to_frame()["value"], table.x)


def test_a_later_change_to_the_frame_is_not_seen():
    table = pd.DataFrame({"i": [0, 1], "j": [0, 1], "x": [1.0, 2.0]})
    A, B = ml.from_frame(table), ml.from_frame(table, "i", "j", "x")
    table.loc[0, "x"] = 9
    assert (A.sum().item(), B.sum().item()) == (5, 3)


@every_kind
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"film": ["a", None, "b", "b", "b"]}, "row 1: an id is missing"),
        ({"user": [1, 2.5, 3, 4, 5]}, "2.5 is neither text nor an exact integer"),
        (
            {"stars": pd.array([1, None, 3, 4, 5], "Int64")},
            "row 1: the column 'stars' has no value",
        ),
        ({"stars": list("abcde")}, "'stars' is of type .* not a number"),
    ],
)
def test_bad_rows_are_refused(kind, change, cause):
    with pytest.raises(ml.InputError, match=cause):
        ml.from_frame(KINDS[kind](LISTED.assign(**change)), "film", "user", "stars")


def test_bad_calls_are_refused():
    for error, cause, call in [
        (ml.InputError, "no column 'usr'", lambda: ml.from_frame(LISTED, "film", "usr")),
        (ml.InputError, "'film' is of type", lambda: ml.from_frame(LISTED)),
        (ValueError, "both row= and col=", lambda: ml.from_frame(LISTED, value="stars")),
        (TypeError, "not ndarray", lambda: ml.from_frame(np.eye(2))),
        (TypeError, "not ndarray", lambda: ml.from_dask(np.eye(2))),
        (ml.InputError, "3 dimensions", lambda: ml.from_dask(da.ones((2, 2, 2)))),
        (ml.InputError, "MaskedArray", lambda: ml.from_dask(da.ma.masked_less(da.ones(2), 0))),
        (ml.InputError, "shape", lambda: ml.from_dask(da.ones(4).map_blocks(lambda x: x[:1]))),
        (ValueError, "kind must be", lambda: ml.eye(2).to_frame("spark")),
    ]:
        with pytest.raises(error, match=cause):
            call()


def test_empty_partitions_and_frames():
    frame = dd.from_pandas(LISTED, 5)
    A = ml.from_frame(frame[frame.user == 10], "film", "user", "stars")
    assert_array_equal(A.compute().toarray(), [[2], [5.5]])
    B = ml.from_frame(frame[frame.user == 10][["user", "stars"]])
    assert (list(B.row_labels), B.compute().tolist()) == ([1, 4], [[10, 2], [10, 5.5]])
    for nothing in (frame[frame.user < 0], LISTED[:0]):
        C = ml.from_frame(nothing, "film", "user", "stars")
        assert C.shape == (0, 0)
        assert len(C.to_frame()) == len(C.to_frame("dask")) == 0
        assert ml.from_frame(nothing[["user", "stars"]]).compute().shape == (0, 2)


@pytest.mark.parametrize("shape", [(), (7,), (7, 5), (0, 3)])
def test_arrays_both_ways(shape):
    x = np.random.default_rng(0).random(shape) * np.complex64(1 + 2j)
    A = ml.from_dask(da.from_array(x, 3), tile=4)
    assert_array_equal(A.compute(), x, strict=True)
    assert_array_equal(A.H.to_dask().compute(), np.conj(x).T, strict=True)


def test_unknown_chunk_sizes_and_empty_tiles():
    x = np.arange(24).reshape(8, 3)
    array = da.from_array(x, 2)
    assert_array_equal(ml.from_dask(array[array[:, 0] > 7]).compute(), x[3:], strict=True)
    assert_array_equal(ml.eye(5, tile=2).to_dask().compute(), np.eye(5))
    S = ml.from_frame(LISTED, "film", "user", "stars", tile=1)
    assert_array_equal(S.to_dask().compute(), S.compute().toarray())


def test_without_dask_the_calls_say_what_to_install():
    program = """
import sys
class Hide:
    def find_spec(name, *_):
        if name in ("dask", "distributed", "pandas"):
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Hide)
import pyarrow, pytest, madlinq as ml
A = ml.eye(2)
assert A.to_frame("arrow").num_rows == 2
for call in A.to_dask, A.to_frame, lambda: ml.from_dask(0), lambda: ml.Client.on_dask(0):
    with pytest.raises(ModuleNotFoundError, match=r"pip install 'madlinq.dask.'"):
        call()
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("kind", ["polars", "arrow"])
def test_complex_numbers_are_refused_where_they_have_no_type(kind):
    with pytest.raises(TypeError, match="no complex numbers"):
        ml.from_array([[1j]]).to_frame(kind)


@pytest.mark.parametrize("named", [(), ("i", "j", "v")])
@pytest.mark.parametrize("value", [300, 1.5, np.nan])
def test_an_integer_dtype_changes_no_value(named, value):
    frame = pd.DataFrame({"i": [0], "j": [0], "v": [value]})
    with pytest.raises(ml.InputError, match="'v' does not fit int8"):
        ml.from_frame(frame, *named, dtype="int8")


def test_repeated_entries_are_summed_in_an_integer_dtype():
    frame = pd.DataFrame({"i": [0, 0], "j": [0, 0], "v": [100, 100], "seen": [True, True]})
    with pytest.raises(ml.InputError, match="overflow int8"):
        ml.from_frame(frame, "i", "j", "v", dtype="int8")
    assert ml.from_frame(frame, "i", "j", "seen", dtype=int).sum().item() == 2


@pytest.mark.parametrize(
    ("column", "labels"),
    [
        (pd.period_range("2020-01", periods=2, freq="M"), ["2020-01", "2020-02"]),
        (pd.to_timedelta([1, 2], "D"), ["1 days 00:00:00", "2 days 00:00:00"]),
        (pd.cut([1, 5], [0, 2, 9]), ["(0, 2]", "(2, 9]"]),
    ],
)
def test_periods_durations_and_intervals_are_spelled_out(column, labels):
    frame = pd.DataFrame({"i": column, "j": [1, 2]})
    assert ml.from_frame(frame, "i", "j").row_labels.tolist() == labels
    assert ml.from_frame(frame, "i").row_labels.tolist() == labels
    with pytest.raises(ml.InputError, match="row 0: an id is missing"):
        ml.from_frame(frame.assign(i=frame.i.shift()), "i", "j")


@pytest.mark.parametrize(
    "column", [pd.period_range("2020-01", periods=2, freq="M"), pd.to_timedelta([1, 2], "D")]
)
def test_periods_and_durations_are_spelled_alike_in_arrow_and_parquet(column, tmp_path):
    frame, path = pd.DataFrame({"i": column, "j": [1, 2]}), tmp_path / "a.parquet"
    labels = list(map(str, column))
    assert ml.from_frame(pa.table(frame), "i", "j").row_labels.tolist() == labels
    assert ml.from_frame(pa.table(frame), "i").row_labels.tolist() == labels
    frame.to_parquet(path)
    assert ml.read_entries(path, "i", "j", None).row_labels.tolist() == labels


def test_periods_are_spelled_out_before_pandas_has_registered_their_type(tmp_path):
    path = tmp_path / "a.parquet"
    pd.DataFrame({"i": [pd.Period("2020-01")], "j": [1]}).to_parquet(path)
    code = f"import madlinq as ml; print(*ml.read_entries({str(path)!r}, 0, 1, None).row_labels)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "2020-01\n"


def test_an_arrow_table_is_not_labelled_by_a_note_that_a_sort_leaves_behind():
    frame = pd.DataFrame({"a": range(6)})
    with pytest.raises(ml.InputError, match="preserve_index=True"):
        ml.from_frame(pa.Table.from_pandas(frame[1::2]).take([2, 1, 0]))
    table = pa.Table.from_pandas(frame[1::2], preserve_index=True).take([2, 1, 0])
    assert ml.from_frame(table).row_labels.tolist() == [5, 3, 1]
    assert ml.from_frame(pa.Table.from_pandas(frame)).row_labels is None


def test_a_part_of_a_matrix_that_the_scheduler_does_not_know_says_so(monkeypatch):
    with ml.Client() as client:
        monkeypatch.setattr(worker_clients, "client_of", lambda address: client)
        part = Loan(ml.ones((4, 4), tile=2)._expr, {}).part(range(1), range(2), np.asarray)
        with pytest.raises(ml.InputError, match="behind this Dask collection is gone"):
            replace(part, id=part.id ^ 1, loan=None)()


def test_a_part_that_is_not_what_was_lent_is_refused():
    part = Loan(ml.ones((4, 4), tile=2)._expr, {}).part(range(1, 2), range(2), np.asarray)
    assert_array_equal(part(), np.ones((2, 4)))
    with pytest.raises(ml.InputError, match=r"rows 2:4, columns 2:4 .* came back different"):
        replace(part, hashes=part.hashes + np.array([0, 1]))()
