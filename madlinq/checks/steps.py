"""Checking one kernel call, on the thread that makes it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from madlinq.checks.verdicts import Damaged, StepFailed
from madlinq.fgp.audits import Sketch
from madlinq.ops import blocks
from madlinq.ops.blocks import Block
from madlinq.ops.checking import probes
from madlinq.ops.checking.checksums import Sums
from madlinq.ops.checking.claims import StepCheck
from madlinq.ops.dtypes import floating
from madlinq.ops.execute import arguments, presented
from madlinq.ops.operation import FLOPS_PER_ENTRY, Operation
from madlinq.plan.block_graph import Step
from madlinq.plan.symbols import Origin
from madlinq.plan.tracer import Call

CALL_FLOPS = 1e6
"""What BLAS could do in the time that it takes just to call a kernel."""

Again = Callable[[], list[Block] | None]
"""Runs a step again. It gives ``None`` where that run cannot be compared with the first."""

_SPARSE_PENALTY = 4  # A probe of a sparse block jumps about in vectors as long as its sides.
_COPY_PENALTY = 4  # It reads, and writes fresh memory.


def own_check(call: Call) -> StepCheck | None:
    """The call's own test; without one, it is checked by running it again."""
    check = cast("Operation", call.op).check
    return check if isinstance(check, StepCheck) else None


def meets_sparse(call: Call) -> bool:
    return any(form.sparse for form in call.forms + call.results)


def estimate(step: Step) -> float:
    """The cost of checking a step, as a share of the step's own."""
    if (check := own_check(step.call)) is None:
        return 1.0
    if check.share is not None:
        return (3 * CALL_FLOPS + check.share * step.flops) / (CALL_FLOPS + step.flops)
    forms = [form for form in step.call.forms + step.call.results if not form.zero]
    entries = sum(form.entries * (_SPARSE_PENALTY if form.sparse else 1) for form in forms)
    if spares_inputs(step.call):  # The kernel must copy what it would have overwritten.
        places = cast("Operation", step.call.op).overwrites
        copied = (form for k, form in enumerate(step.call.forms) if k in places and not form.zero)
        entries += _COPY_PENALTY * sum(form.entries for form in copied)
    return (3 * CALL_FLOPS + entries * FLOPS_PER_ENTRY / 2) / (CALL_FLOPS + step.flops)


def spares_inputs(call: Call) -> bool:
    """Whether checking a call needs its inputs afterwards, so that it must not overwrite them."""
    check = own_check(call)
    return check is None or check.before is None


def verify_inputs(inputs: Sequence[Block], digests: Sequence[int | None]) -> None:
    seen = set()
    for place, (block, digest) in enumerate(zip(inputs, digests, strict=False)):
        if digest is not None and (id(block), digest) not in seen:
            if blocks.digest(block) != digest:
                raise Damaged(place)
            seen.add((id(block), digest))


def begin(
    call: Call, inputs: Sequence[Block], origin: Origin, seed: tuple[int, int]
) -> Callable[[list[Block], Again], bool]:
    """Look at a step's inputs, and return what judges its results, given a way to run it again.

    That raises ``StepFailed`` if they are wrong, and says whether it could tell.
    """
    check = own_check(call)
    params: dict[str, Any] = {**call.params, "seed": call.params.get("seed", seed)}
    if call.op.positional:
        params["origin"] = origin
    if check is not None and check.remembers:
        stored = iter(inputs)
        params["sums"] = [Sums(None if x.zero else next(stored), x.view) for x in call.forms]
    if check is not None and check.before is not None:
        with np.errstate(all="ignore"):
            params["kept"] = check.before(*arguments(call, inputs), **params)

    def judge(results: list[Block], again: Again) -> bool:
        verdict = None
        if check is not None:
            op = cast("Operation", call.op)
            made = [presented(*each, op) for each in zip(results, call.results, strict=True)]
            if check.remembers:
                params["sums"] += map(Sums, results)
            with np.errstate(all="ignore"):
                verdict = check.test(made, *arguments(call, inputs), **params)
        if verdict is None and spares_inputs(call):
            verdict = _repeats(call, results, again)
        if verdict is not None and not verdict:
            rows, cols = call.results[0].shape
            raise StepFailed(f"[{origin[0]}:{origin[0] + rows}, {origin[1]}:{origin[1] + cols}]")
        return bool(verdict)

    return judge


def _repeats(call: Call, results: list[Block], again: Again) -> bool | None:
    if (second := again()) is None:
        return None
    if _same(results, second):
        return True
    if call.op.repeat != "may differ":
        return False
    # Only an operation that can repeat itself can be caught not doing so.
    if (third := again()) is None:
        return None
    return False if _same(third, results) or _same(third, second) else None


def _same(first: list[Block], second: list[Block]) -> bool:
    # Which NaN an operation gives can depend on where its array happens to lie in memory.
    return all(
        blocks.digest(a) == blocks.digest(b) or blocks.equal(a, b)
        for a, b in zip(first, second, strict=True)
    )


def sketch(block: Block, index: int) -> Sketch:
    """A few numbers by which to compare an output block with another node's version of it."""
    eps = float(probes.limits_of(floating(block.dtype)).eps)
    x = block.astype(complex if block.dtype.kind == "c" else float, copy=False)
    odd = 0
    with np.errstate(all="ignore"):
        size = float(np.linalg.norm(_stored(x)))
    if not 1e-140 < size < 1e140:
        x = x.copy()
        values = _stored(x)
        odd = int((~np.isfinite(values)).sum())
        np.nan_to_num(values, copy=False, nan=0, posinf=0, neginf=0)
        values *= 2.0**-64 if np.abs(values).max(initial=0) > 1e280 else 1  # Room for the sums.
        size = float(np.abs(values).max(initial=0)) * values.size**0.5
    down, across = (probes.vector(n, x.dtype, (index, k)) for k, n in enumerate(x.shape))
    projection = complex(down @ (x @ across))
    return projection.real, projection.imag, 256 * eps * size + 1e-320, odd


def _stored(block: Block) -> Any:
    return block.data if blocks.is_sparse(block) else block.reshape(-1)
