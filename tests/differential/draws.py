"""Seeded operands: their shapes, dtypes and entries, and the ways in which they come to be."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

import madlinq as ml
from tests.accuracy import gaussian

INEXACT = ("f4", "f8", "c8", "c16")
REAL = ("f4", "f8", "i8")
ORDERED = ("?", "i1", "u1", "i4", "i8", "u8", "f2", "f4", "f4", "f8", "f8")
ANY = (*ORDERED, "c8", "c16")
SOLVABLE = (*INEXACT, "f4", "f8", "i8")

TAME = ("normal", "scaled", "outlier", "offset", "ill")
FINITE = (*TAME, "deficient", "tiny", "huge")
WILD = (*FINITE, "nan", "nan")
EXTREME = (*WILD, "largest", "largest", "subnormal")


def _sliced(x, make):
    return make(np.pad(x, (3, 0)))[(slice(3, None),) * x.ndim]


def _computed(x, make):
    return make(x) & make(x) if x.dtype == bool else np.negative(make(-x))


def _product(x, make):
    # A complex infinity times 1 is NaN.
    return ml.eye(len(x), dtype=bool, sparse=True) @ make(x) if x.dtype.kind != "c" else make(x)


def _strips(x, make):
    X = make(x)
    if x.ndim == 1:
        return X
    short = "rows" if x.shape[0] >= x.shape[1] else "columns"
    return ml.tile_op(lambda x: x.copy(), blockwise=short, sparse=X.sparse, dtype=x.dtype)(X)


FORMS = {
    "source": lambda x, make: make(x),
    "transposed": lambda x, make: make(x.T.copy()).T,
    "adjoint": lambda x, make: make(x.T.copy().conj() if x.dtype.kind == "c" else x.T.copy()).H,
    "sliced": _sliced,
    "computed": _computed,
    "product": _product,
    "strips": _strips,
    "persisted": lambda x, make: make(x),
    "plain": lambda x, make: make(x),
}


@dataclass(frozen=True)
class Operand:
    value: np.ndarray
    kind: str
    form: str
    sparse: bool

    def __repr__(self):
        storage = "sparse" if self.sparse else "dense"
        return f"<{self.form} {storage} {self.value.shape} {self.value.dtype} {self.kind}>"

    def stored(self, x):
        return csr_array(x) if self.sparse else x.copy()

    def made(self):
        """It is given no tiling, so each operand has the default for its own form."""
        if self.form == "plain":
            return self.stored(self.value)
        return FORMS[self.form](self.value, lambda x: ml.from_array(self.stored(x)))


class Draw:
    """The choices of one case. Real sizes lie just past the thresholds, as do the scaled ones."""

    thin = False

    def __init__(self, seed, real, folder):
        self.rng, self.real, self.folder = np.random.default_rng(seed), real, folder
        self._operands = 0

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def between(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def flag(self):
        return self.pick(False, True)

    def side(self):
        if self.real:
            return self.between(2305, 2400)
        past = self.between(73, 90)
        return self.pick(past, past, past, self.between(30, 72), self.pick(1, 2, 3, 5, 10))

    def few(self):
        return self.between(1, 8)

    def tall(self):
        rows = self.between(100_000, 300_000) if self.real else self.between(1000, 4000)
        return rows, self.between(2, 12 if self.real else 6)

    def plane(self):
        n, tall = self.side(), self.tall()
        return self.pick((n, n), (n, self.side()), (self.side(), n), tall, tall, tall[::-1])

    def shape(self):
        """Of a matrix or a vector, and now and then of nothing."""
        shapes = [self.plane()] * 12 + [(int(np.prod(self.tall())),)] * 3
        return self.pick(*shapes, self.plane() if self.real else self.pick((0, 3), (3, 0), (0,)))

    def entries(self, shape, dtype, kind):
        rng, dtype = self.rng, np.dtype(dtype)
        if dtype.kind == "b":
            x = rng.random(shape) < self.pick(0.5, 0.999)
        elif dtype.kind in "iu":
            most = np.iinfo(dtype).max if kind == "huge" else 9
            x = rng.integers(-most * (dtype.kind == "i"), most, shape, dtype, endpoint=True)
        else:
            x = self._floats(shape, dtype, kind)
        if kind == "deficient" and x.ndim == 2 and x.size:
            lines = x if shape[0] >= shape[1] else x.T
            lines[:, self.between(0, min(shape) - 1)] = lines[:, 0] if self.flag() else 0
        return x

    def _floats(self, shape, dtype, kind):
        x, info = gaussian(self.rng, shape, np.promote_types(dtype, float)), np.finfo(dtype)
        digits, small = info.precision, float(info.tiny) / float(info.eps) * 8
        if kind == "scaled":
            x *= 10 ** self.rng.uniform(-digits / 3, digits / 3, shape[-1])
        elif kind == "outlier":
            x[..., :1] *= 10.0 ** (2 * digits // 3 + 1)
        elif kind == "offset":
            x += 10 ** self.rng.uniform(1, digits / 2)
        elif kind == "ill" and x.ndim == 2 and x.size:
            # Falling lines, mixed by a reflection so that no scaling undoes it.
            lines = x if shape[0] >= shape[1] else x.T
            lines *= np.logspace(0, -self.rng.uniform(digits / 3, digits - 1), min(shape))
            lines -= 2 * lines.mean(axis=1, keepdims=True)
        elif kind in ("tiny", "huge"):
            x *= small if kind == "tiny" else 1 / small
        elif kind in ("largest", "subnormal"):
            x *= float(info.max) / 16 if kind == "largest" else float(info.tiny) / 16
        elif kind == "nan" and x.size:
            x.flat[self.rng.integers(x.size, size=3)] = np.nan, *self.pick((0, 0), (np.inf, np.nan))
        return x.astype(dtype)

    def pattern(self, shape):
        """Where a sparse matrix has entries: a few a line, a band, or enough to be stored dense."""
        if self.pick(True, False, False):
            i, j = np.ogrid[: shape[0], : shape[1]]
            return abs(i * min(shape) // max(shape[0], 1) - j * min(shape) // max(shape[1], 1)) <= 1
        return self.rng.random(shape) < self.pick(3 / max(min(shape), 9), 0.1, 0.5)

    def values(self, shape, dtypes, kinds):
        """Entries, their kind, and whether they are to be given as a sparse matrix."""
        dtype, kind = self.pick(*dtypes), self.pick(*kinds)
        x = self.entries(shape, dtype, kind)
        sparse = len(shape) == 2 and dtype != "f2" and self.pick(True, True, False, False, False)
        if sparse and kind != "deficient":
            x[~self.pattern(shape)] = 0
        return x, kind, sparse

    def operand(self, x, kind, sparse):
        # The first is always a Matrix, whose method may be called.
        forms = [form for form in FORMS if form != "plain" or self._operands]
        self._operands += 1
        return Operand(x, kind, self.pick("source", *forms), sparse)

    def array(self, shape=None, dtypes=ANY, kinds=WILD):
        return self.operand(*self.values(self.shape() if shape is None else shape, dtypes, kinds))

    def matrix(self, dtypes=ANY, kinds=WILD):
        return self.array(self.plane(), dtypes, kinds)

    def along(self, dtypes=ANY, kinds=WILD, whole=True):
        """An array and one of its axes, or with ``whole`` perhaps ``None``."""
        A = self.array(None, dtypes, kinds)
        return A, self.pick(*range(-1, A.value.ndim), *[None] * whole)

    def broadcast(self, dtypes=ANY, kinds=WILD):
        """Two operands of an element-wise operation, in either order."""
        A = self.array(None, dtypes, kinds)
        shape = A.value.shape
        other = self.pick(shape, shape, shape, shape[-1:], (*shape[:-1], 1), None)
        B = self.pick(2, -3, 0.5, np.float32(3)) if other is None else self.array(other, dtypes)
        return self.pick((A, B), (B, A))

    def factors(self, dtypes=ANY, kinds=(*TAME, "nan")):
        (m, k), n = self.plane(), self.side()
        if max(m, k) > 10 * n and min(m, k) <= 12:
            n = self.few()
        left, right = self.pick(*[((m, k), (k, n))] * 3, ((m, k), (k,)), ((m,), (m, k)))
        return self.array(left, dtypes, kinds), self.array(right, dtypes, kinds)

    def key(self, length):
        ends = [self.pick(None, self.between(-length - 2, length + 2)) for _ in range(2)]
        stepped = slice(*ends, self.pick(None, None, 2, 7, 100, -1, -3))
        return self.pick(stepped, stepped, stepped, slice(None), self.between(-length, length))

    def sides(self, A, many=True):
        """``A`` with right-hand sides, mostly of its own dtype."""
        (m, n), dtype = A.value.shape, A.value.dtype
        shape = self.pick((m,), (m,), (m, self.few()), (m, n + 1) if many and m == n else (m, 1))
        return A, self.array(shape, (dtype, dtype, self.pick(*SOLVABLE)), TAME)

    def square(self, kinds=WILD, dtypes=SOLVABLE):
        """Regular by a wide margin unless it is badly scaled, or else exactly singular."""
        n = self.side()
        x, kind, sparse = self.values((n, n), dtypes, kinds)
        if sparse or x.dtype.kind == "i":
            sizes = abs(np.nan_to_num(x, posinf=0)).sum(axis=0)
            x[self.rng.permutation(n), range(n)] = 2 * np.where(sizes, sizes, sizes.max() or 1)
        if kind == "deficient":
            x[:, self.between(0, n - 1)] = 0
        return self.operand(x, kind, sparse)

    def hermitian(self, kinds=WILD, definite=False):
        """If ``definite``, positive so by a dominant diagonal, unless it is deficient."""
        n = self.side()
        x, kind, sparse = self.values((n, n), SOLVABLE, kinds)
        if kind == "huge" and x.dtype.kind == "i":
            x //= 2 * n  # So that a column's sum is in range.
        x = np.tril(x, -1) + np.tril(x, -1).conj().T + np.diag(x.diagonal().real)
        if definite:
            sizes = abs(np.nan_to_num(x, posinf=0)).sum(axis=0)
            sizes = np.where(sizes, sizes, sizes.max() or 1)
            x[range(n), range(n)] = sizes + (1 + sizes // 50 if x.dtype.kind == "i" else sizes / 50)
            if kind == "deficient":
                x[(self.between(0, n - 1),) * 2] *= -1
        return self.operand(x, kind, sparse)

    def positive(self, kinds=WILD):
        return self.hermitian(kinds, definite=True)

    def graph(self, shape=None):
        """Arcs with positive weights; some vertices have none."""
        shape = shape or (self.side(),) * 2
        x, kind, sparse = self.values(shape, ("?", "u1", *REAL), (*TAME, "tiny"))
        arcs = self.rng.random(shape) < self.pick(1, 2, 5) / max(shape)
        return self.operand(np.where(arcs, abs(x), x.dtype.type(0)), kind, sparse or self.flag())

    def cliques(self):
        """Groups of four with faint arcs between them, and each vertex's group."""
        n = 4 * (self.side() // 4 + 1)
        groups = self.rng.permutation(n) // 4
        x = np.where(groups[:, None] == groups, 1, 1e-2 * (self.rng.random((n, n)) < 1 / n))
        x = (x * self.pick(1, 1e-20, 1e20)).astype(self.pick("f4", "f8"))
        return self.operand(x, "cliques", self.flag()), groups.tolist()

    def blobs(self):
        """Rows about a few distant centres, and how many of those there are."""
        (m, n), k = self.tall(), self.between(1, 4)
        centres = 30 * np.arange(k)[:, None] + self.pick(0, 1e4)
        x = centres[self.rng.integers(k, size=m)] + self.rng.standard_normal((m, n))
        return self.operand(x.astype(self.pick(*REAL)), "blobs", self.flag()), k


class ThinDraw(Draw):
    """Single rows, columns and entries, which broadcast where they should not, or lose an axis."""

    thin = True

    def side(self):
        return self.pick(1, 1, self.between(2, 5), self.between(73, 90))

    def few(self):
        return self.pick(1, 1, 2, 3)

    def tall(self):
        return self.pick(self.between(2, 5), self.between(250, 500)), 1

    def shape(self):
        return self.pick(*[self.plane()] * 6, (self.side(),))
