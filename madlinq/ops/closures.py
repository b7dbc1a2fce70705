"""Fixing what a function means at the call, for it runs later.

It is copied by pickle, with the globals, closure variables and classes that it reaches. cloudpickle
alone would not do: it leaves importable functions as they are, and patches a class in place.
"""

from __future__ import annotations

import copy as copying
import gc
import io
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import is_dataclass
from enum import EnumType
from functools import lru_cache, partial
from operator import is_
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, cast

import cloudpickle
import numpy as np

from madlinq.ops.operators import Operators
from madlinq.ops.shareable import (
    METHODS,
    SCALARS,
    ModuleScope,
    importable,
    instructions,
    is_installed,
    is_shared,
    is_stream,
    members_of,
)
from madlinq.plan.symbols import Symbol
from madlinq.plan.tokenize import Tokenized, token
from madlinq.plan.tracer import current

_HOLDERS = (list, tuple, set, frozenset, dict, CellType, MethodType, partial, SimpleNamespace)
_FIELDS = (
    *("__module__", "__name__", "__qualname__", "__doc__"),
    *("__defaults__", "__kwdefaults__", "__dict__"),
)
_FROZEN_BYTES = 1 << 20
"""The copy of a larger array is read-only, as in joblib, so that later copies can share it."""


class Binding:
    """``value`` is a copy of ``root``."""

    def __init__(self, root: Any) -> None:
        for careful in (False, True):
            with suppress(Exception):  # An object's own methods may raise anything.
                # The classes that a program sees were copied when it was called.
                self._copier = _Copier(root, careful, classes=current.get(None) is None)
                if not self._copier.splits_a_class():
                    break
        else:
            self._copier = _Copier(root, careful=True, classes=False)
        self.value, self._then = self._copier.copy, self._copier.contents()

    def holds(self) -> bool:
        """Whether a new copy would be the same. This is much cheaper than making one."""
        now, then = self._copier.contents(), self._then
        return (
            len(now) == len(then)
            and (all(map(is_, now, then)) or all(map(_alike, now, then)))
            and all(array.tobytes("A") == data for array, data in self._copier.arrays)
        )


def _alike(a: Any, b: Any) -> bool:
    # Pickle does not keep the identity of numbers, and a trace must be the same after it.
    return a is b or (isinstance(a, SCALARS) and token(a) == token(b))


class _Copier(cloudpickle.Pickler):  # type: ignore[misc]
    """If ``careful``, it tries each object first, and shares whole those that hold a lock, say."""

    def __init__(self, root: Any, careful: bool, classes: bool) -> None:
        super().__init__(stream := io.BytesIO())
        self._careful, self._classes = careful, classes
        self._scopes: dict[int, ModuleScope] = {}
        self._seen: dict[int, Any] = {}
        self._ready: dict[int, Any] = {}
        """What takes an object's place without being pickled."""
        self._names: list[tuple[dict[str, Any], str]] = []
        self.arrays: list[tuple[Any, bytes]] = []
        self.dump(root)
        loader = _Loader(io.BytesIO(stream.getvalue()))
        loader.ready = self._ready
        self.copy = loader.load()
        self._copied = [x for key, x in self._seen.items() if key not in self._ready]
        self._copied += [vars(x) for x in self._copied if hasattr(x, "__dict__")]

    def contents(self) -> list[Any]:
        """The objects that the names and the originals hold now."""
        return [scope.get(name) for scope, name in self._names] + gc.get_referents(*self._copied)

    def splits_a_class(self) -> bool:
        """Whether something that is shared may meet the copy of a class, and not recognise it."""
        copied = {x for x in self._copied if isinstance(x, type)}
        return bool(copied) and any(
            copied.intersection(x.__mro__) if isinstance(x, type) else not is_installed(x)
            for x in self._ready.values()
            if not isinstance(x, ModuleType | Tokenized)
        )

    def persistent_id(self, value: Any) -> int | None:
        if isinstance(value, SCALARS):
            return None
        if (key := id(value)) not in self._seen:
            self._seen[key] = value
            if type(value) in (np.ndarray, np.memmap) and value.dtype.kind in "biufc":
                self._ready[key] = self._array(value)
            elif isinstance(value, Operators) and not isinstance(value, Symbol):
                self._ready[key] = copying.copy(value)  # A matrix, whose plan never changes.
            elif is_shared(value) or not self._copies(value):
                self._ready[key] = value
        return key if key in self._ready else None

    def _array(self, array: Any) -> Any:
        large, owner = array.nbytes > _FROZEN_BYTES, array
        while isinstance(owner, np.ndarray):
            owner = owner.base
        if large and isinstance(owner, bytes) and not array.flags.writeable:
            return array
        data = array.tobytes("A")
        self.arrays.append((array, data))
        copy = np.ndarray(array.shape, array.dtype, data, order="F" if array.flags.fnc else "C")
        return copy if large else copy.copy("K")

    def _copies(self, value: Any) -> bool:
        if isinstance(value, type) and not self._classes:
            return False
        if isinstance(value, type | FunctionType):
            # The original can go to the nodes by name, but a copy goes with all that it reads.
            return not importable(value) or _travels(value)
        if not self._careful or type(value) in _HOLDERS or is_dataclass(value):
            return True
        return isinstance(value, (Tokenized, *METHODS)) or _succeeds(_Copier, value, False, False)

    def reducer_override(self, value: Any) -> Any:
        # Cells, classes and functions are filled afterwards, as they may refer to each other.
        if isinstance(value, MethodType):
            return MethodType, (value.__func__, value.__self__)
        if isinstance(value, CellType):
            contents = [(value, "cell_contents", x) for x in gc.get_referents(value)]
            return CellType, (), contents, None, None, _fill
        if isinstance(value, EnumType):
            values = {x.name: x.value for x in cast("Any", value)}
            methods = [(value, *x) for x in members_of(value)[1].items()]
            return _enum, (value.__name__, value.__bases__, values), methods, None, None, _fill
        if isinstance(value, type):
            special, members = members_of(value)
            self._seen[id(special)] = self._ready[id(special)] = special
            made = (value.__name__, value.__bases__, special)
            return type(value), made, [(value, *x) for x in members.items()], None, None, _fill
        if not isinstance(value, FunctionType):
            return NotImplemented
        entries = [(value, field, getattr(value, field)) for field in _FIELDS]
        entries += self._read(value.__globals__, *_names(value.__code__))
        code = (value.__code__, self._scope(value.__globals__), value.__closure__)
        return _function, code, entries, None, None, _fill

    def _scope(self, module: dict[str, Any]) -> ModuleScope:
        special = ("__name__", "__package__", "__file__")
        scope = ModuleScope(**{name: module[name] for name in special if name in module})
        return self._scopes.setdefault(id(module), scope)

    def _read(
        self, module: dict[str, Any], names: frozenset[str], attributes: frozenset[str]
    ) -> Iterator[tuple[Any, str, Any]]:
        """What to enter in a module's scope, and in those of the modules that it leads to."""
        for name in sorted(names.intersection(module)):
            self._names.append((module, name))
            value = module[name]
            if isinstance(value, ModuleScope | ModuleType) and not is_installed(value):
                owner, inside = value, vars(value)
                value = self._scope(inside)
                vars(value)["__wrapped__"] = owner
                wanted = frozenset(x for x in attributes - {name} if _pickles(inside.get(x)))
                yield from self._read(inside, wanted, wanted)
            yield self._scope(module), name, value


class _Loader(pickle.Unpickler):
    ready: dict[int, Any]

    def persistent_load(self, key: int) -> Any:
        return self.ready[key]


def _function(code: CodeType, scope: ModuleScope, cells: Any) -> FunctionType:
    vars(scope).setdefault("__builtins__", sys.modules["builtins"])
    return FunctionType(code, vars(scope), closure=cells)


def _enum(name: str, bases: tuple[type, ...], values: dict[str, Any]) -> type:
    body = EnumType.__prepare__(name, bases)
    body.update({"__module__": "__main__"} | values)
    return EnumType(name, bases, body)


def _fill(_: Any, entries: list[tuple[Any, str, Any]]) -> None:
    for owner, name, value in entries:
        setattr(owner, name, value)


def _travels(value: Any) -> bool:
    """Whether all that a function or a class reads can be sent with a copy of it."""
    if isinstance(value, type):
        return all(map(_travels, members_of(value)[1].values()))
    value = value.fget if isinstance(value, property) else getattr(value, "__func__", value)
    if not isinstance(value, FunctionType):
        return _pickles(value)
    return all(_pickles(value.__globals__.get(name)) for name in _names(value.__code__)[0])


def _pickles(value: Any) -> bool:
    dump = partial(cloudpickle.dumps, buffer_callback=lambda _: None)  # Arrays are not read.
    return isinstance(value, SCALARS) or (not is_stream(value) and _succeeds(dump, value))


def _succeeds(attempt: Any, *args: Any) -> bool:
    with suppress(Exception):
        attempt(*args)
        return True
    return False


@lru_cache(maxsize=1024)
def _names(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals and the attributes that it reads."""
    listed = [x for _, x in instructions(code)]
    return (
        frozenset(x.argval for x in listed if x.opname in ("LOAD_GLOBAL", "LOAD_NAME")),
        frozenset(x.argval for x in listed if x.opname in ("LOAD_ATTR", "LOAD_METHOD")),
    )
