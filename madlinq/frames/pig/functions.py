"""Functions of single values: Pig's own, and those of a registered Python file."""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import numbers
import re
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from madlinq.errors import JobFailed
from madlinq.frames.pig import jython, terms, values
from madlinq.frames.pig.syntax import Node, Refusal
from madlinq.frames.pig.terms import Constant, Field, Term, call
from madlinq.frames.pig.values import ARROW, INTEGERS, NULL, NUMBERS, REALS, TEXTS, Array

_OF_TEXT: dict[str, Callable[[Array], Array]] = {
    "LOWER": functools.partial(values.recased, pc.ascii_lower, str.lower),
    "UPPER": functools.partial(values.recased, pc.ascii_upper, str.upper),
    "TRIM": values.trimmed,
}
_USAGES = {
    **dict.fromkeys([*_OF_TEXT, "SIZE"], "one text"),
    **dict.fromkeys(["ABS", "ROUND"], "one number"),
    "CONCAT": "two or more texts",
    "SUBSTRING": "a text and two whole constants, the second no less than the first",
}
_SCHEMA = re.compile(
    rf"\s*(?:([A-Za-z]\w*)\s*:\s*)?({'|'.join((*NUMBERS, *TEXTS, 'boolean'))})\s*", re.IGNORECASE
)


def builtin(node: Node, name: str, arguments: Sequence[Term]) -> Term:
    are_texts = all(each.type in (*TEXTS, NULL) for each in arguments)
    match name, arguments:
        case "LOWER" | "UPPER" | "TRIM", [text] if are_texts:
            return call("chararray", _OF_TEXT[name], text)
        case "SIZE", [text] if are_texts:
            return call(
                "long", pc.binary_length if text.type == "bytearray" else pc.utf8_length, text
            )
        case "CONCAT", [_, _, *_] if are_texts:
            kind = terms.common_type(arguments) or "chararray"
            return call(kind, functools.partial(values.joined, ""), *arguments)
        case "SUBSTRING", [text, Constant("int", int(start)), Constant("int", int(stop))] if (
            text.type in TEXTS and 0 <= start <= stop
        ):
            return call("chararray", functools.partial(_substring, start, stop), text)
        case "ABS", [x] if x.type in (*NUMBERS, "bytearray"):
            x = terms.cast(x, "double") if x.type == "bytearray" else x
            return call(x.type, pc.abs, x)
        case "ROUND", [x] if x.type in (*NUMBERS, "bytearray"):
            if x.type in INTEGERS:
                return terms.cast(x, "long")
            whole = call("double", _rounded, terms.cast(x, "double"))
            return terms.cast(whole, "int" if x.type == "float" else "long")
    if name in _USAGES:
        raise Refusal(node, f"{name} takes {_USAGES[name]}")
    raise Refusal(node, f"there is no function {name}")


def _substring(start: int, stop: int, texts: Array) -> Array:
    reaches = pc.greater_equal(pc.utf8_length(texts), start)
    return values.only(reaches, pc.utf8_slice_codeunits(texts, start, stop))


def _rounded(reals: Array) -> Array:
    """Halves go up. Adding a half first would itself round, for large numbers and just below it."""
    below = pc.floor(reals)
    return pc.if_else(pc.greater_equal(pc.subtract(reals, below), 0.5), pc.ceil(reals), below)


@dataclass(frozen=True)
class PythonFile:
    """It travels as its text, so workers need not see the file."""

    path: str
    source: bytes
    is_jython: bool = False

    def call(self, node: Node, name: str, arguments: Sequence[Term]) -> Field:
        function = namespace(self).get(name)
        if not callable(function):
            raise Refusal(node, f"{self.path} has no function {name}")
        try:
            inspect.signature(function).bind(*arguments)
        except TypeError as error:
            raise Refusal(node, f"{name} cannot be called so: {error}") from None
        except ValueError:
            pass  # Some functions written in C have no signature.
        declared = getattr(function, "output_schema", "bytearray")
        if not (schema := _SCHEMA.fullmatch(str(declared))):
            raise Refusal(node, f"{name} must return one simple type, not {declared!r}")
        kind = schema[2].lower()
        apply = functools.partial(self._apply, name, kind)
        # The constant gives the number of rows to a function that takes nothing.
        inputs = [Constant(NULL, None), *arguments]
        return Field(schema[1], terms.PythonCall(kind, apply, inputs=inputs))

    def _apply(self, name: str, kind: str, *columns: Array) -> Array:
        function, results = namespace(self)[name], []
        for _, *row in zip(*(each.to_pylist() for each in columns), strict=True):
            try:
                results.append(_conformed(function(*row), kind))
            except (Exception, SystemExit) as error:
                called = f"{name}({', '.join(map(repr, row))[:200]}) of {self.path}"
                raise JobFailed(f"{called} failed: {type(error).__name__}: {error}") from error
        return pa.array(results, ARROW[kind], from_pandas=True)


def _conformed(value: Any, kind: str) -> Any:
    if value is None:
        return None
    if kind in TEXTS and isinstance(value, str | bytes):
        return value if isinstance(value, str) else value.decode()
    if kind in ("boolean", "bytearray") and isinstance(value, bool | np.bool_):
        return bool(value) if kind == "boolean" else str(value).lower()
    if kind in (*REALS, "bytearray") and isinstance(value, numbers.Real):
        return float(value) if kind in REALS else str(value)
    if kind in INTEGERS and isinstance(value, numbers.Integral):
        bound = 2 ** (ARROW[kind].bit_width - 1)
        if -bound <= int(value) < bound:
            return int(value)
    raise TypeError(f"it returned {value!r:.200}, which is no {kind}")


def _output_schema(schema: str) -> Callable[[Any], Any]:
    def declare(function: Any) -> Any:
        function.output_schema = schema
        return function

    return declare


def _import(name: str, *arguments: Any, **options: Any) -> Any:
    if name == "pig_util":  # Files written for Pig take the decorator from there.
        return types.SimpleNamespace(outputSchema=_output_schema)
    return __import__(name, *arguments, **options)


@functools.lru_cache(maxsize=64)
def namespace(file: PythonFile) -> dict[str, Any]:
    """What the file defines. It is run once in each process."""
    names = {
        "__name__": __name__,
        "__file__": file.path,
        "__builtins__": {
            **vars(builtins),
            "__import__": _import,
            **(jython.BUILTINS if file.is_jython else {}),
        },
        "outputSchema": _output_schema,
    }
    tree = ast.parse(file.source, file.path)
    tree = jython.with_classic_division(tree) if file.is_jython else tree
    exec(compile(tree, file.path, "exec", dont_inherit=True), names)
    return names
