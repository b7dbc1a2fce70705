"""How stored numbers stand for values, by the CF conventions that netCDF and xarray follow."""

from __future__ import annotations

import base64
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from madlinq.ops.blocks import Dense


def text(attribute: Any) -> str:
    """HDF5 gives text as bytes or as a string, by how it was written."""
    return attribute.decode(errors="replace") if isinstance(attribute, bytes) else str(attribute)


class Packing(NamedTuple):
    stored: np.dtype[Any]
    missing: tuple[Any, ...]
    scale: float
    offset: float

    @classmethod
    def of(cls, notes: Mapping[str, Any], dtype: np.dtype[Any], fill: Any = None) -> Packing | None:
        """From an array's attributes. ``fill`` stands in for ``_FillValue``."""
        if dtype.kind not in "iuf":
            return None
        stored = dtype = dtype.newbyteorder("=")
        fill = fill if notes.get("_FillValue") is None else notes["_FillValue"]
        marks = [x for x in (fill, notes.get("missing_value")) if x is not None]
        listed = [_mark(x) for each in marks for x in np.ravel(each).tolist()]
        missing = [x for x in listed if not math.isnan(x)]
        if text(notes.get("_Unsigned")).lower() == "true" and stored.kind == "i":
            stored = np.dtype(stored.str.replace("i", "u"))
        scale, offset = (_one(notes, *x) for x in (("scale_factor", 1), ("add_offset", 0)))
        plain = (stored, missing, scale, offset) == (dtype, [], 1, 0)
        return None if plain else cls(stored, tuple(missing), scale, offset)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.stored if self.stored.kind == "f" else np.dtype(float)

    def unpacked(self, numbers: Dense) -> Dense:
        meant = numbers.view(self.stored)
        values: Dense = meant.astype(self.dtype)
        gaps = [(numbers if mark < 0 else meant) == mark for mark in self.missing]
        for gap in gaps:  # First, as a fill value may overflow when it is scaled.
            values[gap] = np.nan
        if (self.scale, self.offset) != (1, 0):
            values *= self.scale
            values += self.offset
        return values


def _mark(value: Any) -> Any:
    """The number that stands for a missing value."""
    if not isinstance(value, str | bytes):
        return value
    try:
        if text(value).endswith("="):  # JSON has no NaN, so xarray gives the bytes of a double.
            return np.frombuffer(base64.b64decode(value), "<f8").item()
        return float(value)
    except ValueError:
        raise ValueError(f"its _FillValue or missing_value {text(value)!r} is no number") from None


def _one(notes: Mapping[str, Any], name: str, default: float) -> float:
    if (values := np.ravel(notes.get(name, default))).size != 1:
        raise ValueError(f"its attribute {name} has {values.size} values, and should have one")
    return float(values[0])
