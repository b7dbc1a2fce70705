"""A node's count of its memory equals what it holds, and stays within its limit."""

from __future__ import annotations

from madlinq.net.messages import Priority
from madlinq.node.daemon import NodeCore
from madlinq.ops import blocks
from madlinq.sim.invariants.violation import Violation


class Memory:
    def __init__(self, core: NodeCore) -> None:
        self._core = core
        self._before_bytes = 0
        self._forced = False
        self._guessing = False
        reserve = core.store.reserve

        def watched(nbytes: int, before: Priority | None = None, force: bool = False) -> bool:
            granted = reserve(nbytes, before, force)
            self._forced |= force and granted
            return granted

        core.store.reserve = watched  # type: ignore[method-assign]

    def check(self) -> None:
        store, engine = self._core.store, self._core.engine
        used, limit = store.used_bytes, store.limit_bytes
        entries = store.entries.values()
        held, reserved = 0, self._core.fetcher.asked_bytes
        for entry in entries:
            if entry.block is not None or entry.busy:
                held += entry.nbytes
        guessing = False
        for admission in (*engine.steps.running, *engine.steps.admitted):
            reserved += admission.reserved_bytes
            for form in admission.vertex.template.steps[admission.step].call.results:
                guessing |= form.sparse
        name = self._core.info.name
        if used != held + reserved:
            text = f"{name} counts {used} bytes, but holds {held} and has reserved {reserved}"
            raise Violation("memory accounting", text)
        # The size of a sparse block is only guessed before it is made or arrives, and a full
        # one turns out as a dense array.
        excused = self._forced or self._guessing
        grew_over = used > limit and used > self._before_bytes and not excused
        if grew_over and not any(blocks.is_sparse(entry.block) for entry in entries):
            text = f"{name} went from {self._before_bytes} to {used} bytes, and may use {limit}"
            raise Violation("memory limit", text)
        self._before_bytes, self._forced = used, False
        self._guessing = guessing
