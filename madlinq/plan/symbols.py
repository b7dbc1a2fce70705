"""What a traced program holds in place of data: symbols, and grids of them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar, cast

import numpy as np
from msgspec import Struct, structs

from madlinq.plan.layout import CONJUGATED, TRANSPOSED, Axis, Layout
from madlinq.plan.tile_type import TileType

if TYPE_CHECKING:
    from madlinq.plan.tracer import Trace

ZERO = 0
"""The id that all zero tiles share. It has no blocks, so reading it needs nothing."""

Origin = tuple[int, int]
"""The row and the column at which a block starts in its matrix."""


class Symbol:
    """One value of a tile (or, inside a vertex, of a block). It is never changed."""

    __slots__ = ("form", "id", "origin", "trace")

    def __init__(self, trace: Trace, id: int, form: TileType, origin: Origin) -> None:
        self.trace = trace
        self.id = id
        self.form = form
        self.origin = origin

    def __repr__(self) -> str:
        return repr(self.form)

    def __bool__(self) -> bool:
        raise TypeError("a tile has no value while its program is traced, so it cannot be tested")

    def __array__(self, *args: object, **kwargs: object) -> Any:
        raise TypeError(
            "a tile has no value while its program is traced; "
            "wrap NumPy code in @madlinq.tile_op to apply it to tiles"
        )

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of entries."""
        return self.form.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of the entries."""
        return self.form.dtype

    @property
    def is_zero(self) -> bool:
        """Whether the tile is known to be zero without computing it."""
        return self.form.zero

    @property
    def T(self) -> Self:
        """The transpose, which copies nothing."""
        return self.viewed(TRANSPOSED)

    @property
    def H(self) -> Self:
        """The conjugate transpose, which copies nothing."""
        return self.viewed(TRANSPOSED | CONJUGATED)

    def conj(self) -> Self:
        """The complex conjugate, which copies nothing."""
        return self.viewed(CONJUGATED)

    def viewed(self, view: int) -> Self:
        if not view:
            return self
        row, col = self.origin
        origin = (col, row) if view & TRANSPOSED else self.origin
        return cast("Self", self.trace.symbol(self.trace, self.id, self.form.viewed(view), origin))

    def zeroed(self, form: TileType | None = None) -> Self:
        """A zero tile in the same place, of the same form unless another is given."""
        zero = (form or self.form).zeroed()
        return cast("Self", self.trace.symbol(self.trace, ZERO, zero, self.origin))

    def copied(self, form: TileType) -> Self:
        """A newly computed tile with the same entries and exactly this form."""
        raise NotImplementedError


S = TypeVar("S", bound=Symbol)


class Grid(Struct, Generic[S], eq=False):
    """The tiles of a matrix (or the blocks of a tile), which a program reads and assigns."""

    symbol: ClassVar[type[Symbol]]

    trace: Trace
    rows: Axis
    cols: Axis
    dtype: np.dtype[Any]
    sparse: bool
    _make: Callable[[int, int], tuple[int, TileType]]
    _tiles: dict[Any, S]
    least: np.dtype[Any] = np.dtype(bool)
    """The narrowest dtype that the matrix may end with, whatever tiles are assigned."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.shape} {self.dtype}, grid={self.grid}>"

    @classmethod
    def stored(cls, trace: Trace, layout: Layout, first_id: int) -> Self:
        """The tiles of a matrix that exists, numbered from ``first_id``."""
        rows, cols, dtype, sparse = layout.rows, layout.cols, layout.dtype, layout.sparse

        form_of = cache(lambda down, across, zero: TileType(down, across, dtype, sparse, zero=zero))

        def make(i: int, j: int) -> tuple[int, TileType]:
            zero = layout.is_empty(i, j)
            form = form_of(rows.cuts[i], cols.cuts[j], zero)
            return ZERO if zero else first_id + i * cols.count + j, form

        return cls(trace, rows, cols, dtype, sparse, make, {})

    def blank(self, layout: Layout) -> Self:
        """A new grid of zero tiles in the same trace."""
        return self.stored(self.trace, replace(layout, empty="all"), ZERO)

    @property
    def grid(self) -> tuple[int, int]:
        """The number of tiles down and across."""
        return self.rows.count, self.cols.count

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of entries, not of tiles."""
        return self.rows.length, self.cols.length

    def indices(self) -> Iterator[tuple[int, int]]:
        """Every ``(i, j)``, row by row."""
        return product(range(self.rows.count), range(self.cols.count))

    def __getitem__(self, index: tuple[int, int] | int) -> S:
        try:
            return self._tiles[index]
        except (KeyError, TypeError):
            i, j = index = self._position(index)
        if index not in self._tiles:
            origin = (self.rows.starts[i], self.cols.starts[j])
            self._tiles[index] = cast("S", self.symbol(self.trace, *self._make(i, j), origin))
        return self._tiles[index]

    def __setitem__(self, index: tuple[int, int] | int, tile: S) -> None:
        try:
            old = self._tiles[index]
        except (KeyError, TypeError):
            index = self._position(index)
            old = self[index]
        if not isinstance(tile, Symbol):
            if not (isinstance(tile, int | float) and tile == 0):
                raise TypeError(f"only a tile or 0 can be assigned to a tile, not {tile!r}")
            tile = old.zeroed()
        if tile.form is not old.form and tile.form.cut != old.form.cut:
            if tile.shape != old.shape:
                raise ValueError(
                    f"cannot assign a tile of shape {tile.shape} to tile {index}, "
                    f"which has shape {old.shape}; if a tile_op made it, note that its result is "
                    "taken to have its first tile's shape unless it declares out= or like="
                )
            form = tile.form.fresh(rows=old.form.rows, cols=old.form.cols)
            tile = old.zeroed(form) if tile.is_zero else tile.copied(form)
        if tile.origin is not old.origin:
            tile = cast("S", self.symbol(tile.trace, tile.id, tile.form, old.origin))
        self._tiles[index] = tile

    def broadcast(self, i: int, j: int) -> S:
        """The tile at ``(i, j)``, where a single row or column of tiles stands for every one."""
        return self[i if self.rows.count > 1 else 0, j if self.cols.count > 1 else 0]

    def _position(self, index: Any) -> tuple[int, int]:
        rows, cols = self.rows.count, self.cols.count
        if type(index) is tuple and len(index) == 2:
            i, j = index
            if type(i) is type(j) is int and 0 <= i < rows and 0 <= j < cols:
                return i, j
        pair = index if isinstance(index, tuple) or cols != 1 else (index, 0)
        try:
            i, j = map(operator.index, pair)
        except (TypeError, ValueError):
            raise TypeError(f"tiles are indexed by two integers, not {index!r}") from None
        if not (-rows <= i < rows and -cols <= j < cols):
            raise IndexError(f"tile {index} is outside a grid of {rows}×{cols} tiles")
        return i % rows, j % cols

    def copy(self) -> Self:
        """The same tiles in a grid that can be assigned to apart from this one."""
        return structs.replace(self, _tiles=self._tiles.copy())

    @property
    def T(self) -> Self:
        """The transpose, as a grid of its own. It copies no entries."""
        return self.viewed(TRANSPOSED)

    @property
    def H(self) -> Self:
        """The conjugate transpose, as a grid of its own. It copies no entries."""
        return self.viewed(TRANSPOSED | CONJUGATED)

    def viewed(self, view: int) -> Self:
        source = self.copy()
        if not view:
            return source

        def make(i: int, j: int) -> tuple[int, TileType]:
            tile = source[(j, i) if view & TRANSPOSED else (i, j)]
            return tile.id, tile.form.viewed(view)

        rows, cols = (self.cols, self.rows) if view & TRANSPOSED else (self.rows, self.cols)
        return structs.replace(self, rows=rows, cols=cols, _make=make, _tiles={})

    def layout(self) -> Layout:
        """The layout of the matrix that the tiles now make up."""
        forms = [self[index].form for index in self.indices()]
        filled = {form for form in forms if not form.zero}
        dtype = np.result_type(self.least, *{form.dtype for form in filled} or [self.dtype])
        sparse = self.sparse and all(form.sparse for form in filled)
        empty = np.array([form.zero for form in forms], bool).reshape(self.grid)
        return Layout(self.rows, self.cols, dtype, sparse).with_empty(empty)
