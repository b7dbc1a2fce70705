"""A node with another processor or another LAPACK: right, but not bit for bit like the rest."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from madlinq.ops import blocks
from madlinq.ops.blocks import Block
from madlinq.ops.execute import execute
from madlinq.ops.operation import Operation
from madlinq.plan.symbols import Origin
from madlinq.plan.tracer import Call

_LOW_BITS = 0xFF


def differs(call: Call) -> bool:
    op = cast("Operation", call.op)
    return op.rounds or op.variant is not None


def execute_oddly(
    call: Call, inputs: Sequence[Block], donated: Container[int], origin: Origin
) -> list[Block]:
    """Run the operation's variant if it has one, and round the other way. It repeats itself."""
    op = cast("Operation", call.op)
    given = np.concatenate([np.empty(0), *(abs(_reals(block)) for block in inputs)])
    results = execute(call, inputs, donated, origin, op.variant)
    for values in map(_reals, results) if op.rounds else ():
        bits = values.view(f"u{values.itemsize}")
        # Copies of inputs were not rounded, nor were zeros, ones and other short numbers.
        bits ^= (bits & _LOW_BITS != 0) & ~np.isin(abs(values), given)
    return results


def _reals(block: Block) -> NDArray[Any]:
    """The floating-point numbers in a block, where they lie."""
    values = blocks.buffers(block)[0].reshape(-1)
    return values.view(values.real.dtype) if values.dtype.kind in "fc" else np.empty(0)
