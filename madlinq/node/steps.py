"""One kernel call, as a task for an engine thread."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Container, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from madlinq.backend.threads import single_threaded
from madlinq.checks import steps as checks
from madlinq.checks.verdicts import Damaged
from madlinq.fgp.audits import Sketch
from madlinq.net.core import Task
from madlinq.node.status_page import LANES_A_THREAD
from madlinq.ops import blocks
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.execute import same_memory
from madlinq.ops.hashing import StepHashes, following
from madlinq.plan.block_graph import Step
from madlinq.plan.symbols import Origin
from madlinq.plan.tracer import Call

Execute = Callable[[Call, Sequence[Block], Container[int], Origin], list[Block]]
"""The seam for kernels. ``madlinq.ops.execute.execute`` is the real one."""

_TRIVIAL_FLOPS = 3e6
_FOLLOWED_BYTES = 256 << 10

running: set[int] = set()
"""The threads of this process that are inside a kernel."""


class NotYet(Exception):
    """A kernel would have to wait for something outside the cluster. It is called again later."""


class Outcome(NamedTuple):
    blocks: list[Block]
    digests: list[int | None]
    seconds: float
    check_s: float = 0.0
    checked: bool = False
    sketches: tuple[Sketch, ...] = ()
    shares: int | None = None
    """The input whose memory is also the result's. Its hash is left for a reader to compare."""


class Care(NamedTuple):
    """What to do around a kernel call."""

    hashed: Sequence[bool]
    """For each result, whether its digest is wanted."""
    digests: Sequence[int | None] = ()
    """Those that the inputs must have."""
    seed: tuple[int, int] | None = None
    """For its check, if it is to be checked."""
    sketched: Sequence[int | None] = ()
    """For each result that is to be sketched, which output block it is."""


class Seals(NamedTuple):
    """What a step owes to persisted blocks."""

    digests: Sequence[int | None]
    """Those that the inputs must have."""
    hashed: Sequence[bool]
    """For each result, whether it is persisted."""


class Compute(Task):
    pool = "kernel"
    admission: Any
    execute: Execute
    step: Step
    inputs: list[Block]
    donated: Container[int]
    origin: Origin
    care: Care | None
    seals: Seals | None = None

    @property
    def trivial(self) -> bool:
        op = self.step.call.op
        return self.step.flops < _TRIVIAL_FLOPS and op.predictable and op.builtin

    @property
    def brief(self) -> bool:
        return bool(self.admission.brief)

    def run(self) -> Outcome:
        if (self.brief or self.admission.unwanted_ticks) and not self.admission.vertex.alive:
            return Outcome([], [], 0.0)  # It was stopped while it waited behind others.
        thread = threading.get_ident()
        single_threaded.acquire()
        running.add(thread)
        try:
            return self._run() if self.seals is None else self._run_sealed(self.seals)
        finally:
            running.discard(thread)
            single_threaded.release()

    def let_go(self, thread: threading.Thread) -> None:
        single_threaded.drop(thread)

    def _run(self) -> Outcome:
        if self.care is not None:
            outcome = self._run_with(self.care)
        else:
            started_s = time.perf_counter()
            results = self._call()
            outcome = Outcome(results, [None] * len(results), time.perf_counter() - started_s)
        place = same_memory(outcome.blocks[0], self.inputs)
        return outcome if place is None or place in self.donated else outcome._replace(shares=place)

    def _run_sealed(self, seals: Seals) -> Outcome:
        """Large inputs are verified as the kernel reads them, and before any result gets out."""
        late = {
            place: block
            for place, block in enumerate(self.inputs)
            if seals.digests[place] is not None and self._may_follow(block, place)
        }
        early = [None if place in late else digest for place, digest in enumerate(seals.digests)]
        checks.verify_inputs(self.inputs, early)
        hashes, shares = StepHashes(late.values(), any(seals.hashed)), None
        try:
            with following(hashes):
                outcome = self._run()
            shares, seconds = outcome.shares, max(outcome.seconds - hashes.seconds, 0.0)
        finally:  # Also after an error, which damage may have caused.
            for place, block in late.items():
                running = hashes.of_input(block)
                if place != shares and running and running.digest() != seals.digests[place]:
                    raise Damaged(place)
        inherits = shares is not None and self.admission.entries[shares].digest is not None
        for place, result in enumerate(outcome.blocks):
            if seals.hashed[place] and outcome.digests[place] is None and not inherits:
                outcome.digests[place] = blocks.digest_after(hashes, result)
        return outcome._replace(seconds=seconds)

    def _may_follow(self, block: Block, place: int) -> TypeGuard[Dense]:
        """Whether the kernel can do no harm with a damaged block, as it might with indices."""
        return (
            isinstance(block, np.ndarray)
            and block.nbytes >= _FOLLOWED_BYTES
            and block.dtype.kind in "bfc"
            and self.step.call.op.predictable
            and place not in self.donated
        )

    def _call(self) -> list[Block]:
        threads = self.admission.width // LANES_A_THREAD
        with single_threaded.lifted(threads) if threads > 1 else nullcontext():
            return self.execute(self.step.call, self.inputs, self.donated, self.origin)

    def _run_with(self, care: Care) -> Outcome:
        started_s = time.perf_counter()
        checks.verify_inputs(self.inputs, care.digests)
        judge = care.seed and checks.begin(self.step.call, self.inputs, self.origin, care.seed)
        disturbed = single_threaded.watch()

        def again() -> list[Block] | None:
            second = self._call()
            return None if disturbed() else second

        kernel_s = -time.perf_counter()
        results = self._call()
        kernel_s += time.perf_counter()
        digests = [
            blocks.digest(block) if hashed else None
            for block, hashed in zip(results, care.hashed, strict=True)
        ]
        checked = judge(results, again) if judge else False
        sketches = tuple(
            checks.sketch(block, index)
            for block, index in zip(results, care.sketched, strict=False)
            if index is not None
        )
        check_s = time.perf_counter() - started_s - kernel_s
        return Outcome(results, digests, kernel_s, check_s, checked, sketches)


def inside_kernel() -> bool:
    return threading.get_ident() in running
