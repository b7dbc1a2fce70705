"""Dense tables and archives, and what is written reading back the same."""

import csv
import io
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp

import madlinq as ml
from madlinq.io import streaming
from tests.io.savings import as_large, dense

SUFFIXES = [".csv", ".tsv.gz", ".parquet", ".npz"]
VALUES = np.random.default_rng(0).random((7, 5))
SPARSE = sp.csr_array(np.pad(VALUES * (VALUES > 0.6), 1))
MATRICES = [
    VALUES,
    VALUES.astype(np.float32),
    VALUES > 0.5,
    np.array([[0, 1], [0.5, 1.5], [np.nan, -np.inf], [5e-324, 1e308]]),
    np.array([[2020.0, 2021], [0.5, 1.5]]),
    np.array([[2**63 - 1, -(2**63)]]),
    np.arange(24).reshape(12, 2) // 2,
    np.array([[0, 1, 2], [7, 7, 3]]),
    np.array([[0, 5], [0, 25], [0, 75]]),
    np.column_stack([np.arange(9), np.full(9, 0.5)]),
    SPARSE,
    sp.csr_array((3, 2)),
]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_what_is_written_reads_back(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    for values in MATRICES:
        ml.from_array(values, tile=4).write(path)
        back = ml.read(path)
        assert back.sparse == sp.issparse(values)
        np.testing.assert_array_equal(dense(back), values.toarray() if back.sparse else values)
    ml.from_array(VALUES[0]).write(path)
    np.testing.assert_array_equal(dense(ml.read(path, shape=5)), VALUES[0], strict=True)


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".mtx"])
@pytest.mark.parametrize("values", [VALUES, SPARSE], ids=["dense", "sparse"])
def test_in_bands_and_pieces(tmp_path, monkeypatch, suffix, values):
    monkeypatch.setattr(streaming, "_BAND_BYTES", 100)
    as_large(monkeypatch, 150)
    (2 * ml.from_array(values, tile=4)).write(path := tmp_path / f"a{suffix}")
    back = ml.read(path, tile=(4, 3), block=2)
    np.testing.assert_array_equal(dense(back), 2 * (values.toarray() if back.sparse else values))


NAMES = ["#x", "'=", "-1", "007", "7", "=1+1", "@a", "NA", 'a,"b"']


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_labels_come_back_even_for_empty_rows(tmp_path, suffix):
    path, columns = tmp_path / f"a{suffix}", [-3, 0, 5, 6, 7, 8, 2**62]
    ml.from_array(SPARSE).with_labels(NAMES, columns).write(path)
    for read in [ml.read] if suffix == ".npz" else [ml.read, ml.read_entries]:
        back = read(path)
        assert (back.row_labels.tolist(), back.col_labels.tolist()) == (NAMES, columns)
        np.testing.assert_array_equal(dense(back), SPARSE.toarray())
    ml.from_array(VALUES).with_labels(columns, NAMES[:5]).write(path)
    np.testing.assert_array_equal(dense(ml.read(path)), VALUES)


def test_no_label_becomes_a_formula(tmp_path):
    names = ["=1+1", "+a", "-a", "@a"]
    ml.eye(4).with_labels(names, names).write(tmp_path / "a.csv")
    rows = list(csv.reader((tmp_path / "a.csv").read_text().splitlines()))
    assert rows[0][1:] == [row[0] for row in rows[1:]] == ["'" + name for name in names]


def test_text_labels_are_quoted_along_both_axes(tmp_path):
    names = ["007", "1e5", "3-4"]
    ml.eye(3).with_labels(names, names).write(tmp_path / "a.csv")
    header, first, *_ = (tmp_path / "a.csv").read_text().splitlines()
    assert (header, first) == ('row_label,"007","1e5","3-4"', '"007",1,0,0')


def test_others_read_what_was_written(tmp_path):
    for name in ("a.csv", "a.parquet", "a.npz"):
        ml.from_array(VALUES).write(tmp_path / name)
    ml.from_array(SPARSE).write(tmp_path / "s.npz")
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "a.csv", delimiter=","), VALUES)
    np.testing.assert_array_equal(
        np.transpose(pq.read_table(tmp_path / "a.parquet").columns), VALUES
    )
    np.testing.assert_array_equal(np.load(tmp_path / "a.npz")["arr_0"], VALUES)
    np.testing.assert_array_equal(sp.load_npz(tmp_path / "s.npz").toarray(), SPARSE.toarray())


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failed_job_leaves_the_old_file(saved, suffix):
    path = saved("old", f"a{suffix}")
    with pytest.raises(ZeroDivisionError):
        ml.from_function(lambda i, j: 1 // 0, (4, 4)).write(path)
    assert [each.read_text() for each in path.parent.iterdir()] == ["old"]


def test_complex_numbers_fit_no_table(tmp_path):
    with pytest.raises(ml.InputError, match="no place for complex128"):
        ml.ones(2, complex).write(tmp_path / "a.csv")


def test_dense_parts_are_stacked_in_natural_order(saved, tmp_path, any_size):
    for k in (10, 9, 100):
        saved(f"a,b\n{k},0.5\n", f"t/part-{k}.csv")
    for path in ("t", "t/*", "t/part-*.csv"):
        assert dense(ml.read(tmp_path / path))[:, 0].tolist() == [9, 10, 100]
    with pytest.raises(ml.InputError, match=r"shape is \(3, 2\)"):
        ml.read(tmp_path / "t", shape=(2, 2))
    assert ml.read(tmp_path / "t", labels=(None, ["x", "y"])).col_labels.tolist() == ["x", "y"]


def test_an_index_in_parquet_is_not_data(tmp_path):
    pd = pytest.importorskip("pandas")
    path = tmp_path / "a.parquet"
    for index in (None, [9, 3, 4, 1, 0, 2, 8], pd.Index(range(5, 12), name="n"), list("abcdefg")):
        pd.DataFrame(VALUES, index, list("vwxyz")).to_parquet(path)
        np.testing.assert_array_equal(dense(ml.read(path)), VALUES)
    pq.write_table(pa.table({"a": [1], "b": ["x"]}), path)
    with pytest.raises(ml.InputError, match="'b' is of type string"):
        ml.read(path)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia"])
def test_scipy_archives(tmp_path, any_size, form):
    values = (SPARSE * 1j).astype(np.complex64)
    sp.save_npz(tmp_path / "a.npz", values.asformat(form))
    back = ml.read(tmp_path / "a.npz", shape=(10, 7))
    np.testing.assert_array_equal(dense(back)[:9], values.toarray(), strict=True)


def test_numpy_archives(tmp_path, any_size):
    path = tmp_path / "a.npz"
    np.savez_compressed(path, x=np.asfortranarray(VALUES, ">f8"), y=np.int8(3), z=[None])
    np.testing.assert_array_equal(dense(ml.read(path, key="x", tile=3)), VALUES)
    assert ml.read(path, key="y").item() == 3
    with pytest.raises(ml.InputError, match=r"\['x', 'y', 'z'\]; choose one with key="):
        ml.read(path)
    with pytest.raises(ml.InputError, match="Python objects"):
        ml.read(path, key="z")


def test_damaged_archives(tmp_path):
    path = tmp_path / "a.npz"
    good = {"format": "csr", "shape": (1, 2), "data": [1.0], "indices": [0], "indptr": [0, 1]}
    for change, cause in [
        ({"indices": [2]}, "outside its shape"),
        ({"indptr": [0, 2]}, "does not fit"),
        ({"shape": (10**15, 10**15)}, "tiles"),
    ]:
        np.savez(path, **good | change)
        with pytest.raises(ml.InputError, match=cause):
            ml.read(path)
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.npy", header.getvalue())
    with pytest.raises(ml.InputError, match="cut short"):
        ml.read(path)
    np.savez(path, VALUES)
    path.write_bytes(path.read_bytes().replace(VALUES[3].tobytes(), bytes(40)))
    with pytest.raises(ml.InputError, match="damaged"):
        ml.read(path)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_entries_are_not_listed_under_repeated_labels(tmp_path, name):
    S = ml.eye(2, sparse=True).with_labels(["a", "b"], ["x", "x"])
    with pytest.raises(ml.InputError, match="'x' is repeated"):
        S.write(tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("value", [np.ones((2, 0)), sp.csr_array((2, 0)), sp.csr_array((0, 2))])
def test_a_shape_that_a_table_would_lose_is_refused(value, tmp_path):
    with pytest.raises(ml.InputError, match="cannot keep the shape"):
        ml.from_array(value).write(tmp_path / "a.parquet")


@pytest.mark.parametrize(("header", "rows"), [("a,b", "1,2\n3,4\n"), (",a,b", "0,1,2\n1,3,4\n")])
def test_leading_parts_with_only_a_header_are_passed_over(header, rows, saved):
    for k, body in enumerate(["", "", rows, ""]):
        path = saved(f"{header}\n{body}", f"parts/{k}.csv")
    assert dense(ml.read(path.parent)).tolist() == [[1, 2], [3, 4]]


def test_a_lone_first_line_of_words_is_judged_by_the_next_part(saved):
    folder = saved("leader,follower\n", "parts/0.csv").parent
    saved("leader,follower\nann,bob\nbob,eve\n", "parts/1.csv")
    with pytest.raises(ml.InputError, match="may be a header or data"):
        ml.read_edges(folder)
    saved("ann,bob\n", "parts/0.csv")
    saved("ann,bob\nbob,ann\n", "parts/1.csv")
    assert dense(ml.read_edges(folder)).all(where=~np.eye(2, dtype=bool))
