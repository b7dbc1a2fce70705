"""Files that earlier releases wrote must always open whole."""

import json

import numpy as np
import pytest

import madlinq as ml
from tests.io.savings import dense, labels_of

VALUES = [[1.5, -2.25, 1 / 3], [0.0, 1e-300, 7.0]]
SPARSE = [[0.0, 2.5, 0.0], [0.0, 0.0, 0.0]]


def test_every_stored_file_of_format_1(shared_data):
    folder = shared_data / "stored" / "format-1"
    if not folder.is_dir():
        pytest.skip("the stored files are absent")
    expected = json.loads((folder / "expected.json").read_text("utf-8"))
    assert {path.name for path in folder.iterdir()} == {*expected, "expected.json"}
    for name, wanted in expected.items():
        A = ml.read(folder / name)
        assert dense(A).tolist() == wanted["values"], name
        if wanted["labels"] is not None:  # Labels that were dropped then may come back.
            assert labels_of(A) == wanted["labels"], name


FORMAT_1 = {
    "dense.csv": ("1.5,-2.25,0.3333333333333333\n0,1e-300,7\n", VALUES, None),
    "dense.mtx": (
        "%%MatrixMarket matrix array real general\n"
        "2 3\n1.5\n0\n-2.25\n1E-300\n3.333333333333333E-1\n7\n",
        VALUES,
        None,
    ),
    "named.tsv": (
        'row_label\t"a b"\té\t"# c"\n"\'=n"\t1.5\t-2.25\t0.3333333333333333\n"007"\t0\t1e-300\t7\n',
        VALUES,
        [["=n", "007"], ["a b", "é", "# c"]],
    ),
    "integers.csv": ("+0,1,2\n5,0,7\n", [[0, 1, 2], [5, 0, 7]], None),
    "sparse.csv": ("row_index,col_index,value\n0,1,2.5\n1,2,0\n", SPARSE, None),
    "sparse.mtx": ("%%MatrixMarket matrix coordinate real general\n2 3 1\n1 2 2.5\n", SPARSE, None),
    "named.csv": (
        'row_label,col_label,value\n"\'-x",10,2.5\n"zed",3,0\n"\'-x",20,0\n',
        SPARSE,
        [["-x", "zed"], [3, 10, 20]],
    ),
}


@pytest.mark.parametrize("name", FORMAT_1)
def test_text_as_format_1_spelled_it(saved, name):
    text, values, labels = FORMAT_1[name]
    A = ml.read(saved(text, name))
    np.testing.assert_array_equal(dense(A), values)
    assert labels_of(A) == (labels or [None, None])
