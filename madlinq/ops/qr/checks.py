"""The step checks of Householder operations. Each takes one vector through the reflectors.

Reflectors mix all the rows that they reach, so errors are judged against the norm of the whole.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from madlinq.ops.blocks import Dense
from madlinq.ops.checking import probes
from madlinq.ops.checking.claims import StepCheck
from madlinq.ops.checking.probes import Seed
from madlinq.ops.qr import reflectors


def _probed(*tiles: Dense, seed: Seed) -> list[Dense]:
    x = probes.vector(tiles[0].shape[1], tiles[0].dtype, seed)[:, None]
    return [tile @ x for tile in tiles]


def _reflected(
    packed: Dense, parts: list[Dense], adjoint: bool, triangular: bool, group: int
) -> list[Dense]:
    parts = [part.copy() for part in parts]
    if len(parts) == 1:
        return [reflectors.apply_to_tile(packed, parts[0], adjoint, group)]
    return list(reflectors.apply_to_pair(packed, parts[0], parts[1], triangular, adjoint, group))


def _agree(found: list[Dense], expected: list[Dense], tiles: Sequence[Dense]) -> bool | None:
    """Whether two vectors in parts are equal, up to the rounding of products with ``tiles``."""
    limits = np.finfo(found[0].dtype)
    left = np.concatenate(found)
    right = np.concatenate(
        [np.pad(y, ((0, len(x) - len(y)), (0, 0))) for x, y in zip(found, expected, strict=True)]
    )
    largest, most = np.abs(right).max(), limits.max / (16 * len(right))
    if not largest < most:
        return None
    if probes.plainly_equal(left, right):
        return True
    size = math.hypot(*map(probes.frobenius, tiles))
    # Tiles too large to probe may be the very fault, unless what was expected is large too.
    if most < size < np.inf and largest > most * probes.HEADROOM:
        return None
    inner = len(right) + tiles[0].shape[1]
    allowed = 2 * probes.tolerance(left.dtype, inner) * size + float(limits.tiny) * inner
    return bool(np.abs(left - right).max() <= allowed < np.inf)


def _test_made(
    results: Sequence[Dense], *tiles: Dense, seed: Seed, triangular: bool = False, **_: Any
) -> bool | None:
    """``H [r; 0]`` gives the tiles back, ``r`` is upper triangular, and ``H`` is unitary."""
    packed, r = results
    expected = _probed(*tiles, seed=seed)
    head = _probed(r, seed=seed) + [np.zeros_like(y) for y in expected[1:]]
    reflected = partial(_reflected, packed, triangular=triangular, group=reflectors.NARROW)
    verdict = _agree(reflected(head, False), expected, tiles)
    if not verdict:
        return verdict
    z = [probes.vector(len(y), y.dtype, (*seed, k))[:, None] for k, y in enumerate(expected)]
    back = reflected(reflected(z, True), False)
    return bool(_agree(back, z, z)) and not np.tril(r, -1).any()


def _test_applied(
    results: Sequence[Dense],
    packed: Dense,
    *_: Dense,
    kept: list[Dense],
    seed: Seed,
    adjoint: bool,
    triangular: bool = False,
) -> bool | None:
    """The opposite reflection undoes it."""
    undone = _reflected(
        packed, _probed(*results, seed=seed), not adjoint, triangular, reflectors.WIDE
    )
    verdict = _agree(undone, kept, results)
    return verdict if verdict or np.isfinite(packed).all() else None


def _before_applied(_: Dense, *tiles: Dense, seed: Seed, **__: Any) -> list[Dense]:
    return _probed(*tiles, seed=seed)


def _image(packed: Dense, seed: Seed, paired: bool, group: int) -> list[Dense]:
    lengths = [len(packed)] * paired + [reflectors.length_of(packed.shape)]
    z = [probes.vector(n, packed.dtype, (*seed, k))[:, None] for k, n in enumerate(lengths)]
    return _reflected(packed, z, True, False, group)


def _test_widened(
    results: Sequence[Dense], _: Dense, kept: list[Dense], seed: Seed, paired: bool
) -> bool | None:
    """The wide groups do to a vector what the narrow ones did."""
    return _agree(_image(results[0], seed, paired, reflectors.WIDE), kept, kept)


WIDENED = StepCheck(
    _test_widened, lambda packed, seed, paired: _image(packed, seed, paired, reflectors.NARROW)
)
MADE = StepCheck(_test_made)
APPLIED = StepCheck(_test_applied, _before_applied)
