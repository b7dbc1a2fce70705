import numpy as np
import pytest

import madlinq as ml

ROWS, COLS = ["ant", "bee"], [10, 20, 30]


@pytest.fixture
def A():
    return ml.from_array([[1.0, 2, 3], [4, 5, 6]], tile=2).with_labels(ROWS, COLS)


def labels(x):
    return tuple(None if ids is None else ids.tolist() for ids in (x.row_labels, x.col_labels))


@ml.tile_op(out=lambda x: (x.shape[0], 3), blockwise="rows")
def ranked(x):
    return np.sort(x, axis=1)


@pytest.mark.parametrize(
    ("operation", "expected"),
    [
        (lambda A: A.T, (COLS, ROWS)),
        (lambda A: np.exp(A).astype("f4").retile(1) + np.ones((2, 3)), (ROWS, COLS)),
        (lambda A: A - A.mean(axis=0), (ROWS, COLS)),
        (lambda A: A / A.sum(axis=1, keepdims=True), (ROWS, COLS)),
        (lambda A: A - A[:1], (ROWS, COLS)),
        (lambda A: A @ A.T, (ROWS, ROWS)),
        (lambda A: np.ones(2) @ A, (COLS, None)),
        (lambda A: A.argmax(axis=1), (ROWS, None)),
        (lambda A: A.sum(), (None, None)),
        (lambda A: A[::-1, 1:], (ROWS[::-1], COLS[1:])),
        (lambda A: A[0, None], (None, COLS)),
        (lambda A: (A @ A.T).diagonal(), (ROWS, None)),
        (lambda A: A.diagonal(), (None, None)),
        (lambda A: A.persist(), (ROWS, COLS)),
        (ml.tile_op(np.square), (ROWS, COLS)),
        (ranked, (ROWS, None)),
        (lambda A: ml.linalg.solve(A @ A.T, A, assume_a="pos"), (ROWS, COLS)),
        (lambda A: ml.linalg.solve_triangular(A[:, :2], [1, 2], trans="T"), (ROWS, None)),
    ],
)
def test_labels_follow_their_axes(A, operation, expected):
    assert labels(operation(A)) == expected


def test_operands_whose_labels_differ_are_refused(A):
    B = A.with_labels(["ant", "cat"], COLS)
    for combine in (np.add, lambda a, b: a.T @ b, lambda a, b: ml.linalg.cho_solve(a[:, :2], b)):
        with pytest.raises(ValueError, match="position 1 is 'bee' on one side and 'cat'"):
            combine(A, B)
    with pytest.raises(ValueError, match="position 0 is 10 on one side and '10'"):
        A + A.with_labels(ROWS, ["10", "20", "30"])
    assert labels(A + B.with_labels(None, None)) == (ROWS, COLS)


def test_labels_fit_their_axis_and_cannot_change(A):
    with pytest.raises(ValueError, match="length 2"):
        A.with_labels(COLS)
    with pytest.raises(ValueError, match="no axis"):
        A[0].with_labels(COLS, ROWS)
    ids = np.array([1, 2])
    B = A.with_labels(ids)
    ids[0] = 7
    assert labels(B) == ([1, 2], None)
    assert not B.row_labels.flags.writeable


def test_labels_do_not_follow_the_array_that_they_are_a_view_of(A):
    ids = np.array([1, 2])
    view = ids.view()
    view.flags.writeable = False
    B = A.with_labels(view)
    ids[0] = 9
    assert B.row_labels.tolist() == [1, 2]


def test_a_reduction_of_no_rows_keeps_the_labels_of_the_columns(A):
    assert labels(A[:0].sum(axis=0)) == (COLS, None)
    assert labels(A[:0].any(axis=0, keepdims=True)) == (None, COLS)
