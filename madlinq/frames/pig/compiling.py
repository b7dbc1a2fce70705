"""From a script's statements to Dask frames. Every refusal is made here, before any row is read."""

from __future__ import annotations

import fnmatch
import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from madlinq.errors import InputError
from madlinq.frames.pig import functions, loading, relations, terms
from madlinq.frames.pig.outputs import Dump, StoreOutput
from madlinq.frames.pig.parameters import Script
from madlinq.frames.pig.relations import Columns, Grouping, Relation
from madlinq.frames.pig.scopes import Scope, declare
from madlinq.frames.pig.syntax import Node, Refusal, parse, unquoted
from madlinq.frames.pig.terms import Column, Constant, Field, Term
from madlinq.frames.pig.values import NULL, ROW

_JOIN_HINTS = ("replicated", "bloom", "skewed", "merge", "merge-sparse", "hash")
_SIDES = {"left": "left", "right": "right", "full": "outer"}


class Compiled(NamedTuple):
    outputs: list[tuple[Any, Dump | StoreOutput]]
    """Each frame, with what takes its partitions."""
    explained: list[tuple[str, Any]]


def compiled(name: str, text: str, parameters: Mapping[str, str], partition_bytes: int) -> Compiled:
    script, compiler = Script(name, text, parameters), _Compiler(partition_bytes)
    try:
        statements = parse(script.text)
        for statement in statements:
            compiler.visit(statement)
        assigned = [each.children[0] for each in statements if each.data == "assign"]
        if assigned and not any(compiler.program):
            compiler._dump(assigned[-1])
    except Refusal as refusal:
        raise script.error(refusal.offset, refusal) from None
    return compiler.program


class _Compiler:
    def __init__(self, partition_bytes: int) -> None:
        self.program = Compiled([], [])
        self._partition_bytes = partition_bytes
        self._aliases: dict[str, Relation | Grouping] = {}
        self._files: dict[str, functions.PythonFile] = {}
        self._targets: list[Path] = []

    def visit(self, node: Node, *given: str) -> Any:
        """Each statement and each operator has a method with the name of its rule."""
        return getattr(self, f"_{node.data}")(*given, *node.children)

    def _assign(self, alias: Node, operator: Node, _: Node) -> None:
        self._aliases[str(alias)] = self.visit(operator, str(alias))

    def _explain(self, name: Node) -> None:
        self.program.explained.append((str(name), self._finished(name).frame))

    def _dump(self, name: Node) -> None:
        relation = self._finished(name)
        self.program.outputs.append((relation.frame, Dump(relation.fields)))

    def _store(self, name: Node, path: Node, storage: Node) -> None:
        relation, text = self._finished(name), unquoted(path)
        if "://" in text or text.endswith((".gz", ".bz2")) or "\0" in text:
            raise Refusal(path, "STORE writes only plain text, to a path in the file system")
        if os.path.lexists(text or "."):
            raise Refusal(path, f"{text or '.'} exists, and STORE overwrites nothing")
        target = Path(os.path.realpath(text))
        if any(target.is_relative_to(t) or t.is_relative_to(target) for t in self._targets):
            raise Refusal(path, "an earlier STORE writes to this place")
        store = StoreOutput(relation.fields, target, _delimiter(storage))
        with _blaming(path):
            store.check_target()
        self._targets.append(target)
        self.program.outputs.append((relation.frame, store))

    def _register(self, path: Node, language: Node, prefix: Node) -> None:
        if language not in ("python", "jython", "streaming_python"):
            raise Refusal(language, "only Python files can be registered: write USING python")
        name = unquoted(path)
        try:
            file = functions.PythonFile(name, Path(name).read_bytes(), language == "jython")
            functions.namespace(file)
        except (Exception, SystemExit) as error:
            reason = f"cannot register {name}: {type(error).__name__}: {error}"
            raise Refusal(path, reason) from None
        self._files[str(prefix)] = file

    def _load(self, alias: str, path: Node, storage: Node, schema: Node) -> Relation:
        pattern, delimiter, columns = unquoted(path), _delimiter(storage), Columns(f"{alias}.")
        if any(_overlap(p, t) for p in loading.alternatives(pattern) for t in self._targets):
            raise Refusal(path, "this script's STORE is not there until it ends; use its relation")
        with _blaming(path):
            spans = loading.spans(pattern, self._partition_bytes)
            stored = loading.stored_schema(spans)
        declared = schema.children if schema else []
        if declared and stored and len(declared) != len(stored):
            reason = f"it has {len(declared)} fields, and .pig_schema has {len(stored)}"
            raise Refusal(schema, reason)
        blank, fields = Constant("bytearray", None), []
        for k, (name, kind) in enumerate(
            stored or [(str(d.children[0]), "bytearray") for d in declared]
        ):
            fields.append(Field(name, terms.cast(columns.add(name or f"${k}", blank), kind, name)))
        if declared:
            fields = _unique(schema, list(map(declare, declared, fields)))
        is_cut = bool(fields)
        fields = fields or [Field(None, columns.add("row", Constant(ROW, None)))]
        return Relation(loading.frame(spans, delimiter, list(columns.terms), is_cut), fields)

    def _filter(self, alias: str, name: Node, condition: Node) -> Relation | Grouping:
        return _where(self._named(name), self._scope(name).condition(condition), alias)

    def _split(self, name: Node, *branches: Node) -> None:
        source, scope, conditions = self._named(name), self._scope(name), list[Term]()
        for number, branch in enumerate(branches):
            alias, detail = branch.children
            if any(alias == earlier.children[0] for earlier in branches[:number]):
                raise Refusal(alias, f"{alias} is named twice")
            if branch.data == "branch":
                conditions.append(condition := scope.condition(detail))
            else:
                taken = functools.reduce(functools.partial(terms.logic, "or"), conditions)
                condition = terms.inverse(terms.is_true(taken) if detail else taken)
            self._aliases[str(alias)] = _where(source, condition, str(alias))

    def _foreach(self, alias: str, name: Node, *items: Node) -> Relation:
        source, scope, fields = self._named(name), self._scope(name), list[Field]()
        for item in items:
            fields = _unique(item, fields + scope.generated(item))
        if isinstance(source, Grouping):
            return source.generate(fields, alias)
        return relations.generate(source, fields, alias)

    def _group(self, alias: str, _: Node, name: Node, key: Node) -> Grouping:
        source = self._table(name)
        keys = [] if isinstance(key, str) else self._scope(name).keys(key)
        return Grouping.of(alias, str(name), source, keys)

    def _join(self, alias: str, *children: Node) -> Relation:
        *sides, hint = children
        names, nodes, marks = zip(*(side.children for side in sides), strict=True)
        sources = [self._table(name) for name in names]
        if hint and unquoted(hint) not in _JOIN_HINTS:
            raise Refusal(hint, f"the ways to join are {', '.join(_JOIN_HINTS)}")
        for number, (name, mark) in enumerate(zip(names, marks, strict=True)):
            if name in names[:number]:
                raise Refusal(name, "a relation that is joined with itself needs a second alias")
            if mark and (number or len(sides) > 2):
                raise Refusal(mark, "an outer join has two inputs, and its kind follows the first")
        how = _SIDES[marks[0].children[0].lower()] if marks[0] else "inner"
        for name, source, padded_by in zip(names, sources, ("right", "left"), strict=False):
            if how in ("outer", padded_by) and _lacks_schema(source):
                raise Refusal(name, f"{name} is padded with nulls, so it needs a schema")
        keys = [self._scope(name).keys(node) for name, node in zip(names, nodes, strict=True)]
        typed = [[key.term for key in side] for side in _agreed(nodes, keys, "keys")]
        return relations.join(list(zip(map(str, names), sources, typed, strict=True)), how, alias)

    def _order(self, alias: str, name: Node, *keys: Node) -> Relation:
        source, scope = self._table(name), self._scope(name)
        by = [
            (field, str(direction).lower() != "desc")
            for key, direction in (each.children for each in keys)
            for field in scope.keys(key)
        ]
        return relations.order(source, by, alias)

    def _distinct(self, alias: str, name: Node) -> Relation:
        return relations.distinct(self._table(name), alias)

    def _limit(self, alias: str, name: Node, count: Node) -> Relation:
        if not (digits := count.lower().removesuffix("l")).isdigit():
            raise Refusal(count, "LIMIT takes a whole number")
        return relations.limit(self._table(name), min(int(digits), 2**62), alias)

    def _union(self, alias: str, by_name: Node, *names: Node) -> Relation:
        sources = [self._table(name) for name in names]
        schemas = [source.fields for source in sources]
        if by_name:
            for name, fields in zip(names, schemas, strict=True):
                if not all(field.name and "::" not in field.name for field in fields):
                    raise Refusal(name, "ONSCHEMA needs a name without :: for every field")
            every = dict.fromkeys(field.name for fields in schemas for field in fields)
            null = Constant(NULL, None)
            schemas = [[Field(n, dict(fields).get(n, null)) for n in every] for fields in schemas]
        agreed = zip(sources, _agreed(names, schemas, "fields"), strict=True)
        return relations.union([Relation(s.frame, fields) for s, fields in agreed], alias)

    def _named(self, name: Node) -> Relation | Grouping:
        if name not in self._aliases:
            raise Refusal(name, f"there is no relation {name}")
        return self._aliases[name]

    def _table(self, name: Node) -> Relation:
        if isinstance(found := self._named(name), Grouping):
            reason = f"{name} holds bags, which is not supported here; aggregate them with FOREACH"
            raise Refusal(name, reason)
        return found

    def _finished(self, name: Node) -> Relation:
        """With every field computed under a check, and no other column."""
        source = self._table(name)
        made = relations.generate(source, source.fields, str(name))
        columns = (leaf.term for leaf in terms.leaves(made.fields))
        labels = dict.fromkeys(each.label for each in columns if isinstance(each, Column))
        return Relation(made.frame[list(labels)], made.fields)

    def _scope(self, name: Node) -> Scope:
        return Scope(self._named(name).fields, self._files)


def _where(source: Relation | Grouping, condition: Term, alias: str) -> Relation | Grouping:
    if isinstance(source, Grouping):
        return replace(source, conditions=[*source.conditions, condition])
    return relations.where(source, condition, alias)


def _agreed(
    nodes: Sequence[Node], lists: Sequence[Sequence[Field]], noun: str
) -> list[list[Field]]:
    """The lists with the names of the first, and with a type in common at each position."""
    kinds = list[str]()
    for count, (node, fields) in enumerate(zip(nodes, lists, strict=True), 1):
        if len(fields) != len(lists[0]):
            raise Refusal(node, f"it has {len(fields)} {noun}, and the first has {len(lists[0])}")
        kinds = []
        for alike in zip(*lists[:count], strict=True):
            if (kind := terms.common_type([field.term for field in alike])) is None:
                found = " and ".join(dict.fromkeys(field.term.type for field in alike))
                raise Refusal(node, f"{noun} of type {found} cannot be put together")
            kinds.append(kind)
    return [
        [
            Field(first.name, terms.cast(field.term, kind))
            for first, field, kind in zip(lists[0], fields, kinds, strict=True)
        ]
        for fields in lists
    ]


def _unique(node: Node, fields: list[Field]) -> list[Field]:
    names = [field.name for field in fields if field.name]
    for name in names:
        if names.count(name) > 1:
            raise Refusal(node, f"two fields are named {name}")
    return fields


def _lacks_schema(relation: Relation) -> bool:
    return any(field.term.type == ROW for field in relation.fields)


def _delimiter(storage: Node) -> str:
    if storage is None:
        return "\t"
    function, *given = storage.children
    if function != "PigStorage":
        raise Refusal(function, f"{function} is not supported, only PigStorage")
    delimiter = unquoted(given[0]) if given else "\t"
    # PigStorage has escapes of its own, and reads the digits after \u as decimal.
    if code := re.fullmatch(
        r"\\(?:t|x([0-7]?[0-9a-fA-F])|u0*([0-9]{1,2}|1[01][0-9]|12[0-7]))", delimiter
    ):
        delimiter = chr(int(code[1], 16) if code[1] else int(code[2] or 9))
    if len(delimiter) != 1 or delimiter in "\r\n":
        raise Refusal(given[0], "the delimiter must be one character, and no end of line")
    return delimiter


def _overlap(pattern: str, target: Path) -> bool:
    """Whether the pattern takes in the directory, or anything in it."""
    pairs = zip(target.parts, Path(os.path.realpath(pattern)).parts, strict=False)
    return all(name == part or fnmatch.fnmatchcase(name, part) for name, part in pairs)


@contextmanager
def _blaming(node: Node) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise Refusal(node, str(error)) from None
