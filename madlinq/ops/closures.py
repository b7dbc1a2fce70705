"""Fixing what a function means at the call, for it runs later.

It is copied by pickle, with the globals, closure variables and classes that it reaches. cloudpickle
alone would not do: it leaves importable functions as they are, and patches a class in place.
"""

from __future__ import annotations

import copy as copying
import dis
import gc
import io
import pickle
import random
import sys
from abc import ABCMeta
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import is_dataclass
from enum import EnumType
from functools import lru_cache, partial, reduce
from inspect import isgetsetdescriptor, ismemberdescriptor, unwrap
from operator import is_
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, cast

import cloudpickle
import numpy as np

from madlinq.ops.operators import Operators
from madlinq.plan.logical import LogicalStage
from madlinq.plan.stage import Stage
from madlinq.plan.symbols import Grid, Symbol
from madlinq.plan.tokenize import IMMUTABLE, Tokenized, token
from madlinq.plan.tracer import current

_PACKAGES = {__name__.partition(".")[0], *sys.stdlib_module_names}
_SCALARS = (type(None), int, float, complex, str, bytes, np.generic)
_FIXED = (*IMMUTABLE, Symbol, Grid, Stage, LogicalStage, ModuleType, CodeType, np.ufunc)
_METHODS = (FunctionType, classmethod, staticmethod, property)
_HOLDERS = (list, tuple, set, frozenset, dict, CellType, MethodType, partial, SimpleNamespace)
_FIELDS = (
    *("__module__", "__name__", "__qualname__", "__doc__"),
    *("__defaults__", "__kwdefaults__", "__dict__"),
)
_FROZEN_BYTES = 1 << 20
"""The copy of a larger array is read-only, as in joblib, so that later copies can share it."""


def bound(*values: Any) -> tuple[Any, ...]:
    """Copies of the values as they stand now, even of functions."""
    # A matrix among them is an operand, whose plan the caller takes now.
    if all(isinstance(x, (*_SCALARS, Operators)) or _is_shared(x) for x in values):
        return values
    pairs = zip(values, Binding(values).value, strict=True)
    return tuple(x if isinstance(x, Operators) else copy for x, copy in pairs)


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
    return a is b or (isinstance(a, _SCALARS) and token(a) == token(b))


class _Copier(cloudpickle.Pickler):  # type: ignore[misc]
    """If ``careful``, it tries each object first, and shares whole those that hold a lock, say."""

    def __init__(self, root: Any, careful: bool, classes: bool) -> None:
        super().__init__(stream := io.BytesIO())
        self._careful, self._classes = careful, classes
        self._scopes: dict[int, _Scope] = {}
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
            copied.intersection(x.__mro__) if isinstance(x, type) else not _is_installed(x)
            for x in self._ready.values()
            if not isinstance(x, ModuleType | Tokenized)
        )

    def persistent_id(self, value: Any) -> int | None:
        if isinstance(value, _SCALARS):
            return None
        if (key := id(value)) not in self._seen:
            self._seen[key] = value
            if type(value) in (np.ndarray, np.memmap) and value.dtype.kind in "biufc":
                self._ready[key] = self._array(value)
            elif isinstance(value, Operators) and not isinstance(value, Symbol):
                self._ready[key] = copying.copy(value)  # A matrix, whose plan never changes.
            elif _is_shared(value) or not self._copies(value):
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
            return not _importable(value) or _travels(value)
        if not self._careful or type(value) in _HOLDERS or is_dataclass(value):
            return True
        return isinstance(value, (Tokenized, *_METHODS)) or _succeeds(_Copier, value, False, False)

    def reducer_override(self, value: Any) -> Any:
        # Cells, classes and functions are filled afterwards, as they may refer to each other.
        if isinstance(value, MethodType):
            return MethodType, (value.__func__, value.__self__)
        if isinstance(value, CellType):
            contents = [(value, "cell_contents", x) for x in gc.get_referents(value)]
            return CellType, (), contents, None, None, _fill
        if isinstance(value, EnumType):
            values = {x.name: x.value for x in cast("Any", value)}
            methods = [(value, *x) for x in _members(value)[1].items()]
            return _enum, (value.__name__, value.__bases__, values), methods, None, None, _fill
        if isinstance(value, type):
            special, members = _members(value)
            self._seen[id(special)] = self._ready[id(special)] = special
            made = (value.__name__, value.__bases__, special)
            return type(value), made, [(value, *x) for x in members.items()], None, None, _fill
        if not isinstance(value, FunctionType):
            return NotImplemented
        entries = [(value, field, getattr(value, field)) for field in _FIELDS]
        entries += self._read(value.__globals__, *_names(value.__code__))
        code = (value.__code__, self._scope(value.__globals__), value.__closure__)
        return _function, code, entries, None, None, _fill

    def _scope(self, module: dict[str, Any]) -> _Scope:
        special = ("__name__", "__package__", "__file__")
        scope = _Scope(**{name: module[name] for name in special if name in module})
        return self._scopes.setdefault(id(module), scope)

    def _read(
        self, module: dict[str, Any], names: frozenset[str], attributes: frozenset[str]
    ) -> Iterator[tuple[Any, str, Any]]:
        """What to enter in a module's scope, and in those of the modules that it leads to."""
        for name in sorted(names.intersection(module)):
            self._names.append((module, name))
            value = module[name]
            if isinstance(value, _Scope | ModuleType) and not _is_installed(value):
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


class _Scope(SimpleNamespace):
    """Some names of a module as they were. The original answers for the rest."""

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("__wrapped__"), name)


def _function(code: CodeType, scope: _Scope, cells: Any) -> FunctionType:
    vars(scope).setdefault("__builtins__", sys.modules["builtins"])
    return FunctionType(code, vars(scope), closure=cells)


def _enum(name: str, bases: tuple[type, ...], values: dict[str, Any]) -> type:
    body = EnumType.__prepare__(name, bases)
    body.update({"__module__": "__main__"} | values)
    return EnumType(name, bases, body)


def _fill(_: Any, entries: list[tuple[Any, str, Any]]) -> None:
    for owner, name, value in entries:
        setattr(owner, name, value)


def _members(kind: type) -> tuple[dict[str, Any], dict[str, Any]]:
    """What makes a class, such as its ``__slots__``; and its methods and values."""
    special: dict[str, Any] = {"__qualname__": kind.__qualname__}
    members: dict[str, Any] = {}
    for name, x in vars(kind).items():
        if isinstance(kind, EnumType) and _is_enums_own(kind, name):
            continue
        if not (name == "_abc_impl" or isgetsetdescriptor(x) or ismemberdescriptor(x)):
            (special if name[:2] == "__" and not isinstance(x, _METHODS) else members)[name] = x
    return special, members


def _is_enums_own(kind: EnumType, name: str) -> bool:
    """Whether ``enum`` put it in the class, which it will do again in a copy."""
    made = name in kind.__members__ or (name[0] == name[-1] == "_" and name != "_missing_")
    written = name[:2] == "__" and not _is_installed(unwrap(vars(kind)[name]))
    return made and not written


def _is_enum_with_methods(kind: type) -> bool:
    """Only methods read globals. cloudpickle cannot send aliases, or what a constructor sets."""
    if type(kind) is not EnumType or len(kind) != len(kind.__members__):
        return False
    own = [x for x in kind.__mro__ if not _is_installed(x)]
    builds = any(name in vars(x) for x in own for name in ("__init__", "__new_member__"))
    return not builds and any(isinstance(x, _METHODS) for k in own for x in _members(k)[1].values())


def _is_shared(value: Any) -> bool:
    """Whether it never changes, or would not act as itself if copied."""
    if isinstance(value, type):
        plain = type(value) in (type, ABCMeta) and not issubclass(value, BaseException)
        return _is_installed(value) or not (plain or _is_enum_with_methods(value))
    if isinstance(value, FunctionType):
        return _is_installed(value) and _importable(value)
    if isinstance(value, Tokenized):
        return value.token is not None
    kind = type(value)
    stateful = hasattr(kind, "__del__") or hasattr(kind, "cache_info") or _is_stream(value)
    return kind is object or stateful or isinstance(value, _FIXED)


def _is_stream(value: Any) -> bool:
    """Copies of a stream would all give the same items."""
    generator = type(value).__module__.startswith("numpy.random.")
    return generator or isinstance(value, Iterator | random.Random)


def _is_installed(value: Any) -> bool:
    """Whether it belongs to a package that every node has: this one, Python's, or one from pip."""
    if isinstance(value, _Scope | ModuleType):
        name, file = value.__name__, vars(value).get("__file__")
    else:
        name = getattr(value, "__module__", type(value).__module__)
        file = getattr(sys.modules.get(name), "__file__", None)
    package = str(name).partition(".")[0]
    return package in _PACKAGES or "-packages/" in str(file)


def _importable(value: Any) -> bool:
    """Whether pickle would send just its name."""
    module = None if value.__module__ == "__main__" else sys.modules.get(value.__module__)
    path = value.__qualname__.split(".")
    return reduce(lambda owner, name: getattr(owner, name, None), path, module) is value


def _travels(value: Any) -> bool:
    """Whether all that a function or a class reads can be sent with a copy of it."""
    if isinstance(value, type):
        return all(map(_travels, _members(value)[1].values()))
    value = value.fget if isinstance(value, property) else getattr(value, "__func__", value)
    if not isinstance(value, FunctionType):
        return _pickles(value)
    return all(_pickles(value.__globals__.get(name)) for name in _names(value.__code__)[0])


def _pickles(value: Any) -> bool:
    dump = partial(cloudpickle.dumps, buffer_callback=lambda _: None)  # Arrays are not read.
    return isinstance(value, _SCALARS) or (not _is_stream(value) and _succeeds(dump, value))


def _succeeds(attempt: Any, *args: Any) -> bool:
    with suppress(Exception):
        attempt(*args)
        return True
    return False


def instructions(code: CodeType) -> Iterator[tuple[CodeType, dis.Instruction]]:
    """Those of the code, and of the functions and comprehensions inside it."""
    yield from ((code, instruction) for instruction in dis.get_instructions(code))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


@lru_cache(maxsize=1024)
def _names(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals and the attributes that it reads."""
    listed = [x for _, x in instructions(code)]
    return (
        frozenset(x.argval for x in listed if x.opname in ("LOAD_GLOBAL", "LOAD_NAME")),
        frozenset(x.argval for x in listed if x.opname in ("LOAD_ATTR", "LOAD_METHOD")),
    )
