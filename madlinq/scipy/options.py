"""Options of SciPy's that have no counterpart here."""

from __future__ import annotations

from typing import Any


def require_default(name: str, value: Any, *served: Any) -> None:
    if not any(value is each or (each is not None and value == each) for each in served):
        raise NotImplementedError(
            f"madlinq cannot serve {name}={value!r}; use {name}={served[0]!r}"
        )
