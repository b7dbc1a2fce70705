"""The table of routines. A key is a public name, and after a colon perhaps a variant of it."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg as sl
import scipy.special
from scipy.sparse import issparse

import madlinq as ml
from madlinq import graph, learn, ops
from madlinq import linalg as la
from madlinq.matrix.methods import NumPyMethods
from tests.differential import judges as j
from tests.differential import references as ref
from tests.differential.draws import (
    ANY,
    EXTREME,
    FINITE,
    INEXACT,
    ORDERED,
    REAL,
    SOLVABLE,
    TAME,
    WILD,
    Draw,
)
from tests.differential.references import lapack, precisely


@dataclass(frozen=True)
class Row:
    draw: Callable[[Draw], tuple[Any, ...]]
    """Gives the arguments."""
    ours: Callable[..., Any]
    theirs: Callable[..., Any] | None = None
    """It gets NumPy's arrays in place of matrices. By default it is ``ours``."""
    judge: Callable[[j.Case], None] = j.equal
    scipy: bool = False
    """Whether sparse operands come to ``theirs`` and the judge as SciPy's arrays."""
    lazy: bool = True
    """Whether ``ours`` runs no job, so that it can be called before there is a client."""


def one(dtypes=ANY, kinds=WILD):
    return lambda d: (d.array(None, dtypes, kinds),)


def plane(dtypes=SOLVABLE, kinds=(*FINITE, "nan")):
    return lambda d: (d.matrix(dtypes, kinds),)


def itself(x, *_):
    return x


# Entry by entry

OPERATORS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": operator.pow,  # Unlike np.power, it squares booleans as int8.
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}
BITWISE = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
BITWISE |= {"lshift": np.left_shift, "rshift": np.right_shift}
UFUNCS = {x.__name__: x for x in vars(np).values() if isinstance(x, np.ufunc) and not x.signature}
UFUNCS = [*(UFUNCS[name] for name in sorted(UFUNCS)), scipy.special.expit, scipy.special.xlogy]
WHOLE = ("?", "i1", "u1", "i4", "i8")


def binary(name, ufunc, dtypes):
    ours = getattr(operator, f"__{name}__")
    return Row(lambda d: d.broadcast(dtypes), ours, ref.by_entries(ufunc), j.last_bits, scipy=True)


def ufunc(nin):
    return lambda d: d.pick(*(x for x in UFUNCS if x.nin == nin))


def chain(A, B):
    return abs(A - B) * 2 + A.T.T


ENTRIES = {
    **{f"Matrix.__{name}__": binary(name, x, ANY) for name, x in OPERATORS.items()},
    **{f"Matrix.__{name}__": binary(name, x, WHOLE) for name, x in BITWISE.items()},
    "Matrix.__neg__": Row(one(), operator.neg),
    "Matrix.__pos__": Row(one(), operator.pos),
    "Matrix.__abs__": Row(one(), abs, judge=j.last_bits),
    "Matrix.__invert__": Row(one(WHOLE), operator.invert),
    "Matrix.__divmod__": Row(lambda d: d.broadcast(ORDERED), divmod, judge=j.last_bits),
    "Matrix.__array_ufunc__:unary": Row(
        lambda d: (d.array(), ufunc(1)(d)), lambda A, f: f(A), judge=j.last_bits
    ),
    "Matrix.__array_ufunc__:binary": Row(
        lambda d: (*d.broadcast(), ufunc(2)(d)),
        lambda A, B, f: f(A, B),
        lambda A, B, f: ref.by_entries(f)(A, B),
        j.last_bits,
        scipy=True,
    ),
    "Matrix.__add__:fused": Row(
        lambda d: (A := d.array(None, REAL), d.array(A.value.shape, REAL)), chain
    ),
    "Matrix.astype": Row(
        lambda d: (d.array(None, REAL, ["normal"]), d.pick(*ANY[:2], "i8", *INEXACT)),
        lambda A, dtype: A.astype(dtype),
    ),
    **{f"Matrix.{name}": Row(one(), operator.attrgetter(name)) for name in ("real", "imag", "T")},
    **{f"Matrix.{name}": Row(one(), operator.methodcaller(name)) for name in ("transpose", "copy")},
    **{f"Matrix.{x}": Row(one(SOLVABLE), operator.methodcaller(x)) for x in ("conj", "conjugate")},
    "Matrix.H": Row(one(SOLVABLE), lambda A: A.H, lambda A: A.conj().T),
}

# Reducing, indexing and selecting


def reduction(name, dtypes=ANY, judge=j.equal):
    def call(A, axis, keepdims):
        return getattr(A, name)(axis=axis, keepdims=keepdims)

    return Row(lambda d: (*d.along(dtypes), d.flag()), call, judge=judge)


def indexed(d):
    A = d.array()
    keys = tuple(map(d.key, A.value.shape))
    return A, d.pick(keys, keys, keys[0], (..., keys[-1]))


def normed(d):
    A, axis = d.along(SOLVABLE, EXTREME)
    of_matrix = axis is None and A.value.ndim == 2
    return A, d.pick(None, 1, np.inf, *(("fro", -1) if of_matrix else (0, 2, 3, -np.inf))), axis


METHODS = " ".join(f"Matrix.{x}" for x in vars(NumPyMethods) if x[0] != "_")
METHODS += " Matrix.__array_function__"
PARTS = {
    **{f"Matrix.{name}": reduction(name, judge=j.rounded) for name in ("sum", "mean")},
    **{f"Matrix.{name}": reduction(name, ORDERED) for name in ("min", "max", "argmin", "argmax")},
    **{f"Matrix.{name}": reduction(name) for name in ("any", "all")},
    "Matrix.count_nonzero": Row(Draw.along, lambda A, k: A.count_nonzero(k), np.count_nonzero),
    "Matrix.__array_ufunc__:reduce": Row(lambda d: d.along(("i1", "i8", "u1")), np.prod),
    # These have rows of their own in numpy_rows.
    METHODS: Row(lambda d: d.along(WHOLE), lambda A, k: A.prod(k)),
    "Matrix.__getitem__": Row(indexed, operator.getitem),
    "Matrix.__iter__": Row(lambda d: (d.array((d.few(), d.side())),), tuple),
    "Matrix.diagonal": Row(lambda d: (d.matrix(), d.between(-9, 9)), lambda A, k: A.diagonal(k)),
    "Matrix.normalize": Row(
        lambda d: (*d.along(ANY, EXTREME), d.pick(1, 2, 3)),
        ml.Matrix.normalize,
        ref.normalize,
        j.relative,
        scipy=True,
    ),
    "Matrix.prune": Row(lambda d: (d.array(), d.pick(0.5, 2, 100)), ml.Matrix.prune, ref.prune),
    "Matrix.top_k": Row(
        lambda d: (*d.along(ORDERED, whole=False), d.few()),
        lambda A, axis, k: A.top_k(k, axis),
        ref.top_k,
    ),
    "linalg.norm": Row(normed, la.norm, ref.norm, j.relative),
}

# Linear algebra


def triangular(d):
    """Both triangles are full, so that reading the wrong one shows."""
    return *d.sides(d.positive(FINITE)), d.pick(0, 1, 2), d.flag()


def factored(A, b, *_):
    L = j.double(np.tril(A))
    return L @ L.conj().T, b


def near_one(d):
    """A matrix whose determinant is in range."""
    A = d.square((*TAME, "deficient"), INEXACT)
    sign, logarithm = np.linalg.slogdet(j.double(A.value))
    return (replace(A, value=A.value * float(np.exp(-logarithm / len(A.value)) if sign else 1)),)


def krylov(solve):
    """With Jacobi's preconditioner, or ``lsqr`` would square the spread of the diagonal."""
    return Row(
        lambda d: (*d.sides(d.positive(("normal", "offset", "tiny", "huge")), many=False), True),
        lambda A, b, _: solve(A, b, M=1 / A.diagonal()),
        lapack(ref.cg),
        j.cg,
    )


def leading(A, d):
    return A, min(d.between(1, 3), *A.value.shape)


def gram_factors(A):
    A = A if A.shape[0] > A.shape[1] else A.T
    return A.T.conj(), A


def fit(shape):
    def draw(d):
        return d.sides(d.array(shape(d), SOLVABLE, (*TAME, *WILD)), many=False)

    return Row(draw, la.lstsq, lapack(precisely(ref.lstsq)), j.lstsq)


LINALG = {
    "Matrix.__matmul__": Row(Draw.factors, operator.matmul, ref.matmul, j.product(), scipy=True),
    "Matrix.__matmul__:gram": Row(
        plane(SOLVABLE, TAME),
        lambda A: operator.matmul(*gram_factors(A)),
        judge=j.product(gram_factors, ref.matmul),
        scipy=True,
    ),
    "linalg.matmul": Row(lambda d: d.factors(INEXACT), la.matmul, ref.matmul, j.product(), True),
    # Generated matrices and factors have tiles that are known to be zero.
    "Matrix.__matmul__:eye": Row(
        lambda d: (d.matrix(SOLVABLE, FINITE), d.between(-40, 40), d.side()),
        lambda A, k, n: (A @ ml.eye(A.shape[1], min(n, A.shape[1]), k, A.dtype))[::-1],
        lambda A, k, n: (A @ np.eye(A.shape[1], min(n, A.shape[1]), k, A.dtype))[::-1],
    ),
    "linalg.cholesky:product": Row(
        lambda d: (d.positive(TAME),),
        lambda A: (L := la.cholesky(A)) @ L.H,
        lapack(itself),
        j.rebuilt,
    ),
    "linalg.lu:product": Row(
        lambda d: (d.square(TAME),),
        lambda A: reduce(operator.matmul, la.lu(A)),
        lapack(itself),
        j.rebuilt,
    ),
    "linalg.svd:product": Row(
        plane(kinds=TAME),
        lambda A: (f := la.svd(A))[0] * f[1] @ f[2],
        lapack(itself),
        j.rebuilt,
    ),
    "linalg.solve": Row(
        lambda d: d.sides(d.square()),
        la.solve,
        lapack(lambda A, b: np.linalg.solve(np.asarray_chkfinite(A), b)),
        j.solves(),
    ),
    "linalg.factor": Row(
        lambda d: d.sides(d.square()),
        lambda A, b: la.factor(A.astype(np.result_type(A.dtype, b.dtype))).solve(b),
        lapack(lambda A, b: np.linalg.solve(np.asarray_chkfinite(A), b)),
        j.solves(),
    ),
    "linalg.solve:pos": Row(
        lambda d: (*d.sides(d.positive()), d.flag()),
        lambda A, b, lower: la.solve(A, b, "pos", lower),
        lapack(lambda A, b, lower: sl.cho_solve(sl.cho_factor(A, lower), b)),
        j.solves(),
    ),
    "linalg.inv": Row(
        lambda d: (d.square(),),
        la.inv,
        lapack(lambda A: np.linalg.inv(np.asarray_chkfinite(A))),
        j.solves(lambda A: (A, np.eye(len(A)))),
    ),
    "linalg.lu": Row(
        lambda d: (d.array((d.side(), d.pick(d.side(), d.few())), SOLVABLE),),
        la.lu,
        lapack(ref.lu),
        j.lu,
    ),
    "linalg.det": Row(near_one, la.det, precisely(np.linalg.det), j.det),
    "linalg.slogdet": Row(
        lambda d: (d.square(),), la.slogdet, precisely(np.linalg.slogdet), j.slogdet
    ),
    "linalg.cholesky": Row(
        lambda d: (d.positive(FINITE), d.flag()), la.cholesky, lapack(sl.cholesky), j.cholesky
    ),
    "linalg.cho_solve": Row(
        lambda d: d.sides(d.positive(TAME)),
        la.cho_solve,
        lapack(lambda L, b: sl.cho_solve((L, True), b)),
        j.solves(factored),
    ),
    "linalg.solve_triangular": Row(
        triangular, la.solve_triangular, lapack(sl.solve_triangular), j.solves(ref.triangle)
    ),
    "linalg.cg": Row(
        lambda d: (
            *d.sides(d.positive(("normal", "offset", "tiny", "huge")), many=False),
            d.flag(),
        ),
        lambda A, b, jacobi: la.cg(A, b, M=1 / A.diagonal() if jacobi else None),
        lapack(ref.cg),
        j.cg,
    ),
    "linalg.gmres": krylov(la.gmres),
    "linalg.bicgstab": krylov(la.bicgstab),
    "linalg.minres": krylov(la.minres),
    "linalg.lsqr": krylov(la.lsqr),
    "linalg.block_jacobi": Row(
        lambda d: (d.positive(("normal",)), d.between(1, 4)),
        la.block_jacobi,
        precisely(ref.block_jacobi),
        j.within(1e-4),
    ),
    "linalg.LinearOperator": Row(
        lambda d: (d.matrix(INEXACT, ("normal",)),),
        lambda A: la.LinearOperator(A - A.mean(axis=0)).H @ (A[:, :2] + 1),
        lambda A: (A - A.mean(axis=0)).conj().T @ (A[:, :2] + 1),
        j.centred_product,
    ),
    "linalg.eigh:pencil": Row(
        lambda d: leading(d.positive(("normal",)), d),
        lambda A, k: la.eigh(A, k, b=ml.eye(len(A), dtype="f4", sparse=True) * A, which="smallest")[
            0
        ],
        precisely(lambda A, k: sl.eigvalsh(A, np.diag(A.diagonal()))[:k]),
        j.within(1e-4),
    ),
    "linalg.qr": Row(plane(), la.qr, lapack(lambda A: sl.qr(A, mode="economic")), j.qr),
    "linalg.qr:r": Row(
        plane(),
        lambda A: la.qr(A, "r"),
        lapack(lambda A: np.linalg.qr(np.asarray_chkfinite(A), "r")),
        j.triangle_of_qr,
    ),
    "linalg.lstsq": fit(Draw.plane),
    "linalg.lstsq:tall": fit(Draw.tall),
    "linalg.pinv": Row(plane(), la.pinv, precisely(ref.pinv), j.pinv),
    "linalg.matrix_rank": Row(plane(), la.matrix_rank, precisely(np.linalg.matrix_rank), j.rank),
    "linalg.svd": Row(plane(), la.svd, precisely(lambda A: ref.top_svd(A, None)), j.svd),
    "linalg.svd:top": Row(
        lambda d: leading(d.matrix(SOLVABLE, FINITE), d), la.svd, precisely(ref.top_svd), j.top_svd
    ),
    "linalg.svdvals": Row(plane(), la.svdvals, precisely(sl.svdvals), j.spectrum),
    "linalg.norm:2": Row(
        plane(), lambda A: la.norm(A, 2), precisely(lambda A: sl.norm(A, 2)), j.spectrum
    ),
    "linalg.eigh": Row(lambda d: (d.hermitian(),), la.eigh, precisely(np.linalg.eigh), j.eigh),
    "linalg.eigh:top": Row(
        lambda d: leading(d.hermitian(FINITE), d), la.eigh, precisely(ref.top_eigh), j.top_eigh
    ),
    "linalg.eigvalsh:triangle": Row(
        lambda d: (d.square(FINITE), d.flag()),
        lambda A, lower: la.eigvalsh(A, lower=lower),
        precisely(lambda A, lower: sl.eigvalsh(A, lower=lower)),
        j.spectrum,
    ),
    "linalg.eigvalsh": Row(
        lambda d: (d.hermitian(),), la.eigvalsh, precisely(np.linalg.eigvalsh), j.spectrum
    ),
}

# Graphs and learning


def from_vertices(d, count):
    G = d.graph()
    return G, d.rng.permutation(len(G.value))[:count].tolist()


LEARNING = {
    "graph.pagerank": Row(
        lambda d: (d.graph(), d.pick(0.5, 0.85)), graph.pagerank, ref.pagerank, j.within(1e-7)
    ),
    "graph.bfs": Row(
        lambda d: (G := d.graph(), d.between(0, len(G.value) - 1)), graph.bfs, ref.bfs
    ),
    "graph.components": Row(
        lambda d: (d.graph(), d.pick("weak", "strong")), graph.components, ref.components
    ),
    "graph.betweenness": Row(
        lambda d: from_vertices(d, d.few()), graph.betweenness, ref.betweenness, j.within(1e-13)
    ),
    "graph.mcl": Row(Draw.cliques, lambda G, _: graph.mcl(G), lambda _, ids: ref.in_order(ids)),
    "graph.semi_clusters": Row(
        lambda d: (d.graph(),),
        lambda G: graph.semi_clusters(G, size=2, count=1)[1],
        ref.best_pairs,
        j.within(1e-13),
    ),
    "graph.matching": Row(
        lambda d: (d.graph(d.plane()),), graph.matching, lambda G: np.arange(len(G)), j.matching
    ),
    "graph.rmat": Row(
        lambda d: (d.between(5, 7) + 5 * d.real, d.few(), d.few()),
        graph.rmat,
        ref.untiled(graph.rmat),
    ),
    "learn.recommend": Row(
        lambda d: (d.graph((d.side(), d.side())), d.few()),
        learn.recommend,
        lapack(precisely(ref.recommend)),
        j.recommend,
    ),
    "learn.rlsi": Row(
        lambda d: (d.array((d.side(), d.side()), REAL, TAME), d.between(1, 3)),
        lambda D, k: learn.rlsi(D, k, iterations=2),
        lapack(lambda D, k: (np.zeros_like(D, shape=(len(D), k)), D[[0] * k])),
        j.rlsi,
    ),
    "learn.kmeans": Row(
        Draw.blobs, learn.kmeans, lapack(lambda X, k: (X[:k], np.arange(len(X)))), j.kmeans
    ),
}

# Users' own operations


def clipped(x, y):
    y = y.toarray() if issparse(y) else y
    return np.where(x > y, x, y / 2)


def negated(x):
    return -x


def by_lines(blockwise, axis):
    def running(x):
        return np.maximum.accumulate(x, axis=axis)

    def draw(d):
        # A step needs a whole line, and a scaled tall one stands for millions of entries.
        long = d.tall()[0] if d.real else d.between(200, 400)
        shape = d.pick((d.side(), d.side()), d.tall()[::-1], (long, 32))
        return (d.array(shape[::-1] if axis else shape, REAL),)

    return Row(draw, ml.tile_op(running, blockwise=blockwise), running)


@ml.program
def product(A: ml.Tiles, B: ml.Tiles) -> ml.Tiles:
    C = ml.Tiles.zeros((A.rows, B.cols))
    for i, k in C.indices():
        for step in range(A.grid[1]):
            C[i, k] += A[i, step] @ B[step, k]
    return C


@ml.program
def cholesky(A: ml.Tiles) -> ml.Tiles:
    for k in range(n := A.grid[0]):
        A[k, k] = ops.potrf(A[k, k])
        for i in range(k + 1, n):
            A[i, k] = ops.trsm(A[k, k], A[i, k])
        for i in range(k + 1, n):
            A[i, i] = ops.syrk(A[i, k], A[i, i])
            for below in range(i + 1, n):
                A[below, i] = ops.gemm(A[below, k], A[i, k], A[below, i])
    return A.lower()


def conformable(d):
    A = d.array((d.side(), d.side()), INEXACT, TAME)
    return A, d.array((A.value.shape[1], d.pick(d.side(), d.few())), INEXACT, TAME)


OWN = {
    "tile_op:elements": Row(
        lambda d: (A := d.matrix(REAL), d.array(d.pick(A.value.shape, A.value.shape[1:]), REAL)),
        # A plain array comes whole along the axes that it spans.
        lambda A, B: ml.tile_op(clipped, blockwise="elements")(A, ml.from_array(B)),
        clipped,
    ),
    "tile_op:rows": by_lines("rows", 1),
    "tile_op:columns": by_lines("columns", 0),
    "tile_op:tiles": Row(plane(REAL), lambda A: ml.tile_op(negated, blockwise="tiles")(A), negated),
    "tile_op:sparse": Row(
        plane(REAL), ml.tile_op(negated, blockwise="elements", sparse=True), negated
    ),
    "map_product": Row(
        conformable,
        lambda A, B: -ml.map_product(ops.tile_op(pure=True)(negated), A, B),
        ref.matmul,
        j.product(),
    ),
    "program": Row(conformable, product, ref.matmul, j.product(), scipy=True),
    "ops.potrf ops.trsm ops.syrk ops.gemm": Row(
        lambda d: (d.positive(FINITE), True),
        lambda A, _: cholesky(A / 1),
        lapack(sl.cholesky),
        j.cholesky,
    ),
}

# Making, keeping and handing over


def formula(i, k):
    return (3 * i - k) % 11


def sized(d):
    return d.shape(), d.pick(*ANY)


def scalar(convert, dtypes):
    return Row(one(dtypes, TAME), lambda A: convert(A[(-1,) * A.ndim]))


def stored(suffix, dtypes, kinds=WILD):
    def there_and_back(A, path):
        A.write(path)
        return ml.read(path, dtype=A.dtype)

    def draw(d):
        # Text takes too long at real sizes unless the matrix is thin.
        shape = (d.tall()[0], 2) if d.real and suffix in ("mtx", "csv") else d.plane()
        return d.array(shape, dtypes, kinds), d.folder / f"x.{suffix}"

    return Row(draw, there_and_back, itself)


def listed(read):
    """Reads a graph's arcs from a list of them."""

    def ours(G, path):
        rows, cols = (x := np.array(G)).nonzero()
        table = pd.DataFrame({"source": rows, "target": cols, "weight": x[rows, cols] * 1.0})
        table.astype({"weight": float}).to_parquet(path)
        return read(path, shape=x.shape)

    return Row(lambda d: (d.graph(), d.folder / "arcs.parquet"), ours, lambda G, _: G.astype(float))


def from_dask(A):
    return ml.from_dask(A.to_dask())


def labelled(A):
    B = A.with_labels(*(np.arange(length)[::-1] for length in A.shape))[1:, ::2].T
    return B, B.row_labels, B.col_labels


MAKING = {
    "zeros": Row(sized, ml.zeros, np.zeros),
    "ones": Row(sized, ml.ones, np.ones),
    "eye": Row(
        lambda d: (*d.plane(), d.between(-9, 9), d.pick(*SOLVABLE), d.flag()),
        lambda *args: ml.eye(*args[:-1], sparse=args[-1]),
        lambda *args: np.eye(*args[:-1]),
    ),
    "from_function": Row(lambda d: (formula, d.plane()), ml.from_function, np.fromfunction),
    "random": Row(
        lambda d: (d.plane(), d.few(), d.pick(None, 0.01, 0.3), d.pick("f4", "f8")),
        ml.random,
        ref.untiled(ml.random),
    ),
    "Matrix.retile": Row(one(), ml.Matrix.retile, itself),
    "Matrix.with_labels Matrix.row_labels Matrix.col_labels": Row(
        plane(ANY),
        labelled,
        lambda A: (A[1:, ::2].T, np.arange(A.shape[1])[::-2], np.arange(len(A))[-2::-1]),
    ),
}

RUNNING = {
    "from_array Matrix.compute Matrix.__array__": Row(one(), np.asarray),
    "compute": Row(lambda d: (d.array(), d.array()), ml.compute, lambda A, B: (A, B)),
    "Matrix.persist": Row(one(), lambda A: A.persist().T.persist(), np.transpose),
    "Matrix.__contains__": Row(lambda d: (d.array(), d.pick(0, 9, 11)), operator.contains),
    "Matrix.item": scalar(operator.methodcaller("item"), ANY),
    **{f"Matrix.__{x.__name__}__": scalar(x, ORDERED) for x in (bool, int, float, complex)},
    **{f"Matrix.write read:{suffix}": stored(suffix, ANY) for suffix in ("npy", "npz", "zarr")},
    "Matrix.write read:mtx": stored("mtx", SOLVABLE),
    **{f"Matrix.write read:{suffix}": stored(suffix, REAL) for suffix in ("csv", "parquet")},
    "read_edges": listed(lambda path, shape: ml.read_edges(path, weighted=True, shape=shape)),
    "read_entries": listed(ml.read_entries),
    "Matrix.to_frame from_frame": Row(
        plane(REAL, FINITE),
        lambda A: ml.from_frame(
            A.to_frame(row="i", col="k", value="x"), "i", "k", "x", shape=A.shape
        ),
        itself,
    ),
    "Matrix.to_dask from_dask": Row(one(), from_dask, itself),
}

ROUTINES = ENTRIES | PARTS | LINALG | LEARNING | OWN | MAKING
ROUTINES |= {name: replace(row, lazy=False) for name, row in RUNNING.items()}
