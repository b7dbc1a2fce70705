"""The scheduler's synchronous core.

Messages only change the state. Everything is decided when the mailbox is empty, in one order:
close the need, free, expand, place, report. No block passes through here.
"""

from __future__ import annotations

from typing import Any

from madlinq.net import messages as m
from madlinq.net.core import Core, Task
from madlinq.net.failures import describe
from madlinq.scheduler import (
    activity,
    blame,
    broadcast,
    demand,
    expansion,
    jobs,
    placement,
    progress,
    replicas,
    reports,
    submission,
    waiting,
)
from madlinq.scheduler.catalogue import REQUESTS, PublishedNames
from madlinq.scheduler.faults.invalidation import abandon
from madlinq.scheduler.graph_cache import GraphCache
from madlinq.scheduler.recovery import Members
from madlinq.scheduler.state import ClientState, NodeState, State
from madlinq.scheduler.stats.overview import overview

LEASE_TICKS = 40
"""A client's sinks last this long after its connection closes, and a node's blocks this long
while no client claims them."""
_SILENT_CLIENT_TICKS = 240
_REGROUP_TICKS = 6
_WORK_A_TURN = 5000


class SchedulerCore(Core):
    def __init__(self, epoch: str, *, embedded: bool = False, pickles: bool = True) -> None:
        """``epoch`` tells this scheduler from earlier ones at its address.

        An ``embedded`` one shares its loop with its one node and client, which cannot fail apart.
        """
        super().__init__()
        self.state = State(self.outbox, epoch, embedded)
        self.members = Members(self.state)
        self._pickles = pickles and not embedded
        self.catalogue = PublishedNames(self.state, self._pickles)
        self.state.list_published = self.catalogue.listing
        self._peers: dict[int, NodeState | ClientState] = {}
        self._repeats: GraphCache[expansion.Expanded] = GraphCache()
        self._ticked = False

    def on_start(self, address: str) -> None:
        self.state.journal.start()

    def on_message(self, link: int, message: Any) -> None:
        peer = self._peers.get(link)
        if peer is None:
            self._from_stranger(link, message)
        elif peer.link != link:
            del self._peers[link]
        else:
            peer.silent_ticks = 0
            if isinstance(message, m.Leave):
                for name in message.names:
                    self.members.leave(name)
            elif isinstance(message, m.Unreachable):
                self.members.unreachable(peer, message)
            elif isinstance(peer, ClientState):
                self._from_client(peer, message)
            elif isinstance(message, m.Report):
                reports.take(self.state, peer, message)
            elif isinstance(message, m.Vitals):
                self.state.journal.gauges[peer.name].read(message, self.outbox.now_s)
                activity.note_vitals(self.state, peer, message)
            elif isinstance(message, m.Alone):
                blame.announced(self.state, peer, message)
            elif isinstance(message, m.Shelved | m.Publication | m.Catalogue):
                self.catalogue.copies.hear(message)

    def _from_stranger(self, link: int, message: Any) -> None:
        if isinstance(message, m.Join | m.Hello) and message.epoch not in ("", self.state.epoch):
            self.state.journal.note_restart()
        match message:
            case m.Join():
                if node := self.members.join(link, message):
                    self._peers[link] = node
                    self.catalogue.joined(node, message)
            case m.Hello():
                self._peers[link] = self._greet(link, message)
            case m.Watch():
                self.state.journal.watched(message)
                self.members.watch(link, message)
            case m.Crashed():
                self.state.journal.crashed(message.name, message.pid, f"its engine {message.cause}")
                self.members.crashed(message)
            case m.Inquire():
                self.outbox.send(link, m.Overview(overview(self.state)))

    def _greet(self, link: int, hello: m.Hello) -> ClientState:
        state = self.state
        client = state.clients.setdefault(hello.name, ClientState(hello.name, link))
        if client.link not in (None, link):
            self.outbox.hangup(client.link or 0)
        client.link, client.silent_ticks = link, 0
        client.mail.clear()
        client.deferred.clear()
        # After a restart, wait for the nodes to list their blocks before deciding what is missing.
        client.expected_nodes = hello.nodes if hello.epoch not in ("", state.epoch) else ()
        client.deferred_ticks = 0
        client.holds, client.uses_catalogue = dict(hello.holds), bool(hello.holds)
        jobs.release(state, client, sorted(client.sinks.keys() - hello.sinks))
        state.journal.abandon(client.name, but=hello.jobs)
        state.post(client, m.Welcome(state.epoch, state.dashboard))
        self.members.introduce(client)
        return client

    def _from_client(self, client: ClientState, message: Any) -> None:
        client.uses_catalogue |= isinstance(message, REQUESTS)
        if isinstance(message, m.Goodbye):
            self._expire(client)
        elif client.expected_nodes or client.deferred or self._awaits_catalogue(client):
            client.deferred.append(message)
            # Its job shows at once, and by a clock that has not been held up.
            if isinstance(message, m.Submit) and message.job is not None:
                self.state.journal.enter(client.name, message.job).waiting = waiting.REGROUPING
        elif isinstance(message, REQUESTS):
            self.catalogue.take(client, message)
        elif isinstance(message, m.Submit):
            submission.submit(self.state, client, message)
        elif isinstance(message, m.Delivered) and message.sink in client.sinks:
            jobs.deliver(self.state, client.sinks[message.sink], message.keys)
        elif isinstance(message, m.Release):
            jobs.release(self.state, client, message.sinks)
        elif isinstance(message, m.Unreadable) and message.stage in self.state.stages:
            jobs.fail(self.state, self.state.stages[message.stage], message.failure)
        elif isinstance(message, m.GivenUp):
            progress.given_up(self.state, client, message)
        elif isinstance(message, m.Recall):
            progress.recall(self.state, client, message.job)

    def _awaits_catalogue(self, client: ClientState) -> bool:
        copies = self.catalogue.copies
        return not copies.known if client.uses_catalogue else copies.recalling

    def _expire(self, client: ClientState) -> None:
        self.state.journal.abandon(client.name)
        jobs.release(self.state, client, list(client.sinks))
        if client.link is not None:
            self.outbox.hangup(client.link)
        client.link = None
        del self.state.clients[client.name]

    def on_receiving(self, link: int) -> None:
        if link in self._peers:
            self._peers[link].silent_ticks = 0

    def on_closed(self, link: int, reason: str, fatal: bool) -> None:
        peer = self._peers.pop(link, None)
        if peer is None:
            self.members.unwatch(link)
        elif isinstance(peer, NodeState):
            self.members.lose(peer, reason, inquest=True)
        elif peer.link == link:
            peer.link, peer.silent_ticks = None, 0

    def on_finished(self, task: Task, result: Any, error: BaseException | None) -> None:
        if not isinstance(task, expansion.Expand) or task is not task.round.expanding:
            return
        task.round.expanding = None
        stage = task.stage
        if self.state.stages.get(stage.id) is not stage or not stage.wanted:
            return
        if stage.spec is not None and stage.spec.recipe is not task.given:
            return  # It was a stand-in.
        if error is None:
            expansion.install(self.state, task, result)
        else:
            jobs.fail(self.state, stage, describe(error, f"the program {stage.name}"))

    def on_tick(self) -> None:
        state = self.state
        self._ticked = True
        state.journal.tick()
        waiting.tick(state)
        expansion.disown_forgotten(state)
        self.catalogue.tick()
        if state.embedded:
            return
        self.members.tick()
        broadcast.tick(state)
        for client in list(state.clients.values()):
            client.silent_ticks += 1
            client.deferred_ticks += 1
            if client.silent_ticks > (LEASE_TICKS if client.link is None else _SILENT_CLIENT_TICKS):
                self._expire(client)
        state.orphaned_ticks += 1
        if state.orphaned_ticks == LEASE_TICKS:
            for stage in [stage for stage in state.stages.values() if stage.spec is None]:
                jobs.forget(state, stage)
        self._peers = {link: peer for link, peer in self._peers.items() if peer.link == link}
        for peer in self._peers.values():
            state.post(peer, m.Heartbeat())

    def on_idle(self) -> None:
        state = self.state
        for client in list(state.clients.values()):
            if (client.expected_nodes or client.deferred) and not self._awaits_catalogue(client):
                self._regroup(client)
        if not self._decide():
            self.outbox.again()
        for peer in state.take_mail():
            if peer.link is not None and peer.mail:
                self.outbox.send(peer.link, m.Batch(peer.mail))
            peer.mail = []

    def _regroup(self, client: ClientState) -> None:
        back = all(name in self.state.nodes for name in client.expected_nodes)
        if back or client.deferred_ticks > _REGROUP_TICKS:
            deferred, client.deferred, client.expected_nodes = client.deferred, [], ()
            for message in deferred:
                self._from_client(client, message)

    def _decide(self) -> bool:
        """Say whether all is decided; if not, other events get their turn first."""
        state = self.state
        if not self._close():
            return False
        for _ in range(min(len(state.changed), _WORK_A_TURN)):
            replicas.tend(state, state.changed.popitem()[0])
        while state.quiet:
            stage = state.quiet.popitem()[0]
            if stage.graph is not None and not stage.busy:
                expansion.retire(state, stage)
        for round in state.rounds:
            expansion.expand_next(state, round, self._pickles, self._repeats)
        vertices = list(state.unexamined)
        state.unexamined = dict.fromkeys(vertices[_WORK_A_TURN:])
        for stage, vertex in vertices[:_WORK_A_TURN]:
            placement.examine(state, stage, vertex)
        if state.changed or state.unexamined:
            return False
        for round in list(state.rounds):
            jobs.report(state, round, self._ticked)
        self._ticked = False
        if not self.catalogue.copies.recalling:  # Until then, published blocks seem unwanted.
            self.members.dismiss_drained()
        if state.unsettled or state.unjudged or not placement.dispatch(state):
            return False
        return not (state.unsettled or state.unreviewed or state.changed or state.unexamined)

    def _close(self) -> bool:
        """Close the need, condemn what no audit will vouch for, and stop what nobody wants."""
        state = self.state
        while demand.close(state):
            if state.unjudged:
                abandon(state, state.unjudged.popitem()[0])
            elif state.unwanted:
                unwanted = state.unwanted.popitem()[0]
                stage, graph = unwanted.stage, unwanted.stage.graph
                if graph and not unwanted.left & demand.future_of(stage, graph, unwanted.vertex):
                    demand.end_placement(state, unwanted, abort=True)
            else:
                return True
        return False
