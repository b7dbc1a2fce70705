import numpy as np

from tests.differential import judges as j
from tests.differential.draws import REAL, TAME
from tests.differential.numpy_rows import rows


def binned(d):
    A = d.array(None, (*REAL, "u1"), (*TAME, "nan"))
    return A, d.pick(1, 10, 500, [-1, 0, 0.5, 3]), d.pick(None, (-1, 2))


def whole_weights(d, A):
    return d.array(A.value.shape, ["i8"], TAME)


def counted(d):
    most, count = d.pick(3, 200, 3000), d.pick(0, 5, *[d.tall()[0]] * 4)
    A = d.operand(d.rng.integers(most, size=count).astype(d.pick("i4", "i8", "u1")), "ids", False)
    return A, d.pick(None, whole_weights(d, A)), d.pick(0, 50)


def points(d):
    x, y = (d.array((count,), REAL, TAME) for count in [d.tall()[0]] * 2)
    bins = d.pick(5, (60, 3), [-1, 0, 1, 2])
    return x, y, bins, d.pick(None, [(-1, 1), (0, 3)]), d.flag(), d.pick(None, whole_weights(d, x))


ROWS = {
    **rows("bincount", counted, eager=True),
    **rows("histogram", lambda d: (*binned(d), d.flag()), j.last_bits, eager=True),
    **rows(
        "histogram:weights",
        lambda d: (*(given := binned(d)), False, whole_weights(d, given[0])),
        eager=True,
    ),
    **rows("histogram_bin_edges", binned, eager=True),
    **rows("histogram2d", points, j.last_bits, eager=True),
    **rows(
        "histogramdd",
        lambda d: (d.array((d.tall()[0], d.pick(1, 2)), REAL, TAME),),
        call=lambda f, A: (f(A, 4)[0], np.array(f(A, 4)[1])),
        eager=True,
    ),
}
