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
from madlinq.scheduler.state import State
from madlinq.sim.invariants.violation import Violation

_CLIENT = 0
"""Stands for whichever link the client has; no link has this number."""


class Generations:
    def __init__(self) -> None:
        self._reported: dict[int, set[m.Key]] = defaultdict(set)
        self._verified: set[object] = set()

    def hear(self, link: int, message: Any) -> None:
        if isinstance(message, m.Report):
            self._reported[link].update(message.held)
        elif isinstance(message, m.Join):
            self._reported[link].update(key for key, _ in message.blocks)
        elif isinstance(message, m.Delivered):
            self._reported[_CLIENT].update(message.keys)
        elif isinstance(message, m.Submit):
            self._reported[_CLIENT].update(key for sink in message.sinks for key in sink.delivered)

    def check(self, state: State) -> None:
        for stage in state.stages.values():
            generations = stage.generation, str(stage.generations)
            for tile in stage.tiles.values():
                for node, held in tile.holders.items():
                    if node.link is not None:
                        self._verify(node.name, node.link, tile, held, generations)
            for sink in stage.sinks:
                for claim in sink.claims.values():
                    delivered = claim.tile.all & ~claim.blocks
                    self._verify(
                        sink.round.client.name, _CLIENT, claim.tile, delivered, generations
                    )

    def _verify(self, who: str, link: int, tile: TileState, held: int, generations: object) -> None:
        if (case := (link, tile, held, generations)) in self._verified:
            return
        self._verified.add(case)
        for key in tile.keys(held):
            if key not in self._reported[link]:
                text = f"a copy counts that {who} never reported under generation {key[3]}"
                raise Violation("generations", text, key[:3])
