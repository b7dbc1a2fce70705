"""The stage check of a product, a factorisation or a solve: one probe through whole matrices.

Each tile is probed on its own, as soon as it exists, so a check keeps no tile waiting for another.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from madlinq.checks.verdicts import CheckFailed, Inconclusive
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.checking import probes
from madlinq.ops.checking.probes import Part, Role, Unknown
from madlinq.ops.copying import recut
from madlinq.ops.operation import stored_op, tile_op
from madlinq.ops.programs.retiling import ONE
from madlinq.ops.reductions import combine, tree
from madlinq.ops.tile import Tile, Tiles, recomputed
from madlinq.plan.layout import Axis, Layout
from madlinq.plan.symbols import Origin
from madlinq.plan.tile_type import TileType

_PAIR = Axis.whole(2)
FAN_IN = 16
_FINDING = TileType((1,), (2,), float)
"""The worst excess of some rows (NaN if inconclusive), and the row that has it."""

VERDICT = Layout(ONE, ONE, np.dtype(bool))
stage_check = recomputed("light", "check")
verdict_op = tile_op(pure=True, name="verdict", out=lambda *_, **__: TileType((1,), (1,), bool))
"""For the last step of a check, which gives true or raises."""


def concluded(tile: Tile) -> Tiles:
    verdict = Tiles.of(VERDICT)
    verdict[0] = tile
    return verdict


@stage_check
def probe(
    *matrices: Tiles,
    parts: tuple[Part, ...],
    unknown: Unknown,
    dtype: np.dtype[Any],
    seed: int,
    sure: bool,
) -> Tiles:
    """Unless the equation is ``sure`` to hold, its failure only has the work done again."""
    *factors, R = matrices
    guard = unknown == "solution"
    left = x = drawn(R.cols, dtype, seed)
    for done, k in enumerate(reversed(range(len(factors)))):
        # The next factor reads one norm for each block of the bounds.
        pooled = k > 0 and parts[k - 1] != "diagonal" and factors[k - 1].cols == factors[k].rows
        left = times(factors[k], left, parts[k], "later" if done else "first", guard, pooled)
        left = _levelled(left) if parts[k] == "diagonal" else left
    left = recut(left, R.rows, _PAIR)
    right = times(R, x, parts[-1], role="result", guard=guard)
    # The longest run of additions: those within one block, and then those of the blocks' sums.
    inner = max(M.cols.block + M.shape[1] // max(M.cols.block, 1) for M in factors)
    findings = [_compare(left[i], right[i], unknown=unknown, inner=inner) for i in range(R.grid[0])]
    return concluded(_conclude(tree(findings, _worst, FAN_IN), unknown=unknown, sure=sure))


def drawn(axis: Axis, dtype: np.dtype[Any], seed: int) -> Tiles:
    """A probe that has met no matrix yet."""
    x = Tiles.of(Layout(axis, _PAIR, dtype))
    for j in range(axis.count):
        x[j] = _draw(x[j], seed=seed)
    return x


def _levelled(x: Tiles) -> Tiles:
    """The probe with its largest bound everywhere: a spectrum is right only beside its largest."""
    largest = tree([_largest(x[i]) for i in range(x.grid[0])], _largest, FAN_IN)
    for i in range(x.grid[0]):
        x[i] = _level(x[i], largest)
    return x


@tile_op(pure=True, name="probe", out=lambda x, *_: x.fresh(rows=(1,)))
def _largest(*parts: Dense) -> Dense:
    return np.asarray(np.abs(np.concatenate(parts)).max(axis=0))


@tile_op(pure=True, name="probe")
def _level(x: Dense, largest: Dense) -> Dense:
    return np.stack([x[:, 0], np.full(len(x), largest[0, 1])], axis=1)


def added(terms: Sequence[Tile]) -> Tile:
    return tree(terms, partial(combine, how=np.add), FAN_IN)


def times(M: Tiles, x: Tiles, part: Part, role: Role, guard: bool, pooled: bool = False) -> Tiles:
    diagonal = part == "diagonal"
    x = recut(x, M.rows if diagonal else M.cols, x.cols)
    apply = partial(_apply, role=role, guard=guard, pooled=pooled)
    terms: list[list[Tile]] = [[] for _ in range(M.grid[0])]
    for i, j in M.indices():
        read: Part = part if i == j or diagonal else "all"
        outside = part != "all" and (j < i if part.endswith("upper") else j > i)
        if outside or (M[i, j].is_zero and not read.startswith("unit")):
            continue
        terms[i].append(apply(M[i, j], x[i if diagonal else j], part=read))
        if part == "hermitian" and i != j:
            terms[j].append(apply(M[i, j].H, x[i], part=read))
    y = M.blank(Layout(M.rows, _PAIR, x.dtype))
    for i, row in enumerate(terms):
        if row:
            y[i] = added(row)
    return y


@tile_op(pure=True, name="probe", blockwise="elements")
def _draw(zero: Dense, seed: int, origin: Origin) -> Dense:
    x = probes.vector(len(zero), zero.dtype, (seed, origin[0]))
    return np.stack([x, x], axis=1)


@stored_op(name="probe", out=lambda m, x, **_: x.fresh(rows=m.rows), blocks=times, any_order=True)
def _apply(m: Block, x: Dense, part: Part, role: Role, guard: bool, pooled: bool) -> Dense:
    return probes.apply(m, x, part, role, guard, pooled)


@tile_op(pure=True, name="probe", out=lambda *_, **__: _FINDING)
def _compare(left: Dense, right: Dense, unknown: Unknown, inner: int, origin: Origin) -> Dense:
    ratios = probes.excess(left, right, unknown, inner)
    if ratios is None:
        return np.array([[np.nan, 0]])
    return np.array([[ratios.max(), origin[0] + ratios.argmax()]])


@tile_op(pure=True, name="probe")
def _worst(*findings: Dense) -> Dense:
    return findings[int(np.argmax([finding[0, 0] for finding in findings]))]  # NaN wins.


@verdict_op
def _conclude(finding: Dense, unknown: Unknown, sure: bool) -> bool:
    ratio, index = finding[0]
    if np.isnan(ratio) or (ratio > 1 and not sure):
        raise Inconclusive(unknown)
    if ratio > 1:
        raise CheckFailed(f"{'column' if unknown == 'solution' else 'row'} {int(index)}")
    return True
