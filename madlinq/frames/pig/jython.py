"""Jython is Python 2, where ``/`` and ``round`` give other numbers without any error."""

from __future__ import annotations

import ast
import decimal
from typing import Any


class _Divisor:
    """Stands to the right of ``/`` or ``/=``, so that the left is evaluated as it was."""

    __array_ufunc__ = None

    def __init__(self, value: Any) -> None:
        self._value = value

    def __rtruediv__(self, other: Any) -> Any:
        whole = isinstance(other, int) and isinstance(self._value, int)
        return other // self._value if whole else other / self._value


def _round(number: float, ndigits: int = 0) -> float:
    """Halves go away from zero, and the result is a float."""
    exact = decimal.Decimal(float(number))
    if not exact.is_finite():
        return float(number)
    wide = decimal.Context(prec=1000, rounding=decimal.ROUND_HALF_UP)
    return float(wide.quantize(exact, decimal.Decimal(1).scaleb(-ndigits)))


BUILTINS = {"__divisor__": _Divisor, "round": _round}


def with_classic_division(tree: ast.Module) -> ast.Module:
    futures = (x for x in tree.body if isinstance(x, ast.ImportFrom) and x.module == "__future__")
    if any(alias.name == "division" for each in futures for alias in each.names):
        return tree
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.BinOp | ast.AugAssign) and isinstance(node.op, ast.Div):
            side = "right" if isinstance(node, ast.BinOp) else "value"
            setattr(
                node, side, ast.Call(ast.Name("__divisor__", ast.Load()), [getattr(node, side)], [])
            )
    return ast.fix_missing_locations(tree)
