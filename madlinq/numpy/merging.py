"""Sorting lines of any length.

A long line is cut into blocks, and each is sorted into a *run*. Many runs are then merged at once.
Evenly spaced samples of the runs tell which part of each may belong to a block of the result, to
within one spacing. A step sorts those parts together and trims the excess, so every block has its
exact size, whatever the skew. Ties go by place, so duplicates do no harm either.

What is sorted is a list of *fields*: matrices whose entries move together.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Generator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from madlinq.matrix import Matrix, iterative, keep, planned, program, zeros
from madlinq.numpy.ordering import Ordering, argsort_block, sort_block, sort_flops, sort_rows
from madlinq.numpy.tilewise import as_tiled, by_lines, room
from madlinq.ops import Cluster, Dense, Tiles, TileType, tile_op

_MOST_RUNS = 96
"""In one merge. Each block is split into about as many parts."""
_SAMPLES = 24
"""Of a block, for each run of the merge. A step then sorts a twelfth more than it keeps."""


@tile_op(
    pure=True,
    name="sample",
    out=lambda *fields, step: [x.fresh(cols=(-(-x.shape[1] // step),)) for x in fields],
)
def _sample(*fields: Dense, step: int) -> list[Dense]:
    return [x[:, ::step] for x in fields]


@tile_op(pure=True, name="split", out=lambda x, spans: [x.fresh(cols=(b - a,)) for a, b in spans])
def _split(x: Dense, spans: tuple[tuple[int, int], ...]) -> list[Dense]:
    return [x[:, a:b] for a, b in spans]


def _merged_forms(*parts: TileType, count: int, length: int, **_: Any) -> list[TileType]:
    return [x.fresh(cols=(length,)) for x in parts[::count]]


@tile_op(pure=True, name="merge", out=_merged_forms, flops=sort_flops)
def _merge(*parts: Dense, count: int, order: Ordering, skip: int, length: int) -> list[Dense]:
    """``count`` parts of each field in turn."""
    fields = [np.concatenate(parts[k : k + count], axis=1) for k in range(0, len(parts), count)]
    wanted = np.s_[:, skip : skip + length]
    if order.is_plain(fields):
        return [sort_rows(fields[0], order.stable)[wanted]]
    index = order.of(fields)[wanted]
    return [x.take(index[0], axis=1) for x in fields]


@program(pure=True, name="merge", axes="..", fills=False, out=lambda *fields, **_: list(fields))
def _merged(*fields: Tiles, windows: Dense, order: Ordering) -> list[Tiles]:
    """``windows[i, j]`` has where the parts for a block start and end, for each run of a merge."""
    results, starts = [Tiles.zeros(X) for X in fields], fields[0].cols.starts
    for i, line in enumerate(windows.tolist()):
        spans: dict[int, list[tuple[int, int]]] = defaultdict(list)
        sources: list[list[tuple[int, int]]] = [[] for _ in line]
        for mine, (_, *window) in zip(sources, line, strict=True):
            for start, end in window:
                while start < end:
                    j = bisect_right(starts, start) - 1
                    mine.append((j, len(spans[j])))
                    spans[j].append((start - starts[j], min(end, starts[j + 1]) - starts[j]))
                    start = starts[j + 1]
        parts = [{j: _split(X[i, j], spans=tuple(spans[j])) for j in spans} for X in fields]
        for j, (mine, ((skip, length), *_)) in enumerate(zip(sources, line, strict=True)):
            read = (of_field[source][k] for of_field in parts for source, k in mine)
            made = _merge(*read, count=len(mine), order=order, skip=skip, length=length)
            for X, tile in zip(results, made, strict=True):
                X[i, j] = tile
    return results


def _windows(ranked: Dense, places: Dense, runs: Dense, edges: Dense, fan: int) -> Dense:
    """For each block of one merge, what to skip and keep, and then the window of each run.

    The samples are at ``places`` of the line, and ``ranked`` is their order. ``runs`` and ``edges``
    have where the runs and the blocks start, and then the end.
    """
    after = np.append(places[1:], runs[-1])
    firsts = np.searchsorted(places, runs)
    gaps = np.diff(places, prepend=0)
    gaps[firsts[:-1]] = 0
    # Between `least` and `most` entries come before each sample.
    least = runs[0] + np.append(0, np.cumsum(gaps[ranked]))
    most = runs[0] + np.append(0, np.cumsum((after - places)[ranked]))
    low, high = np.searchsorted(most, edges[:-1], "right") - 1, np.searchsorted(least, edges[1:])
    turns = np.empty_like(ranked)
    turns[ranked] = np.arange(len(ranked))
    windows = np.zeros((len(edges) - 1, 1 + fan, 2), np.int64)
    windows[:, 0, 0], windows[:, 0, 1] = edges[:-1] - least[low], np.diff(edges)
    for k, (a, b) in enumerate(pairwise(firsts), 1):
        bounds = np.append(places[a:b], runs[k])
        windows[:, k, 0] = bounds[np.maximum(np.searchsorted(turns[a:b], low) - 1, 0)]
        windows[:, k, 1] = bounds[np.searchsorted(turns[a:b], high)]
    return windows


def _shapes(*fields: Matrix, order: Ordering, **_: Any) -> list[tuple[int, ...]]:
    lines, n = fields[0].shape
    return [X.shape for X in fields] + [(1 if order.joint else lines, n)] * order.numbered


def _merge_sort(*fields: Matrix, order: Ordering, cluster: Cluster) -> Generator[Any, Any, Any]:
    (lines, n), heights = fields[0].shape, [1] * len(fields)
    if order.joint:
        lines, heights[0] = 1, lines
    width = sum(h * max(X.dtype.itemsize, 8) for h, X in zip(heights, fields, strict=True))
    block = min(zeros(n).block[0], max(room(cluster) * 16 // max(width, 16), 2))
    tiled = [X.retile((h, block), (h, block)) for h, X in zip(heights, fields, strict=True)]
    runs = as_tiled(*tiled, op=sort_block, order=order)
    order = replace(order, numbered=False)
    edges = np.append(np.arange(0, n, block), n)
    count, run = len(edges) - 1, 1
    levels = math.ceil(math.log(count, min(max(math.isqrt(block) // 6, 8), _MOST_RUNS)))
    fan = math.ceil(count ** (1 / max(levels, 1)))
    step = max(block // (_SAMPLES * fan), 1)
    places = np.concatenate([np.arange(a, b, step) for a, b in pairwise(edges)])
    while run < count:
        runs = yield keep(tuple(runs))
        samples = yield tuple(as_tiled(*runs[: order.keys], op=_sample, step=step))
        windows = np.empty((lines, count, 1 + fan, 2), np.int64)
        for j in range(0, count, run * fan):
            own = edges[j : j + run * fan + 1]
            part = slice(*np.searchsorted(places, own[[0, -1]]))
            starts = np.append(own[:-1:run], own[-1])
            for i, ranked in enumerate(order.of([x[:, part] for x in samples])):
                windows[i, j : j + run * fan] = _windows(ranked, places[part], starts, own, fan)
        runs, run = _merged(*runs, windows=windows, order=order), run * fan
    return tuple(runs)


@planned(pure=True)
def _by_length(*fields: Matrix, order: Ordering, cluster: Cluster) -> tuple[Matrix, ...]:
    dtypes = [X.dtype for X in fields] + [np.dtype(np.intp)] * order.numbered
    if not fields[0].size:
        return tuple(map(zeros, _shapes(*fields, order=order), dtypes))
    if fields[0].shape[1] * len(fields) <= room(cluster) and not order.joint:
        if order.numbered and len(fields) == 1:  # Made apart, as the values are often not wanted.
            values = by_lines(*fields, op=sort_block, order=replace(order, numbered=False))
            return *values, *by_lines(*fields, op=argsort_block)
        return tuple(by_lines(*fields, op=sort_block, order=order))
    return tuple(iterative(out=_shapes, dtype=dtypes, pure=True)(_merge_sort)(*fields, order=order))


def sorted_lines(*fields: Matrix, **order: Any) -> tuple[Matrix, ...]:
    """The fields with each row sorted, in an ``Ordering``. They are dense, and have no labels."""
    return tuple(_by_length(*(X.with_labels(None) for X in fields), order=Ordering(**order)))
