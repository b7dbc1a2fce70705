"""Operands whose axes have names: those of pandas, Polars, Arrow and xarray.

No library is imported to tell which. Whoever has one of its objects has imported it already.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

_LIBRARIES = ("pandas", "polars", "pyarrow", "xarray", "dask")


def is_named(x: Any) -> bool:
    """Whether this is an array or a table of a library that may name its axes."""
    return _library(type(x).__mro__) not in (None, "dask") and hasattr(x, "__array__")


def split(x: Any) -> tuple[Any, tuple[Any, ...]]:
    """An operand's entries, and the names along each axis; none at all for a plain array.

    An index counts even if it is 0, 1, 2, …, for the other operand may be a shuffle of those rows.
    """
    match _library(type(x).__mro__):
        case "pandas" if hasattr(x, "columns"):
            return _entries(x), (x.index, x.columns)
        case "pandas" if hasattr(x, "axes"):
            return np.asarray(x), (x.index,)
        case "polars" if hasattr(x, "get_columns"):
            return x, (None, x.columns)
        case "pyarrow" if hasattr(x, "column_names"):
            return x, (None, x.column_names)
        case "xarray" if hasattr(x, "indexes"):
            return np.asarray(x), tuple(map(x.indexes.get, x.dims))
        case "dask" if hasattr(x, "divisions"):
            raise TypeError("a Dask table would lose its names here; use madlinq.from_frame")
    return x, ()


@lru_cache(maxsize=64)
def _library(bases: tuple[type, ...]) -> str | None:
    packages = (base.__module__.partition(".")[0] for base in bases)
    return next((name for name in packages if name in _LIBRARIES), None)


def _entries(frame: Any) -> Any:
    """pandas makes objects of nullable columns, and of booleans beside numbers, unless alone."""
    if len(set(frame.dtypes)) <= 1 and all(isinstance(kind, np.dtype) for kind in frame.dtypes):
        return frame
    columns = [np.asarray(column) for _, column in frame.items()]
    return np.stack(columns, axis=1) if all(x.dtype.kind in "biufc" for x in columns) else frame
