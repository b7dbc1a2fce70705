"""Seeded bugs. Each takes the place of one function of ``madlinq.fgp``, for all who call it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from madlinq import fgp
from madlinq.fgp import audits

BUGS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "drop-in": (fgp.need, lambda dep_future, in_: dep_future),
    "drop-out": (fgp.future, lambda children_need, all_, out: children_need & all_),
    "free-needed": (fgp.freeable, lambda out, children_need: out),
    "overwrite-early": (fgp.overwritable, lambda mine, needs: mine),
    "ignore-generations": (fgp.accepts, lambda generation, current: True),
    "spare-readers": (fgp.condemned, lambda graph, wrong, spared: (dict(wrong), [])),
    "trust-primary": (audits.majority, lambda runs, distrusted: runs[-2].sketch),
    "forget-lost-audits": (audits.unvouched, lambda blocks, owed: 0),
}


@contextmanager
def seeded(bug: str) -> Iterator[None]:
    """Swap the function's code, so that the bug is there however the function was imported."""
    right, wrong = BUGS[bug]
    code, right.__code__ = right.__code__, wrong.__code__
    try:
        yield
    finally:
        right.__code__ = code
