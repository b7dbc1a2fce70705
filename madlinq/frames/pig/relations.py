"""Pig's relational operators, in terms of Dask's.

All that an operator needs is first computed as columns, in one step. Columns that are computed
apart and then assigned would have to line up, and the optimiser may give each its own shuffle,
or call a Python function on rows that an earlier filter removes.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import dask.dataframe as dd
import pandas as pd
import pyarrow.compute as pc

from madlinq.frames.checking import map_rows
from madlinq.frames.pig import terms, values
from madlinq.frames.pig.terms import Column, Constant, Field, Term, call


@dataclass(frozen=True)
class Relation:
    frame: Any
    fields: Sequence[Field]
    """Their terms are over the columns of the frame."""
    is_sort: bool = False


class Columns:
    """The columns of a table that is to be made."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self.terms: dict[str, Term] = {}

    def add(self, name: str | None, term: Term) -> Column:
        label = self._prefix + (name or f"${len(self.terms)}")
        while label in self.terms:
            label += "'"
        self.terms[label] = term
        return Column(term.type, label)

    def carry(self, fields: Sequence[Field]) -> list[Field]:
        return terms.mapped(fields, lambda leaf: self.add(*leaf))

    def made(self, frame: Any, purpose: str) -> Any:
        needed = {column.label for column in _read_by(self.terms.values())}
        frame = frame[[label for label in frame.columns if label in needed] or [frame.columns[0]]]
        blanks = {label: Constant(term.type, None) for label, term in self.terms.items()}
        meta = terms.table(blanks, pd.DataFrame())
        return map_rows(frame, functools.partial(terms.table, self.terms), meta=meta, name=purpose)


def _read_by(readers: Iterable[Term]) -> list[Column]:
    return [part for term in readers for part in term.walk() if isinstance(part, Column)]


def _computed(frame: Any, fields: Sequence[Field], purpose: str) -> Relation:
    columns = Columns()
    fields = columns.carry(fields)
    return Relation(columns.made(frame, purpose), fields)


def generate(source: Relation, fields: Sequence[Field], alias: str) -> Relation:
    if all(isinstance(leaf.term, Column) for leaf in terms.leaves(fields)):
        return replace(source, fields=fields)
    return _computed(source.frame, fields, f"fields of {alias}")


def where(source: Relation, condition: Term, alias: str) -> Relation:
    columns = Columns()
    read = _read_by(leaf.term for leaf in terms.leaves(source.fields))
    columns.terms |= {column.label: column for column in read}
    keep = columns.add("condition", terms.is_true(condition))
    frame = columns.made(source.frame, f"condition of {alias}")
    return Relation(frame[frame[keep.label]], source.fields)


def distinct(source: Relation, alias: str) -> Relation:
    keys = terms.mapped(source.fields, lambda leaf: terms.as_key(leaf.term))
    rows = _computed(source.frame, keys, f"rows of {alias}")
    return Relation(rows.frame.drop_duplicates(), rows.fields)


def order(source: Relation, keys: Sequence[tuple[Field, bool]], alias: str) -> Relation:
    """Dask misplaces nulls among partitions, so it gets none: they become flags.

    It partitions by the first column alone, so that one is a coarse rank of the first key.
    """
    columns = Columns()
    fields = columns.carry(source.fields)
    (name, first), ascending = keys[0]
    rank = call("chararray" if first.type in values.TEXTS else "double", values.coarse_rank, first)
    by = {columns.add(f"rank of {name or 'key'}", rank).label: ascending}
    for (name, term), ascending in keys:
        present = columns.add(f"has {name or 'key'}", call("boolean", pc.is_valid, term))
        value = columns.add(name, call(term.type, values.filled, terms.as_key(term)))
        by |= {present.label: ascending, value.label: ascending}
    frame = columns.made(source.frame, f"keys of {alias}")
    return Relation(frame.sort_values(list(by), ascending=list(by.values())), fields, is_sort=True)


def limit(source: Relation, count: int, alias: str) -> Relation:
    if source.is_sort:  # The optimiser makes one operator of the two, which sorts few rows.
        top = source.frame.head(count, npartitions=-1, compute=False)
        # It would then push a projection below that operator, and lose the keys.
        top = map_rows(top, pd.DataFrame.copy, meta=top._meta, name=f"rows of {alias}")
        return Relation(top, source.fields)
    rows = _computed(source.frame, source.fields, f"rows of {alias}")
    return Relation(rows.frame.head(count, npartitions=-1, compute=False), rows.fields)


def union(sources: Sequence[Relation], alias: str) -> Relation:
    """Of relations whose fields have the same names and types."""
    made = [_computed(each.frame, each.fields, f"rows of {alias}") for each in sources]
    return Relation(dd.concat([each.frame for each in made]), made[0].fields)


def join(sides: Sequence[tuple[str, Relation, Sequence[Term]]], how: Any, alias: str) -> Relation:
    """Each side has its name and its keys, whose types agree.

    Dask matches null keys with each other. So rows that have one are dropped from a side that
    need not keep them, and where both must, they get a further key that tells the sides apart.
    """
    frames, fields = [], list[Field]()
    for number, (name, source, keys) in enumerate(sides):
        columns = Columns(f"{name}::")
        fields += [Field(n and f"{name}::{n}", term) for n, term in columns.carry(source.fields)]
        shared = {f"key {place}": terms.as_key(key) for place, key in enumerate(keys)}
        present = (call("boolean", pc.is_valid, key) for key in keys)
        complete = functools.reduce(functools.partial(terms.logic, "and"), present)
        if how == "outer":
            marks = Constant("int", 0), Constant("int", number + 1)
            shared["side of a null key"] = call("int", pc.if_else, complete, *marks)
        columns.terms |= shared
        is_kept = how in ("outer", "right" if number else "left")
        keep = None if is_kept else columns.add("has key", complete)
        frame = columns.made(source.frame, f"keys of {name} for {alias}")
        frames.append(frame[frame[keep.label]] if keep else frame)
    frame = functools.reduce(lambda a, b: a.merge(b, on=list(shared), how=how), frames)
    return Relation(frame, _with_rows_joined(fields))


def _with_rows_joined(fields: Sequence[Field]) -> list[Field]:
    """Neighbouring rows without a schema become one, so that positions run on through them."""
    found = list(fields[:1])
    for each in fields[1:]:
        if each.term.type == found[-1].term.type == values.ROW:
            both = functools.partial(values.joined, "\n")
            each = Field(None, call(values.ROW, both, found.pop().term, each.term))
        found.append(each)
    return found


@dataclass
class Grouping:
    """A GROUP. It becomes a table once a FOREACH has said which aggregates it wants."""

    alias: str
    source: Relation
    fields: Sequence[Field]
    """The key and the bag."""
    columns: Columns
    keys: Sequence[str]
    is_whole: bool
    totals: dict[str, tuple[str, Term]] = field(default_factory=dict)
    conditions: Sequence[Term] = ()

    @classmethod
    def of(cls, alias: str, name: str, source: Relation, keys: Sequence[Field]) -> Grouping:
        """With no keys, all rows are one group."""
        columns = Columns()
        wanted = keys or [Field("all", Constant("chararray", "all"))]
        made = columns.carry([Field(name, terms.as_key(term)) for name, term in wanted])
        key = made[0].term if len(made) == 1 else terms.Record("tuple", made)
        grouping = cls(alias, source, [], columns, list(columns.terms), not keys)
        bag = terms.Bag("bag", source.fields, grouping.aggregate)
        grouping.fields = [Field("group", key), Field(name, bag)]
        return grouping

    def aggregate(self, function: str, term: Term) -> Term:
        known = [label for label, total in self.totals.items() if total == (function, term)]
        label = known[0] if known else self.columns.add(f"{function} of rows", term).label
        self.totals[label] = function, term
        return Column("long" if function == "count" else term.type, label)

    def generate(self, fields: Sequence[Field], alias: str) -> Relation:
        used = [*self.conditions, *(leaf.term for leaf in terms.leaves(fields))]
        labels = {column.label for column in _read_by(used)}
        if labels.isdisjoint(self.totals):  # Dask wants some aggregate.
            rows = Field(None, self.aggregate("count", Constant("boolean", True)))
            return replace(made := self.generate([*fields, rows], alias), fields=made.fields[:-1])
        wanted = {label: total[0] for label, total in self.totals.items() if label in labels}
        columns = Columns()
        columns.terms = {label: self.columns.terms[label] for label in (*self.keys, *wanted)}
        frame = columns.made(self.source.frame, f"keys of {self.alias}")
        groups = frame.groupby(list(self.keys), dropna=False, sort=False)
        frame = groups.agg(wanted, split_out=1 if self.is_whole else True)
        as_columns = pd.DataFrame.reset_index
        frame = map_rows(frame, as_columns, meta=as_columns(frame._meta), name="group keys")
        made = Relation(frame, fields)
        if self.conditions:
            keep = functools.reduce(functools.partial(terms.logic, "and"), self.conditions)
            made = where(made, keep, self.alias)
        return generate(made, fields, alias)
