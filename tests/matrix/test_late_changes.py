"""A lazy result has the values of its call, whatever becomes of the arguments afterwards."""

import numpy as np
import pyarrow as pa
import pytest

import madlinq as ml
from madlinq import linalg
from madlinq.io import pieces
from madlinq.plan.tokenize import token

X = np.random.default_rng(0).random((6, 6))
WIDE = np.diag(0.5 ** np.arange(64))
RECORD = [("by", float)]


@ml.planned(pure=True)
def scaled(A, record):
    return A * record["by"]


def scaling(by):
    return linalg.LinearOperator((6, 6), matmat=lambda V: by * V)


def head(shape):
    return ml.iterative(out=lambda v: shape)(lambda v: (yield v)[: shape[0]])(ml.ones(6))


def listed(ids):
    table = pa.table({"i": [0, 1], "j": [1, 2], "value": [1.0, 2.0]})
    return ml.from_frame(table, "i", "j", "value", labels=(ids, ids))


CALLS = {
    "tile of an array": (lambda x: ml.from_array(X, x), [2, 3]),
    "tile of a source": (lambda x: ml.ones((6, 6), tile=x), [2, 3]),
    "tile of a table": (lambda x: ml.from_frame(pa.table({"x": X[0]}), tile=x), [2, 3]),
    "retile": (lambda x: ml.ones((6, 6)).retile(block=x), [2, 3]),
    "density": (lambda x: ml.random((6, 6), seed=0, density=x), 0.4),
    "labels": (lambda x: ml.ones(2).with_labels(pa.array(x)), [2, 3]),
    "ids": (listed, [0, 1, 2]),
    "option": (lambda x: np.round(ml.as_matrix(X), x), 1),
    "record": (lambda x: scaled(ml.ones(2), x.view(RECORD)[0]), [2.0]),
    "out": (head, [2]),
    "atol": (lambda x: linalg.cg(np.diag(X[0] + 1), X[1], rtol=0, atol=x), 0.9),
    "cg": (lambda x: linalg.cg(scaling(x), X[0]), 2.0),
}


def seen(A):
    return A.tile, A.block, np.asarray(A.row_labels).tolist()


@pytest.mark.parametrize("name", CALLS)
def test_an_argument_may_change_after_the_call(name, monkeypatch):
    monkeypatch.setattr(pieces, "KEPT_BYTES", 0)
    call, value = CALLS[name]
    given = np.array(value)
    made, expected = call(given), call(np.array(value))
    given *= 2
    with ml.Client(threads=1, memory="40MB"):  # For which both are planned again.
        assert seen(made) == seen(expected)
        assert np.array_equal(*ml.compute(made.toarray(), expected.toarray()))


@pytest.mark.parametrize("weights", [None, np.ones(X.shape)])
def test_the_edges_of_a_histogram_are_the_callers_own(weights):
    counts, edges = np.histogram(ml.as_matrix(X), [0, 0.5, 1], weights=weights)
    edges += 0.25
    assert counts.compute().tolist() == np.histogram(X, [0, 0.5, 1])[0].tolist()


@pytest.mark.parametrize(
    "call",
    [
        lambda seed: linalg.svd(WIDE, 1, tol=0.1, seed=seed)[1],
        lambda seed: ml.learn.kmeans(X, 1, seed)[0],
        lambda seed: ml.learn.rlsi(X, 1, iterations=1, seed=seed)[0],
    ],
)
def test_a_generator_is_drawn_from_at_the_call(call):
    """Or results that are computed in separate jobs would not fit together."""
    rng = np.random.default_rng(0)
    call(rng)
    assert rng.random() != np.random.default_rng(0).random()


def test_records_with_other_fields_are_not_taken_for_one_another():
    a, b = np.dtype(RECORD), np.dtype([("to", float)])
    assert token(a) != token(b) and token(np.zeros(1, a)[0]) != token(np.zeros(1, b)[0])
