"""How a matrix is cut into tiles, and each tile into blocks."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import accumulate, groupby
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Cut = tuple[int, ...]
"""The lengths of the blocks along one side of a tile."""

Empty = Literal["none", "above", "below", "all"] | bytes
"""Which tiles are known to be zero: by their place beside the diagonal, or as a packed bitmap."""

TRANSPOSED, CONJUGATED = 1, 2
"""The bits of a *view*: a way to read a matrix or tile that copies nothing."""


@dataclass(frozen=True)
class Axis:
    """One dimension: runs of equal tiles, each as (how many, the cut of one)."""

    runs: tuple[tuple[int, Cut], ...]
    skew: float = field(default=1.0, compare=False, repr=False)
    """Of a sparse matrix, an estimate: the mean square of its lines' entries over the mean's."""
    chosen: bool = field(default=False, compare=False, repr=False)
    """Whether the user chose these tiles with ``tile=``, so that a result may depend on them."""

    @classmethod
    def of(cls, cuts: Iterable[Cut]) -> Axis:
        return cls(tuple((len(list(run)), cut) for cut, run in groupby(cuts)))

    @classmethod
    @lru_cache(maxsize=64, typed=True)
    def regular(cls, length: int, tile: int, block: int) -> Axis:
        """Equal tiles of equal blocks, but for the ragged ends."""

        def cut(size: int) -> Cut:
            return (block,) * (size // block) + ((size % block,) if size % block else ())

        whole, rest = divmod(length, tile)
        return cls(tuple((n, cut(size)) for n, size in ((whole, tile), (1, rest)) if n and size))

    @classmethod
    @lru_cache(maxsize=64, typed=True)
    def whole(cls, length: int) -> Axis:
        """One tile of one block."""
        return cls.of([(length,)] if length else [])

    @cached_property
    def length(self) -> int:
        return sum(count * sum(cut) for count, cut in self.runs)

    @cached_property
    def count(self) -> int:
        """The number of tiles."""
        return sum(count for count, _ in self.runs)

    @cached_property
    def blocks(self) -> int:
        return sum(count * len(cut) for count, cut in self.runs)

    @cached_property
    def cuts(self) -> tuple[Cut, ...]:
        return tuple(cut for count, cut in self.runs for _ in range(count))

    @cached_property
    def starts(self) -> tuple[int, ...]:
        """Where each tile starts, and then the length."""
        return tuple(accumulate(map(sum, self.cuts), initial=0))

    @cached_property
    def tile(self) -> int:
        return max((sum(cut) for _, cut in self.runs), default=0)

    @cached_property
    def block(self) -> int:
        return max((max(cut) for _, cut in self.runs), default=0)

    @property
    def hidden(self) -> bool:
        """Whether it is cut where madlinq saw fit, which depends on the machine."""
        return self.count > 1 and not self.chosen

    def span(self, tile: int, block: int) -> slice:
        """The indices that a block covers."""
        cut = self.cuts[tile]
        start = self.starts[tile] + sum(cut[:block])
        return slice(start, start + cut[block])

    def __reduce__(self) -> tuple[Any, ...]:
        return Axis, (self.runs, 1.0, True) if self.chosen else (self.runs,)


@dataclass(frozen=True)
class Layout:
    """All that is known of a matrix before it is computed. A vector is one column.

    Tiles are numbered row by row, and so are the blocks of a tile. An empty tile is never computed,
    stored or sent.
    """

    rows: Axis
    cols: Axis
    dtype: np.dtype[Any]
    sparse: bool = False
    empty: Empty = "none"
    nnz: float | None = field(default=None, compare=False)
    """An estimate of a sparse matrix's entries. It guides tilings and budgets, never results."""
    estimated: bool = field(default=False, compare=False)
    """Whether ``nnz`` may be far out, as that of a product or a pruned matrix is."""

    def like(self, **changes: Any) -> Layout:
        """A dense matrix with no empty tile that is otherwise the same, but for these fields."""
        kept: dict[str, Any] = {"rows": self.rows, "cols": self.cols, "dtype": self.dtype}
        return Layout(**kept | changes)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.length, self.cols.length

    @property
    def grid(self) -> tuple[int, int]:
        return self.rows.count, self.cols.count

    @property
    def tiles(self) -> int:
        return self.rows.count * self.cols.count

    @property
    def nbytes(self) -> int:
        """The size of the matrix as a dense array."""
        return self.rows.length * self.cols.length * self.dtype.itemsize

    @property
    def entries(self) -> float:
        """About how many entries are not zero. Where nobody has said, a few for each line."""
        size = self.rows.length * self.cols.length
        if not self.sparse:
            return size
        return min(size, 8 * sum(self.shape) if self.nnz is None else self.nnz)

    @property
    def provisional(self) -> bool:
        """Whether its entries are counted when it is persisted, and it may then be tiled anew."""
        return self.sparse and self.estimated and not (self.rows.chosen or self.cols.chosen)

    @property
    def stored_bytes(self) -> int:
        """About what the entries take, each with its index if the matrix is sparse."""
        return int(self.entries * (self.dtype.itemsize + 4 * self.sparse))

    def is_empty(self, i: int, j: int) -> bool:
        if isinstance(self.empty, bytes):
            byte, bit = divmod(i * self.cols.count + j, 8)
            return bool(self.empty[byte] >> bit & 1)
        if self.empty == "none":
            return False
        return self.empty == "all" or (j > i if self.empty == "above" else j < i)

    def blocks(self, tile: int) -> int:
        """How many blocks the tile with this number has; none if it is empty."""
        i, j = divmod(tile, self.cols.count)
        return 0 if self.is_empty(i, j) else len(self.rows.cuts[i]) * len(self.cols.cuts[j])

    def region(self, tile: int, block: int) -> tuple[slice, slice]:
        """The rows and columns that a block covers."""
        i, j = divmod(tile, self.cols.count)
        row, col = divmod(block, len(self.cols.cuts[j]))
        return self.rows.span(i, row), self.cols.span(j, col)

    def empty_mask(self) -> NDArray[np.bool_]:
        """For each tile, whether it is empty."""
        if isinstance(self.empty, bytes):
            bits = np.unpackbits(np.frombuffer(self.empty, np.uint8), bitorder="little")
            return bits[: self.tiles].reshape(self.grid).astype(bool)
        if self.empty in ("none", "all"):
            return np.full(self.grid, self.empty == "all")
        rows, cols = self.grid
        return (
            ~np.tri(rows, cols, dtype=bool)
            if self.empty == "above"
            else np.tri(rows, cols, -1, dtype=bool)
        )

    def with_empty(self, mask: NDArray[np.bool_]) -> Layout:
        """The same layout with just these tiles empty."""
        names: tuple[Empty, ...] = ("none", "all", "above", "below")
        for name in names:
            candidate = replace(self, empty=name)
            if np.array_equal(candidate.empty_mask(), mask):
                return candidate
        return replace(self, empty=np.packbits(mask, axis=None, bitorder="little").tobytes())

    def viewed(self, view: int) -> Layout:
        if not view & TRANSPOSED:
            return self
        flipped = replace(self, rows=self.cols, cols=self.rows)
        return flipped if self.empty == "none" else flipped.with_empty(self.empty_mask().T)

    def plain(self) -> tuple[Any, ...]:
        """The layout as numbers and strings, which travel without pickle."""
        return self.rows.runs, self.cols.runs, self.dtype.str, self.sparse, self.empty

    @classmethod
    def from_plain(cls, plain: tuple[Any, ...]) -> Layout:
        rows, cols, dtype, sparse, empty = plain
        return cls(Axis(rows), Axis(cols), np.dtype(dtype), sparse, empty)


def filled_entries(layout: Layout) -> int:
    """How many entries lie outside the empty tiles."""
    return int(np.diff(layout.rows.starts) @ ~layout.empty_mask() @ np.diff(layout.cols.starts))
