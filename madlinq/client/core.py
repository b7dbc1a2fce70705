"""The client's synchronous core: it drives jobs round by round."""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from madlinq.client.cache import MatrixCache
from madlinq.client.driver import Abandon, Advance, Prepared
from madlinq.client.gather import Gather, Paste
from madlinq.client.notices import JobEnded
from madlinq.client.requests import Requests
from madlinq.client.rounds import JobState, Submission
from madlinq.client.story import PATIENCE_TICKS, Wake
from madlinq.client.submissions import Submissions
from madlinq.client.transfers import Cut, Downloads, Uploads
from madlinq.net import messages as m
from madlinq.net.core import GRACE_TICKS, Closed, Core, Task
from madlinq.net.failures import describe, revive
from madlinq.net.uplink import Uplink
from madlinq.ops import blocks
from madlinq.scheduler.waiting import PREPARING, QUIET_TICKS, REGROUPING

logger = logging.getLogger("madlinq.client")

_NO_SCHEDULER = "the scheduler cannot be reached"
_CUT_OFF_TICKS, _QUEUED_TICKS = 4, 60
"""A job says so in the log once it has waited this long for the cluster, or for its turn."""


class ClientCore(Core):
    def __init__(
        self, name: str, scheduler: str, *, embedded: bool = False, pickles: bool = True
    ) -> None:
        super().__init__()
        self.name = m.CLIENT_PREFIX + name
        self.nodes: tuple[m.NodeInfo, ...] = ()
        self.jobs: dict[JobState, None] = {}
        self.dashboard = ""
        """Its address, as the scheduler last gave it."""
        self.cache: MatrixCache | None = None
        self.spill_dir: str | None = None
        """Where checkpoints go, if not to the temporary folder."""
        self.post: Callable[[Callable[[], object]], None] = lambda action: None
        """Set by the host: has an action called between events, from any thread or finalizer."""
        self.uplink = Uplink(self.outbox, scheduler, self._greet)
        self.downloads = Downloads(self.outbox, self.uplink)
        self.uploads = Uploads(self.outbox, self.uplink, self.name)
        self.requests = Requests(self.outbox, self.uplink, self.uploads, self._post)
        self._embedded = embedded
        self._seal = pickles and not embedded
        self.rounds = Submissions(self.uplink, self.downloads, self, self._post)
        self._started = 0
        self._warnings: dict[str, None] = {}

    def start(self, job: JobState) -> None:
        self._started += 1
        job.id, job.started_s = self._started, self.outbox.now_s
        self.jobs[job] = None
        job.story.open(lambda wake: self.post(partial(self._recall, job, wake)))
        self._advance(job, None)

    def abort(self, job: JobState, error: BaseException) -> None:
        """Cancel or fail a job. It ends once its generator has cleaned up."""
        if job not in self.jobs or job.error is not None:
            return
        self._give_up(job, error)
        if job.round is not None:
            self.rounds.cancel(job.round)
            self.outbox.run(Abandon(job))

    def _give_up(self, job: JobState, error: BaseException) -> None:
        job.error, story = error, job.story
        from_scheduler = story.failure is not None
        story.note_error(error)
        if not from_scheduler:
            self.uplink.send(m.GivenUp(job.tag(self.outbox.now_s), story.outcome, story.failure))
            story.awaited_ticks = PATIENCE_TICKS if self.uplink.welcomed else 0

    def _recall(self, job: JobState, wake: Wake) -> None:
        if job not in self.jobs or not self.uplink.welcomed:
            wake()
            return
        job.story.when_fresh(wake)
        if job.error is None:
            self.uplink.send(m.Recall(job.tag(self.outbox.now_s)))

    def _end_if_told(self, job: JobState) -> None:
        if job.abandoned and not job.story.awaited_ticks:
            self._end(job, ())

    def say_goodbye(self) -> None:
        self.uplink.send(m.Goodbye())

    def on_start(self, address: str) -> None:
        self.uplink.dial()

    def on_message(self, link: int, message: Any) -> None:
        if link == self.uplink.link:
            self.uplink.heard()
            for news in message.messages if isinstance(message, m.Batch) else [message]:
                self._hear(news)
            return
        self.downloads.fetcher.heard(link)
        if isinstance(message, m.Want):
            self.uploads.ask(link, message.keys)
        elif isinstance(message, m.Push):
            gathers = self.downloads.pushed(link, message)
            for job in () if self._embedded else self._jobs_of(gathers):
                job.report.bytes_sent += blocks.nbytes(blocks.unpack(message.packed))

    def on_receiving(self, link: int) -> None:
        self.downloads.fetcher.heard(link)

    def on_closed(self, link: int, reason: str, fatal: bool) -> None:
        if link != self.uplink.link:
            self.downloads.fetcher.closed(link)
            self.uploads.closed(link)
            return
        self.uplink.broke()
        self.outbox.notify(Closed(link, reason, fatal))
        for job in list(self.jobs):
            job.waiting = _NO_SCHEDULER
            if fatal:
                self.abort(job, ConnectionError(f"cannot use {self.uplink.address}: {reason}"))

    def on_finished(self, task: Task, result: Any, error: BaseException | None) -> None:
        match task:
            case Advance():
                self._advanced(task.job, result, error)
            case Abandon() if task.job in self.jobs:
                task.job.abandoned = True
                self._end_if_told(task.job)
            case Paste():
                self.downloads.pasted(task, ok=error is None)
                for job in self._jobs_of([item[0] for item in task.items]) if error else ():
                    self.abort(job, error or RuntimeError())
            case Cut():
                self.uploads.cut(task, result)
                if error is not None:
                    self.uplink.send(m.Unreadable(task.stage.id, describe(error)))

    def on_tick(self) -> None:
        self.uploads.tick()
        self.requests.tick()
        if not self._embedded:
            self.uplink.tick()
            self.uploads.offer(self.nodes)
        for complaint in self.downloads.fetcher.tick(patient=self._embedded):
            self.uplink.send(complaint)
        for job in list(self.jobs):
            job.report.seconds = self.outbox.now_s - job.started_s
            self._look_at(job)

    def on_idle(self) -> None:
        self.downloads.pump()

    def _post(self, action: Callable[[], object]) -> None:
        self.post(action)

    def _look_at(self, job: JobState) -> None:
        job.story.awaited_ticks = max(0, job.story.awaited_ticks - 1)
        self._end_if_told(job)
        if job.advancing is not None:
            job.advancing_ticks += 1
            job.unwanted_ticks += job.error is not None
            if job.advancing_ticks >= QUIET_TICKS:
                job.waiting = job.waiting or PREPARING
                if not job.story.final and not job.advancing_ticks % QUIET_TICKS:
                    self._recall(job, lambda: None)  # The scheduler may not know of it yet.
            if job.unwanted_ticks == GRACE_TICKS:  # Its generator may never come back.
                self.outbox.disown(job.advancing)
                self._end(job, ())
            return
        job.waited_ticks = job.waited_ticks + 1 if job.waiting else 0
        reached = self.uplink.welcomed and self.nodes
        if job.waited_ticks == (_QUEUED_TICKS if reached else _CUT_OFF_TICKS):
            logger.warning("a job is waiting: %s", job.waiting)

    def _greet(self) -> None:
        self.downloads.reset()
        sinks = tuple(sink for round in self.rounds.by_id.values() for sink in round.sinks)
        names = tuple(node.name for node in self.nodes)
        jobs = tuple(job.id for job in self.jobs if job.error is None)
        for job in self.jobs:
            job.story.cut_off = job.story.cut_off or self.nodes
        holds = tuple(self.requests.holds.items())
        self.uplink.send(m.Hello(self.name, self.uplink.epoch, sinks, names, jobs, holds))

    def _hear(self, news: Any) -> None:
        match news:
            case m.Located():
                self.downloads.locate(news)
            case m.Progress() | m.Ended() if news.round in self.rounds.by_id:
                round = self.rounds.by_id[news.round]
                if round.job is not None:
                    round.add(round.job, news)
                    if isinstance(news, m.Ended):
                        round.digests.update(news.digests)
                        self._ended(round, round.job, news.failure)
                    else:
                        round.job.note(news)
            case m.Recorded():
                for job in [job for job in self.jobs if job.id == news.job]:
                    job.report._catch_up(news.tally)
                    job.story.heard(news.record, news.final)
                    self._end_if_told(job)
            case m.Ran() if news.round in self.rounds.by_id:
                self.rounds.by_id[news.round].ran.update(news.steps.open())
            case m.Reply():
                self.requests.hear(news)
            case m.OnTrial():
                self.rounds.suspect = news
            case m.Altered():
                self._warnings[
                    f"a persisted result of {news.name} was made anew and may have changed, "
                    "for a block behind it was found wrong, or came out differently on another node"
                ] = None
            case m.Nodes():
                self.nodes = news.nodes
                self.uploads.offer(self.nodes)
                self.outbox.notify(news)
            case m.Departed():
                self.downloads.fetcher.departed(news.address)
                self.uploads.departed(news.address)
            case m.Welcome():
                if restarted := self.uplink.epoch not in ("", news.epoch):
                    self.rounds.count_restart(self.abort)
                    for job in self.jobs:
                        job.share_before = job.share  # The new one sees only what is left.
                self.rounds.suspect = m.OnTrial()
                self.uplink.welcome(news.epoch)
                self.dashboard = news.dashboard
                for job in self.jobs:
                    job.waiting = REGROUPING if restarted and job.round else ""
                self.rounds.resubmit(self._seal, self.outbox.now_s)
                self.requests.repeat()

    def _advance(self, job: JobState, last: Callable[[], tuple[Any, ...]] | None) -> None:
        small = job.small and not self._seal
        factor, last_id = self.rounds.calibration.factor, self.rounds.last_id
        job.advancing = Advance(job, last, self, self._seal, small, factor, last_id, self.spill_dir)
        self.outbox.run(job.advancing)

    def _advanced(self, job: JobState, result: Any, error: BaseException | None) -> None:
        if error is not None and job.error is None:
            self._give_up(job, error)
        job.advancing, job.advancing_ticks, job.waiting = None, 0, ""
        if job.error is not None:
            self.outbox.run(Abandon(job))
        elif isinstance(result, Prepared):
            self._submit(job, result)
        else:
            self._end(job, result)

    def _submit(self, job: JobState, prepared: Prepared) -> None:
        round = self.rounds.open(job, prepared)
        self.uploads.add(prepared.stages)
        self.uploads.offer(self.nodes)
        if not round.sinks:
            self._ended(round, job, None)
        elif self.uplink.welcomed:
            self.uplink.send(round.order(prepared.calls, False, self.outbox.now_s))
        else:
            job.waiting = _NO_SCHEDULER
        # Another job may be preparing a round that counts on them.
        for lease in job.spent if len(self.jobs) == 1 else ():
            if lease.holder is self:
                lease.end()
        job.spent = []

    def _ended(self, round: Submission, job: JobState, failure: m.Failure | None) -> None:
        if failure is None:
            job.share_before, job.waiting = job.share, ""
            self._advance(job, self.rounds.complete(round))
        else:
            job.story.failure = failure
            self.abort(job, revive(failure))

    def _end(self, job: JobState, values: tuple[Any, ...]) -> None:
        del self.jobs[job]
        story = job.story
        if self.cache is not None:
            self.cache.end(job.keeping, job.error is None, bool(job.report.faults))
        if job.error is None:
            job.warnings.extend(map(RuntimeWarning, self._warnings))
            self._warnings = {}
            story.outcome = "done"
        job.report.seconds = self.outbox.now_s - job.started_s
        job.share, job.waiting = (job.share if job.error else 1.0), ""
        story.close()
        self.outbox.notify(JobEnded(job, values, job.error))

    def _jobs_of(self, gathers: list[Gather]) -> list[JobState]:
        sinks = {gather.sink for gather in gathers}
        return [job for job in self.jobs if job.round and not sinks.isdisjoint(job.round.sinks)]
