"""No block is used under a stale generation.

A generation is part of a block's key, so a step can read only what the scheduler names. What must
hold is that each copy that the scheduler counts, on a node or in the client's result, was reported
under the generation that the block has now.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from madlinq import fgp
from madlinq.net import messages as m
from madlinq.scheduler.stages import StageState
from madlinq.scheduler.state import State
from madlinq.sim.invariants.violation import Violation

_CLIENT = 0
"""Stands for whichever link the client has; no link has this number."""


class Generations:
    def __init__(self, state: State) -> None:
        self._state = state
        self._reported: dict[int | None, set[m.Key]] = defaultdict(set)
        self._verified: set[tuple[Any, ...]] = set()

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
        for node in self._state.nodes.values():
            for tile in node.tiles:
                self._verify(node.name, node.link, tile.stage, tile.name, tile.holders[node])
        for client in self._state.clients.values():
            for sink in client.sinks.values():
                for name, claim in sink.claims.items():
                    if delivered := claim.tile.all & ~claim.blocks:
                        self._verify(client.name, _CLIENT, sink.stage, name, delivered)

    def _verify(self, who: str, link: int | None, stage: StageState, name: int, held: int) -> None:
        later = stage.generations and stage.generations.get(name)
        case = (link, stage, name, held, stage.generation, later and tuple(later.items()))
        if case in self._verified:
            return
        for index in fgp.members(held):
            generation = stage.generation_of(name, index)
            if (stage.id, name, index, generation) not in self._reported[link]:
                text = f"a copy counts that {who} never reported under generation {generation}"
                raise Violation("generations", text, (stage.id, name, index))
        self._verified.add(case)
