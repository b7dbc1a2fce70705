"""One kernel call, as a task for an engine thread."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from madlinq.net.core import Task
from madlinq.ops import blocks
from madlinq.ops.blocks import Block
from madlinq.ops.threads import single_threaded
from madlinq.plan.symbols import Origin
from madlinq.plan.template import Step
from madlinq.plan.tracer import Call

Execute = Callable[[Call, Sequence[Block], Container[int], Origin], list[Block]]
"""The seam for kernels. ``madlinq.ops.execute.execute`` is the real one."""

_TRIVIAL_FLOPS = 3e6

running: set[int] = set()
"""The threads of this process that are inside a kernel."""


class Outcome(NamedTuple):
    blocks: list[Block]
    digests: list[int | None]
    seconds: float


@dataclass(slots=True, eq=False)
class Compute(Task):
    pool = "kernel"
    admission: Any
    execute: Execute
    step: Step
    inputs: list[Block]
    donated: Container[int]
    origin: Origin
    hashed: Sequence[bool]
    """For each result, whether its digest is wanted."""

    @property
    def trivial(self) -> bool:
        # Only the kernels in ops/ that always repeat are known to run no user code and no I/O.
        op = self.step.call.op
        ours = op.repeat == "same" and (op.token or "").startswith("madlinq.ops.")
        return ours and self.step.flops < _TRIVIAL_FLOPS

    def run(self) -> Outcome:
        started_s = time.perf_counter()
        thread = threading.get_ident()
        single_threaded.acquire()
        running.add(thread)
        try:
            results = self.execute(self.step.call, self.inputs, self.donated, self.origin)
        finally:
            running.discard(thread)
            single_threaded.release()
        digests = [
            blocks.digest(block) if hashed else None
            for block, hashed in zip(results, self.hashed, strict=True)
        ]
        return Outcome(results, digests, time.perf_counter() - started_s)


def inside_kernel() -> bool:
    return threading.get_ident() in running
