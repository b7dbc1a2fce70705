"""All that the scheduler knows. It can be rebuilt from what clients and nodes tell it.

Sets of objects are dicts throughout, so that a run repeats exactly under simulation.
"""

from __future__ import annotations

from typing import Any

from madlinq.net.core import Outbox
from madlinq.scheduler.cases import Audit
from madlinq.scheduler.frontier import Placement, Tile
from madlinq.scheduler.journal.book import Journal
from madlinq.scheduler.parties import Client, Node, Peer, Round
from madlinq.scheduler.stages import StageState


class State:
    def __init__(self, outbox: Outbox, epoch: str, embedded: bool) -> None:
        self.outbox = outbox
        self.epoch = epoch
        self.embedded = embedded
        self.journal = Journal(outbox)
        self.dashboard = ""
        """Its address, if the host serves one."""
        self.nodes: dict[str, Node] = {}
        self.clients: dict[str, Client] = {}
        self.stages: dict[int, StageState] = {}
        self.rounds: dict[Round, None] = {}
        """Those that have stages to work on, or a client waiting."""
        self.losses = 0
        self.ran_unrepeatable = False
        self.charges: dict[str, int] = {}
        """By name, how many faults each node has been found to blame for."""
        self.orphaned_ticks = 0
        self.step_seconds: dict[Any, float] = {}
        self._counter = 0
        self._mailed: dict[Peer, None] = {}
        # Work left for the next idle moment.
        self.unsettled: dict[Tile, None] = {}
        self.unreviewed: dict[StageState, None] = {}
        self.changed: dict[Tile, None] = {}
        self.unexamined: dict[tuple[StageState, int], None] = {}
        self.unwanted: dict[Placement, None] = {}
        self.unjudged: dict[Audit, None] = {}
        self.quiet: dict[StageState, None] = {}
        self.roomy: dict[Node, None] = {}
        self.spreading: dict[Tile, None] = {}
        """The tiles that have readers waiting to be given a source."""
        self.spreading_ticks = 0

    def number(self, above: int = 0) -> int:
        """A number larger than any before: for attempts, generations and the order of stages."""
        self._counter = max(self._counter, above) + 1
        return self._counter

    def post(self, peer: Peer, message: Any) -> None:
        if peer.link is not None:
            peer.mail.append(message)
            self._mailed[peer] = None

    def take_mail(self) -> list[Peer]:
        peers, self._mailed = list(self._mailed), {}
        return peers

    def working_nodes(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.working]
