"""Sharing matrices and factors between clients, by name.

A value is pickled without its matrices, which are persisted. Each procedure is a generator of the
jobs and replies that it waits for, so that the blocking and the asyncio client can both run it.
"""

from __future__ import annotations

import asyncio
import io
import pickle
import secrets
from collections.abc import Generator, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

import numpy as np

from madlinq.client.job import Job, Plane
from madlinq.client.leases import without_leases
from madlinq.client.records import Options
from madlinq.client.session import Session
from madlinq.client.stand_ins import Holding, got
from madlinq.counts import count
from madlinq.net import messages as m
from madlinq.net.wire import Opaque
from madlinq.plan.layout import Layout, filled_entries
from madlinq.plan.logical import LogicalExpr
from madlinq.plan.stage import Expr, Upload, lineage
from madlinq.scheduler.catalogue import taken

T = TypeVar("T")
Procedure = Generator[Job | Future[Any], Any, T]

_LONGEST_NAME = 1000


def run(procedure: Procedure[T]) -> T:
    answer = None
    while True:
        try:
            step = procedure.send(answer)
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]
        answer = step.result()


async def run_async(procedure: Procedure[T]) -> T:
    answer = None
    while True:
        try:
            step = procedure.send(answer)
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]
        answer = await (step if isinstance(step, Job) else asyncio.wrap_future(step))


def publish(
    session: Session, name: str, x: Any, copies: int, override: bool, options: dict[str, Any]
) -> Procedure[None]:
    name, kind, copies = _vetted(name), _kind_of(x), count("copies", copies, 1)
    options = {"name": f"publish {name}"} | options
    budget = Options.parse(options).budget
    if not override and name in (yield from published(session)):
        raise taken(name)  # The scheduler would say so too, but only after the work.
    if kind == "factor":
        yield session.submit(x.ready(copies), options)
    pickler = _Pickler(outline := io.BytesIO())
    pickler.dump(x)
    planes = yield session.submit([Plane(each) for each in pickler.matrices], options, copies)
    exprs: list[Expr] = [plane.expr for plane in planes]
    places = [(x.stage.id, x.stage.layouts, x.output, x.view) for x in exprs]
    outputs = {(x.stage.id, x.output): _stored_bytes(x.stored) for x in exprs}
    info = m.PublishedInfo(name, kind, tuple(x.shape), str(x.dtype), sum(outputs.values()), copies)
    description = Opaque.from_sealed(pickle.dumps((outline.getvalue(), places)))
    record = m.Publication(secrets.randbits(63), info, tuple(outputs), description, budget)
    stages = lineage(without_leases(exprs), lambda stage: False)
    uploads = [stage.id for stage in stages if isinstance(stage.body, Upload)]
    yield session.ask(m.Publish(0, record, override), uploads)


def get(session: Session, name: str) -> Procedure[Any]:
    holding: Holding = yield session.ask(m.Get(0, _vetted(name)))
    outline, places = pickle.loads(holding.description.seal())
    exprs = [got(holding, *place).viewed(view) for *place, view in places]
    return _Unpickler(outline, exprs).load()


def unpublish(session: Session, name: str) -> Procedure[None]:
    yield session.ask(m.Unpublish(0, _vetted(name)))


def published(session: Session) -> Procedure[dict[str, m.PublishedInfo]]:
    return {info.name: info for info in (yield session.ask(m.ListPublished(0)))}


def _stored_bytes(layout: Layout) -> int:
    """Empty tiles, as of a triangular factor, take nothing."""
    return layout.stored_bytes if layout.sparse else filled_entries(layout) * layout.dtype.itemsize


def _vetted(name: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"the name comes first, and must be a string, not {type(name).__name__}")
    if not 0 < len(name) <= _LONGEST_NAME:
        raise ValueError(f"a name has 1 to {_LONGEST_NAME:,} characters, not {len(name):,}")
    return str(name)


def _kind_of(x: Any) -> str:
    if hasattr(x, "_logical"):
        return "sparse matrix" if x.sparse else "matrix"
    if hasattr(x, "ready") and hasattr(x, "solve"):
        return "factor"
    raise TypeError(
        f"only a Matrix or the result of ml.linalg.factor can be published, not {type(x).__name__}"
        + ("; pass ml.from_array(x)" if hasattr(x, "shape") else "")
    )


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.matrices: list[LogicalExpr] = []

    def persistent_id(self, value: Any) -> int | None:
        if not isinstance(value, LogicalExpr):
            return None
        self.matrices.append(value)
        return len(self.matrices) - 1

    def reducer_override(self, value: Any) -> Any:
        """Labels stay read-only, which pickle does not see to for every dtype."""
        if type(value) is np.ndarray and not value.flags.writeable:
            return _read_only, (value.copy(),)
        return NotImplemented


def _read_only(array: Any) -> Any:
    array.flags.writeable = False
    return array


class _Unpickler(pickle.Unpickler):
    def __init__(self, outline: bytes, exprs: Sequence[Expr]) -> None:
        super().__init__(io.BytesIO(outline))
        self._exprs = exprs

    def persistent_load(self, index: int) -> LogicalExpr:
        return LogicalExpr(self._exprs[index])
