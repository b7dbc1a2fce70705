import numpy as np

from tests.differential import judges as j
from tests.differential.draws import INEXACT, REAL, SOLVABLE, TAME
from tests.differential.numpy_rows import along, beside, rows

KINDS = (*TAME, "offset", "nan", "nan", "deficient")


def spread(d):
    A, axis, options = along((*SOLVABLE, "?", "u1"), KINDS)(d)
    return A, axis, {**options, "ddof": d.pick(0, 1)}


def masked(d):
    A, axis, options = along(SOLVABLE, KINDS)(d)
    return A, axis, (d.rng.random(A.value.shape) < 0.8).tolist() if A.value.size else True, options


def weighted(d):
    A, axis = d.along(SOLVABLE, (*TAME, "nan"))
    shape = A.value.shape if axis is None or d.flag() else (A.value.shape[axis],)
    W = d.operand(d.rng.uniform(1, 2, shape).astype(d.pick(*REAL)), "weights", False)
    return A, axis, W, {"keepdims": d.flag()}


def samples(d):
    shape, rowvar = d.pick(d.tall(), d.tall(), (d.side(), d.side())), d.flag()
    A = d.array(shape[::-1] if rowvar else shape, SOLVABLE, KINDS)
    return A, None, rowvar


def weighted_samples(d):
    A, _, rowvar = samples(d)
    count = A.value.shape[rowvar]
    weights = {"fweights": d.rng.integers(4, size=count), "aweights": d.rng.random(count)}
    return A, None, rowvar, {name: w for name, w in weights.items() if d.pick(1, 1, 0)}


def covariances(case):
    """Each on the scale of its two variables."""

    def size(exact):
        spreads = np.sqrt(abs(exact.diagonal())) if exact.ndim else np.sqrt(exact)
        return 4 * np.multiply.outer(spreads, spreads)

    j.rounded(case, size)


def vectors(d):
    return (A := d.array((d.tall()[0],), INEXACT, TAME)), d.array(A.value.shape, REAL, TAME)


def under_mask(f, A, axis, mask, **options):
    return f(A, axis, where=mask, **options)


ROWS = {
    **rows("mean nanmean", along(), j.rounded),
    **rows("var std nanvar nanstd", spread, j.relative),
    **rows("mean:where nanmean:where", masked, j.rounded, call=under_mask),
    **rows("var:where nanstd:where", masked, j.relative, call=under_mask),
    **rows("average", weighted, j.rounded),
    **rows(
        "average:returned",
        lambda d: (A := d.array(d.plane(), ["i8"], TAME), beside(d, A, ["u1"], whole=True)),
        call=lambda f, A, W: f(A, 0, np.ones_like(A, "u1") + W, True),
    ),
    **rows("cov corrcoef", samples, covariances),
    **rows("cov:weights", weighted_samples, covariances),
    **rows("cov:pair corrcoef:pair", vectors, covariances),
}
