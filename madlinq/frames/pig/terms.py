"""Typed expressions over the columns of a table, each computed for a whole partition at once."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from madlinq.frames.pig import values
from madlinq.frames.pig.values import ARROW, NULL, NUMBERS, Array


@dataclass(frozen=True)
class Term:
    type: str
    inputs: Sequence[Term] = field(default=(), kw_only=True)

    def evaluate(self, part: pd.DataFrame) -> Array:
        raise NotImplementedError

    def walk(self) -> Iterator[Term]:
        yield self
        for each in self.inputs:
            yield from each.walk()


class Field(NamedTuple):
    name: str | None
    term: Term


@dataclass(frozen=True)
class Column(Term):
    label: str

    def evaluate(self, part: pd.DataFrame) -> Array:
        return values.from_pandas(part[self.label], self.type)


@dataclass(frozen=True)
class Constant(Term):
    value: Any

    def evaluate(self, part: pd.DataFrame) -> Array:
        return pa.repeat(pa.scalar(self.value, ARROW[self.type]), len(part))


@dataclass(frozen=True)
class BuiltinCall(Term):
    function: Callable[..., Array]

    def evaluate(self, part: pd.DataFrame) -> Array:
        found = self.function(*(each.evaluate(part) for each in self.inputs))
        return found.cast(ARROW[self.type])


class PythonCall(BuiltinCall):
    """It may fail on rows that the script guards it from, so it must not see them."""


class Guarded(Term):
    """Its second input, which matters only for the rows where its first is true."""

    def evaluate(self, part: pd.DataFrame) -> Array:
        needed, term = self.inputs
        rows = needed.evaluate(part).fill_null(False).to_numpy(zero_copy_only=False)
        return term.evaluate(part[rows]).take(pa.array(np.cumsum(rows) - 1, mask=~rows))


@dataclass(frozen=True)
class Record(Term):
    """A tuple, which is the key of a group by several fields. Each field has its own column."""

    fields: Sequence[Field]


@dataclass(frozen=True)
class Bag(Term):
    """The rows of each group. It is never made: only aggregates take it."""

    fields: Sequence[Field]
    aggregate: Callable[[str, Term], Term]
    """Given the name of one of Dask's aggregates and a term of the rows, a term of the groups."""


def call(kind: str, function: Callable[..., Array], *arguments: Term) -> Term:
    return BuiltinCall(kind, function, inputs=arguments)


def guarded(needed: Term, term: Term) -> Term:
    calls_python = any(isinstance(each, PythonCall) for each in term.walk())
    return Guarded(term.type, inputs=(needed, term)) if calls_python else term


def inverse(condition: Term) -> Term:
    return call("boolean", pc.invert, condition)


def is_true(condition: Term) -> Term:
    return call("boolean", values.filled, condition)


def logic(operator: str, a: Term, b: Term) -> Term:
    """AND or OR, with three values."""
    settled = is_true(a if operator == "or" else inverse(a))
    function = pc.or_kleene if operator == "or" else pc.and_kleene
    return call("boolean", function, a, guarded(inverse(settled), b))


def cast(term: Term, kind: str, subject: str | None = None) -> Term:
    if term.type == kind:
        return term
    if term.type == NULL:
        return Constant(kind, None)
    subject = subject or (term.label if isinstance(term, Column) else "an expression")
    if (term.type, kind) == ("bytearray", "long"):
        term = call("bytearray", values.without_long_mark, term)
    return call(kind, functools.partial(values.cast, kind, subject), term)


def common_type(terms: Sequence[Term]) -> str | None:
    """Numbers widen, and a bytearray or a null takes the type of the others."""
    kinds = {term.type for term in terms} - {NULL}
    if not kinds <= ARROW.keys() or (values.ROW in kinds and len(kinds) > 1):
        return None
    kinds = kinds - {"bytearray"} or {"bytearray"}
    if kinds <= set(NUMBERS):
        return max(kinds, key=NUMBERS.index)
    return kinds.pop() if len(kinds) == 1 else None


def as_key(term: Term) -> Term:
    return call(term.type, values.unsigned_zero, term) if term.type in values.REALS else term


def leaves(fields: Sequence[Field]) -> Iterator[Field]:
    for each in fields:
        yield from leaves(each.term.fields) if isinstance(each.term, Record) else [each]


def mapped(fields: Sequence[Field], change: Callable[[Field], Term]) -> list[Field]:
    """The same fields, with another term for each leaf."""
    return [
        Field(name, Record("tuple", mapped(term.fields, change)))
        if isinstance(term, Record)
        else Field(name, change(Field(name, term)))
        for name, term in fields
    ]


def table(terms: Mapping[str, Term], part: pd.DataFrame) -> pd.DataFrame:
    columns = {label: values.to_pandas(term.evaluate(part)) for label, term in terms.items()}
    return pd.DataFrame(columns, index=part.index, copy=False)
