"""A matrix as a notebook shows it."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape
from itertools import pairwise
from typing import TYPE_CHECKING

from madlinq.client.notebook import BLUE, GREY, MUTED, TEXT
from madlinq.node.resources import format_bytes
from madlinq.plan.layout import Axis, Layout
from madlinq.plan.stage import is_persisted, lineage

if TYPE_CHECKING:
    from madlinq.matrix import Matrix

_SIDE, _THINNEST, _MARGIN = 150, 14, 18
_MAX_CUTS = 24
_LABELS = 3


def matrix_html(matrix: Matrix) -> str:
    expr = matrix._expr
    layout, sides = expr.layout, slice(0, matrix.ndim)
    stages = len({stage.id for stage in lineage([expr], is_persisted)})
    size = format_bytes(layout.nbytes)
    facts = {
        "shape": _by(matrix.shape),
        "type": f"{matrix.dtype}, {'sparse' if matrix.sparse else 'dense'}",
        "size": f"{size} if it were dense" if matrix.sparse else size,
        "tiles": f"{_by(list(layout.grid)[sides])} of {_by(matrix.tile)}",
        "blocks": _by(matrix.block),
        "state": "persisted"
        if is_persisted(expr.stage)
        else f"lazy, {stages:,} stage{'s' * (stages > 1)}",
    }
    if layout.sparse and layout.nnz is not None:
        facts["size"] = f"about {float(f'{layout.entries:.3g}'):,.0f} entries, of {matrix.size:,}"
    if not (matrix.ndim and matrix.size):
        del facts["tiles"], facts["blocks"]
    for name, labels in (("rows", matrix.row_labels), ("columns", matrix.col_labels)):
        if labels is not None:
            first = ", ".join(str(label)[:24] for label in labels[:_LABELS])
            facts[name] = first + (", …" if len(labels) > _LABELS else "")
    rows = "".join(
        f'<span style="{MUTED}">{name}</span><span>{escape(text)}</span>'
        for name, text in facts.items()
    )
    return (
        f'<div style="{TEXT}display:flex;flex-wrap:wrap;align-items:center;gap:8px 28px">'
        '<div style="display:grid;grid-template-columns:max-content auto;gap:1px 16px">'
        f'<b style="grid-column:1/3">madlinq Matrix</b>{rows}</div>'
        f"{_tiling(layout) if matrix.ndim and matrix.size else ''}</div>"
    )


def _by(lengths: Sequence[int]) -> str:
    return " × ".join(f"{length:,}" for length in lengths) or "scalar"


def _cuts(axis: Axis, pixels: float) -> list[tuple[int, float]]:
    """Some tiles' numbers, each with where it starts in the picture; and last the end."""
    shown = min(axis.count, _MAX_CUTS, int(pixels // 4))
    tiles = [n * axis.count // shown for n in range(shown + 1)]
    return [(tile, axis.starts[tile] / axis.length * pixels) for tile in tiles]


def _tiling(layout: Layout) -> str:
    rows, cols = layout.shape
    height, width = (max(_THINNEST, _SIDE * side / max(rows, cols)) for side in (rows, cols))
    tiles = "".join(
        f'<rect x="{left:.1f}" y="{top:.1f}" width="{max(right - left - 1, 0.5):.1f}" '
        f'height="{max(bottom - top - 1, 0.5):.1f}" rx="1"'
        + (f' fill="{GREY}" opacity=".18"/>' if layout.is_empty(i, j) else "/>")
        for (i, top), (_, bottom) in pairwise(_cuts(layout.rows, height))
        for (j, left), (_, right) in pairwise(_cuts(layout.cols, width))
    )
    full, opacity = max(width, 70) + 80, 0.5 if layout.sparse else 0.9
    return (
        f'<svg width="{full:.0f}" height="{height + _MARGIN:.0f}" role="img" font-size="11" '
        f'aria-label="The tiling"><g fill="{BLUE}" fill-opacity="{opacity}">'
        f'{tiles}</g><g fill="currentColor" opacity=".65">'
        f'<text x="{width + 5:.0f}" y="{height / 2 + 4:.0f}">{rows:,}</text>'
        f'<text x="{width / 2 if width > 60 else 0:.0f}" y="{height + 13:.0f}" '
        f'text-anchor="{"middle" if width > 60 else "start"}">{cols:,}</text></g></svg>'
    )
