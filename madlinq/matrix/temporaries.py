"""Refusing to write to a temporary copy, as ``A[0][1] = x``, ``A[0].sort()`` or ``out=A[0]`` would.

A matrix is temporary if it has no more references than the call itself makes. How many those are
depends on the versions of Python and NumPy, so they are counted once, in calls on a stand-in.
"""

from __future__ import annotations

import dis
import inspect
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, wraps
from typing import Any, TypeVar, cast

import numpy as np

from madlinq.matrix.dispatch import IN_PLACE

F = TypeVar("F", bound=Callable[..., Any])

VIEWS = frozenset(
    {"atleast_1d", "atleast_2d", "diagonal", "expand_dims", "flip", "fliplr", "flipud", "imag"}
    | {"array_split", "hsplit", "split", "unstack", "vsplit", "matrix_transpose", "moveaxis"}
    | {"ravel", "real", "reshape", "rollaxis", "rot90", "squeeze", "swapaxes", "transpose"}
)
"""The functions that give views in NumPy."""

_of_temporary: dict[tuple[object, bool], int] = {}


def _guard(targets: Callable[..., Iterable[Any]]) -> Callable[[F], F]:
    """For methods that write to ``targets(method, *args, **kwargs)``."""

    def decorate(method: F) -> F:
        @wraps(method)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            for target in targets(method, *args, **kwargs):
                # With out=(x,) the caller refers to the tuple, where with out=x it would to x.
                count = sys.getrefcount(target)
                count += sys.getrefcount(kwargs["out"]) if targets is _of_ufunc else 0
                if isinstance(target, _Counted):
                    _of_temporary[targets, target is args[0]] = count
                elif count <= _of_temporary.get((targets, target is args[0]), 0):
                    _require_named(target)
            return method(*args, **kwargs)

        return cast(F, guarded)

    return decorate


def iterated() -> ValueError:
    return ValueError(
        "this would not change the matrix, because iterating gives copies of its rows; write "
        "A[i] /= 2, or A /= 2 for all of them, or row = row / 2 for a new row"
    )


def lost() -> ValueError:
    return ValueError(
        "this would not change the matrix, because it writes to a temporary copy; assign to the "
        "matrix itself: A[i, j] = x, not A[i][j] = x or A.T[j, i] = x; A[0] = np.sort(A[0]), not "
        "A[0].sort(); and A[0] = np.exp(x), not np.exp(x, out=A[0])"
    )


def _require_named(target: object) -> None:
    """Since Python 3.14, loading a local variable need not count as a reference."""
    caller = sys._getframe(1).f_back
    if caller and not any(value is target for value in caller.f_locals.values()):
        raise lost()


def _views(*matrices: Any) -> list[Any]:
    """Any other temporary is a fair ``out``, since the call gives it back."""
    return [A for A in matrices if getattr(A, "_is_view", False)]


def _of_method(method: Any, self: Any, /, *args: Any, **kwargs: Any) -> list[Any]:
    return [self]


def _of_item(method: Any, self: Any, key: Any, value: Any) -> list[Any]:
    """Only the statement was counted. A call of ``__setitem__`` makes fewer references."""
    caller = sys._getframe(1).f_back
    running = caller and dis.opname[caller.f_code.co_code[caller.f_lasti]]
    return [self] if running in ("STORE_SUBSCR", "STORE_SLICE") else []


def _of_out(method: Any, /, *args: Any, **kwargs: Any) -> list[Any]:
    """The method has the parameters of NumPy's function of its name."""
    return _views(with_named_out(getattr(np, method.__name__, method), args, kwargs)[1].get("out"))


def _of_ufunc(method: Any, /, *args: Any, out: tuple[Any, ...] = (), **kwargs: Any) -> list[Any]:
    return _views(*out)


def _of_function(_: Any, self: Any, function: Any, types: Any, args: Any, kwargs: Any) -> list[Any]:
    if function.__name__ in IN_PLACE:
        return _views(*args[:1])
    return _views(with_named_out(function, args, kwargs)[1].get("out"))


writes_self, writes_item, writes_out = _guard(_of_method), _guard(_of_item), _guard(_of_out)
ufunc_writes, function_writes = _guard(_of_ufunc), _guard(_of_function)


def with_named_out(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The same call, with ``out`` and what follows it given by name."""
    names = _positional(function)
    at = names.index("out") if "out" in names else len(args)
    return args[:at], dict(zip(names[at:], args[at:], strict=False)) | kwargs


@cache
def _positional(function: Any) -> list[str]:
    with suppress(ValueError):  # Before NumPy 2.4, its functions in C have no signature.
        parameters = inspect.signature(function).parameters.values()
        return [each.name for each in parameters if each.kind < each.VAR_POSITIONAL]
    return ["", "", "out"] if function in (np.dot, np.concatenate) else []


def _nothing(*args: Any, **kwargs: Any) -> None:
    pass


class _Counted:
    _is_view = True
    sort, __setitem__, clip = writes_self(_nothing), writes_item(_nothing), writes_out(_nothing)
    __array_ufunc__, __array_function__ = ufunc_writes(_nothing), function_writes(_nothing)


def _count(new: Any) -> None:
    """Of the operands of one class, NumPy calls the first. That may be the target, or not."""
    new().sort()
    new()[0] = 0
    new().clip(out=new())
    np.exp(0, out=new())
    np.exp(new(), out=new())
    np.round(0, out=new())
    np.round(new(), out=new())


_count(_Counted)
