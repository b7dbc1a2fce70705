"""Fixing what a user's function means at the call, for it runs later.

The function is copied by pickle, with all the globals and closure variables that it reaches. Unlike
a copy for the wire, this one shares what cannot or must not be copied, such as locks and classes.
"""

from __future__ import annotations

import builtins
import dis
import gc
import io
import pickle
import random
import sys
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from functools import lru_cache, partial, reduce
from itertools import pairwise
from operator import is_
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from madlinq.ops import blocks
from madlinq.plan.tokenize import Named, token

_LIBRARIES = {"madlinq", "numpy", "scipy", *sys.stdlib_module_names}
_SCALARS = (type(None), int, float, complex, str, bytes, np.generic)
_HOLDERS = (list, tuple, set, frozenset, dict, CellType, MethodType, partial, SimpleNamespace)
_FROZEN_BYTES = 1 << 20
"""The copy of a larger array is read-only, as in joblib, so that later copies can share it."""


class Decorated:
    """What a decorator makes of a user's function. It is copied along with the function."""

    _function: Any


def bound(value: Any) -> Any:
    """A copy of the value as it stands now, even if it is a function."""
    return value if isinstance(value, _SCALARS) or _is_shared(value) else Binding(value).value


class Binding:
    """``value`` is a copy of ``root``."""

    def __init__(self, root: Any) -> None:
        try:
            self._copier = _Copier(careful=False)
            self.value = self._copier.copy(root)
        except Exception:
            self._copier = _Copier(careful=True)
            self.value = self._copier.copy(root)
        self._then = self._copier.contents()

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


class _Copier(pickle.Pickler):
    """If ``careful``, it tries each object first, and shares whole those that hold a lock, say."""

    def __init__(self, careful: bool) -> None:
        self._stream = io.BytesIO()
        super().__init__(self._stream, pickle.HIGHEST_PROTOCOL)
        self._careful = careful
        self._home: str | None = None
        self._scopes: dict[int, _Scope] = {}
        self._seen: dict[int, Any] = {}
        self._ready: dict[int, Any] = {}
        """What takes an object's place without being pickled."""
        self._names: list[tuple[Mapping[str, Any], str]] = []
        self.arrays: list[tuple[Any, bytes]] = []

    def copy(self, root: Any) -> Any:
        self.dump(root)
        self._stream.seek(0)
        loader = _Loader(self._stream)
        loader.ready = self._ready
        copied = [x for key, x in self._seen.items() if key not in self._ready]
        self._copied = copied + [vars(x) for x in copied if hasattr(x, "__dict__")]
        return loader.load()

    def contents(self) -> list[Any]:
        """The objects that the names and the originals hold now."""
        return [scope.get(name) for scope, name in self._names] + gc.get_referents(*self._copied)

    def persistent_id(self, value: Any) -> int | None:
        if isinstance(value, _SCALARS):
            return None
        if (key := id(value)) not in self._seen:
            self._seen[key] = value
            if type(value) in (np.ndarray, np.memmap) and value.dtype.kind in "biufc":
                self._ready[key] = self._array(value)
            elif not self._copies(value):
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
        if _is_shared(value):
            return False
        if isinstance(value, FunctionType):
            self._home = self._home or _module(value)
            return not _importable(value) or _worth_copying(value, _module(value) == self._home)
        if not self._careful or type(value) in _HOLDERS or is_dataclass(value):
            return True
        return isinstance(value, Decorated | Named) or _succeeds(_Copier(False).copy, value)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, MethodType):
            return MethodType, (value.__func__, value.__self__)
        if isinstance(value, CellType):  # Filled afterwards, as functions may refer to each other.
            return CellType, (), gc.get_referents(value), None, None, _fill_cell
        if not isinstance(value, FunctionType):
            return NotImplemented
        module, names = value.__globals__, _names(value.__code__)
        scope = self._scope(module, module)
        fields = {field: getattr(value, field) for field in _FIELDS}
        state = list(self._read(scope, module, names)), fields
        return _function, (value.__code__, scope, value.__closure__), state, None, None, _fill

    def _scope(self, key: Any, original: Mapping[str, Any]) -> _Scope:
        if id(key) not in self._scopes:
            special = {
                x: original[x] for x in ("__name__", "__package__", "__file__") if x in original
            }
            self._scopes[id(key)] = _Scope(**special, __builtins__=builtins)
        return self._scopes[id(key)]

    def _read(self, scope: _Scope, original: Mapping[str, Any], names: _Names) -> Iterator[_Entry]:
        """What to enter in a scope, and in those of the modules and classes that it leads to."""
        for name in sorted(names.read.intersection(original)):
            self._names.append((original, name))
            value = original[name]
            if (inside := _namespace(value, name not in names.bare)) is not None:
                owner, value = (
                    value,
                    self._scope(value if isinstance(value, type) else inside, inside),
                )
                vars(value)["__wrapped__"] = owner
                found = {x: inside.get(x) for x in names.attributes - {name}}
                wanted = frozenset(x for x, item in found.items() if _is_plain(item))
                yield from self._read(value, inside, _Names(wanted, wanted, wanted))
            yield scope, name, value


class _Loader(pickle.Unpickler):
    ready: dict[int, Any]

    def persistent_load(self, key: int) -> Any:
        return self.ready[key]


class _Scope(SimpleNamespace):
    """Some names of a module or a class as they were. The original answers for the rest."""

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("__wrapped__"), name)


_Entry = tuple[_Scope, str, Any]
_FIELDS = (
    *("__module__", "__name__", "__qualname__", "__doc__"),
    *("__defaults__", "__kwdefaults__", "__dict__"),
)


def _function(code: CodeType, scope: _Scope, cells: Any) -> FunctionType:
    return FunctionType(code, vars(scope), closure=cells)


def _fill(function: FunctionType, state: tuple[list[_Entry], dict[str, Any]]) -> None:
    for scope, name, value in state[0]:
        if not isinstance(vars(scope).get(name), type):  # Another function needs the class itself.
            setattr(scope, name, value)
    for name, value in state[1].items():
        setattr(function, name, value)


def _fill_cell(cell: CellType, contents: list[Any]) -> None:
    if contents:
        (cell.cell_contents,) = contents


def _is_shared(value: Any) -> bool:
    """Whether it is the libraries' code, never changes, or would not act as itself if copied."""
    if isinstance(value, Decorated):
        return (
            isinstance(value._function, FunctionType) and _module(value._function, 1) == "madlinq"
        )
    if isinstance(value, FunctionType):
        return _module(value, 1) in _LIBRARIES
    kind = type(value)
    if kind.__module__.startswith("madlinq."):
        return not (isinstance(value, Named) and value.token is None)
    fixed = kind is object or isinstance(value, type | ModuleType | CodeType)
    return fixed or hasattr(kind, "__del__") or _is_stream(value)


def _namespace(value: Any, only_read_from: bool) -> Mapping[str, Any] | None:
    """The names in a module of the user's, or in a class that serves as no more than that."""
    if isinstance(value, _Scope):
        return vars(value)
    if isinstance(value, ModuleType):
        return vars(value) if _is_users(vars(value)) else None
    if not (isinstance(value, type) and only_read_from):
        return None
    if not _is_users(getattr(sys.modules.get(value.__module__), "__dict__", {})):
        return None
    return ChainMap(*map(vars, value.__mro__))  # type: ignore[arg-type]


def _is_stream(value: Any) -> bool:
    """Copies of a stream would all give the same items."""
    generator = type(value).__module__.startswith("numpy.random.")
    return generator or isinstance(value, Iterator | random.Random)


def _worth_copying(function: FunctionType, at_home: bool) -> bool:
    """For one that nodes could import. A copy travels by value, so its globals must be able to."""
    scope = function.__globals__
    values = [scope[name] for name in _names(function.__code__).read if name in scope]
    data = any(isinstance(x, (np.ndarray, *_SCALARS)) or blocks.is_sparse(x) for x in values)
    return (data and at_home) or (_is_users(scope) and all(map(_travels, values)))


def _is_plain(attribute: Any) -> bool:
    """Whether a scope can hold it. A class's other descriptors work only in the class."""
    return (isinstance(attribute, FunctionType) or not hasattr(attribute, "__get__")) and _travels(
        attribute
    )


def _travels(value: Any) -> bool:
    import cloudpickle

    dump = partial(cloudpickle.dumps, buffer_callback=lambda _: None)  # Arrays are not read.
    return not _is_stream(value) and _succeeds(dump, value)


def _succeeds(attempt: Any, value: Any) -> bool:
    try:
        attempt(value)
    except Exception:  # An object's own methods may raise anything.
        return False
    return True


def _is_users(module: dict[str, Any]) -> bool:
    library = str(module.get("__name__")).partition(".")[0] in _LIBRARIES
    return not library and "-packages/" not in str(module.get("__file__"))


def _module(function: FunctionType, depth: int | None = None) -> str:
    return ".".join(str(function.__globals__.get("__name__")).split(".")[:depth])


def _importable(function: FunctionType) -> bool:
    """Whether pickle would send just the function's name."""
    module = None if function.__module__ == "__main__" else sys.modules.get(function.__module__)
    path = function.__qualname__.split(".")
    found: object = reduce(lambda owner, name: getattr(owner, name, None), path, module)
    return found is function


def instructions(code: CodeType) -> Iterator[tuple[CodeType, dis.Instruction]]:
    """Those of the code, and of the functions and comprehensions inside it."""
    yield from ((code, instruction) for instruction in dis.get_instructions(code))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


class _Names(NamedTuple):
    read: frozenset[str]
    bare: frozenset[str]
    """Those that are read other than for an attribute."""
    attributes: frozenset[str]


@lru_cache(maxsize=1024)
def _names(code: CodeType) -> _Names:
    listed = [instruction for _, instruction in instructions(code)]
    dots = ("LOAD_ATTR", "LOAD_METHOD")
    reads = [
        (x.argval, y.opname)
        for x, y in pairwise(listed)
        if x.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    ]
    return _Names(
        frozenset(name for name, _ in reads),
        frozenset(name for name, then in reads if then not in dots),
        frozenset(x.argval for x in listed if x.opname in dots),
    )
