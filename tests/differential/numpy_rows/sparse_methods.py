"""The methods of SciPy's sparse arrays, beside SciPy's own."""

from operator import attrgetter, methodcaller

import numpy as np
from scipy.sparse import issparse

from tests.differential import judges as j
from tests.differential.draws import REAL, SOLVABLE, TAME
from tests.differential.routines import Row

UNARY = (
    "sqrt log1p expm1 sign ceil floor rint trunc sin tan arcsin arctan sinh tanh arcsinh arctanh "
    "deg2rad rad2deg toarray todense tocsr tocsc tocoo"
)


def sparse(d, shape=None, dtypes=("f4", "f8")):
    x, kind, _ = d.values(shape or d.plane(), dtypes, TAME)
    x[~d.pattern(x.shape)] = 0
    return d.operand(x, kind, True)


def row(draw, call):
    def ours(A, *rest):
        made = call(A, *rest)
        with np.errstate(all="ignore"):
            assert getattr(made, "sparse", False) == issparse(call(*map(value, (A, *rest))))
        return made

    return Row(draw, ours, call, j.last_bits, scipy=True, lazy=False)


def value(x):
    return x.compute() if hasattr(x, "compute") else x


def pair(d):
    return (A := sparse(d, None, REAL)), sparse(d, A.value.shape, REAL)


def binary(name):
    return lambda A, B: getattr(A, name)(B)


def with_array(d):
    A = d.matrix(SOLVABLE, TAME)
    return A, d.entries((A.value.shape[1],), "f8", "normal")


ROWS = {
    **{f"Matrix.{x}": row(lambda d: (sparse(d),), methodcaller(x)) for x in UNARY.split()},
    **{f"Matrix.{x}": row(pair, binary(x)) for x in ("multiply", "maximum", "minimum")},
    "Matrix.power": row(lambda d: (sparse(d), d.pick(2, 3, 0.5)), binary("power")),
    "Matrix.nnz": row(lambda d: (sparse(d),), attrgetter("nnz")),
    "Matrix.matvec": Row(with_array, binary("matvec"), np.matmul, j.product(), lazy=False),
    "Matrix.rmatvec Matrix.rmatmat": Row(
        with_array, lambda A, B: A.H.rmatvec(B), np.matmul, j.product(), lazy=False
    ),
    "Matrix.tocsr:dense": Row(
        lambda d: (d.matrix(SOLVABLE),), lambda A: A.tocsr().T * 2, lambda A: A.T * 2
    ),
}
