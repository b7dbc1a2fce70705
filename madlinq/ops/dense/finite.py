"""The guard that keeps NaN and infinity from LAPACK, and says where they are."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from madlinq.ops import blocks
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.copying import COPY
from madlinq.ops.operation import stored_op
from madlinq.plan.symbols import Origin

Part = Literal["all", "lower", "upper", "strictly lower", "strictly upper"]

_READ: dict[Part, Callable[[Dense, Dense], Dense]] = {
    "all": lambda i, j: np.ones(i.shape, bool),
    "lower": np.greater_equal,
    "upper": np.less_equal,
    "strictly lower": np.greater,
    "strictly upper": np.less,
}


@stored_op(
    name="check_finite",
    out=lambda x, *_, dtype, **__: x.fresh(dtype=dtype),
    blockwise="elements",
    overwrites=(0,),
    check=COPY,
)
def finite(
    *tiles: Block, dtype: np.dtype[Any], name: str, ndim: int, part: Part, origin: Origin
) -> Block:
    """The first tile as ``dtype``, or an error that names an entry of ``part`` that is not finite.

    A second tile is the transpose of the first one's mirror image, and is tested too.
    """
    for flipped, tile in enumerate(tiles):
        if np.isfinite(tile.data if blocks.is_sparse(tile) else tile).all():
            continue
        if blocks.is_sparse(tile):
            listed = tile.tocsr().tocoo()
            bad = ~np.isfinite(listed.data)
            rows, cols = (x[bad].astype(np.int64) for x in listed.coords)
        else:
            rows, cols = np.nonzero(~np.isfinite(tile))
        read = np.flatnonzero(_READ[part](rows + origin[0], cols + origin[1]))
        if len(read):
            row, col = int(rows[read[0]]), int(cols[read[0]])
            entry = (row + origin[0], col + origin[1])[:: -1 if flipped else 1]
            raise ValueError(
                f"{name} must not contain infs or NaNs, "
                f"but entry {entry if ndim == 2 else entry[0]} is {tile[row, col]}"
            )
    return tiles[0]
