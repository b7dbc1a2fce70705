"""Reading back how a lazy matrix was written, for algorithms that need not form or keep it."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from madlinq.client.checkpoint_policy import is_new
from madlinq.client.leases import Lease
from madlinq.matrix import broadcasting
from madlinq.matrix.matrix import Matrix
from madlinq.ops import generators
from madlinq.plan.layout import CONJUGATED
from madlinq.plan.logical import LogicalStage
from madlinq.plan.stage import Expr


def is_kept(A: Matrix) -> bool:
    """Whether ``A`` is persisted, or is a transpose of one that is."""
    return not is_new(A._logical.first)


def give_up(A: Matrix) -> None:
    """Let the next job that reads a persisted matrix overwrite it. Later ones make it again."""
    if isinstance(lease := A._logical.first.stage.lease, Lease):
        lease.spent = True


def last_operation(A: Matrix) -> tuple[Any, list[Any]]:
    """The function that made ``A``, and its operands: scalars, and matrices of two dimensions.

    The function is a ufunc, ``np.eye`` for an identity, or else ``None``.
    """
    stage, view = A._logical.stage, A._logical.view
    if not isinstance(stage, LogicalStage):
        return None, []
    operands: list[Any] = [Matrix(x.viewed(view), 2) for x in stage.inputs]
    if stage.build is broadcasting.multiplied:
        return np.matmul, operands[::-1] if view & ~CONJUGATED else operands
    if isinstance(stage.build, partial) and stage.build.func is broadcasting.entrywise:
        function, scalars = stage.build.args
        rest = iter(operands)
        given = [x if x is None or not view & CONJUGATED else x.conjugate() for x in scalars]
        return function, [next(rest) if x is None else x for x in given]
    return np.eye if not operands and _is_identity(stage.first[0]) else None, []


def _is_identity(expr: Expr) -> bool:
    made = expr.stage.params
    square = expr.shape[0] == expr.shape[1]
    return square and made.get("op") is generators.eye and made["params"]["offset"] == 0
