"""The rounds that a client has submitted, for as long as they run or it holds one of their sinks.

It remembers all that it has asked for, so that it can ask a restarted scheduler again.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import Struct, field

from madlinq.checks.budget import Calibration
from madlinq.client.driver import Prepared, describe_stages
from madlinq.client.leases import leased
from madlinq.client.rounds import JobState, Submission
from madlinq.client.stand_ins import is_stand_in
from madlinq.client.transfers import Downloads
from madlinq.net import messages as m
from madlinq.net.failures import revive
from madlinq.net.uplink import Uplink
from madlinq.plan.stage import to_run
from madlinq.scheduler import blame


class Submissions(Struct, eq=False):
    _uplink: Uplink
    _downloads: Downloads
    _holder: object
    """The leases on what is persisted or cached are in its name."""
    _post: Callable[[Callable[[], object]], None]
    by_id: dict[int, Submission] = {}
    last_id: int = 0
    """Of a round or a sink."""
    calibration: Calibration = field(default_factory=Calibration)
    suspect: m.OnTrial = field(default_factory=m.OnTrial)

    def open(self, job: JobState, prepared: Prepared) -> Submission:
        round = Submission(self.last_id + 1, job, prepared, self.calibration.factor)
        job.round = self.by_id[round.id] = round
        self.last_id = round.id + len(round.sinks)
        for sink, gather in round.gathers.items():
            gather.sink = sink
            job.small &= not gather.layout.sparse and gather.layout.nbytes < 1 << 20
            self._downloads.open(gather)
        return round

    def complete(self, round: Submission) -> Callable[[], tuple[Any, ...]]:
        """Lease the sinks that stay, and release the others. Returns what gives the results."""
        gathers, holder = list(round.gathers.values()), self._holder
        wants = round.prepared.wants if round.prepared else ()
        for sink, want in zip(round.keeps, wants, strict=True):
            want.kept = leased(round.sinks[sink], holder, {}, self._releaser(round, sink), True)
        self._conclude(round)
        if round.covers:
            self.calibration.observe(round.spent * round.work_s, round.guard_s)
            self._release(
                round, [id for id, x in round.sinks.items() if x.stage.id in round.covers]
            )
        results = [sink for sink in round.sinks if sink not in round.keeps]
        if round.copies and results:
            held = tuple(
                leased(round.sinks[sink], holder, round.digests, self._releaser(round, sink))
                for sink in results
            )
            return lambda: held
        self._release(round, results)
        return lambda: tuple(gather.value() for gather in gathers)

    def cancel(self, round: Submission) -> None:
        self._conclude(round)
        self._release(round, list(round.sinks))

    def count_restart(self, fail: Callable[[JobState, BaseException], None]) -> None:
        """A step may have killed the scheduler with its node, and no strike outlives that."""
        for round in list(self.by_id.values()):
            if round.job is not None:
                round.restarts += 1
                if round.id == self.suspect.round and round.restarts >= blame.TRIES:
                    what = "the head was lost, with its node"
                    failure = blame.verdict(self.suspect.operation, round.restarts, what)
                    fail(round.job, revive(failure))

    def resubmit(self, seal: bool, now_s: float) -> None:
        sent: set[int] = set()
        for round in self.by_id.values():
            stages = to_run(round.sinks.values(), lambda stage: stage.id in sent)
            sent.update(stage.id for stage in stages if not is_stand_in(stage))
            calls = describe_stages(stages, round.covers, seal, round.digests)
            self._uplink.send(round.order(calls, True, now_s))

    def _releaser(self, round: Submission, sink: int) -> Callable[[], None]:
        return partial(self._post, partial(self._release, round, [sink]))

    def _conclude(self, round: Submission) -> None:
        for gather in round.gathers.values():
            self._downloads.close(gather)
        if round.job is not None:
            round.job.round = None
        round.job, round.prepared, round.gathers = None, None, {}

    def _release(self, round: Submission, sinks: list[int]) -> None:
        for sink in sinks:
            del round.sinks[sink]
        if not round.sinks:
            del self.by_id[round.id]
        self._uplink.send(m.Release(tuple(sinks)))
