"""Why a job failed, as the page tells it."""

from __future__ import annotations

import os
import re

import madlinq
from madlinq.net.messages import Failure

MAX_TEXT = 2000
MAX_TRACEBACK = 16_000

_FRAME = re.compile(r'^  File "(.*)", line \d+.*(?:\n    .*)?', re.MULTILINE)
_CAUSE = re.compile(r"^(\S.*)\n\n(?:The above exception was|During handling of)", re.MULTILINE)
_LIBRARY = re.compile(r"/(?:site|dist)-packages/|/lib/python3|^<frozen ")
_OWN = os.path.dirname(madlinq.__file__) + os.sep


def explain(failure: Failure | None) -> dict[str, str]:
    """The ``error``, ``where`` it arose, the user's own ``line``, and its first ``cause``."""
    if failure is None:
        return dict.fromkeys(("error", "where", "line", "cause", "traceback"), "")
    frames = _FRAME.finditer(failure.traceback)
    users = [f[0] for f in frames if not (f[1].startswith(_OWN) or _LIBRARY.search(f[1]))]
    cause = _CAUSE.search(failure.traceback)
    return {
        "error": clip(failure.summary.removesuffix(": ")),
        "where": clip(failure.where),
        "line": clip(users[-1].strip()) if users else "",
        "cause": clip(cause[1]) if cause else "",
        "traceback": clip(failure.traceback, MAX_TRACEBACK),
    }


def clip(text: str, most: int = MAX_TEXT) -> str:
    """The middle goes, since a traceback has a cause at each end."""
    half = (most - 3) // 2
    return text if len(text) <= most else f"{text[:half]} … {text[-half:]}"
