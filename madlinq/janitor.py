"""Removing temporaries after a process that is killed, without touching its signal handlers.

A shell waits on a pipe that only this process holds, which closes however the process ends.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Iterator

_WAIT = "trap '' HUP INT TERM; read -r _; "  # Service managers signal every process of a job.
# Nodes may go on writing for a moment.
_REMOVE = 'for _ in 1 2 3; do rm -rf -- "$@" 2>/dev/null && break; sleep 1; done'
_RESTORE = 'if [ -e "$2" ]; then rm -rf -- "$1"; else mv -- "$1" "$2"; fi'

_pipes: set[int] = set()


def removed_if_killed(*paths: str) -> contextlib.AbstractContextManager[None]:
    """Remove these absolute paths if the process ends inside the block, and otherwise nothing."""
    return _if_killed(_REMOVE, *paths)


def restored_if_killed(aside: str, path: str) -> contextlib.AbstractContextManager[None]:
    """Likewise put ``aside`` back at ``path``, or remove it if its successor is there."""
    return _if_killed(_RESTORE, aside, path)


@contextlib.contextmanager
def _if_killed(script: str, *paths: str) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        waiting, held = os.pipe()
        _pipes.add(held)
        stack.callback(_close, held)
        # The work matters more than its tidying, as in an image that has no shell.
        with contextlib.suppress(OSError), open(waiting, "rb") as pipe:
            shell = subprocess.Popen(
                ["/bin/sh", "-c", _WAIT + script, "madlinq-janitor", *paths],
                stdin=pipe,
                stdout=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,
            )
            stack.callback(shell.wait)
            stack.callback(shell.kill)
        yield


def _close(*pipes: int) -> None:
    for pipe in _pipes.intersection(pipes):
        _pipes.discard(pipe)
        os.close(pipe)


os.register_at_fork(after_in_child=lambda: _close(*_pipes))
