"""The lazy matrix. Each operation adds a stage to its plan, and nothing runs until asked."""

from __future__ import annotations

import math
import operator
import os
import sys
import weakref
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from madlinq import client, io
from madlinq.io.layouts import Labelled
from madlinq.matrix import (
    arrays,
    assignment,
    broadcasting,
    gather_warning,
    indexing,
    labels,
    named,
    reducing,
    selecting,
    temporaries,
)
from madlinq.matrix.calls import call
from madlinq.matrix.dispatch import array_function, array_ufunc
from madlinq.matrix.in_place import InPlaceOperators
from madlinq.matrix.labels import Labels
from madlinq.matrix.loc import Loc
from madlinq.matrix.methods import NumPyMethods
from madlinq.matrix.reducing import Axes
from madlinq.matrix.sparse_methods import SparseMethods
from madlinq.matrix.standard import StandardMethods
from madlinq.matrix.three_axes import Slices
from madlinq.ops import blocks
from madlinq.ops.dtypes import numeric
from madlinq.ops.elemwise import SCALARS, Function
from madlinq.ops.operators import Operators
from madlinq.ops.programs import retiling
from madlinq.ops.programs.elemwise import elementwise
from madlinq.plan.cluster import Cluster
from madlinq.plan.dense_tiling import Size
from madlinq.plan.logical import LogicalExpr, lower
from madlinq.plan.stage import Expr
from madlinq.plan.tiling import CONJUGATED, TRANSPOSED, Layout

if TYPE_CHECKING:
    from madlinq.client.explain.explanation import Explanation


class Matrix(Operators, InPlaceOperators, NumPyMethods, SparseMethods, StandardMethods):
    """A lazy, tiled array of 0, 1 or 2 dimensions that follows NumPy's rules.

    It has NumPy's operators, ufuncs, indexing and assignment. Assigning to it changes no other
    matrix, and no job. Make one with ``from_array``, ``read`` or another constructor. The methods
    that take ``**options`` run a job on the default client, with those job options. In the
    reductions, ``out`` must be ``None``.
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

    def __copy__(self) -> Matrix:
        return self.copy()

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
        return self._view(indexing.index(self, key))

    def __setitem__(self, key: Any, value: Any) -> None:
        references = sys.getrefcount(self)
        if assignment.is_temporary(self, references):
            raise assignment.chained()
        self._become(assignment.assigned(self, key, value))

    @property
    def loc(self) -> Loc:
        """Indexing and assignment by labels, as in pandas: ``A.loc["north", [2023, 2024]]``."""
        return Loc(self)

    def reshape(self, *shape: Any, order: Any = "C") -> Any:
        """As ``numpy.reshape``. The lengths may also come one by one."""
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, order)

    flatten = NumPyMethods.ravel

    def compress(self, condition: Any, axis: int | None = None) -> Any:
        """As ``numpy.compress``."""
        return np.compress(condition, self, axis)

    @temporaries.writes_self
    def fill(self, value: Any) -> None:
        """Set every entry to ``value``."""
        self._become(assignment.assigned(self, ..., value))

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

    def sum(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: None = None,
        keepdims: bool = False,
    ) -> Matrix:
        """The sum of the entries, or of those along ``axis``."""
        return reducing.reduce(self, np.add, axis, dtype, out, keepdims)

    def mean(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: None = None,
        keepdims: bool = False,
    ) -> Matrix:
        """The mean of the entries, or of those along ``axis``."""
        return reducing.mean(self, axis, dtype, out, keepdims)

    def min(self, axis: Axes = None, out: None = None, keepdims: bool = False) -> Matrix:
        """The least entry, or the least along ``axis``."""
        return reducing.reduce(self, np.minimum, axis, None, out, keepdims)

    def max(self, axis: Axes = None, out: None = None, keepdims: bool = False) -> Matrix:
        """The greatest entry, or the greatest along ``axis``."""
        return reducing.reduce(self, np.maximum, axis, None, out, keepdims)

    def any(self, axis: Axes = None, out: None = None, keepdims: bool = False) -> Matrix:
        """Whether any entry is non-zero, or any along ``axis``."""
        return reducing.reduce(self, np.logical_or, axis, None, out, keepdims)

    def all(self, axis: Axes = None, out: None = None, keepdims: bool = False) -> Matrix:
        """Whether every entry is non-zero, or every one along ``axis``."""
        return reducing.reduce(self, np.logical_and, axis, None, out, keepdims)

    def argmin(self, axis: int | None = None, out: None = None, keepdims: bool = False) -> Matrix:
        """The index of the least entry, as in NumPy."""
        return reducing.locate(self, False, axis, out, keepdims)

    def argmax(self, axis: int | None = None, out: None = None, keepdims: bool = False) -> Matrix:
        """The index of the greatest entry, as in NumPy."""
        return reducing.locate(self, True, axis, out, keepdims)

    def count_nonzero(self, axis: Axes = None, keepdims: bool = False) -> Matrix:
        """How many entries are not zero, in all or along ``axis``."""
        return self.astype(bool).sum(axis, np.intp, keepdims=keepdims)

    def normalize(self, axis: int | None = 0, ord: float = 1) -> Matrix:
        """Each column (axis 0) or row (axis 1) divided by its norm; zero ones stay zero.

        The default norm is the sum of the entries' sizes, so that weights come to add up to 1.
        """
        return selecting.normalize(self, axis, ord)

    def prune(self, threshold: float) -> Matrix:
        """With zero in place of each entry that is smaller in size than ``threshold``."""
        return selecting.prune(self, threshold)

    def top_k(self, k: int, axis: int = -1) -> Matrix:
        """With zero in place of all but the ``k`` largest non-zero entries of each row, or with
        ``axis=0`` of each column. Of equal entries the first are kept, and NaN is the largest."""
        return selecting.top_k(self, k, axis)

    def explain(self, **options: Any) -> Explanation:
        """What ``compute(**options)`` would do: stages, flops, memory and checks. Nothing runs."""
        from madlinq.client.explain.explanation import explain

        return explain(self._expr, client.likely_cluster(), options)

    def compute(self, **options: Any) -> Any:
        """Run the plan. Gives an ndarray, a NumPy scalar, or a ``csr_array`` if it is sparse."""
        asked = self._with(self._logical.unheld())
        del self  # If the program does not hold it either, the cache need not keep it.
        return client.current_client().compute(asked, **options)

    def persist(self, copies: int = 1, **options: Any) -> Matrix:
        """Run the plan and leave the result on the nodes, until its last reference goes."""
        persisted: Matrix = client.current_client().persist(self, copies=copies, **options)
        return persisted

    def write(self, path: str | os.PathLike[str], **options: Any) -> None:
        """Run the plan and write the result, atomically, in the format that the name ends in."""
        done = call(lambda _, x: io.write(x, self._ndim, path, *self._labels), self._logical)
        Matrix(done, 0).compute(**options)

    def to_frame(
        self,
        kind: str = "pandas",
        *,
        row: str | None = None,
        col: str | None = None,
        value: str | None = None,
        **options: Any,
    ) -> Any:
        """Run the plan, and give a table of ``"pandas"``, ``"polars"``, ``"arrow"`` or ``"dask"``.

        A sparse matrix gives its non-zero entries, in columns named ``row``, ``col`` and ``value``.
        A dense one keeps its shape, unless ``col`` or ``value`` asks for a list of its entries.
        """
        from madlinq.interop.exporting import to_frame

        return to_frame(
            Labelled(self._expr, self._ndim, *self._labels), kind, row, col, value, options
        )

    def to_dask(self, **options: Any) -> Any:
        """Run the plan, and give a dense Dask array whose tasks read the result from the nodes."""
        from madlinq.interop.exporting import to_dask

        return to_dask(Labelled(self._expr, self._ndim), options)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if arrays.asked_by_sparse_operator():
            return np.empty((), object)
        named.refuse_pairing()
        if copy is False:
            raise ValueError("a Matrix must be computed, so it cannot be an array without a copy")
        gather_warning.converting(self)
        value = self.compute()
        return np.asarray(value.toarray() if self.sparse else value, dtype)

    def item(self) -> Any:
        """Compute a matrix of one entry, as a Python number."""
        if self.size != 1:
            raise TypeError(f"a Matrix of shape {self.shape} is not a single number")
        return np.asarray(self).item()

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(
                f"the truth value of a Matrix of shape {self.shape} is ambiguous; "
                "use .any() or .all()"
            )
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __divmod__(self, other: Any) -> Any:
        return self._apply(np.divmod, self, other)

    def __rdivmod__(self, other: Any) -> Any:
        return self._apply(np.divmod, other, self)

    def __rmul__(self, other: Any) -> Any:
        if self._ndim and arrays.is_legacy_matrix(other):
            raise TypeError(
                f"* is a matrix product for a {type(other).__name__}, but element-wise for a "
                "Matrix; write x @ A for the product, or madlinq.from_array(x) * A"
            )
        return self._apply(np.multiply, other, self)

    @temporaries.function_writes
    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        args, kwargs = temporaries.with_named_out(function, args, kwargs)
        if isinstance(out := kwargs.get("out"), Matrix):
            made = as_matrix(function(*args, **{**kwargs, "out": None}))
            return out._become(assignment.result(out, made, function.__name__))
        made = array_function(Matrix, function, types, args, kwargs)
        if isinstance(made, Slices):
            raise made.refusal
        if function.__name__ in temporaries.VIEWS:
            for part in made if isinstance(made, list | tuple) else [made]:
                if isinstance(part, Matrix) and part is not self:
                    self._view(part)
        return made

    @temporaries.ufunc_writes
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if all(isinstance(out, Matrix) for out in kwargs.get("out", [None])):
            return assignment.written(ufunc, method, tuple(map(_lazy, inputs)), **kwargs)
        if method == "__call__" and not kwargs and (ufunc is np.matmul or not ufunc.signature):
            return self._apply(ufunc, *inputs)
        if not all(map(_is_operand, inputs)):
            return NotImplemented
        return array_ufunc(ufunc, method, inputs, kwargs)

    def _apply(self, ufunc: np.ufunc, *operands: Any) -> Any:
        if not all(map(_is_operand, operands)):
            return NotImplemented
        if ufunc is np.matmul:
            return Matrix(*broadcasting.product(*map(as_matrix, operands)))
        values = [x[()] if isinstance(x, np.ndarray) and not x.ndim else x for x in operands]
        values = [x if isinstance(x, SCALARS) else as_matrix(x) for x in values]
        results = tuple(Matrix(*parts) for parts in broadcasting.by_entries(ufunc, values))
        return results if ufunc.nout > 1 else results[0]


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


def as_matrix(x: Any) -> Matrix:
    """An operand as a Matrix of its own, or of a copy if it is a small array: its owner may write
    to it again."""
    if isinstance(x, Matrix):
        return x.copy()
    entries, names = named.split(x)
    return labelled(Matrix(*arrays.uploaded(entries, copy_small=True)), *names)


def _lazy(x: Any) -> Any:
    return x if isinstance(x, SCALARS) else as_matrix(x)


def _is_operand(x: Any) -> bool:
    return isinstance(x, Matrix) or arrays.is_operand(x) or named.is_named(x)


def labelled(A: Matrix, rows: Labels = None, cols: Labels = None) -> Matrix:
    """``A.with_labels``, for a result that may have fewer axes than there are labels."""
    return A.with_labels(*(rows, cols)[: A.ndim]) if A.ndim else A
