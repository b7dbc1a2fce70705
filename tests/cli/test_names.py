from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import madlinq as ml

A = np.array([[2.0, 1, 0], [0, 4, 0], [0, 1, 5]])


def save(path, values, rows, cols):
    frame = pd.DataFrame(values, rows, cols)
    if path.startswith("pandas"):
        frame.to_csv(path) if path.endswith(".csv") else frame.to_parquet(path)
    else:
        values = scipy.sparse.csr_array(values) if path.startswith("sparse") else values
        ml.from_array(values).with_labels(rows, cols).write(path)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("pandas.csv", "pandas-b.csv"),
        ("pandas.parquet", "pandas-b.parquet"),
        ("dense.csv", "dense-b.parquet"),
        ("sparse.csv", "dense-b.csv"),
        ("dense.parquet", "dense-b.npz"),
        ("dense.npz", "dense-b.npz"),
    ],
)
@pytest.mark.parametrize("command", ["solve", "multiply"])
@pytest.mark.parametrize("names", [["=p", "q", "r s"], [10, 20, 30]])
def test_labels_in_another_order_are_refused(madlinq, command, a, b, names):
    solving, others = command == "solve", ["u", "v", "w"]
    save(a, A, *((names, others) if solving else (others, names)))
    values = np.array([[1.5], [2], [3]])
    save(b, values[::-1], names[::-1], ["b"])
    run = madlinq(command, a, b, "-o", "x.npy")
    assert run.exit_code == 2 and "paired by position" in run.output
    assert not Path("x.npy").exists()

    save(b, values, names, ["b"])
    assert madlinq(command, a, b, "-o", "x.npy").exit_code == 0
    assert np.allclose(np.load("x.npy"), np.linalg.solve(A, values) if solving else A @ values)


@pytest.mark.parametrize("names", [["u", "v", "w"], [0, 1, 2]])
def test_unrelated_names_are_paired_by_position(madlinq, names):
    save("pandas.csv", A, [1, 2, 3], ["x", "y", "z"])
    save("pandas-b.csv", np.ones((3, 1)), names, ["b"])
    assert madlinq("solve", "pandas.csv", "pandas-b.csv").exit_code == 0


def test_printed_unknowns_have_their_labels(madlinq):
    save("sparse.csv", A, ["p", "q", "r"], ["z", "y", "x"])
    assert "x['z']           0.375" in madlinq("solve", "sparse.csv").output


@pytest.mark.parametrize("labels", [np.array([1.0, 2]), np.array(["2020", "2021"], "M8[ns]")])
def test_floats_and_dates_are_compared_with_their_text(madlinq, labels):
    ml.eye(2).with_labels(labels).write("A.parquet")
    text = [1, 2] if labels.dtype == float else ["2020-01-01 00:00:00", "2021-01-01 00:00:00"]
    ml.ones(2).with_labels(text[::-1]).write("b.csv")
    assert "their labels differ" in madlinq("solve", "A.parquet", "b.csv").stderr
