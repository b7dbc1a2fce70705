"""The type of a tile while a program is traced."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike

from madlinq.plan.layout import CONJUGATED, TRANSPOSED, Cut

_SPARSE_ENTRIES = 1 << 18


@dataclass(slots=True, weakref_slot=True, init=False, eq=False, repr=False)
class TileType:
    """A tile's blocks and dtype as its reader sees them, and the view that it is read through.

    Forms are interned, so the tracer's inner loop hashes and compares them by identity.
    """

    _interned: ClassVar[WeakValueDictionary[tuple[Any, ...], TileType]] = WeakValueDictionary()

    rows: Cut
    cols: Cut
    cut: tuple[Cut, Cut]
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    sparse: bool
    view: int
    zero: bool
    blocks: int
    """How many blocks are stored: none for a tile that is known to be zero."""

    def __new__(
        cls,
        rows: Cut,
        cols: Cut,
        dtype: DTypeLike,
        sparse: bool = False,
        view: int = 0,
        zero: bool = False,
    ) -> TileType:
        dtype = np.dtype(dtype)
        if zero:
            view = 0
        elif dtype.kind != "c":
            view &= ~CONJUGATED
        key = (rows, cols, dtype, sparse, view, zero)
        form = cls._interned.get(key)
        if form is None:
            form = object.__new__(cls)
            form.rows, form.cols, form.dtype, form.sparse, form.view, form.zero = key
            form.cut = (rows, cols)
            form.shape = (sum(rows), sum(cols))
            form.blocks = 0 if zero else len(rows) * len(cols)
            form = cls._interned.setdefault(key, form)
        return form

    def __reduce__(self) -> tuple[Any, ...]:
        return TileType, (self.rows, self.cols, self.dtype, self.sparse, self.view, self.zero)

    def __repr__(self) -> str:
        return f"<{self.shape[0]}×{self.shape[1]} {self.dtype} tile>"

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def entries(self) -> int:
        """How many are stored. Default sparse blocks hold like numbers, whatever their shapes."""
        guess = max(_SPARSE_ENTRIES * self.blocks, *self.shape)
        return min(self.size, guess) if self.sparse else self.size

    @property
    def nbytes(self) -> int:
        """The size of the tile as a dense array."""
        return self.size * self.dtype.itemsize

    @property
    def whole(self) -> bool:
        """Whether the tile is a single block."""
        return len(self.rows) == 1 == len(self.cols)

    def viewed(self, view: int) -> TileType:
        rows, cols = (self.cols, self.rows) if view & TRANSPOSED else self.cut
        return TileType(rows, cols, self.dtype, self.sparse, self.view ^ view, self.zero)

    def fresh(
        self,
        *,
        rows: Cut | None = None,
        cols: Cut | None = None,
        dtype: DTypeLike | None = None,
        sparse: bool | None = None,
    ) -> TileType:
        """The form of a newly computed tile that is like this one but for what is given."""
        return TileType(
            rows or self.rows,
            cols or self.cols,
            self.dtype if dtype is None else dtype,
            self.sparse if sparse is None else sparse,
        )

    def zeroed(self) -> TileType:
        return TileType(self.rows, self.cols, self.dtype, self.sparse, zero=True)
