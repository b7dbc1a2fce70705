"""Dataclasses with slots that are quick to define, for messages, events and tasks.

``dataclass`` compiles each method of each class, and for the hundred of these that would be a
tenth of the time that madlinq takes to load. So they share their methods' code.
"""

import dataclasses
from collections.abc import Callable
from functools import cache, partial
from types import CodeType, FunctionType
from typing import Any, TypeVar, dataclass_transform, overload

T = TypeVar("T")


@overload
def slotted(cls: type[T], /) -> type[T]: ...
@overload
def slotted(*, eq: bool) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform()
def slotted(cls: Any = None, /, *, eq: bool = True) -> Any:
    """``dataclass(slots=True, eq=eq)``, for a class whose fields are all plain arguments."""
    if cls is None:
        return partial(slotted, eq=eq)
    cls.__doc__ = cls.__doc__ or cls.__name__  # Or ``dataclass`` would make one, slowly.
    made: Any = dataclasses.dataclass(slots=True, init=False, repr=False, eq=False)(cls)
    made.__init__, made.__repr__ = _initializer(made), _show
    if eq:
        made.__eq__, made.__hash__ = _equal, None
    return made


def _initializer(cls: Any) -> FunctionType:
    fields, missing = dataclasses.fields(cls), dataclasses.MISSING
    defaults = tuple(field.default for field in fields if field.default is not missing)
    if hasattr(cls, "__post_init__") or any(
        field.kw_only
        or not field.init
        or field.default_factory is not missing
        or (field.default is not missing and at < len(fields) - len(defaults))
        for at, field in enumerate(fields)
    ):
        raise TypeError(
            f"every field of {cls.__name__} must be a positional argument that is only stored, "
            "and those with defaults must come last"
        )
    names = tuple(field.name for field in fields)
    code = _storing(len(names)).replace(
        co_varnames=("self", *names), co_names=names, co_qualname=f"{cls.__qualname__}.__init__"
    )
    function = FunctionType(code, {"__name__": cls.__module__}, argdefs=defaults)
    function.__annotations__ = {field.name: field.type for field in fields} | {"return": None}
    return function


@cache
def _storing(count: int) -> CodeType:
    """Of an ``__init__`` that stores each of so many arguments."""
    names = [f"x{at}" for at in range(count)]
    body = "".join(f"self.{name} = {name}; " for name in names)
    scope: dict[str, FunctionType] = {}
    exec(f"def __init__(self, {', '.join(names)}): {body}pass", scope)
    return scope["__init__"].__code__


def _values(x: Any) -> list[Any]:
    return [getattr(x, name) for name in x.__match_args__]


def _equal(self: Any, other: Any) -> bool:
    return type(self) is type(other) and _values(self) == _values(other)


def _show(self: Any) -> str:
    fields = ", ".join(map("{}={!r}".format, self.__match_args__, _values(self)))
    return f"{type(self).__qualname__}({fields})"
