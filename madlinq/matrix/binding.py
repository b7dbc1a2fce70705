"""Fixing what a user's function means at the call, for it runs later.

Python looks globals and closure variables up when a function runs, so ``for lr in rates: X =
step(X)`` would use the last rate throughout. A copy of the function keeps the objects that those
names have now. The objects themselves are shared, not copied.
"""

from __future__ import annotations

import builtins
import dis
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial, reduce
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple, Self

import numpy as np

from madlinq.ops import blocks
from madlinq.plan.identity import token

_LIBRARIES = ("madlinq", "numpy", "scipy")
_SCALARS = (type(None), int, float, complex, str, bytes, np.generic)
_UNBOUND: Any = object()


class Decorated:
    """What a decorator makes of a user's functions, which can be made again from their copies."""

    def _parts(self) -> Iterable[Any]:
        raise NotImplementedError

    def _remade(self, copy: Callable[[Any], Any]) -> Self:
        raise NotImplementedError


class Binding:
    """``value`` is ``root``, with copies in place of the user's functions that it leads to."""

    def __init__(self, root: Any, guard: Callable[[Any], Any] = lambda value: value) -> None:
        """``guard`` is applied to each object that is not code."""
        self._guard = guard
        self._reads: list[tuple[Callable[[], Any], Any]] = []
        found = self._explore(root)
        self._assigned = {name for f in found for name in _names(f.__code__).assigned_globals}
        self._live = {
            id(cell)
            for f in found
            for name, cell in zip(f.__code__.co_freevars, f.__closure__ or (), strict=True)
            if name in _names(f.__code__).assigned_cells
        }
        # Empty first and filled afterwards, because functions may refer to each other.
        shells = {f: self._shell(f) for f in _worth_copying(found)}
        self._copies: dict[Any, Any] = dict(shells)
        for function, shell in shells.items():
            self._fill(function, shell)
        self.value = self._copy(root)

    def holds(self) -> bool:
        """Whether no name has been bound anew since. This is much cheaper than binding again."""
        for read, then in self._reads:
            now = read()
            # Pickle does not keep the identity of numbers, and a trace must be the same after it.
            if now is not then and not (isinstance(now, _SCALARS) and token(now) == token(then)):
                return False
        return True

    def _explore(self, root: Any) -> dict[FunctionType, list[Any]]:
        """The functions to consider, each with the objects that its names stand for."""
        found: dict[FunctionType, list[Any]] = {}
        pending = [(function, _home(function)) for function in _functions(root)]
        while pending:
            function, home = pending.pop()
            if function in found or _home(function).partition(".")[0] in _LIBRARIES:
                continue
            if _home(function) != home and _importable(function):
                continue
            reads: list[Callable[[], Any]] = [
                *(partial(_global, function, name) for name in _names(function.__code__).globals),
                *(partial(_contents, cell) for cell in function.__closure__ or ()),
            ]
            found[function] = values = [read() for read in reads]
            self._reads.extend(zip(reads, values, strict=True))
            pending.extend((f, _home(function)) for value in values for f in _functions(value))
        return found

    def _shell(self, function: FunctionType) -> FunctionType:
        # Whoever assigns a global, and whoever reads it, must go on sharing one namespace.
        names = _names(function.__code__)
        shared = not self._assigned.isdisjoint(names.globals | names.assigned_globals)
        cells = tuple(
            cell if id(cell) in self._live or _contents(cell) is _UNBOUND else CellType()
            for cell in function.__closure__ or ()
        )
        scope = function.__globals__ if shared else _Scope(function.__globals__)
        shell = FunctionType(function.__code__, scope, None, function.__defaults__, cells)
        for name in ("__module__", "__name__", "__qualname__", "__doc__", "__kwdefaults__"):
            setattr(shell, name, getattr(function, name))
        shell.__annotations__, shell.__dict__ = function.__annotations__, function.__dict__
        return shell

    def _fill(self, function: FunctionType, shell: FunctionType) -> None:
        for old, new in zip(function.__closure__ or (), shell.__closure__ or (), strict=True):
            if new is not old:
                new.cell_contents = self._copy(old.cell_contents)
        if shell.__globals__ is not function.__globals__:
            for name in _names(function.__code__).globals:
                if (value := _global(function, name)) is not _UNBOUND:
                    shell.__globals__[name] = self._copy(value)

    def _copy(self, value: Any) -> Any:
        if not isinstance(value, FunctionType | Decorated | partial):
            return self._guard(value)
        if value not in self._copies and any(f in self._copies for f in _functions(value)):
            if isinstance(value, Decorated):
                self._copies[value] = value._remade(self._copy)
            elif isinstance(value, partial):
                self._copies[value] = partial(self._copy(value.func), *value.args, **value.keywords)
        return self._copies.get(value, value)


def bound(value: Any) -> Any:
    """A function as it stands now; anything else as it is."""
    return Binding(value).value if isinstance(value, FunctionType | Decorated | partial) else value


class _Scope(dict[str, Any]):
    """The globals of a copy. A name that was not bound yet is looked up in the module."""

    def __init__(self, module: dict[str, Any]) -> None:
        special = ("__name__", "__package__", "__file__", "__builtins__")
        super().__init__({name: module[name] for name in special if name in module})
        self._module = module

    def __missing__(self, name: str) -> Any:
        return self._module[name]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in self._module


class _Names(NamedTuple):
    globals: frozenset[str]
    assigned_globals: frozenset[str]
    assigned_cells: frozenset[str]


def instructions(code: CodeType) -> Iterator[tuple[CodeType, dis.Instruction]]:
    """Those of the code, and of the functions and comprehensions inside it."""
    yield from ((code, instruction) for instruction in dis.get_instructions(code))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


@lru_cache(maxsize=1024)
def _names(code: CodeType) -> _Names:
    listed = [instruction for _, instruction in instructions(code)]

    def of(*actions: str) -> frozenset[str]:
        return frozenset(each.argval for each in listed if each.opname in actions)

    return _Names(
        of("LOAD_GLOBAL"), of("STORE_GLOBAL", "DELETE_GLOBAL"), of("STORE_DEREF", "DELETE_DEREF")
    )


def _global(function: FunctionType, name: str) -> Any:
    scope = function.__globals__
    return scope[name] if name in scope else vars(builtins).get(name, _UNBOUND)


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _UNBOUND


def _functions(value: Any) -> list[FunctionType]:
    if isinstance(value, Decorated):
        return [function for part in value._parts() for function in _functions(part)]
    if isinstance(value, partial):
        return _functions(value.func)
    return [value] if isinstance(value, FunctionType) else []


def _home(function: FunctionType) -> str:
    return str(function.__globals__.get("__name__"))


def _importable(function: FunctionType) -> bool:
    """Whether pickle would send just the function's name."""
    module = None if function.__module__ == "__main__" else sys.modules.get(function.__module__)
    path = function.__qualname__.split(".")
    found: object = reduce(lambda owner, name: getattr(owner, name, None), path, module)
    return found is function


def _worth_copying(found: dict[FunctionType, list[Any]]) -> set[FunctionType]:
    """A copy travels by value, so an importable function is left alone unless it reads data."""
    chosen = {
        function
        for function, values in found.items()
        if not _importable(function)
        or any(isinstance(x, (np.ndarray, *_SCALARS)) or blocks.is_sparse(x) for x in values)
    }
    while callers := {
        function
        for function in found.keys() - chosen
        if any(f in chosen for value in found[function] for f in _functions(value))
    }:
        chosen |= callers
    return chosen
