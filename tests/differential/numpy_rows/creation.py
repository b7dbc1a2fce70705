import numpy as np

import madlinq as ml
from tests.differential import judges as j
from tests.differential.draws import ANY, REAL, SOLVABLE, TAME
from tests.differential.numpy_rows import anything, rows


def like(d):
    return anything(d), d.pick({}, {}, {"dtype": d.pick(*ANY)}, {"shape": d.shape()})


def made(arguments):
    """NumPy asks the ``like`` argument to make the array."""
    return lambda d: (d.array((1,)), *arguments(d))


def by_like(f, A, *args, **options):
    return f(*args, like=A, **options)


def ranges(d):
    count = d.tall()[0]
    return d.pick((count,), (5, -count, -3), (0.5, count / 10, 0.1), (3, 1), (1, count, 1.5, "f4"))


def ends(d):
    A = d.array(d.pick((d.few(),), (1,)), REAL, ["normal"])
    return A, d.pick(0, 1, 50, d.tall()[0]), d.flag(), d.flag()


def spaced(f, A, count, endpoint, scalar):
    return f(A[0] if scalar else A, 3, count, endpoint)


def zeroed(f, *args, **options):
    """What NumPy leaves in an empty array is anybody's guess."""
    x = by_like(f, *args, **options) if f is np.empty else f(*args, **options)
    return x if isinstance(x, ml.Matrix) else np.zeros_like(x)


def banded(d):
    return d.array(d.pick(d.plane(), d.plane(), (d.side(),))), d.pick(0, 0, d.between(-99, 99))


ROWS = {
    **rows("zeros_like ones_like", like),
    **rows("empty_like", like, call=zeroed),
    **rows("full_like", lambda d: (anything(d), d.pick(0, 7, 2.5))),
    **rows("zeros ones", made(lambda d: (d.shape(), d.pick(*ANY))), call=by_like),
    **rows("empty", made(lambda d: (d.shape(),)), call=zeroed),
    **rows("full", made(lambda d: (d.shape(), d.pick(0, 1.5, True))), call=by_like),
    **rows("eye tri", made(lambda d: (*d.plane(), d.between(-40, 40))), call=by_like),
    **rows("identity", made(lambda d: (d.side(), d.pick(*ANY))), call=by_like),
    **rows("arange", made(ranges), j.last_bits, call=by_like),
    **rows("linspace logspace", ends, j.last_bits, call=spaced),
    **rows("diag tril triu", banded),
    **rows("diagflat", lambda d: (d.array((d.few(), 9)), d.between(-2, 2))),
    **rows("diagonal", lambda d: (d.matrix(), d.between(-9, 9), *d.pick((0, 1), (-1, 0)))),
    **rows("trace", lambda d: (d.matrix(SOLVABLE, TAME), d.between(-9, 9)), j.rounded),
}
