"""Choosing, clipping, rounding and comparing, entry by entry."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from madlinq.matrix import Matrix
from madlinq.numpy.arguments import no_out, operand
from madlinq.numpy.mapping import entrywise, scalar_or_matrix
from madlinq.ops import Dense, picking


def _unary(function: Callable[..., Any]) -> Callable[..., Matrix]:
    def mapped(x: Any, out: None = None) -> Matrix:
        no_out(out)
        return entrywise(function, x)

    return mapped


fix, i0, sinc = _unary(np.trunc), _unary(np.i0), _unary(np.sinc)
iscomplex, isreal = _unary(np.iscomplex), _unary(np.isreal)
isneginf, isposinf = _unary(np.isneginf), _unary(np.isposinf)


def real(val: Any) -> Matrix:
    return operand(val).real


def imag(val: Any) -> Matrix:
    return operand(val).imag


def angle(z: Any, deg: bool = False) -> Matrix:
    return entrywise(np.angle, z, deg=deg)


def real_if_close(a: Any, tol: float = 100) -> Matrix:
    """The entries decide the dtype, so this runs a job."""
    A = operand(a)
    if A.dtype.kind != "c":
        return A
    return A.real if (abs(A.imag) < (tol * np.finfo(A.dtype).eps if tol > 1 else tol)).all() else A


def astype(x: Any, dtype: DTypeLike, /, *, copy: bool = True, device: Any = None) -> Matrix:
    return operand(x).astype(dtype).copy()


def round(a: Any, decimals: int = 0, out: None = None) -> Matrix:
    no_out(out)
    return entrywise(np.round, a, decimals=decimals)


around = round


def clip(a: Any, a_min: Any = None, a_max: Any = None, out: None = None, **options: Any) -> Matrix:
    no_out(out)
    low, high = options.pop("min", a_min), options.pop("max", a_max)
    if "where" in options:
        raise NotImplementedError("clip of a Matrix takes no where=")
    bounds = [x for x in (low, high) if x is not None]
    return entrywise(_clip, a, *bounds, low=low is not None, high=high is not None, **options)


def _clip(x: Dense, *bounds: Any, low: bool, high: bool, out: Any = None, **options: Any) -> Any:
    return np.clip(x, bounds[0] if low else None, bounds[-1] if high else None, out, **options)


def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Matrix:
    if not copy:
        raise TypeError("nan_to_num cannot write into a Matrix; write A = np.nan_to_num(A)")
    A = operand(x)
    if A.dtype.kind not in "fc":
        return A.copy()
    most = np.finfo(A.dtype).max
    ends = most if posinf is None else posinf, -most if neginf is None else neginf
    return entrywise(_nan_to_num, A, nan, *ends)


def _nan_to_num(x: Dense, nan: Any, posinf: Any, neginf: Any, *, out: Any = None) -> Any:
    if np.isfinite(x).all():
        return np.positive(x, out=out)
    return np.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf)


def where(condition: Any, /, *choices: Any) -> Any:
    if not choices:
        return np.nonzero(condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    return entrywise(picking.where, condition, *choices)


def _common(values: Sequence[Any]) -> list[Any]:
    """Scalars and matrices, in the dtype that they would have together."""
    values = [scalar_or_matrix(x) for x in values]
    dtype = np.result_type(*(x.dtype if isinstance(x, Matrix) else x for x in values))
    if dtype == np.float16:  # No sparse matrix has it.
        values = [x.toarray() if isinstance(x, Matrix) else x for x in values]
    return [x.astype(dtype) if isinstance(x, Matrix) else np.array(x).astype(dtype) for x in values]


def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Matrix:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("select needs as many choices as conditions, and at least one")
    *choices, result = _common([*choicelist, default])
    for condition, choice in zip(map(operand, condlist[::-1]), choices[::-1], strict=True):
        if condition.dtype != bool:
            raise TypeError(f"the conditions of select are boolean, not {condition.dtype}")
        result = where(condition, choice, result)
    return operand(result)


def choose(a: Any, choices: Sequence[Any], out: None = None, mode: Any = "raise") -> Matrix:
    no_out(out)
    options = _common(list(choices))
    index = entrywise(np.choose, a, choices=range(len(options)), mode=mode)
    return select([index == k for k in range(len(options))], options, options[0])


def piecewise(x: Any, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Matrix:
    """Each function is given the whole of ``x``, so it must work entry by entry."""
    A = operand(x)
    lone = not np.iterable(condlist) or (A.ndim and not np.ndim(next(iter(condlist))))
    conditions = [operand(each).astype(bool) for each in ([condlist] if lone else condlist)]
    if any(each.shape != A.shape for each in conditions):  # NumPy indexes with them.
        raise NotImplementedError(f"each condition of piecewise must have shape {A.shape}")
    if len(funclist) - len(conditions) not in (0, 1):
        count = len(conditions)
        raise ValueError(f"with {count} conditions, give {count} or {count + 1} functions")
    pieces = [operand(f(A, *args, **kw) if callable(f) else f).astype(A.dtype) for f in funclist]
    rest = pieces.pop() if len(pieces) > len(conditions) else A.dtype.type(0)
    return select(conditions[::-1], pieces[::-1], rest)


def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Matrix:
    """The table of ``xp`` and ``fp`` comes to the client, and goes with the plan."""
    given = {"xp": xp, "fp": fp, "left": left, "right": right, "period": period}
    table = {name: np.array(each)[()] for name, each in given.items() if each is not None}
    return entrywise(np.interp, x, **table)


def digitize(x: Any, bins: Any, right: bool = False) -> Matrix:
    return entrywise(np.digitize, x, bins=np.array(bins), right=right)


def polyval(p: Any, x: Any) -> Matrix:
    if isinstance(x, np.poly1d):
        raise NotImplementedError("polyval of a Matrix does not compose polynomials")
    if np.ndim(p) > 1:  # Each row of coefficients is broadcast against x.
        X = operand(x).toarray()
        return reduce(lambda y, row: y * X + row, operand(p), operand(np.zeros_like(X)))
    return entrywise(_polyval, x, p=np.array(p))


def _polyval(x: Dense, p: Dense) -> Any:
    return np.polyval(p, x)


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Matrix:
    return entrywise(_close, a, b, rtol, atol, equal_nan=equal_nan)


def _close(a: Any, b: Any, rtol: Any, atol: Any, equal_nan: bool) -> Any:
    """Beside a finite number, NumPy's passes for infinities and NaNs would change nothing."""
    plain = all(type(x) in (int, float) and abs(x) < 1e15 for x in (b, rtol, atol))
    if not (plain and a.dtype.char in "fd" and min(rtol, atol) >= 0):
        return np.isclose(a, b, rtol, atol, equal_nan)
    distance = a - float(b)
    return np.abs(distance, out=distance) <= atol + rtol * abs(float(b))


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Matrix:
    # Asking where they differ keeps sparse operands sparse.
    return ~entrywise(_far, a, b, rtol, atol, equal_nan=equal_nan).any()


def _far(a: Dense, b: Dense, rtol: Any, atol: Any, equal_nan: bool) -> Any:
    return ~_close(a, b, rtol, atol, equal_nan)


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Matrix:
    A, B = operand(a1), operand(a2)
    if A.shape != B.shape:
        return operand(np.False_)
    return ~entrywise(_unequal, A, B, equal_nan=equal_nan).any()


def _unequal(a: Dense, b: Dense, equal_nan: bool) -> Any:
    return (a != b) & ((a == a) | (b == b)) if equal_nan else a != b


def array_equiv(a1: Any, a2: Any) -> Matrix:
    A, B = operand(a1), operand(a2)
    if any(m != n and 1 not in (m, n) for m, n in zip(A.shape[::-1], B.shape[::-1], strict=False)):
        return operand(np.False_)
    return ~entrywise(_unequal, A, B, equal_nan=False).any()
