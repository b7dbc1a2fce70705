"""Carrying an exception, with its traceback, to the user's process."""

import traceback
from typing import Any

from msgspec import Struct
from numpy.linalg import LinAlgError

from madlinq.errors import FaultDetected, JobFailed
from madlinq.net.messages import Failure
from madlinq.net.wire import Opaque


class RemoteTraceback(Exception):
    """Shown as the cause of an exception that was raised in another process."""


def describe(error: BaseException, where: str = "") -> Failure:
    summary = summarise(error)
    text = "".join(traceback.format_exception(error)) if error.__traceback__ else ""
    # SystemExit from a user's function must fail its job, not end the user's program.
    failure = Failure(summary, text, where, _seal(error) if isinstance(error, Exception) else None)
    if isinstance(error, LinAlgError | FaultDetected):
        failure.kind = "numerical" if isinstance(error, LinAlgError) else "fault"
    return failure


def summarise(error: BaseException) -> str:
    return f"{type(error).__name__}: {_text(error)}"


def _text(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "<unprintable>"


def _seal(error: Exception) -> Opaque | None:
    """Pickle an exception as faithfully as it allows; many cannot be rebuilt from their args."""
    kind = type(error)
    text = _text(error)
    for form in (error, _Bare(kind, error.args, vars(error)), _Bare(kind, (text,), {})):
        try:
            sealed = Opaque(form).seal()
            if _text(Opaque.from_sealed(sealed).open()) == text:
                return Opaque.from_sealed(sealed)
        except Exception:
            continue
    return None


class _Bare(Struct):
    """Unpickles as an exception whose constructor has not run."""

    kind: type[Exception]
    args: tuple[Any, ...]
    attributes: dict[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return _build, (self.kind, self.args), self.attributes


def _build(kind: type[Exception], args: tuple[Any, ...]) -> Exception:
    return kind.__new__(kind, *args)


def revive(failure: Failure) -> Exception:
    """The original exception or, where this process cannot rebuild it, a ``JobFailed``."""
    try:
        error = Opaque.from_sealed(failure.error.seal()).open() if failure.error else None
    except Exception:
        error = None
    if not isinstance(error, Exception):
        error = JobFailed(failure.summary)
    if failure.where:
        error.add_note(f"Raised in {failure.where}.")
    if failure.traceback:
        error.__cause__ = RemoteTraceback("\n" + failure.traceback.rstrip())
    return error
