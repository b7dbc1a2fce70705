"""What a client remembers of each job and round: enough to ask a restarted scheduler again."""

from __future__ import annotations

import pickle
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from madlinq.client.cache_rounds import Keeping
from madlinq.client.capacity import refuse_if_too_large
from madlinq.client.checkpoints import Checkpoint
from madlinq.client.driver import Advance, Prepared, drive, title
from madlinq.client.leases import PUBLISHED, leases_of
from madlinq.client.progress_estimate import ShareGauge
from madlinq.client.records import JobReport, Options
from madlinq.client.speculative_rounds import Credit
from madlinq.client.story import Story
from madlinq.net import messages as m
from madlinq.net.wire import Opaque
from madlinq.plan.cluster import Cluster
from madlinq.plan.stage import Converging, Expr, Fetch, Hold, Iteration, Phase, lineage
from madlinq.scheduler.stats.history import StepSets

_SMALL_STAGES = 32


class JobState:
    """One job. Other threads may read ``share``, ``waiting`` and ``report``."""

    def __init__(
        self,
        request: Fetch | Hold,
        options: Options,
        cluster: Cluster,
        nodes: Sequence[m.NodeInfo],
        keeping: Keeping,
    ) -> None:
        self.options = options
        self.keeping = keeping
        self.share = 0.0
        self.gauge = ShareGauge()
        self.waiting = ""
        self.id = 0
        self.warnings: list[Warning] = []
        stages = lineage(request.exprs)
        refuse_if_too_large(request, stages, nodes)
        self.story = Story(options.name or title(request.exprs, stages))
        self.report = JobReport(cached=list(self.keeping.names), _story=self.story)
        self.credit = Credit(options, self.report)
        self.iterates = any(isinstance(stage.body, Iteration) for stage in stages)
        self.rounds = drive(request, cluster, self.keeping, self.story.note_last_round)
        self._nodes = nodes
        leases = leases_of(stages)
        self.holders = {id(lease.holder) for lease in leases} - {id(PUBLISHED)}
        self.spent = [] if self.iterates else [lease for lease in leases if lease.spent]
        self.small = not self.iterates and len(stages) <= _SMALL_STAGES
        self.started_s = 0.0
        self.share_before = 0.0
        self.waited_ticks = self.advancing_ticks = self.unwanted_ticks = 0
        self.advancing: Advance | None = None
        self.round: Submission | None = None
        self.error: BaseException | None = None
        self.abandoned = False
        """It has cleaned up after its error."""

    @property
    def reach(self) -> float:
        """The share that the next round stands for."""
        if self.iterates and not self.story.last_round:
            return self.gauge.reach(self.share_before)
        return (1 - self.share_before) * 0.999

    def tag(self, now_s: float, errand: str = "") -> m.JobTag:
        story, latest = self.story, self.gauge.latest
        self.report.seconds = now_s - self.started_s
        past = None
        if story.cut_off is not None:
            past = m.Past(story.record, self.report._tally(), story.cut_off)
        progress = story.last_round, self.share_before, self.reach
        notes = (
            self.credit.proving,
            latest and (latest.iteration, latest.residual, latest.goal),
            errand,
        )
        return m.JobTag(
            self.id, story.name, *progress, *notes, self.report.seconds, story.rounds, past
        )

    def next_request(self, answer: Any) -> Fetch | Hold:
        """Run its generator on, and act on the news meanwhile. Raises ``StopIteration`` at last."""
        while not isinstance(request := self.rounds.send(answer), Fetch | Hold):
            answer = None
            match request:
                case Phase() as phase, iteration:
                    self.credit.enter(phase, iteration)
                    answer = self.credit.budget > 0
                case Converging(number, residual, goal), _:
                    self.gauge.note(Converging(int(number), float(residual), float(goal)))
                case str(method), _:
                    self.report.methods.append(method)
                case warning, _:
                    self.warnings.append(warning)
        if self.iterates:  # What an iteration holds is known only as it asks for each round.
            refuse_if_too_large(request, lineage(request.exprs), self._nodes)
            self.gauge.bulk = isinstance(request, Hold) and bool(request.name)
        return request

    def note(self, progress: m.Progress) -> None:
        self.share = max(self.share, self.share_before + self.reach * progress.share)
        self.waiting = progress.waiting


class Submission:
    def __init__(self, id: int, job: JobState, prepared: Prepared, calibration: float) -> None:
        """Its sinks have the numbers that follow ``id``."""
        self.id = id
        self.options = job.options
        job.share = job.share_before = job.gauge.begin_round(job.share)
        self.copies = prepared.copies
        self.covers = prepared.covers
        self.spent = prepared.spent
        self.digests = prepared.digests
        self.budget, self.opening = job.credit.budget, job.credit.settlement()
        self.share = max(0.0, job.credit.spendable - prepared.spent * calibration)
        self.guard_s = self.work_s = 0.0
        self.sinks = dict(enumerate(prepared.sinks, id + 1))
        wants = dict(enumerate(prepared.wants, id + 1 + len(self.sinks) - len(prepared.wants)))
        self.keeps = {sink: want.keep for sink, want in wants.items()}
        """The sinks that are cache."""
        self._completed = {sink for sink, want in wants.items() if want.completed}
        self.restarts = 0
        saves = any(isinstance(gather, Checkpoint) for gather in prepared.gathers)
        self._errand = "its client is saving a checkpoint" if saves else ""
        job.story.rounds += 1
        job.story.final = False
        # Until it ends.
        self.ran: defaultdict[int, StepSets] = defaultdict(StepSets)
        self.job: JobState | None = job
        self.prepared: Prepared | None = prepared
        self.gathers = dict(enumerate(prepared.gathers, id + 1))

    def order(self, calls: list[m.StageCall], resumed: bool, now_s: float) -> m.Submit:
        sinks = tuple(
            m.SinkSpec(
                id,
                expr.stage.id,
                expr.output,
                self._copies(id, expr),
                tuple(self.gathers[id].have.values()) if id in self.gathers else (),
                self.keeps.get(id),
            )
            for id, expr in self.sinks.items()
        )
        options, tag = self.options, self.job.tag(now_s, self._errand) if self.job else None
        checks = (self.budget, self.share, options.on_fault)
        ran = Opaque.from_sealed(pickle.dumps(dict(self.ran))) if self.ran else None
        history = self.opening, self.restarts, ran
        return m.Submit(
            self.id, tuple(calls), sinks, options.pipelined, resumed, *checks, tag, *history
        )

    def _copies(self, sink: int, expr: Expr) -> int:
        if sink in self.keeps:
            return int(sink in self._completed and self.job is not None)
        return 1 if expr.stage.id in self.covers else self.copies

    def add(self, job: JobState, news: m.Progress | m.Ended) -> None:
        job.report.add(news.tally)
        job.credit.note(news.tally)
        self.opening = None
        if isinstance(news, m.Ended):
            job.story.heard(news.record, final=True)
            self.ran.clear()
        else:
            job.story.heard(None, final=False)
            for stage, vertex, steps, last in news.ran:
                self.ran[stage].add(vertex, steps, last)
        self.guard_s += news.tally.guard_s
        self.work_s += news.tally.work_s
