"""The blocks of one publication, which the scheduler holds as a client holds a persisted matrix.

So spares are copied, and lost blocks are made again, by the usual means. That fails where the
lineage starts from arrays that no client has any more. What is left of the blocks then stays, since
the nodes that have the rest may come back.
"""

from __future__ import annotations

from dataclasses import replace

from msgspec import structs

from madlinq.errors import JobFailed
from madlinq.net import messages as m
from madlinq.net.failures import describe
from madlinq.net.wire import Opaque
from madlinq.scheduler import jobs, replicas, submission
from madlinq.scheduler.stages import StageState, walk
from madlinq.scheduler.state import ClientState, State


def lineage(state: State, record: m.Publication) -> list[StageState]:
    """The stages behind a publication, each after its inputs."""
    stages = walk([state.stages[id] for id, _ in record.outputs], lambda stage: stage.sources)
    return sorted(stages, key=lambda stage: stage.order)


def with_lineage(state: State, record: m.Publication) -> m.Publication:
    """The record as a later scheduler needs it."""
    calls = [
        m.StageCall(
            stage.id,
            stage.spec,
            tuple((source.id, output) for source, output in stage.inputs),
            (),
            tuple((*place, d) for place, d in (stage.digests or {}).items()) if stage.bound else (),
        )
        for stage in lineage(state, record)
        if stage.spec is not None
    ]
    return structs.replace(record, stages=Opaque(tuple(calls)), depth=len(calls))


class Published:
    def __init__(self, state: State, record: m.Publication, restored: bool = False) -> None:
        self.record = record
        self._state = state
        self._owner = owner = ClientState(f"{m.CLIENT_PREFIX}publication {record.id}", None)
        calls = record.stages.open() if restored and record.stages else ()
        sinks = tuple(
            m.SinkSpec(number, stage, output, record.info.copies, ())
            for number, (stage, output) in enumerate(record.outputs)
        )
        submission.submit(
            state, owner, m.Submit(0, calls, sinks, True, True, record.budget, record.budget)
        )
        round = owner.rounds[0]
        round.active, round.published = False, True
        stages = lineage(state, record)
        for stage in stages:
            stage.keeps_cache &= stage.round is not round
        self._uploads = [stage for stage in stages if stage.uploaded]

    @property
    def failure(self) -> m.Failure | None:
        """Why its lost blocks cannot be made again, if they cannot."""
        return next((sink.lost for sink in self._owner.sinks.values() if sink.lost), None)

    def info(self) -> m.PublishedInfo:
        copies = min(map(replicas.least_copies, self._owner.sinks.values()))
        if copies:
            return replace(self.record.info, copies=copies)
        if (failure := self.failure) is None:
            return replace(self.record.info, copies=0, state="repairing")
        return replace(self.record.info, copies=0, state="lost", trouble=failure.summary)

    def release(self) -> None:
        jobs.release(self._state, self._owner, list(self._owner.sinks))

    def take_back(self) -> None:
        """A node has joined, and may have brought blocks that were lost."""
        for sink in self._owner.sinks.values():
            if sink.lost:
                jobs.keep_what_exists(self._state, sink)
                sink.lost = None if replicas.least_copies(sink) else sink.lost

    def retry(self) -> None:
        """What kept a block from being made again may have passed."""
        for sink in self._owner.sinks.values():
            if sink.lost:
                sink.lost = None
                jobs.claim_anew(self._state, sink)

    def stranded(self) -> list[StageState]:
        """The uploads that a step waits for in vain."""
        return [
            stage
            for stage in self._uploads
            if any(tile.claims for tile in stage.tiles.values())
            and not any(name in self._state.clients for name in stage.senders)
        ]

    def give_up(self, upload: StageState) -> None:
        error = JobFailed(
            f"the published {self.record.info.name!r} has lost blocks with a node, and no client "
            "has the arrays that it was made from any more; publish it again"
        )
        jobs.fail(self._state, upload, describe(error))
