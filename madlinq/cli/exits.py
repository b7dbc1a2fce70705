"""How a command ends: a status, and for a failure one line that names the cause."""

from __future__ import annotations

import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import NoReturn

import typer

from madlinq.dashboard.text import printable

FAILED, BAD_INPUT, INTERRUPTED, TERMINATED = 1, 2, 130, 143


def _say(message: str) -> None:
    typer.echo(f"madlinq: {printable(message)}", err=True)


def leave(status: int, message: str) -> NoReturn:
    _say(message)
    raise typer.Exit(status)


class _Terminated(KeyboardInterrupt):
    """Cleans up as Ctrl-C does."""


def _terminate(*_: object) -> NoReturn:
    raise _Terminated


@contextmanager
def reported() -> Iterator[None]:
    """Turn whatever goes wrong into an exit status, and each warning into one line."""
    main = threading.current_thread() is threading.main_thread()
    previous = signal.signal(signal.SIGTERM, _terminate) if main else None
    try:
        with warnings.catch_warnings():
            warn = cache(lambda text: _say(f"warning: {text.removeprefix('madlinq ')}"))
            # Once each, since every partition of a table may give the same one.
            warnings.showwarning = lambda message, *_, **__: warn(str(message))
            yield
    except (typer.Exit, BrokenPipeError):
        raise
    except _Terminated:
        leave(TERMINATED, "terminated")
    except KeyboardInterrupt:
        leave(INTERRUPTED, "interrupted")
    except ValueError as error:  # Shapes, files and LinAlgError: running it again will not help.
        leave(BAD_INPUT, str(error))
    except (OSError, RuntimeError, MemoryError) as error:
        plain = isinstance(error, OSError) and error.filename is None and error.strerror
        leave(FAILED, str(plain or error) or type(error).__name__)
    except Exception as error:
        leave(FAILED, f"{type(error).__name__}: {error}")
    finally:
        if previous is not None:
            signal.signal(signal.SIGTERM, previous)
