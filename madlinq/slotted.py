"""Dataclasses with slots that are quick to define, for messages, events and tasks.

For the hundred of these, ``dataclass`` would take much of the time in which madlinq loads.
So they share their methods' code, and are described to ``dataclasses`` only when that asks.
"""

from collections.abc import Callable
from dataclasses import MISSING, Field, field, make_dataclass
from functools import cache, partial
from itertools import dropwhile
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
    own = cls.__annotations__
    inherited = getattr(cls, "_slotted", {})
    parameters = inherited | {name: (own[name], vars(cls).get(name, MISSING)) for name in own}
    body: dict[str, Any] = {"__repr__": _show} | (
        {"__eq__": _equal, "__hash__": None} if eq else {}
    )
    body |= vars(cls)
    for name in (*own, "__dict__", "__weakref__"):
        body.pop(name, None)
    body |= {
        "__qualname__": cls.__qualname__,
        "__slots__": tuple(name for name in own if name not in inherited),
        "__match_args__": tuple(parameters),
        "_slotted": parameters,
        "__dataclass_fields__": _Described(),
        "__dataclass_params__": _Described(),
        "__init__": _initializer(cls, parameters),
    }
    return type(cls)(cls.__name__, cls.__bases__, body)


class _Described:
    """What ``dataclass`` would have noted in a class. A real one with its fields tells."""

    def __set_name__(self, cls: Any, name: str) -> None:
        self._cls, self._name = cls, name

    def __get__(self, *_: object) -> Any:
        fields = [
            (name, hint, field(default=default))
            for name, (hint, default) in self._cls._slotted.items()
        ]
        value = getattr(make_dataclass(self._cls.__name__, fields), self._name)
        setattr(self._cls, self._name, value)
        return value


def _initializer(cls: type, parameters: dict[str, tuple[Any, Any]]) -> FunctionType:
    given = [default for _, default in parameters.values()]
    defaults = tuple(dropwhile(lambda x: x is MISSING, given))
    if hasattr(cls, "__post_init__") or any(
        x is MISSING or isinstance(x, Field) or type(x).__hash__ is None for x in defaults
    ):
        raise TypeError(
            f"every field of {cls.__name__} must be a positional argument that is only stored, "
            "and those with defaults must come last, and be immutable"
        )
    names = tuple(parameters)
    code = _storing(len(names)).replace(
        co_varnames=("self", *names), co_names=names, co_qualname=f"{cls.__qualname__}.__init__"
    )
    function = FunctionType(code, {"__name__": cls.__module__}, argdefs=defaults)
    function.__annotations__ = {name: parameters[name][0] for name in names} | {"return": None}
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
