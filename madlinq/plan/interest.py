"""Which matrices of a plan the program can still ask for, as Python's reference counts tell.

A matrix that the program holds has an interest in its expression, and that has one in each of its
inputs. An expression that is cached lets go of its inputs, so the interest in those may end.
"""

from __future__ import annotations

from collections.abc import Iterable
from weakref import WeakValueDictionary

from madlinq.plan.stage import Expr, is_persisted

Name = tuple[int, int]
"""An expression whatever its view: (stage id, output)."""


class Interest:
    __slots__ = ("__weakref__", "cached", "inputs", "readers")

    def __init__(self) -> None:
        self.inputs: tuple[Interest, ...] = ()
        self.readers = 0
        """How often it is among the inputs of others."""
        self.cached = False

    def read(self, inputs: Iterable[Interest]) -> None:
        """Have these inputs in place of those that it had."""
        old, self.inputs = self.inputs, tuple(inputs)
        for interest in self.inputs:
            interest.readers += 1
        for interest in old:
            interest.readers -= 1

    def __del__(self) -> None:
        for interest in self.inputs:
            interest.readers -= 1


interests: WeakValueDictionary[Name, Interest] = WeakValueDictionary()


def name_of(expr: Expr) -> Name:
    return expr.stage.id, expr.output


def interests_in(exprs: Iterable[Expr]) -> list[Interest]:
    """Of those that are not persisted. The walk uses no recursion, for chains may be very long."""
    unread: list[tuple[Interest, Expr]] = []

    def each(exprs: Iterable[Expr]) -> list[Interest]:
        found = []
        for expr in exprs:
            if not is_persisted(expr.stage):
                if (interest := interests.get(name := name_of(expr))) is None:
                    interest = interests[name] = Interest()
                    unread.append((interest, expr))
                found.append(interest)
        return found

    asked = each(exprs)
    while unread:
        interest, expr = unread.pop()
        interest.read(each(expr.stage.inputs))
    return asked
