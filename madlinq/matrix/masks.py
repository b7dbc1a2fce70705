"""Masks whose counts decide a shape, and which are therefore computed at the call."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from madlinq.matrix.calls import call
from madlinq.ops import blocks
from madlinq.ops.blocks import Dense
from madlinq.ops.programs import masking
from madlinq.ops.programs.reshaping import in_order
from madlinq.ops.programs.retiling import retile

if TYPE_CHECKING:
    from madlinq.matrix.matrix import Matrix

_MOST_GATHERED = 1 << 22
"""A mask with more entries stays on the nodes, and only counts reach the client."""


def is_small(mask: Matrix | Dense) -> bool:
    return mask.size <= _MOST_GATHERED


def counted(mask: Matrix) -> tuple[Matrix, list[int]]:
    """The mask, persisted in tiles that list its entries in order; and how many each has."""
    cut = call(lambda on, x: retile(x, *in_order(on, x.layout)), mask._logical)
    rows, cols = cut.first.layout.rows, cut.first.layout.cols
    held = mask._with(cut).persist()  # That may cut a sparse one anew.
    kept = mask._with(call(lambda _, x: retile(x, rows, cols), held._logical))
    found = type(mask)(call(lambda _, x: masking.counts(x), kept._logical), 2).compute()
    return kept, found.ravel().tolist()


def nonzero(mask: Matrix | Dense) -> tuple[Matrix | Dense, ...]:
    """As ``np.nonzero`` of booleans."""
    if isinstance(mask, np.ndarray):
        return np.nonzero(mask)
    if is_small(mask):
        return np.nonzero(blocks.dense(mask.compute()))
    kept, found = counted(mask)
    builds = (partial(masking.listed, found=found, axis=axis) for axis in range(mask.ndim))
    return tuple(type(mask)(call(build, kept._logical), 1) for build in builds)
