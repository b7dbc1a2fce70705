"""What has changed in the scheduler since the last look.

It is not asked. Every fact is compared with a copy, and by loops that run in C, since a look finds
one or two changes among hundreds of facts.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import deepcopy
from itertools import chain, compress, filterfalse
from operator import attrgetter, ne
from typing import Any, NamedTuple, TypeVar

from madlinq.scheduler.frontier import Claim, Placement, TileState
from madlinq.scheduler.stages import StageState
from madlinq.scheduler.state import NodeState, Sink, State

T = TypeVar("T")
Reader = Placement | Sink

_SHAPE = ("spec", "order", "inputs", "graph", "wanted", "blankets", "generation", "generations")
"""What bears on all the tiles and readers of a stage."""
_OF_STAGE = attrgetter("tiles", "sinks", "placements", "unplaced", *_SHAPE)
_OF_TILE = attrgetter("holders", "needs", "out", "all")
_OF_PLACEMENT = attrgetter("claims", "left", "replica", "vertex")
_OF_SINK = attrgetter("claims", "copies")
_OF_CLAIM = attrgetter("tile", "blocks")
_LINK = attrgetter("link")
_UNSEEN: tuple[Any, ...] = ({}, {}, {}, [])


class Changes(NamedTuple):
    stages: dict[StageState, bool]
    """Whether each has changed in its shape, or come, or gone."""
    tiles: dict[TileState, dict[NodeState, int]]
    """With the holders that each had; none, if its stage's shape or a holder's link is new."""
    readers: dict[Reader, list[Claim]]
    """With the claims that each has now; none, if it has gone."""
    dropped: list[TileState]


class Facts:
    def __init__(self, state: State) -> None:
        self._state = state
        self._listed: dict[int, StageState] = {}
        self._stages: dict[StageState, tuple[Any, ...]] = {}
        self._tiles: dict[TileState, tuple[Any, ...]] = {}
        self._links: dict[NodeState, int | None] = {}
        self._placements: dict[Placement, tuple[Any, ...]] = {}
        self._sinks: dict[Sink, tuple[Any, ...]] = {}
        self._claims: dict[Claim, tuple[Any, ...]] = {}
        self._claims_of: dict[Reader, list[Claim]] = {}
        self._reader_of: dict[Claim, Reader] = {}

    def look(self) -> Changes:
        changes, stages = Changes({}, {}, {}, []), self._state.stages
        if stages != self._listed:
            for _, stage in self._listed.items() - stages.items():
                self._note_stage(stage, _UNSEEN, changes)
                del self._stages[stage]
            self._stages = {stage: self._stages.get(stage, _UNSEEN) for stage in stages.values()}
            self._listed = dict(stages)
        for stage in _changed(self._stages, _OF_STAGE):
            self._note_stage(stage, _OF_STAGE(stage), changes)
        if _changed(self._links, _LINK):
            self._links.clear()
            self._tiles = dict.fromkeys(self._tiles, _UNSEEN)
        for tile in _changed(self._tiles, _OF_TILE):
            changes.tiles[tile] = self._tiles[tile][0]
            self._tiles[tile] = (dict(tile.holders), dict(tile.needs), tile.out, tile.all)
            for node in tile.holders:
                self._links[node] = node.link
        readers: list[Reader] = [self._reader_of[c] for c in _changed(self._claims, _OF_CLAIM)]
        readers += _changed(self._placements, _OF_PLACEMENT)
        readers += _changed(self._sinks, _OF_SINK)
        for reader in dict.fromkeys(readers):
            if isinstance(reader, Placement):
                claims = list(filter(None, reader.claims))
                self._placements[reader] = (list(reader.claims), *_OF_PLACEMENT(reader)[1:])
            else:
                claims = list(reader.claims.values())
                self._sinks[reader] = (dict(reader.claims), reader.copies)
            self._note_claims(reader, claims, changes)
        return changes

    def _note_stage(self, stage: StageState, now: tuple[Any, ...], changes: Changes) -> None:
        before = self._stages[stage]
        (had_tiles, had_sinks, had_placements), shape = before[:3], before[4:]
        tiles, sinks, placements, unplaced = now[:4]
        reshaped = changes.stages[stage] = shape != now[4:]
        if reshaped:
            shape = tuple([deepcopy(fact) if type(fact) is dict else fact for fact in now[4:]])
        if reshaped or tiles != had_tiles:
            come, gone = _difference(had_tiles.values(), tiles.values(), reshaped)
            _watch(self._tiles, come, gone)
            changes.dropped.extend(gone)
            had_tiles = dict(tiles)
        if reshaped or sinks != had_sinks:
            come, gone = _difference(had_sinks, sinks, reshaped)
            _watch(self._sinks, come, gone)
            for sink in gone:
                self._note_claims(sink, [], changes)
            had_sinks = dict(sinks)
        if reshaped or placements != had_placements:
            come, gone = _difference(
                chain(*had_placements.values()), chain(*placements.values()), reshaped
            )
            _watch(self._placements, come, gone)
            for placement in gone:
                self._note_claims(placement, [], changes)
            had_placements = {vertex: list(each) for vertex, each in placements.items()}
        self._stages[stage] = (had_tiles, had_sinks, had_placements, list(unplaced), *shape)

    def _note_claims(self, reader: Reader, claims: list[Claim], changes: Changes) -> None:
        for claim in self._claims_of.pop(reader, ()):
            del self._claims[claim], self._reader_of[claim]
        for claim in claims:
            self._claims[claim] = (claim.tile, claim.blocks)
            self._reader_of[claim] = reader
        if claims:
            self._claims_of[reader] = claims
        changes.readers[reader] = claims


def _changed(copies: dict[T, Any], read: Callable[[T], Any]) -> list[T]:
    return list(compress(copies, map(ne, map(read, copies), copies.values())))


def _difference(before: Iterable[T], after: Iterable[T], anew: bool) -> tuple[list[T], list[T]]:
    """What has come, which is everything if ``anew``; and what has gone."""
    was, now = dict.fromkeys(before), dict.fromkeys(after)
    come = now if anew else filterfalse(was.__contains__, now)
    return list(come), list(filterfalse(now.__contains__, was))


def _watch(copies: dict[T, tuple[Any, ...]], come: list[T], gone: list[T]) -> None:
    for thing in gone:
        del copies[thing]
    for thing in come:
        copies[thing] = _UNSEEN
