"""Keeping the dtype of labels in files.

JSON has no dates, Parquet has few units for them, and a column's name is always text. So beside
fractions and dates a file notes their dtype, and the reader converts them back to it.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np

from madlinq.io.layouts import Labelled
from madlinq.ops.blocks import Dense

LABELS = ("row_labels", "col_labels")
"""The arrays of a .npz, and the attributes of Zarr, that hold them."""
DTYPES = ("row_labels_dtype", "col_labels_dtype")
"""The notes, in Zarr's attributes or Parquet's metadata."""


def typed(labels: Dense) -> Dense:
    """Labels of dtype object as numbers or dates, if one dtype holds them all exactly."""
    if labels.dtype != object or not len(labels):
        return labels
    dtypes: Any = ["M8"] if _are_dates(labels) else [np.int64, np.uint64, float]
    for dtype in dtypes:
        with suppress(TypeError, ValueError, OverflowError):
            if ((numbers := labels.astype(dtype)) == labels).all():
                return numbers
    return labels


def _are_dates(labels: Dense) -> bool:
    """Of the kind that ``datetime64`` has: they may have gaps, but no time zone."""
    dates = (isinstance(x, date) and not getattr(x, "tzinfo", 0) for x in labels if x is not None)
    return next(dates, False) and all(dates)


def notes_on(matrix: Labelled) -> dict[str, str]:
    axes = zip(DTYPES, (matrix.rows, matrix.cols), strict=True)
    dtypes = {key: typed(labels).dtype for key, labels in axes if labels is not None}
    return {key: dtype.name for key, dtype in dtypes.items() if dtype.kind in "fM"}


def restored(labels: Dense | None, notes: Mapping[str, Any], axis: int) -> Dense | None:
    """In the dtype that is noted, unless another program has since changed them not to fit it."""
    with suppress(KeyError, TypeError, ValueError), np.errstate(over="ignore"):
        dtype = np.dtype(notes[DTYPES[axis]])
        if labels is not None and dtype.kind in "fM" and labels.dtype.kind in (dtype.kind, "O"):
            exact = labels.astype("M8" if dtype.kind == "M" else np.promote_types(dtype, float))
            narrow = exact.astype(dtype)
            if np.array_equal(narrow.astype(exact.dtype), exact, equal_nan=True):
                return narrow
    return labels
