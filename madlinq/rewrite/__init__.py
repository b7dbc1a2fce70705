"""Optimising a plan before it runs. The same plan always gives the same stages."""

from __future__ import annotations

from collections.abc import Sequence

from madlinq.plan.stage import Expr, transform
from madlinq.rewrite.fusion import fuse
from madlinq.rewrite.rules import simplify, unreceived
from madlinq.rewrite.streaming import stream

__all__ = ["rewrite"]


def rewrite(exprs: Sequence[Expr]) -> list[Expr]:
    """Cheaper expressions with the same layouts. Persisted stages are left as they are."""
    return transform(stream(fuse(transform(exprs, simplify))), unreceived)
