"""Running one step: from stored blocks to a kernel's arguments, and its results back to blocks."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from madlinq.backend import allocator
from madlinq.ops import blocks
from madlinq.ops.blocks import Block, Sparse
from madlinq.ops.hashing import address
from madlinq.ops.sparse import storage
from madlinq.plan.layout import CONJUGATED, TRANSPOSED
from madlinq.plan.symbols import Origin
from madlinq.plan.tile_type import TileType
from madlinq.plan.tracer import Call

if TYPE_CHECKING:
    from madlinq.ops.operation import Operation

_SHARED_BYTES = 256 << 10


def execute(
    call: Call,
    inputs: Sequence[Block],
    donated: Container[int],
    origin: Origin,
    kernel: Callable[..., Any] | None = None,
) -> list[Block]:
    """Call a kernel on the blocks of its non-zero arguments. It may destroy those ``donated``.

    A lone result that is a large input, unchanged, shares that input's memory. A sparse block is
    never destroyed, since an embedded client keeps those of a result until it has them all.
    """
    op = cast("Operation", call.op)
    params = {**call.params, "origin": origin} if op.positional else call.params
    # Overflow and NaN follow IEEE rules quietly: a warning on a node would reach nobody.
    with np.errstate(all="ignore"):
        returned = (kernel or op.kernel)(*arguments(call, inputs, donated), **params)
        values = (returned,) if call.single else returned
        if not isinstance(values, tuple | list) or len(values) != len(call.results):
            raise ValueError(f"{op.name} must return a tuple of {len(call.results)} arrays")
        taken = [x for at, x in enumerate(inputs) if at not in donated or blocks.is_sparse(x)]
        if op.pure and len(values) == 1 and (place := same_memory(values[0], taken)) is not None:
            (form,) = call.results
            if (values[0].shape, values[0].dtype, False) == (form.shape, form.dtype, form.sparse):
                return [taken[place].reshape(form.shape)]
        results = []
        for value, form in zip(values, call.results, strict=True):
            results.append(_to_block(op, value, form, taken))
            taken.append(results[-1])
    return results


def same_memory(value: Any, inputs: Sequence[Block]) -> int | None:
    """Which large input has just these bytes, in this order."""
    if type(value) is np.ndarray and value.nbytes >= _SHARED_BYTES and value.flags.c_contiguous:
        for place, block in enumerate(inputs):
            alike = (blocks.nbytes(block), block.dtype) == (value.nbytes, value.dtype)
            if alike and isinstance(block, np.ndarray) and address(block) == address(value):
                return place
    return None


def arguments(call: Call, inputs: Sequence[Block], donated: Container[int] = ()) -> list[Block]:
    """The inputs as the kernel sees them: through their views, and read-only unless donated."""
    op = cast("Operation", call.op)
    values = []
    place = 0
    for form in call.forms:
        if form.zero:
            sparse = op.sparse and form.sparse
            block = blocks.csr(form.shape, dtype=form.dtype) if sparse else _zeros(form, op)
        else:
            block = _viewed(presented(inputs[place], form, op), form.view, op, place in donated)
            place += 1
        values.append(block)
    return values


def presented(block: Block, form: TileType, op: Operation) -> Block:
    """A stored block as a kernel that takes sparse ones wants it: by default, as sorted CSR."""
    if isinstance(block, np.ndarray):
        wanted = form.sparse and op.sparse and not op.as_stored
        return storage.compressed(block) if wanted else block
    fits = op.any_order or not op.sparse or block.has_sorted_indices
    return block if fits else block.sorted_indices()


def _zeros(form: TileType, op: Operation) -> Block:
    """Zeros that take no memory; a kernel that writes gets its own through ``own``."""
    if not op.pure:
        zeros = np.zeros(form.shape, form.dtype)
        zeros.flags.writeable = False
        return zeros
    return np.broadcast_to(np.zeros((), form.dtype), form.shape)


def _viewed(block: Block, view: int, op: Operation, donated: bool) -> Block:
    if not isinstance(block, np.ndarray):
        if op.sparse:
            block = _guarded(block) if op.pure and not op.builtin else block
            block = block.conj() if view & CONJUGATED else block
            return block.T if view & TRANSPOSED else block
        block, donated = block.toarray(), op.pure
    if view & CONJUGATED:
        block = block.conj()
    block = block.T if view & TRANSPOSED else block.view()
    block.flags.writeable = donated
    return block


def _guarded(block: Sparse) -> Sparse:
    """With values that a user's kernel cannot change."""
    block = copy(block)
    block.data = block.data.view()
    block.data.flags.writeable = False
    return block


def _to_block(op: Operation, value: Any, form: TileType, taken: Sequence[Block]) -> Block:
    sparse = blocks.is_sparse(value)
    if not sparse:
        if blocks.is_masked(value):
            raise TypeError(f"{op.name} returned a masked array; return x.filled(value)")
        value = np.asarray(value)
        if value.ndim < 2 and value.size == form.size and 1 in form.shape:
            value = value.reshape(form.shape)
    if value.shape != form.shape:
        raise ValueError(
            f"{op.name} returned shape {value.shape} where {form.shape} was expected; "
            "declare other shapes with out="
        )
    if value.dtype != form.dtype and not _fits(value, form.dtype):
        raise TypeError(
            f"{op.name} returned {value.dtype} where {form.dtype} was expected; "
            "declare it with dtype="
        )
    if sparse:
        block = blocks.csr(value, dtype=form.dtype)
        if not (op.pure and block.data.flags.writeable) or _overlaps(block, taken):
            block = block.copy()
        if not op.any_order:
            block.sum_duplicates()
        return storage.settled(block)
    if form.sparse and blocks.is_sparse(value := storage.settled(np.asarray(value, form.dtype))):
        return value
    # A view would keep its whole base alive, and a user's function may keep what it returns.
    base = value.base
    whole = base is None or getattr(base, "nbytes", 0) <= value.nbytes + 4096
    if op.pure and value.flags.writeable and whole and not _overlaps(value, taken):
        return np.asarray(value, form.dtype, order="C")
    return allocator.copy(value, form.dtype)


def _fits(value: Block, dtype: np.dtype[Any]) -> bool:
    """Whether a cast would lose no more than precision."""
    if value.dtype.kind in "iu" and dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return bool(limits.min <= int(value.min()) and int(value.max()) <= limits.max)
    return bool(np.can_cast(value.dtype, dtype, "same_kind"))


def _overlaps(block: Block, others: Sequence[Block]) -> bool:
    return any(
        np.may_share_memory(mine, theirs)
        for other in others
        for theirs in blocks.buffers(other)
        for mine in blocks.buffers(block)
    )
