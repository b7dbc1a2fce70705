"""The lazy matrix. Each operation adds a stage to its plan, and nothing runs until asked.

The dozen modules of indexing and assignment load on first use.
"""

from __future__ import annotations

import math
import operator
import weakref
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from madlinq import client
from madlinq.matrix import arrays, gather_warning, labels, named, temporaries
from madlinq.matrix.calls import call
from madlinq.matrix.computing import ComputingMethods
from madlinq.matrix.labels import Labels
from madlinq.matrix.methods import NumPyMethods
from madlinq.matrix.operators import MatrixOperators
from madlinq.matrix.reducing import ReductionMethods
from madlinq.matrix.selecting import SelectionMethods
from madlinq.matrix.sparse_methods import SparseMethods
from madlinq.matrix.standard import StandardMethods
from madlinq.ops import blocks
from madlinq.ops.arguments import read_only
from madlinq.ops.dtypes import numeric
from madlinq.ops.elemwise import Function
from madlinq.ops.operation import map_over
from madlinq.ops.programs import retiling
from madlinq.ops.programs.elemwise import elementwise
from madlinq.plan.cluster import Cluster
from madlinq.plan.layout import CONJUGATED, TRANSPOSED, Layout
from madlinq.plan.logical import LogicalExpr, lower
from madlinq.plan.stage import Expr
from madlinq.plan.tiling import Size

if TYPE_CHECKING:
    from madlinq.matrix.loc import Loc


class Matrix(
    MatrixOperators,
    ComputingMethods,
    NumPyMethods,
    ReductionMethods,
    SelectionMethods,
    SparseMethods,
    StandardMethods,
):
    """A lazy, tiled array of 0, 1 or 2 dimensions that follows NumPy's rules.

    It has NumPy's operators, ufuncs, indexing and assignment. Assigning to it changes no other
    matrix, and no job. Make one with ``from_array``, ``read`` or another constructor. The methods
    that take ``**options`` run a job on the default client, with those job options. The
    reductions also take NumPy's ``out``, ``initial`` and ``where``.
    """

    __slots__ = ("__weakref__", "_base", "_first", "_iterated", "_labels", "_logical", "_ndim")
    __pandas_priority__ = 5000  # Above a DataFrame's, whose operators then defer to these.

    def __init__(
        self, expr: LogicalExpr | Expr, ndim: int, labels: tuple[Labels, ...] = ()
    ) -> None:
        """Not for direct use: see ``from_array``, ``read`` and the other constructors."""
        self._logical = LogicalExpr(expr) if isinstance(expr, Expr) else expr
        self._first = self._logical.first
        self._ndim = ndim
        self._labels = labels or (None,) * ndim
        self._base: weakref.ref[Matrix] | None = None
        self._iterated = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Matrix, (self._logical, self._ndim, self._labels)

    def __repr__(self) -> str:
        kind = "sparse Matrix" if self.sparse else "Matrix"
        return f"<{kind} {self.shape} {self.dtype}, tile={self.tile}, block={self.block}>"

    def _repr_html_(self) -> str:
        from madlinq.matrix.notebook import matrix_html

        return matrix_html(self)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec and not self._ndim else super().__format__(spec)

    @property
    def _expr(self) -> Expr:
        """The matrix as it would be computed now."""
        return lower([self._logical], client.likely_cluster())[0]

    def _with(self, expr: LogicalExpr | Expr) -> Matrix:
        """Other entries along the same axes."""
        return Matrix(expr, self._ndim, self._labels)

    def _become(self, expr: LogicalExpr) -> Matrix:
        """Take other entries. The shape, the dtype and the labels never change."""
        if self._iterated:
            raise temporaries.iterated()
        self._logical, self._first = expr, expr.first
        return self

    def _view(self, part: Matrix) -> Matrix:
        """``part``, noted as what in NumPy would be a view of this matrix."""
        part._base = self._base if self._is_view else weakref.ref(self)
        return part

    @property
    def _is_view(self) -> bool:
        return self._base is not None and self._base() is not None

    @staticmethod
    def _operand(x: Any) -> Matrix:
        return as_matrix(x)

    def _value(self, gathered: Any) -> Any:
        """What the user gets for the computed matrix, which is given in two dimensions."""
        if self._ndim == 2:
            return gathered
        return blocks.dense(gathered)[:, 0] if self._ndim else gathered[0, 0]

    @property
    def ndim(self) -> int:
        """The number of dimensions: 0, 1 or 2."""
        return self._ndim

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each dimension."""
        return self._first.shape[: self._ndim]

    @property
    def size(self) -> int:
        """The number of entries, zeros included."""
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of the entries."""
        return self._first.dtype

    @property
    def sparse(self) -> bool:
        """Whether the matrix computes to a ``scipy.sparse.csr_array``."""
        return self._first.stored.sparse

    @property
    def layout(self) -> Layout:
        """How the matrix is cut, and about how many entries it has. A vector is one column."""
        return self._expr.layout

    @property
    def tile(self) -> tuple[int, ...]:
        """The shape of the largest tile, which is the unit of scheduling."""
        layout = self.layout
        return (layout.rows.tile or 1, layout.cols.tile or 1)[: self._ndim]

    @property
    def block(self) -> tuple[int, ...]:
        """The shape of the largest block, which is the unit of computing and sending."""
        layout = self.layout
        return (layout.rows.block or 1, layout.cols.block or 1)[: self._ndim]

    @property
    def row_labels(self) -> Labels:
        """The id of each row, or of each entry of a vector, if it has any."""
        return self._labels[0] if self._ndim else None

    @property
    def col_labels(self) -> Labels:
        """The id of each column, if it has any."""
        return self._labels[1] if self._ndim == 2 else None

    def with_labels(self, rows: ArrayLike | None, cols: ArrayLike | None = None) -> Matrix:
        """The same entries in the same places, under these labels."""
        given = (rows, cols)
        if any(ids is not None for ids in given[self._ndim :]):
            raise ValueError(f"a Matrix of shape {self.shape} has no axis for these labels")
        return Matrix(self._logical, self._ndim, tuple(map(labels.frozen, given, self.shape)))

    @property
    def T(self) -> Matrix:
        """The transpose, which copies nothing."""
        if self._ndim != 2:
            return self._view(self.copy())
        return self._view(Matrix(self._logical.viewed(TRANSPOSED), 2, self._labels[::-1]))

    @property
    def H(self) -> Matrix:
        """The conjugate transpose."""
        return self.T.conj()

    def conj(self) -> Matrix:
        """The complex conjugate, which copies nothing."""
        return self._with(self._logical.viewed(CONJUGATED))

    conjugate = conj

    def transpose(self, *axes: Any) -> Matrix:
        """``T``, unless ``axes`` keep the order that there is."""
        # An array with an axis of each length shows what NumPy makes of the arguments.
        lengths = (1, 2)[: self._ndim]
        kept = np.empty(lengths).transpose(*axes).shape == lengths
        return self._view(self.copy()) if kept else self.T

    def copy(self, order: str = "C") -> Matrix:
        """A matrix that can be assigned to apart from this one. It copies no entries."""
        return self._with(self._logical)

    def __deepcopy__(self, memo: Any) -> Matrix:
        return self.copy()

    @property
    def real(self) -> Matrix:
        """The real part of each entry."""
        return self._view(self._mapped("real") if self.dtype.kind == "c" else self.copy())

    @property
    def imag(self) -> Matrix:
        """The imaginary part of each entry."""
        return self._view(self._mapped("imag"))

    def astype(self, dtype: DTypeLike) -> Matrix:
        """The entries converted to ``dtype``."""
        dtype = numeric(dtype)
        return self.copy() if dtype == self.dtype else self._mapped(dtype)

    def _mapped(self, function: Function) -> Matrix:
        return self._with(call(lambda on, x: elementwise(function, [x], on), self._logical))

    def retile(self, tile: Size = None, block: Size = None) -> Matrix:
        """The same matrix, cut as a constructor would cut it."""
        tile, block = read_only(tile), read_only(block)

        def build(cluster: Cluster, expr: Expr) -> Expr:
            return retiling.retile(expr, *retiling.axes_like(expr.layout, tile, block, cluster))

        return self._with(call(build, self._logical))

    def diagonal(self, offset: int = 0) -> Matrix:
        """The vector of the entries ``[i, i + offset]``."""
        if self._ndim != 2:
            raise ValueError(f"a diagonal needs two dimensions, but the shape is {self.shape}")
        ids = self.row_labels if not offset and labels.same(*self._labels) else None
        build = partial(retiling.diagonal, offset=operator.index(offset))
        return Matrix(call(build, self._logical), 1, (ids,))

    def __getitem__(self, key: Any) -> Matrix:
        from madlinq.matrix import indexing

        return self._view(indexing.index(self, key))

    @temporaries.writes_item
    def __setitem__(self, key: Any, value: Any) -> None:
        from madlinq.matrix import assignment

        self._become(assignment.assigned(self, key, value))

    @property
    def loc(self) -> Loc:
        """Indexing and assignment by labels, as in pandas: ``A.loc["north", [2023, 2024]]``."""
        from madlinq.matrix.loc import Loc

        return Loc(self)

    def __len__(self) -> int:
        if not self._ndim:
            raise TypeError("a Matrix of no dimensions has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Matrix]:
        return gather_warning.rows_of(self, map(self._row, range(len(self))))

    def _row(self, i: int) -> Matrix:
        row = self[i]
        row._iterated = True
        return row

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))


def compute(*matrices: Any, **options: Any) -> tuple[Any, ...]:
    """Compute several matrices in one job, so that they share the work that they have in common.

    Gives a tuple. The matrices may also come as one list or tuple.
    """
    lone = matrices[0] if len(matrices) == 1 else None
    if isinstance(lone, list | tuple) and (not lone or any(isinstance(x, Matrix) for x in lone)):
        matrices = tuple(lone)
    if not matrices:
        return ()
    if any(isinstance(x, tuple) and any(isinstance(y, Matrix) for y in x) for x in matrices):
        raise TypeError("unpack a tuple of matrices among other arguments: compute(*factors, x)")
    return tuple(client.current_client().compute(tuple(map(as_matrix, matrices)), **options))


def persist(*matrices: Matrix, copies: int = 1, **options: Any) -> tuple[Matrix, ...]:
    """Persist several matrices in one job, so that they share the work that they have in common."""
    return tuple(client.current_client().persist(matrices, copies=copies, **options))


@map_over.register(Matrix)
def _map(_: Matrix, *call: Any) -> Any:
    from madlinq.matrix.tile_ops import mapped

    return mapped(*call)


def as_matrix(x: Any) -> Matrix:
    """An operand as a Matrix of its own, or of a copy if it is a small array: its owner may write
    to it again."""
    if isinstance(x, Matrix):
        return x.copy()
    entries, names = named.split(x)
    matrix = Matrix(*arrays.uploaded(entries, copy_small=True))
    return labelled(matrix, *names) if names else matrix


def labelled(A: Matrix, rows: Labels = None, cols: Labels = None) -> Matrix:
    """``A.with_labels``, for a result that may have fewer axes than there are labels."""
    return A.with_labels(*(rows, cols)[: A.ndim]) if A.ndim else A
