"""A matrix that is tested for NaN and infinity as it is read."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from madlinq.matrix.calls import call
from madlinq.matrix.matrix import Matrix
from madlinq.ops.dense.finite import Part, finite
from madlinq.ops.programs.retiling import arranged, unmoved
from madlinq.ops.tile import Tiles
from madlinq.plan.cluster import Cluster
from madlinq.plan.layout import Layout
from madlinq.plan.planner import Needs
from madlinq.plan.program import Program
from madlinq.plan.stage import Expr, Stage


def require_finite(
    A: Matrix, dtype: np.dtype[Any], name: str, part: Part = "all", mirrored: bool = False
) -> Matrix:
    """``A`` as ``dtype``; computing it raises if ``part`` has an entry that is not finite.

    The tiles beyond a triangle come out empty, and are tested only if ``mirrored``.
    """
    params = {"mirrored": mirrored, "name": name, "ndim": A.ndim, "part": part}

    def build(cluster: Cluster, expr: Expr) -> Expr:
        layout = expr.layout
        if part != "all":
            (expr,), _ = arranged([expr], Needs([("i", "i")], fills=False), cluster)
            layout, empty = expr.layout, expr.layout.empty_mask()
            beyond = replace(layout, empty="above" if part.endswith("lower") else "below")
            layout = layout.with_empty(
                (empty & empty.T if mirrored else empty) | beyond.empty_mask()
            )
        layout = replace(layout, dtype=dtype)
        return Expr(Stage.call(CHECK_FINITE, [expr], {"layout": layout, **params}, [layout]))

    return A._with(call(build, A._logical))


def _check_finite(A: Tiles, layout: Layout, mirrored: bool, **params: Any) -> Tiles:
    out = Tiles.of(layout)
    for i, j in out.indices():
        if not layout.is_empty(i, j):
            tiles = (A[i, j], A[j, i].T) if mirrored else (A[i, j],)
            out[i, j] = finite(*tiles, dtype=layout.dtype, **params)
    return out


def _reads_all(stage: Stage) -> bool:
    return stage.params["mirrored"] or stage.layouts[0].empty == stage.inputs[0].layout.empty


CHECK_FINITE = Program(
    _check_finite, Tiles, "map", check=partial(unmoved, transparent=True), reads_all=_reads_all
)
