"""The journal itself: the jobs that run or ran lately, the nodes' usage, and what befell them."""

from __future__ import annotations

import math
import pickle
from collections import Counter, deque
from itertools import islice

from madlinq.net.core import TICK_S, Outbox
from madlinq.net.messages import Failure, JobTag, NodeInfo, Outcome, Report, Tally, Watch
from madlinq.net.wire import Opaque
from madlinq.scheduler.stats.account import Account
from madlinq.scheduler.stats.failure import clip, explain
from madlinq.scheduler.stats.iterations import Residuals
from madlinq.scheduler.stats.record import MAX_EVENTS, Event, JobRecord
from madlinq.scheduler.stats.usage import Gauge, Moved, UsageSample, sample

MAX_ENDED = 40
MAX_COMPANY = 3
_RECENT_SAMPLES = 600
_COUNTED = ("vertices", "steps", "steps_redone", "work_s", "check_s")
_TOTALS = (*_COUNTED, "faults", "nodes_lost", "received_bytes", "spilled_bytes")
_WENT_AWAY = Failure("its client went away", "", "", None)


class Journal:
    def __init__(self, outbox: Outbox) -> None:
        self.running: dict[tuple[str, int], JobRecord] = {}
        """By client, and that client's number for the job."""
        self.ended: list[JobRecord] = []
        self.gauges: dict[str, Gauge] = {}
        self.recent: deque[UsageSample] = deque(maxlen=_RECENT_SAMPLES)
        self.events: deque[Event] = deque(maxlen=MAX_EVENTS)
        self.totals: dict[str, float] = dict.fromkeys(_TOTALS, 0)
        self.outcomes: Counter[Outcome] = Counter()
        self.started_s = 0.0
        self.restarted = False
        """Whether a node or a client has come that worked with an earlier scheduler."""
        self._outbox = outbox
        self._jobs = 0
        self._sampled = Moved(0.0, 0, 0)
        self._departures: dict[tuple[str, int], Event] = {}
        """By the node's name and process."""

    def start(self) -> None:
        self.started_s = self._outbox.now_s
        self._sampled = self._moved()

    def jobs(self) -> list[JobRecord]:
        """The newest first, with the clocks of those that run brought up to date."""
        for record in self.running.values():
            self._update(record)
        return sorted([*self.running.values(), *self.ended], key=lambda record: -record.id)

    def _update(self, record: JobRecord) -> None:
        if record.state == "running":
            record.settle()
            record.account.seconds = self._outbox.now_s - record.started_s

    def enter(self, client: str, tag: JobTag, reopen: bool = True) -> JobRecord:
        """The record of a job that its client takes to be running.

        A job may go on after what seemed its last round, or after its client was given up.
        """
        owner = client, tag.id
        record = self.running.get(owner)
        if record is None:
            record = next((each for each in self.ended if each.owner == owner), None)
            if record is None:
                record = self._begin(owner, tag)
            elif reopen:
                self.ended.remove(record)
                self.outcomes[record.state] -= 1
                record.state, record.failure, record.progress = "running", explain(None), 0.0
            else:
                return record
            self._admit(record)
        record.rounds = tag.rounds
        record.progress = max(record.progress, tag.done)
        if tag.convergence is not None:
            record.residuals = record.residuals or Residuals()
            record.residuals.add(tag.seconds, tag.convergence)
        return record

    def _admit(self, record: JobRecord) -> None:
        record.sampled = self._moved()
        # Any job beyond these has had company enough since it began.
        for other in islice(self.running.values(), MAX_COMPANY + 1):
            for one, beside in ((record, other), (other, record)):
                if len(one.company) <= MAX_COMPANY and beside.name not in one.company:
                    one.company += (beside.name,)
        self.running[record.owner] = record

    def _begin(self, owner: tuple[str, int], tag: JobTag) -> JobRecord:
        now_s, past = self._outbox.now_s, tag.past
        record = JobRecord(0, owner, tag.name, now_s - tag.seconds)
        if past is not None:
            record = pickle.loads(past.record.seal()) if past.record else record  # A copy.
            account = Account()
            account.add(past.tally)
            record.resume(now_s - tag.seconds, now_s, account)
            if record.started_s < self.started_s:
                record.awaited = past.nodes
                record.note(Event(self.started_s, "restart", "", "the scheduler started again"))
        record.id = self._jobs = max(self._jobs + 1, record.id)
        return record

    def begin_round(self, client: str, tag: JobTag) -> JobRecord:
        record = self.enter(client, tag)
        record.waiting = ""
        if record.awaited:
            self._call_roll(record)
        return record

    def _call_roll(self, record: JobRecord) -> None:
        """No scheduler saw the nodes go that went while there was none."""
        awaited, record.awaited = record.awaited, ()
        for node in awaited:
            if node.name in self.gauges and self.gauges[node.name].info.pid == node.pid:
                continue
            if (node.name, node.pid) not in self._departures:
                reason = "it did not come back after the scheduler's restart"
                self._depart(node, Event(self.started_s, "lost", node.name, reason))
            if (event := self._departures[node.name, node.pid]) not in record.events:
                record.note(event)

    def share(self, record: JobRecord, copied: bool = True) -> Opaque:
        """A job's record for its client, which opens it only if a report is to be saved."""
        self._update(record)
        # It holds no user's function, and the plain pickler is several times faster.
        return Opaque.from_sealed(pickle.dumps(record)) if copied else Opaque(record)

    def count(self, record: JobRecord, tally: Tally) -> None:
        record.account.add(tally)
        for name in _COUNTED:
            self.totals[name] += getattr(tally, name)
        self.totals["faults"] += len(tally.faults)
        for fault in tally.faults:
            text = f"{fault}; caught by: {fault.caught_by}"
            self.note(Event(self._outbox.now_s, "fault", fault.node, text), record)

    def conclude(self, record: JobRecord, outcome: Outcome, failure: Failure | None = None) -> None:
        if record.state != "running":
            return
        self._update(record)
        del self.running[record.owner]
        record.state, record.waiting = outcome, ""
        if outcome == "done":
            record.progress, record.running = 1.0, ()
        for grid in record.grids.values():
            grid.close(outcome == "done")
        self._sample_for(record)
        self.outcomes[outcome] += 1
        if failure is not None:
            record.failure = told = explain(failure)
            if outcome == "failed":
                where = f", in {told['where']}" if told["where"] else ""
                text = f"{record.name}: {told['error']}{where}"
                self.note(Event(self._outbox.now_s, "failed", "", text), record)
        self.ended.append(record)
        if len(self.ended) > MAX_ENDED:
            # A stream of small jobs should not push out one that failed, or took long.
            older = self.ended[: MAX_ENDED // 2]
            self.ended.remove(min(older, key=_worth))

    def abandon(self, client: str, but: tuple[int, ...] = ()) -> None:
        for (owner, job), record in list(self.running.items()):
            if owner == client and job not in but:
                self.conclude(record, "cancelled", _WENT_AWAY)

    def note_restart(self) -> None:
        if not self.restarted:
            self.restarted = True
            text = "the scheduler started again; jobs that had ended are no longer on record"
            self.events.append(Event(self.started_s, "restart", "", text))

    def joined(self, info: NodeInfo) -> None:
        self.gauges[info.name] = Gauge(info)
        self.note(Event(self._outbox.now_s, "joined", info.name, f"from {info.address}"))

    def gone(self, name: str, reason: str, left: bool) -> None:
        event = Event(self._outbox.now_s, "left" if left else "lost", name, clip(reason))
        self._depart(self.gauges.pop(name).info, event)
        for record in self.running.values():
            record.note(event)

    def _depart(self, node: NodeInfo, event: Event) -> None:
        self.events.append(event)
        self.totals["nodes_lost"] += event.kind == "lost"
        self._departures[node.name, node.pid] = event
        if len(self._departures) > MAX_EVENTS:
            del self._departures[next(iter(self._departures))]

    def crashed(self, name: str, pid: int, reason: str) -> None:
        """A supervisor mostly tells why its engine died just after the link has closed."""
        if (old := self._departures.get((name, pid))) is None:
            return
        new = self._departures[name, pid] = old._replace(text=clip(reason))
        for events in (self.events, *(record.events for record in self.jobs())):
            if old in events:
                events[events.index(old)] = new

    def note(self, event: Event, concerned: JobRecord | None = None) -> None:
        """Enter an event for one job or, by default, for all that run and may be touched by it."""
        event = event._replace(text=clip(event.text))
        self.events.append(event)
        if event.kind in ("published", "unpublished"):
            return
        for record in [concerned] if concerned else self.running.values():
            record.note(event)

    def reported(self, node: str, report: Report) -> None:
        gauge = self.gauges[node]
        if report.peak_bytes > gauge.peak_bytes:
            gauge.peak_bytes = report.peak_bytes
        if report.received_bytes or report.spilled_bytes:
            gauge.received_bytes += report.received_bytes
            gauge.spilled_bytes += report.spilled_bytes
            self.totals["received_bytes"] += report.received_bytes
            self.totals["spilled_bytes"] += report.spilled_bytes

    def watched(self, watch: Watch) -> None:
        """While a step holds the GIL, only the supervisor can tell what the engine uses."""
        gauge, now_s = self.gauges.get(watch.name), self._outbox.now_s
        if gauge and gauge.info.pid == watch.pid and now_s - gauge.read_s > 1.5 * TICK_S:
            gauge.read_cpu(watch.cpu_s, now_s)

    def tick(self) -> None:
        for record in self.running.values():
            record.settle()
            self._sample_for(record)
        if self._ready():
            moved = self._moved()
            self.recent.append(sample(self.gauges.values(), self._sampled, moved))
            self._sampled = moved
            for gauge in self.gauges.values():
                gauge.peak_bytes = 0

    def _ready(self) -> bool:
        return all(gauge.ready for gauge in self.gauges.values())

    def _moved(self) -> Moved:
        return Moved(
            self._outbox.now_s, self.totals["received_bytes"], self.totals["spilled_bytes"]
        )

    def _sample_for(self, record: JobRecord) -> None:
        """The gauges of a job younger than a tick would tell of whatever ran before it."""
        moved, before = self._moved(), record.sampled
        age_s = moved.time_s - record.started_s
        if age_s >= TICK_S and moved.time_s - before.time_s >= TICK_S / 2 and self._ready():
            record.series.add(sample(self.gauges.values(), before, moved)._replace(time_s=age_s))
            record.sampled = moved
        elif record.state != "running" and not record.series.samples():
            network, spill = moved.rates(before)
            record.series.add(UsageSample(age_s, math.nan, 0, network, math.nan, 0, spill, 0))


def _worth(record: JobRecord) -> tuple[bool, float]:
    return record.state == "failed", record.account.seconds
