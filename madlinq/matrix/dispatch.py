"""What becomes of a NumPy function that is given a Matrix: it is lazy, refused, or gathers."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import numpy as np

from madlinq.matrix import gather_warning

MIRRORED = ("numpy", "numpy.linalg")
"""The modules of NumPy that have a namesake under ``madlinq``."""

IN_PLACE = ("copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask")
"""Functions that must not fall back, for they would write to a gathered copy."""

THIRD_AXIS = {
    "atleast_3d": "np.atleast_2d",
    "dsplit": "np.hsplit or np.vsplit",
    "dstack": "np.hstack or np.vstack, or a list of matrices",
}
"""Functions that always have a third axis, and the two-dimensional way."""


def counterpart(function: Callable[..., Any]) -> Callable[..., Any] | None:
    """The function of the same module and name under ``madlinq``, if there is one."""
    if function.__module__ not in MIRRORED:
        return None
    module = importlib.import_module(f"madlinq.{function.__module__}")
    found = getattr(module, function.__name__, None)
    return found if callable(found) else None


def array_function(
    kind: type,
    function: Callable[..., Any],
    types: Collection[type],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    """``__array_function__`` for the class ``kind``.

    A counterpart raises ``NotImplementedError`` for arguments that it has no lazy way with. The
    matrices are then gathered, as for a function that has none.
    """
    if not all(issubclass(each, kind | np.ndarray) for each in types):
        return NotImplemented
    name = function.__name__
    if ours := counterpart(function):
        with suppress(NotImplementedError):
            return ours(*args, **kwargs)
    if name in THIRD_AXIS:
        raise third_axis(name, THIRD_AXIS[name])
    if name in IN_PLACE and isinstance(next(iter((*args, *kwargs.values()))), kind):
        raise TypeError(f"np.{name} cannot write these values into a Matrix")

    def mapped(x: Any, convert: Callable[[Any], Any]) -> Any:
        if type(x) in (list, tuple):
            return type(x)(mapped(each, convert) for each in x)
        return convert(x) if isinstance(x, kind) else x

    given, matrices = (args, tuple(kwargs.values())), list[Any]()
    mapped(given, matrices.append)
    with gather_warning.falling_back(function, matrices):
        args, values = mapped(given, np.asarray)
    numpys = getattr(function, "_implementation", function)
    return numpys(*args, **dict(zip(kwargs, values, strict=True)))


def array_ufunc(
    ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """A ufunc's method, or a call with keywords."""
    ours = getattr(importlib.import_module("madlinq.numpy.ufuncs"), method.strip("_"), None)
    return ours(ufunc, *inputs, **kwargs) if ours else NotImplemented


def third_axis(name: str, instead: str) -> ValueError:
    """The error for a call whose result would have more than two dimensions."""
    return ValueError(f"{name} would need a third axis, which a Matrix cannot have; use {instead}")
