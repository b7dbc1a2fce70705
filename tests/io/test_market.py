import codecs
import gzip

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import madlinq as ml
from madlinq.io import pieces

BANNER = "%%MatrixMarket matrix "
REAL = BANNER + "coordinate real general\n"
SAMPLE = REAL + "% a comment\n2 3 3\n1 1 1.5\n2 3 -2e1\n1 2 0.25\n"
SAMPLE_VALUE = [[1.5, 0.25, 0], [0, 0, -20]]


def dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else matrix


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.mtx"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return ml.read(tmp_path / name)

    return read


def test_public_files_read_as_in_scipy(shared_data):
    paths = [*shared_data.glob("mtx-format/*"), *shared_data.glob("matrices/*")]
    assert len(paths) > 30
    for path in paths:
        expected = scipy.io.mmread(path)
        matrix = ml.read(path, tile=2 if max(expected.shape) < 12 else None)
        assert (matrix.sparse, matrix.dtype) == (sp.issparse(expected), expected.dtype), path
        np.testing.assert_array_equal(dense(matrix.compute()), dense(expected), str(path))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("coordinate real general\n2 2 3\n1 2 5\n1 2 -2\n2 1 1\n", [[0, 3], [1, 0]]),
        ("coordinate pattern symmetric\n2 2 2\n2 1\n2 2\n", [[0, 1], [1, 1]]),
        ("coordinate real symmetric\n2 2 2\n1 1 3\n1 2 4\n", [[3, 4], [4, 0]]),
        ("coordinate integer skew-symmetric\n2 2 1\n2 1 4\n", [[0, -4], [4, 0]]),
        ("coordinate complex hermitian\n2 2 2\n1 1 1 0\n2 1 2 3\n", [[1, 2 - 3j], [2 + 3j, 0]]),
        ("coordinate integer general\n1 1 1\n1 1 9007199254740993\n", [[2**53 + 1]]),
        ("coordinate real general\n2 1 0\n", [[0], [0]]),
        ("array real general\n2 2\n1\n2\n3\n4\n", [[1, 3], [2, 4]]),
        ("array real symmetric\n3 3\n1\n2\n3\n4\n5\n6\n", [[1, 2, 3], [2, 4, 5], [3, 5, 6]]),
        ("array real skew-symmetric\n3 3\n1\n2\n3\n", [[0, -1, -2], [1, 0, -3], [2, 3, 0]]),
        ("array complex hermitian\n2 2\n1 0\n2 1\n3 0\n", [[1, 2 - 1j], [2 + 1j, 3]]),
        ("array real general\n3 1\n+1.5D+03\n.5\n-INF\n", [[1500], [0.5], [-np.inf]]),
        ("array real general\n0 3\n", []),
    ],
)
def test_forms(read, any_size, text, expected):
    assert dense(read(BANNER + text).compute()).tolist() == expected


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + SAMPLE.encode(),
        SAMPLE.replace("comment", "café").encode("latin-1"),
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.replace("\n", "\r"),
        SAMPLE.replace("\n", "\n\n"),
        SAMPLE.replace(" ", "\t "),
        SAMPLE.upper(),
        SAMPLE.rstrip() + " ",
        SAMPLE.replace("1.5\n", "1.5 % why\n% more\n"),
    ],
    ids=range(9),
)
@pytest.mark.parametrize("name", ["a.mtx", "A.MTX.GZ"])
def test_however_it_was_saved(read, content, name):
    content = content.encode() if isinstance(content, str) else content
    content = gzip.compress(content) if name.endswith("GZ") else content
    assert read(content, name).compute().toarray().tolist() == SAMPLE_VALUE


def test_an_encoding_is_named_and_packing_is_whole(saved):
    path = saved(SAMPLE.encode("utf-16"), "a.mtx")
    assert ml.read(path, encoding="utf-16").compute().toarray().tolist() == SAMPLE_VALUE
    with pytest.raises(ml.InputError, match="encoding='utf-16'"):
        ml.read(path)
    for content in (gzip.compress(SAMPLE.encode())[:-6], SAMPLE):
        with pytest.raises(ml.InputError, match="named as gzip, but is not, or is damaged"):
            ml.read(saved(content, "a.mtx.gz"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("2 2 1\n1 1 1\n", "banner"),
        (bytes(range(256)), "not UTF-8 text"),
        (BANNER + "coordinate quaternion general\n1 1 0\n", "quaternion"),
        (BANNER + "array pattern general\n1 1\n", "needs coordinates"),
        (REAL, "ends before"),
        (REAL + "-2 2 0\n", "line 2"),
        (REAL + "2 2\n", "rows, columns and entries"),
        (REAL + "2 2 999999999999999\n1 1 1\n", "cut short"),
        (REAL + "999999999999 999999999999 1\n1 1 1\n", "tiles"),
        (REAL + f"{10**18} 0 0\n", "tiles"),
        (REAL + f"{10**25} 1 0\n", "impossible shape"),
        (BANNER + "array real general\n900000 900000\n1\n", "cut short"),
        (BANNER + "array real symmetric\n2 2\n1\n2\n", "2 of the 3"),
        (BANNER + "array real symmetric\n2 3\n1\n2\n3\n", "2×3"),
        (REAL + "2 2 1\n1 1 1\n\n2 2 2\n", "line 5 is beyond"),
        (REAL + "2 2 1\n1 1 1,5\n", "line 3 is '1 1 1,5'"),
        (REAL + "2 2 1\n1 1 1.5 2.5\n", "line 3"),
        (REAL + "2 2 1\n1 1.5 3\n", "line 3"),
        (REAL + "2 2 1\n1 1 1.5e", "line 3"),
        (REAL + "2 2 1\n1 1 1\0\0\0", "line 3"),
        (REAL + "2 2 2\n1 1 1\n% c\n0 1 1\n", "line 5 .* start at 1"),
        (REAL + "2 2 1\n1 3 1\n", "out of bounds"),
        (BANNER + "coordinate integer general\n1 1 1\n1 1 1.5\n", "an integer"),
        (BANNER + f"coordinate integer general\n1 1 1\n1 1 {2**63}\n", "out of range"),
        (BANNER + "coordinate pattern general\n1 1 1\n1 1 7\n", "nothing more"),
        (BANNER + "coordinate real symmetric\n2 2 2\n1 2 1\n2 1 1\n", r"both \(1, 2\)"),
        (BANNER + "coordinate real skew-symmetric\n2 2 1\n1 1 1\n", "diagonal is not zero"),
        (BANNER + "array complex hermitian\n1 1\n1 1\n", "diagonal is not real"),
        (BANNER + "array unsigned-integer skew-symmetric\n2 2\n1\n", "uint64"),
        (gzip.compress(SAMPLE.encode(), mtime=0), "if it is packed, end its name in one of .gz"),
    ],
    ids=lambda value: "" if len(value) > 25 or isinstance(value, bytes) else value,
)
def test_faults_are_named(read, content, cause):
    with pytest.raises(ml.InputError, match=rf"a\.mtx: .*{cause}"):
        read(content)


def test_every_truncation_before_the_last_number_is_refused(read):
    for length in range(SAMPLE.rindex(" ") + 2):
        with pytest.raises(ml.InputError):
            read(SAMPLE[:length])


def test_lines_are_whole_and_counted_across_batches(read, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 5)
    assert read(SAMPLE).compute().toarray().tolist() == SAMPLE_VALUE
    with pytest.raises(ml.InputError, match="line 6 is '1 9 "):
        read(SAMPLE.replace("1 2 ", "1 9 "))


@pytest.mark.parametrize("name", ["a.mtx", "a.mtx.gz"])
@pytest.mark.parametrize("kind", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "values",
    [
        np.array([[7, -3], [3, 9]]),
        np.array([[0.1, 1 / 3, 5e-324], [np.pi * 1e300, np.inf, np.nan]]),
        np.array([[0.1, 1 / 3]], np.float32),
        np.array([[0.1 + 1j / 3], [2j]], np.complex64),
        np.array([[2**64 - 1]], np.uint64),
        np.array([[True, False]]),
        np.zeros((0, 3)),
    ],
    ids=lambda values: str(values.dtype),
)
def test_writing_keeps_every_digit(tmp_path, name, kind, values):
    ml.from_array(kind(values), tile=1).write(tmp_path / name)
    back = ml.read(tmp_path / name)
    assert back.sparse == (kind is sp.csr_array)
    np.testing.assert_array_equal(dense(back.compute()), values)


def test_no_symmetry_or_field_is_guessed(tmp_path):
    ml.eye(2).write(tmp_path / "a.mtx")
    assert scipy.io.mminfo(tmp_path / "a.mtx")[-1] == "general"
    ml.from_array(sp.csr_array((2, 2), dtype=complex)).write(tmp_path / "a.mtx")
    assert ml.read(tmp_path / "a.mtx").dtype == complex


def test_a_vector_is_written_as_a_column(tmp_path):
    ml.from_array([1.0, 2.0]).write(tmp_path / "a.mtx")
    assert scipy.io.mmread(tmp_path / "a.mtx").tolist() == [[1], [2]]


def test_repeated_integers_must_not_overflow(read):
    start = BANNER + f"coordinate integer general\n1 2 2\n1 2 {2**63 - 2}\n"
    assert read(start + "1 2 1\n").compute()[0, 1] == 2**63 - 1
    with pytest.raises(ml.InputError, match=r"\(1, 2\) overflow int64"):
        read(start + "1 2 2\n")


def test_a_shape_pads_a_sparse_file_and_must_match_any_other(tmp_path):
    (tmp_path / "sparse.mtx").write_text(SAMPLE)
    padded = ml.read(tmp_path / "sparse.mtx", shape=(4, 3), tile=2)
    np.testing.assert_array_equal(dense(padded.compute()), np.pad(SAMPLE_VALUE, ((0, 2), (0, 0))))
    with pytest.raises(ml.InputError, match=r"shape is \(2, 3\)"):
        ml.read(tmp_path / "sparse.mtx", shape=(4, 2))
    for name in ("dense.mtx", "dense.npy"):
        ml.ones((2, 3)).write(tmp_path / name)
        assert ml.read(tmp_path / name, shape=(2, 3)).shape == (2, 3)
        with pytest.raises(ml.InputError, match=r"shape is \(2, 3\)"):
            ml.read(tmp_path / name, shape=(4, 3))


def test_a_bad_tile_size_is_not_blamed_on_the_file(tmp_path):
    (tmp_path / "a.mtx").write_text(SAMPLE)
    with pytest.raises(ValueError, match=r"^tile must be") as caught:
        ml.read(tmp_path / "a.mtx", tile=0)
    assert not isinstance(caught.value, ml.InputError)
