"""No block is used under a stale generation.

A generation is part of a block's key, so a step can read only what the scheduler names. What must
hold is that each copy that the scheduler counts, on a node or in the client's result, was reported
under the generation that the block has now.
"""

from __future__ import annotations

from collections import defaultdict
from copy import deepcopy
from operator import attrgetter
from typing import Any

from madlinq.net import messages as m
from madlinq.scheduler.frontier import TileState
from madlinq.scheduler.stages import StageState
from madlinq.scheduler.state import State
from madlinq.sim.invariants.violation import Violation

_GENERATIONS = attrgetter("generation", "generations")
_CLIENT = 0
"""Stands for whichever link the client has; no link has this number."""


class Generations:
    def __init__(self, state: State) -> None:
        self._state = state
        self._reported: dict[int | None, set[m.Key]] = defaultdict(set)
        self._verified: dict[int | None, set[tuple[TileState, int]]] = defaultdict(set)
        self._generations: dict[StageState, tuple[Any, ...]] = {}
        """Those under which the copies were verified."""

    def hear(self, link: int, message: Any) -> None:
        if isinstance(message, m.Report):
            self._reported[link].update(message.held)
        elif isinstance(message, m.Join):
            self._reported[link].update(key for key, _ in message.blocks)
        elif isinstance(message, m.Delivered):
            self._reported[_CLIENT].update(message.keys)
        elif isinstance(message, m.Submit):
            self._reported[_CLIENT].update(key for sink in message.sinks for key in sink.delivered)

    def check(self) -> None:
        if list(map(_GENERATIONS, self._generations)) != list(self._generations.values()):
            self._generations.clear()
            self._verified.clear()
        for node in self._state.nodes.values():
            self._verify(node.name, node.link, {(tile, tile.holders[node]) for tile in node.tiles})
        for client in self._state.clients.values():
            for sink in client.sinks.values():
                delivered = {(c.tile, c.tile.all & ~c.blocks) for c in sink.claims.values()}
                self._verify(client.name, _CLIENT, delivered)

    def _verify(self, who: str, link: int | None, copies: set[tuple[TileState, int]]) -> None:
        unreported = []
        for tile, held in copies - self._verified[link]:
            if tile.stage not in self._generations:
                self._generations[tile.stage] = deepcopy(_GENERATIONS(tile.stage))
            unreported += [key for key in tile.keys(held) if key not in self._reported[link]]
            self._verified[link].add((tile, held))
        if unreported:
            key = min(unreported)
            text = f"a copy counts that {who} never reported under generation {key[3]}"
            raise Violation("generations", text, key[:3])
