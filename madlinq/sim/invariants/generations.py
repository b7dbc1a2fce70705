"""No block is used under a stale generation.

A generation is part of a block's key, so a step can read only what the scheduler names. What must
hold is that each copy that the scheduler counts, on a node or in the client's result, was reported
under the generation that the block has now.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from madlinq.net import messages as m
from madlinq.scheduler.frontier import TileState
from madlinq.scheduler.state import Sink
from madlinq.sim.invariants.facts import Changes
from madlinq.sim.invariants.violation import Violation

_CLIENT = 0
"""Stands for whichever link the client has; no link has this number."""


class Generations:
    def __init__(self) -> None:
        self._reported: dict[int, set[m.Key]] = defaultdict(set)

    def hear(self, link: int, message: Any) -> None:
        if isinstance(message, m.Report):
            self._reported[link].update(message.held)
        elif isinstance(message, m.Join):
            self._reported[link].update(key for key, _ in message.blocks)
        elif isinstance(message, m.Delivered):
            self._reported[_CLIENT].update(message.keys)
        elif isinstance(message, m.Submit):
            self._reported[_CLIENT].update(key for sink in message.sinks for key in sink.delivered)

    def check(self, changes: Changes) -> None:
        for tile, before in changes.tiles.items():
            for node, held in tile.holders.items():
                if (new := held & ~before.get(node, 0)) and node.link is not None:
                    self._verify(node.name, node.link, tile, new)
        for reader, claims in changes.readers.items():
            if isinstance(reader, Sink):
                for claim in claims:
                    if delivered := claim.tile.all & ~claim.blocks:
                        self._verify(reader.round.client.name, _CLIENT, claim.tile, delivered)

    def _verify(self, who: str, link: int, tile: TileState, held: int) -> None:
        for key in tile.keys(held):
            if key not in self._reported[link]:
                text = f"a copy counts that {who} never reported under generation {key[3]}"
                raise Violation("generations", text, key[:3])
