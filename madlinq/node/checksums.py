"""Hashing persisted blocks as they are made, and verifying them once for each job that reads them.

This is done under any budget, and is not charged to it.
"""

from __future__ import annotations

from collections.abc import Sequence

from madlinq.node.steps import Seals
from madlinq.node.store import Entry
from madlinq.node.vertex import Vertex


def plan(vertex: Vertex, step: int, inputs: Sequence[Entry]) -> Seals | None:
    order = vertex.order
    repairs = order.since == order.attempt  # Its round has ended, perhaps long ago.
    digests = [
        None
        if entry.verified >= order.since
        or (entry.made_for == order.job and not (repairs or entry.inherited))
        else entry.digest
        for entry in inputs
    ]
    hashed = [slot in vertex.persisted for slot in vertex.template.flow.writes[step]]
    due = any(hashed) or digests.count(None) < len(digests)
    return Seals(digests, hashed) if due else None


def note(vertex: Vertex, inputs: Sequence[Entry], seals: Seals, shares: int | None) -> None:
    """Only once the step has ended, or one that ran beside it could trust a damaged block."""
    for place, (entry, digest) in enumerate(zip(inputs, seals.digests, strict=True)):
        if digest is not None and place != shares:
            entry.verified = max(entry.verified, vertex.order.attempt)
