"""What a program works with: ``Tiles``, and the ``Tile`` at each place."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import DTypeLike

from madlinq.ops import copying
from madlinq.ops.checking.claims import RECOMPUTE
from madlinq.ops.dense.products import accumulate, product_form
from madlinq.ops.dtypes import numeric
from madlinq.ops.elemwise import SCALARS, Formula, Function, broadcast_form, evaluate
from madlinq.ops.operators import Operators
from madlinq.plan.layout import Axis, Layout
from madlinq.plan.program import Program, Weight
from madlinq.plan.symbols import ZERO, Grid, Symbol
from madlinq.plan.tile_type import TileType
from madlinq.plan.tiling import as_plane, as_shape, find_axis
from madlinq.plan.tracer import Trace, current


class Tile(Symbol, Operators):
    """One tile, while its program is traced: it has a shape and a dtype, but no entries yet.

    It has ``@``, and NumPy's operators and ufuncs with tiles and scalars.
    """

    __slots__ = ()

    def copied(self, form: TileType) -> Tile:
        height, width = form.shape
        result: Tile = (
            copying.copy(self, dtype=form.dtype, sparse=form.sparse)
            if self.form.cut == form.cut
            else copying.extract(self, rows=(range(height),), cols=(range(width),), form=form)
        )
        return result

    def astype(self, dtype: DTypeLike) -> Tile:
        """The entries converted to ``dtype``."""
        dtype = numeric(dtype)
        return self if dtype == self.dtype else _elementwise(dtype, self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method != "__call__" or kwargs:
            return NotImplemented
        return self._apply(ufunc, *inputs)

    def _apply(self, ufunc: np.ufunc, *operands: Any) -> Any:
        # NumPy turns a scalar on the left of a comparison into an array of no dimensions.
        operands = tuple(x[()] if isinstance(x, np.ndarray) else x for x in operands)
        if any(isinstance(x, np.ndarray) for x in operands):
            raise TypeError(
                "a tile cannot meet an array: pass the array to the program as a Matrix, "
                "or to a @madlinq.tile_op as a plain value"
            )
        if not all(isinstance(x, (Tile, *SCALARS)) for x in operands):
            return NotImplemented
        if ufunc is np.matmul and all(isinstance(x, Tile) for x in operands):
            return _product(*operands)
        if ufunc.signature is not None:
            return NotImplemented
        if ufunc.nout > 1:
            return tuple(_elementwise((ufunc, k), *operands) for k in range(ufunc.nout))
        if ufunc is np.add or ufunc is np.subtract:
            return _sum(ufunc, *operands)
        if ufunc is np.negative and _is_deferred(self) and self.dtype.kind in "fc":
            return self.times(-1)
        if ufunc is np.multiply:
            x, y = operands if operands[0] is self else operands[::-1]
            if _is_deferred(x) and isinstance(y, SCALARS) and x.dtype.kind in "fc":
                return x.times(y)
        return _elementwise(ufunc, *operands)


class _Product(Tile):
    """``alpha a @ b``, not recorded until it is used, so that a sum with it is one ``gemm``."""

    __slots__ = ("a", "alpha", "b", "made")

    def __init__(self, a: Tile, b: Tile, alpha: Any) -> None:
        # Recording the operands now keeps a long chain of products from recursing later.
        self.a, self.b = (Tile(x.trace, x.id, x.form, x.origin) for x in (a, b))
        self.alpha = alpha
        self.made: Tile | None = None
        self.trace = a.trace
        self.origin = (a.origin[0], b.origin[1])
        self.form = product_form(a.form, b.form, a.form.fresh(cols=b.form.cols), alpha)

    @property
    def id(self) -> int:  # type: ignore[override]
        if self.made is None:
            self.made = accumulate(self.a, self.b, self.zeroed(), self.alpha)
        return self.made.id

    def times(self, factor: Any) -> Tile:
        return _Product(self.a, self.b, self.alpha * factor)


def _is_deferred(tile: object) -> TypeGuard[_Product]:
    return isinstance(tile, _Product) and tile.made is None


def _fuses(tile: Tile, dtype: np.dtype[Any]) -> TypeGuard[_Product]:
    """A ``gemm`` widens first, but a product of booleans or integers saturates or wraps first."""
    return _is_deferred(tile) and (tile.dtype == dtype or tile.dtype.kind in "fc")


def _product(a: Tile, b: Tile) -> Tile:
    product = _Product(a, b, 1)
    return product.zeroed() if a.is_zero or b.is_zero else product


def _sum(ufunc: np.ufunc, x: Any, y: Any) -> Tile:
    if isinstance(x, Tile) and isinstance(y, Tile) and x.shape == y.shape:
        adding = ufunc is np.add
        dtype = np.result_type(x.dtype, y.dtype)
        if _fuses(y, dtype) and (adding or dtype.kind != "b"):
            return accumulate(y.a, y.b, x, y.alpha if adding else -y.alpha)
        if _fuses(x, dtype) and adding:
            return accumulate(x.a, x.b, y, x.alpha)
        if y.is_zero and x.dtype == dtype:
            return x
    return _elementwise(ufunc, x, y)


def _elementwise(function: Function, *operands: Any) -> Tile:
    tiles = [x for x in operands if isinstance(x, Tile)]
    formula = Formula.of(function, [x.form if isinstance(x, Tile) else x for x in operands])
    if all(tile.is_zero for tile in tiles) and formula.keeps_zero:
        form = broadcast_form(*(tile.form for tile in tiles))
        return tiles[0].zeroed(form.fresh(dtype=formula.dtype))
    result: Tile = evaluate(*tiles, formula=formula)
    return result


class Tiles(Grid[Tile]):
    """A matrix inside a program. ``A[i, j]`` reads or assigns a tile; ``A.grid`` counts them.

    ``v[i]`` does the same for a single column. Assign ``0`` for a zero tile. ``rows`` and ``cols``
    are the two axes.
    """

    symbol = Tile

    @classmethod
    def zeros(
        cls,
        shape: int | tuple[int | Axis, ...] | Tiles,
        dtype: DTypeLike | None = None,
    ) -> Tiles:
        """A new matrix of zero tiles, which cost nothing until they are assigned.

        ``shape`` is in entries, and each length is tiled like the program's arguments of that
        length. It may also hold axes, as in ``(A.rows, B.cols)``, or be other ``Tiles`` to imitate.
        The dtype defaults to that of those ``Tiles``, or else to the arguments' common one.
        """
        trace = _tracing()
        if isinstance(shape, Tiles):
            rows, cols, default, sparse = shape.rows, shape.cols, shape.dtype, shape.sparse
        else:
            sides = shape if isinstance(shape, tuple | list) else (shape,)
            lengths = as_shape([side.length if isinstance(side, Axis) else side for side in sides])
            rows, cols = (
                side if isinstance(side, Axis) else find_axis(length, trace.layouts)
                for side, length in zip((*sides, 1, 1), as_plane(lengths), strict=False)
            )
            default = np.result_type(
                *[layout.dtype for layout in trace.layouts] or [np.dtype(float)]
            )
            # It stays sparse only if every tile that is assigned to it is.
            sparse = bool(trace.layouts) and all(layout.sparse for layout in trace.layouts)
        zeros = cls.of(Layout(rows, cols, numeric(default if dtype is None else dtype), sparse))
        if dtype is not None:
            zeros.least = zeros.dtype
        return zeros

    @classmethod
    def of(cls, layout: Layout) -> Tiles:
        """Zero tiles with a given layout."""
        return cls.stored(_tracing(), replace(layout, empty="all"), ZERO)

    def astype(self, dtype: DTypeLike) -> Tiles:
        """Every tile converted to ``dtype``."""
        other = self.copy()
        other.dtype = other.least = numeric(dtype)
        for index in self.indices():
            other[index] = self[index].astype(dtype)
        return other

    def lower(self) -> Tiles:
        """The same tiles, but zero above the diagonal ones, which are kept whole."""
        return self._without(1)

    def upper(self) -> Tiles:
        """The same tiles, but zero below the diagonal ones, which are kept whole."""
        return self._without(-1)

    def _without(self, side: int) -> Tiles:
        other = self.copy()
        for i, j in self.indices():
            if (j - i) * side > 0:
                other[i, j] = self[i, j].zeroed()
        return other


def recomputed(
    weight: Weight, name: str = "", reads_all: bool = True, **declared: Any
) -> Callable[[Callable[..., Any]], Program]:
    """Declares a ``Program`` for which no stage check is known."""
    declared |= {"check": RECOMPUTE, "reads_all": lambda _: reads_all}
    return lambda function: Program(function, Tiles, weight, name, **declared)


def _tracing() -> Trace:
    trace = current.get(None)
    if trace is None:
        raise TypeError("Tiles exist only inside a @madlinq.program; outside, use madlinq.zeros")
    return trace
