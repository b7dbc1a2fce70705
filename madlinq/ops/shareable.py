"""What a call may share with its caller, and what must be copied for it by ``closures``."""

from __future__ import annotations

import dis
import random
import sys
from abc import ABCMeta
from collections.abc import Iterator
from enum import EnumType
from functools import reduce
from inspect import isgetsetdescriptor, ismemberdescriptor, unwrap
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from madlinq.plan.logical import LogicalStage
from madlinq.plan.stage import Stage
from madlinq.plan.symbols import Grid, Symbol
from madlinq.plan.tokenize import IMMUTABLE, Tokenized

_PACKAGES = {__name__.partition(".")[0], *sys.stdlib_module_names}
SCALARS = (type(None), int, float, complex, str, bytes, np.number, np.bool, np.datetime64)
"""Not ``np.void``, for a record is a view of its array."""
_FIXED = (*IMMUTABLE, Symbol, Grid, Stage, LogicalStage, ModuleType, CodeType, np.ufunc)
METHODS = (FunctionType, classmethod, staticmethod, property)


class ModuleScope(SimpleNamespace):
    """Some names of a module as they were. The original answers for the rest."""

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("__wrapped__"), name)


def members_of(kind: type) -> tuple[dict[str, Any], dict[str, Any]]:
    """What makes a class, such as its ``__slots__``; and its methods and values."""
    special: dict[str, Any] = {"__qualname__": kind.__qualname__}
    members: dict[str, Any] = {}
    for name, x in vars(kind).items():
        if isinstance(kind, EnumType) and _is_enums_own(kind, name):
            continue
        if not (name == "_abc_impl" or isgetsetdescriptor(x) or ismemberdescriptor(x)):
            (special if name[:2] == "__" and not isinstance(x, METHODS) else members)[name] = x
    return special, members


def _is_enums_own(kind: EnumType, name: str) -> bool:
    """Whether ``enum`` put it in the class, which it will do again in a copy."""
    made = name in kind.__members__ or (name[0] == name[-1] == "_" and name != "_missing_")
    written = name[:2] == "__" and not is_installed(unwrap(vars(kind)[name]))
    return made and not written


def _is_enum_with_methods(kind: type) -> bool:
    """Only methods read globals. cloudpickle cannot send aliases, or what a constructor sets."""
    if type(kind) is not EnumType or len(kind) != len(kind.__members__):
        return False
    own = [x for x in kind.__mro__ if not is_installed(x)]
    builds = any(name in vars(x) for x in own for name in ("__init__", "__new_member__"))
    return not builds and any(
        isinstance(x, METHODS) for k in own for x in members_of(k)[1].values()
    )


def is_shared(value: Any) -> bool:
    """Whether it never changes, or would not act as itself if copied."""
    if isinstance(value, type):
        plain = type(value) in (type, ABCMeta) and not issubclass(value, BaseException)
        return is_installed(value) or not (plain or _is_enum_with_methods(value))
    if isinstance(value, FunctionType):
        return is_installed(value) and importable(value)
    if isinstance(value, Tokenized):
        return value.token is not None
    kind = type(value)
    stateful = hasattr(kind, "__del__") or hasattr(kind, "cache_info") or is_stream(value)
    return kind is object or stateful or isinstance(value, _FIXED)


def is_constant(value: Any) -> bool:
    """Whether a program that has passed it on cannot change it afterwards."""
    if isinstance(value, tuple):
        return all(map(is_constant, value))
    if isinstance(value, np.ndarray):
        return value.flags.owndata and not value.flags.writeable
    return isinstance(value, (*SCALARS, slice, range)) or is_shared(value)


def is_stream(value: Any) -> bool:
    """Copies of a stream would all give the same items."""
    generator = type(value).__module__.startswith("numpy.random.")
    return generator or isinstance(value, Iterator | random.Random)


def is_installed(value: Any) -> bool:
    """Whether it belongs to a package that every node has: this one, Python's, or one from pip."""
    if isinstance(value, ModuleScope | ModuleType):
        name, file = value.__name__, vars(value).get("__file__")
    else:
        name = getattr(value, "__module__", type(value).__module__)
        file = getattr(sys.modules.get(name), "__file__", None)
    package = str(name).partition(".")[0]
    return package in _PACKAGES or "-packages/" in str(file)


def importable(value: Any) -> bool:
    """Whether pickle would send just its name."""
    module = None if value.__module__ == "__main__" else sys.modules.get(value.__module__)
    path = value.__qualname__.split(".")
    return reduce(lambda owner, name: getattr(owner, name, None), path, module) is value


def instructions(code: CodeType) -> Iterator[tuple[CodeType, dis.Instruction]]:
    """Those of the code, and of the functions and comprehensions inside it."""
    yield from ((code, instruction) for instruction in dis.get_instructions(code))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)
