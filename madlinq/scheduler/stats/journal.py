"""The journal itself: the jobs that run or ran lately, the nodes' usage, and what befell them."""

from __future__ import annotations

import pickle
from collections import Counter, deque

from madlinq.net.core import TICK_S, Outbox
from madlinq.net.messages import JobTag, NodeInfo, Outcome, Report, Tally
from madlinq.net.wire import Opaque
from madlinq.scheduler.stats.record import MAX_EVENTS, MAX_TEXT, Event, JobRecord
from madlinq.scheduler.stats.usage import Gauge, UsageSample, sample

MAX_ENDED = 40
_RECENT_SAMPLES = 600
_COUNTED = ("vertices", "steps", "steps_redone", "work_s", "check_s")


class Journal:
    def __init__(self, outbox: Outbox) -> None:
        self.running: dict[tuple[str, int], JobRecord] = {}
        """By client, and that client's number for the job."""
        self.ended: list[JobRecord] = []
        self.gauges: dict[str, Gauge] = {}
        self.recent: deque[UsageSample] = deque(maxlen=_RECENT_SAMPLES)
        self.events: deque[Event] = deque(maxlen=MAX_EVENTS)
        self.totals: dict[str, float] = dict.fromkeys((*_COUNTED, "faults", "nodes_lost"), 0)
        self.outcomes: Counter[Outcome] = Counter()
        self.received_bytes = self.spilled_bytes = 0
        self.started_s = 0.0
        self.pickles = False
        """Whether records leave this process."""
        self._outbox = outbox
        self._jobs = 0
        self._sampled = (0.0, 0, 0)

    def start(self) -> None:
        self.started_s = self._outbox.now_s
        self._sampled = (self.started_s, 0, 0)

    def jobs(self) -> list[JobRecord]:
        """The newest first, with the clocks of those that run brought up to date."""
        for record in self.running.values():
            record.settle()
            record.account.seconds = self._outbox.now_s - record.started_s
        return sorted([*self.running.values(), *self.ended], key=lambda record: -record.id)

    def begin_round(self, client: str, tag: JobTag) -> JobRecord:
        record = self.running.get((client, tag.id))
        if record is None:
            self._jobs += 1
            record = JobRecord(self._jobs, tag.name, self._outbox.now_s)
            self.running[client, tag.id] = record
        record.rounds += 1
        record.convergence = tag.convergence[:MAX_TEXT]
        return record

    def share(self, record: JobRecord | None) -> Opaque | None:
        """A job's record for its client, which opens it only if a report is to be saved."""
        if record is None:
            return None
        record.settle()
        # It holds no user's function, and the plain pickler is several times faster.
        return Opaque.from_sealed(pickle.dumps(record)) if self.pickles else Opaque(record)

    def count(self, record: JobRecord, tally: Tally) -> None:
        record.account.add(tally)
        for name in _COUNTED:
            self.totals[name] += getattr(tally, name)
        self.totals["faults"] += len(tally.faults)
        for fault in tally.faults:
            text = f"{fault}; caught by: {fault.caught_by}"
            self.note(Event(self._outbox.now_s, "fault", fault.node, text), record)

    def conclude(self, client: str, job: int, outcome: Outcome, error: str = "") -> None:
        record = self.running.pop((client, job), None)
        if record is None:
            return
        record.settle()
        record.state, record.error, record.waiting = outcome, error[:MAX_TEXT], ""
        record.progress = 1.0 if outcome == "done" else record.progress
        record.account.seconds = self._outbox.now_s - record.started_s
        record.series.add(self._sample())
        self.outcomes[outcome] += 1
        if outcome == "failed":
            self.note(Event(self._outbox.now_s, "failed", "", f"{record.name}: {error}"), record)
        self.ended.append(record)
        if len(self.ended) > MAX_ENDED:
            # A stream of small jobs should not push out the large one that somebody waited for.
            older = self.ended[: MAX_ENDED // 2]
            self.ended.remove(min(older, key=lambda record: record.account.seconds))

    def abandon(self, client: str, but: tuple[int, ...] = ()) -> None:
        for owner, job in list(self.running):
            if owner == client and job not in but:
                self.conclude(client, job, "cancelled", "its client went away")

    def joined(self, info: NodeInfo) -> None:
        self.gauges[info.name] = Gauge(info)
        self.note(Event(self._outbox.now_s, "joined", info.name, f"from {info.address}"))

    def gone(self, name: str, reason: str, left: bool) -> None:
        del self.gauges[name]
        self.totals["nodes_lost"] += not left
        self.note(Event(self._outbox.now_s, "left" if left else "lost", name, reason))

    def note(self, event: Event, concerned: JobRecord | None = None) -> None:
        """Enter an event for one job or, by default, for all that run."""
        event = event._replace(text=event.text[:MAX_TEXT])
        self.events.append(event)
        for record in [concerned] if concerned else self.running.values():
            record.events.append(event)

    def reported(self, node: str, report: Report) -> None:
        gauge = self.gauges[node]
        if report.peak_bytes > gauge.peak_bytes:
            gauge.peak_bytes = report.peak_bytes
        if report.received_bytes or report.spilled_bytes:
            gauge.received_bytes += report.received_bytes
            gauge.spilled_bytes += report.spilled_bytes
            self.received_bytes += report.received_bytes
            self.spilled_bytes += report.spilled_bytes

    def tick(self) -> None:
        latest = self._sample()
        self._sampled = (self._outbox.now_s, self.received_bytes, self.spilled_bytes)
        for gauge in self.gauges.values():
            gauge.peak_bytes = 0
        self.recent.append(latest)
        for record in self.running.values():
            record.settle()
            record.series.add(latest)

    def _sample(self) -> UsageSample:
        now_s, (then_s, received, spilled) = self._outbox.now_s, self._sampled
        span_s = max(now_s - then_s, TICK_S / 2)
        rates = (self.received_bytes - received) / span_s, (self.spilled_bytes - spilled) / span_s
        return sample(self.gauges.values(), now_s, *rates)
