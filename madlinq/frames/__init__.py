"""HogPen: Dask programs and Pig scripts whose relational operators are checked.

Names load on first use, since Dask is an optional extra and slow to import.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from madlinq.extras import needed_by
from madlinq.frames.releases import require_known

if TYPE_CHECKING:
    from madlinq.frames.checking import checked, explain, map_rows

__all__ = ["checked", "explain", "map_rows"]


def _load(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'madlinq.frames' has no attribute {name!r}")
    with needed_by(f"frames.{name}"):
        require_known(f"frames.{name}")
        module = importlib.import_module("madlinq.frames.checking")
    value = globals()[name] = getattr(module, name)
    return value


if not TYPE_CHECKING:  # Type checkers would take it as leave for any name at all.
    __getattr__ = _load


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
