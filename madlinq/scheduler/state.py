"""All that the scheduler knows. It can be rebuilt from what clients and nodes tell it.

Sets of objects are dicts throughout, so that a run repeats exactly under simulation.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from copy import copy
from typing import TYPE_CHECKING, Any

from madlinq.checks.budget import Allowance
from madlinq.net.core import Outbox
from madlinq.net.messages import Failure, Fault, Hindrance, JobTag, Keep, NodeInfo, Submit, Tally
from madlinq.scheduler.faults.audits import Audit, Coverage
from madlinq.scheduler.queue import ReadyQueue
from madlinq.scheduler.stats.journal import Journal
from madlinq.scheduler.stats.record import JobRecord

if TYPE_CHECKING:
    from madlinq.scheduler.activity import RunningStep
    from madlinq.scheduler.expansion import Expand
    from madlinq.scheduler.frontier import Claim, Placement, TileState
    from madlinq.scheduler.stages import StageState


class State:
    def __init__(self, outbox: Outbox, epoch: str, embedded: bool) -> None:
        self.outbox = outbox
        self.epoch = epoch
        self.embedded = embedded
        self.journal = Journal(outbox)
        self.dashboard = ""
        """Its address, if the host serves one."""
        self.list_published: Callable[[], list[dict[str, Any]]] = list
        self.own_node = ""
        """The name of the node that shares its process group, if one does."""
        self.nodes: dict[str, NodeState] = {}
        self.clients: dict[str, ClientState] = {}
        self.stages: dict[int, StageState] = {}
        self.rounds: dict[Round, None] = {}
        """Those that have stages to work on, or a client waiting."""
        self.between_rounds: dict[tuple[int, int], int] = {}
        """By job and its count of rounds, the ticks that it has had none under way."""
        self.losses = 0
        self.ran_unrepeatable = False
        self.charges: dict[str, int] = {}
        """By name, how many faults each node has been found to blame for."""
        self.orphaned_ticks = 0
        self.step_seconds: dict[Any, float] = {}
        self._counter = 0
        self._mailed: dict[Peer, None] = {}
        # Work left for the next idle moment.
        self.unsettled: dict[TileState, None] = {}
        self.unreviewed: dict[StageState, None] = {}
        self.changed: dict[TileState, None] = {}
        self.unexamined: dict[tuple[StageState, int], None] = {}
        self.unwanted: dict[Placement, None] = {}
        self.unjudged: dict[Audit, None] = {}
        self.quiet: dict[StageState, None] = {}
        self.roomy: dict[NodeState, None] = {}
        self.broadcasts: dict[TileState, None] = {}
        """The tiles that have readers waiting to be given a source."""
        self.broadcast_ticks = 0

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

    def working_nodes(self) -> list[NodeState]:
        return [node for node in self.nodes.values() if node.working]


class Peer:
    def __init__(self, name: str, link: int | None) -> None:
        self.name = name
        self.link = link
        self.mail: list[Any] = []
        self.silent_ticks = 0


class NodeState(Peer):
    """One incarnation of a node: a node that comes back is a new object."""

    def __init__(self, info: NodeInfo, link: int) -> None:
        super().__init__(info.name, link)
        self.info = info
        self.placements: dict[int, Placement] = {}
        self.tiles: dict[TileState, None] = {}
        self.templates: set[int] = set()
        self.unvouched_ticks = 0
        self.leaving = False
        self.replaced = ""
        """If it is leaving only to make way for a new engine: why."""
        self.barred = False
        self.alone = 0
        """The attempt that it has said that it runs alone."""
        self.running: list[RunningStep] = []
        self.hindrance: Hindrance = ""
        # What its placements add up to. Those that wait for input count only as `starved`.
        self.width = 0
        self.backlog_s = 0.0
        self.backlog_bytes = 0
        self.starved = 0

    @property
    def working(self) -> bool:
        return self.link is not None and not self.leaving and not self.barred


class ClientState(Peer):
    def __init__(self, name: str, link: int | None) -> None:
        super().__init__(name, link)
        self.sinks: dict[int, Sink] = {}
        self.rounds: dict[int, Round] = {}
        self.lapsed: dict[Sink, None] = {}
        """Persisted matrices whose repair failed. It is tried again with the next job."""
        self.untold: tuple[Fault, ...] = ()
        """Damage to its persisted matrices that was found between its jobs."""
        self.holds: dict[int, int] = {}
        """By the number of its request, each publication that it has got."""
        self.uses_catalogue = False
        self.expected_nodes: tuple[str, ...] = ()
        self.deferred: list[Any] = []
        self.deferred_ticks = 0


class Round:
    """One submission. It outlives its end while it holds sinks, whose repair it then pays for."""

    def __init__(self, number: int, client: ClientState, order: Submit) -> None:
        self.id = order.round
        self.number = number
        self.since: int = _since(client, order.job) or number
        """Persisted blocks that have been verified from this number on need not be again."""
        self.client = client
        self.pipelined = order.pipelined
        self.budget = order.budget
        self.share = order.share
        self.on_fault = order.on_fault
        self.allowance = Allowance()
        self.audits: dict[Audit, None] = {}
        self.work: dict[StageState, Coverage] = {}
        self.described = [call.id for call in order.stages]
        self.sinks: dict[Sink, None] = {}
        self.active = True
        self.published = False
        """It holds the sinks of a publication, and has no real client."""
        self.failure: Failure | None = None
        self.queue = ReadyQueue()
        self.placements: dict[Placement, None] = {}
        self.pulls: dict[tuple[StageState, int], Claim] = {}
        """Sources whose reader is placed already."""
        self.started = False
        self.service = 0.0
        # Its stages that have work to do, by how far their expansion has come.
        self.unexpanded: dict[StageState, None] = {}
        self.upcoming: list[tuple[int, int]] = []
        """A heap of the (order, id) of those, and of others that have been since."""
        self.urgent: dict[StageState, None] = {}
        self.expanding: Expand | None = None
        self.live: dict[StageState, None] = {}
        self.cached: deque[StageState] = deque()
        self.tally = copy(order.opening) or Tally()
        self.ran: list[tuple[int, int, int, bool]] = []
        """The steps of that tally, which its client keeps in case the scheduler restarts."""
        self.done_flops = 0.0
        self.retired = 0
        self.told_s = 0.0
        self.told: tuple[float, str] | None = None if order.resumed else (0.0, "")
        self.trouble = ""
        self.quiet_ticks = 0
        self.restarts = order.restarts
        self.job: JobTag | None = order.job
        self.record: JobRecord | None = None

    @property
    def blocked(self) -> bool:
        """Whether what it needs is known too roughly to act on."""
        starting = self.expanding is not None and not (self.started or self.expanding.stage.covers)
        return starting or bool(self.urgent)


def _since(client: ClientState, job: JobTag | None) -> int | None:
    if job is None or job.proving:
        return None
    return next((r.since for r in client.rounds.values() if r.job and r.job.id == job.id), None)


class Sink:
    """A client's need for one output of a stage."""

    def __init__(self, id: int, round: Round, stage: StageState, output: int, copies: int) -> None:
        self.id = id
        self.round = round
        self.stage = stage
        self.output = output
        self.copies = copies
        self.keep: Keep | None = None
        """If it is cache. Once its round has ended, it then has no claims."""
        self.late = False
        """It persists blocks that were made or ordered before it came, and so have no hash."""
        self.lost: Failure | None = None
        """If it is published, and its repair has failed. It then claims only what exists."""
        self.claims: dict[int, Claim] = {}
        self.pending: set[int] = set()
