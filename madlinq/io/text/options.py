"""The keywords of the readers of text."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Literal, TypedDict, cast


class TextOptions(TypedDict, total=False):
    """What a caller may say of a text file. Whatever is left out is told from its first lines."""

    header: bool
    delimiter: str
    decimal: Literal[".", ","]
    comment: str
    skip: int
    index: bool
    encoding: str


def _is_delimiter(value: Any) -> bool:
    return isinstance(value, str) and len(value.encode()) == 1 and value not in '"\r\n'


def _is_encoding(value: Any) -> bool:
    try:
        "a".encode(value)
    except (LookupError, TypeError, ValueError):
        return False
    return True


_VALID: dict[str, tuple[Callable[[Any], bool], str]] = {
    "delimiter": (_is_delimiter, "one character that is no quote or end of a line"),
    "decimal": (lambda x: x in (".", ","), "'.' or ','"),
    "skip": (lambda x: hasattr(x, "__index__") and x >= 0, "a number of lines"),
    "comment": (lambda x: isinstance(x, str), "a string"),
    "encoding": (_is_encoding, "the name of an encoding, such as 'cp1252'"),
}


def check_options(given: Mapping[str, Any]) -> TextOptions:
    """The options among some keywords. ``None`` is as good as leaving one out."""
    options = {key: value for key, value in given.items() if value is not None}
    for key, value in options.items():
        if key not in TextOptions.__annotations__:
            raise TypeError(f"unexpected keyword argument {key!r}")
        fits, meaning = _VALID.get(key, (lambda x: isinstance(x, bool), "True or False"))
        if not fits(value):
            raise ValueError(f"{key}= takes {meaning}, not {value!r}")
    return cast("TextOptions", options)
