"""Finding what the names in an expression mean, and giving it a type."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow.compute as pc

from madlinq.frames.pig import functions, patterns, terms, values
from madlinq.frames.pig.syntax import Node, Refusal, unquoted
from madlinq.frames.pig.terms import Bag, Constant, Field, Record, Term, call
from madlinq.frames.pig.values import ARROW, INTEGERS, NULL, NUMBERS, ROW, TEXTS

AGGREGATES = ("COUNT", "COUNT_STAR", "SUM", "AVG", "MIN", "MAX")
_ADD = functools.partial(values.arithmetic, "+")
_COMPARISONS = {
    "==": pc.equal,
    "!=": pc.not_equal,
    "<": pc.less,
    "<=": pc.less_equal,
    ">": pc.greater,
    ">=": pc.greater_equal,
}


@dataclass
class Scope:
    """The fields of one relation, and the Python files by their prefixes."""

    fields: Sequence[Field]
    files: Mapping[str, functions.PythonFile]

    def generated(self, item: Node) -> list[Field]:
        """The fields that one item of GENERATE makes."""
        node, schema = item.children
        if node.data == "star":
            made = list(self.fields)
        elif node.data == "flatten":
            made = _flattened(self._field(node.children[0]))
        else:
            made = [self._field(node)]
        if any(isinstance(field.term, Bag) for field in made):
            raise Refusal(node, f"a bag can only be given to {', '.join(AGGREGATES)}")
        made = [
            f._replace(term=Constant("bytearray", None)) if f.term.type == NULL else f for f in made
        ]
        if schema is None:
            return made
        if len(schema.children) != len(made) or any(f.term.type == ROW for f in made):
            raise Refusal(schema, "AS must have one name for each field that is made")
        return [declare(*pair) for pair in zip(schema.children, made, strict=True)]

    def keys(self, node: Node) -> list[Field]:
        if node.data == "star":
            found = list(self.fields)
        else:
            found = [self._field(n) for n in (node.children if node.data == "several" else [node])]
        return [Field(name, _simple(node, term)) for name, term in found]

    def condition(self, node: Node) -> Term:
        term = self._term(node)
        if term.type not in ("boolean", "bytearray", NULL):
            raise Refusal(node, f"a condition must be boolean, not {term.type}")
        return terms.cast(term, "boolean")

    def _term(self, node: Node) -> Term:
        return _simple(node, self._field(node).term)

    def _field(self, node: Node) -> Field:
        match node.data, node.children:
            case "field", [token]:
                return _find(self.fields, token)
            case "member", [owner, member]:
                whole = self._field(owner).term
                if not isinstance(whole, Record | Bag):
                    raise Refusal(member, f"a value of type {whole.type} has no fields")
                found = _find(whole.fields, member.children[0])
                return (
                    found
                    if isinstance(whole, Record)
                    else Field(None, replace(whole, fields=[found]))
                )
            case "cast", [kind, operand]:
                name, term = self._field(operand)
                return Field(name, _cast(kind, term, name))
            case "call", [function, *arguments]:
                return self._call(node, _dotted(function), arguments)
        return Field(None, self._operation(node))

    def _operation(self, node: Node) -> Term:
        match node.data, node.children:
            case "constant", [token]:
                return _constant(token)
            case "logic", [a, operator, b]:
                return terms.logic(operator.lower(), self.condition(a), self.condition(b))
            case "inverse", [a]:
                return terms.inverse(self.condition(a))
            case "is_null", [a, negated]:
                return call("boolean", pc.is_valid if negated else pc.is_null, self._term(a))
            case "matches", [a, pattern]:
                if (text := self._term(a)).type not in (*TEXTS, NULL):
                    raise Refusal(a, f"MATCHES takes text, not {text.type}")
                return call("boolean", patterns.matcher(pattern, unquoted(pattern)), text)
            case "comparison", [a, operator, b]:
                x, y = _alike(operator, self._term(a), self._term(b))
                if x.type == "boolean" and operator not in ("==", "!="):
                    raise Refusal(operator, "booleans are compared only by == and !=")
                return call("boolean", _COMPARISONS[operator], x, y)
            case "arithmetic", [a, operator, b]:
                x, y = (
                    _number(operator, t) for t in _alike(operator, self._term(a), self._term(b))
                )
                if operator == "%" and x.type not in INTEGERS:
                    raise Refusal(operator, f"% takes integers, not {x.type}")
                return call(x.type, functools.partial(values.arithmetic, str(operator)), x, y)
            case "negative", [a]:
                x = _number(node, self._term(a))
                return call(x.type, pc.negate, x)
            case "choice", [condition, a, b]:
                test, (x, y) = self.condition(condition), _alike(a, self._term(a), self._term(b))
                x, y = terms.guarded(test, x), terms.guarded(terms.inverse(test), y)
                return call(x.type, pc.if_else, test, x, y)
        raise Refusal(node, "a tuple can only be the key of a GROUP or a JOIN")

    def _call(self, node: Node, name: str, arguments: Sequence[Node]) -> Field:
        if name in AGGREGATES:
            return Field(None, self._aggregate(node, name, arguments))
        given = [self._term(each) for each in arguments]
        prefix, _, function = name.partition(".")
        if function and prefix in self.files:
            return self.files[prefix].call(node, function, given)
        return Field(None, functions.builtin(node, name, given))

    def _aggregate(self, node: Node, name: str, arguments: Sequence[Node]) -> Term:
        bag = self._field(arguments[0]).term if len(arguments) == 1 else None
        if not isinstance(bag, Bag):
            raise Refusal(node, f"{name} takes one bag, which GROUP makes")
        first = bag.fields[0].term
        if name == "COUNT_STAR" or (name == "COUNT" and isinstance(first, Record)):
            return bag.aggregate("count", Constant("boolean", True))
        if name == "COUNT":
            return bag.aggregate("count", _at(bag.fields, 0, node).term)
        if len(bag.fields) > 1 or first.type == ROW:
            raise Refusal(node, f"{name} takes one field of a bag, as in {name}(bag.field)")
        if name in ("MIN", "MAX"):
            x = first if first.type == "chararray" else _number(node, first)
            return bag.aggregate(name.lower(), x)
        x = _number(node, first)
        total = bag.aggregate("sum", terms.cast(x, "long" if x.type in INTEGERS else "double"))
        if x.type not in INTEGERS:  # Dask would skip the NaN of a partition with both infinities.
            ends = (bag.aggregate(end, x) for end in ("min", "max"))
            is_defined = call("boolean", pc.is_valid, call(x.type, _ADD, *ends))
            total = call("double", values.only, is_defined, total)
        count = bag.aggregate("count", x)
        if name == "SUM":  # pandas makes 0 of no values.
            has_values = call("boolean", pc.greater, count, Constant("long", 0))
            return call(total.type, values.only, has_values, total)
        divide = functools.partial(values.arithmetic, "/")
        return call("double", divide, terms.cast(total, "double"), terms.cast(count, "double"))


def declare(declared: Node, field: Field) -> Field:
    """The field under the name, and with the type if any, that follows AS."""
    token, kind = declared.children
    return Field(_name(token), field.term if kind is None else _cast(kind, field.term, str(token)))


def _name(token: Node) -> str:
    return "group" if token.type == "GROUP" else str(token)


def _find(fields: Sequence[Field], token: Node) -> Field:
    if token.type == "POSITION":
        return _at(fields, int(token[1:]), token)
    name = _name(token)
    found = [f for f in fields if f.name == name] or [
        f for f in fields if f.name and f.name.endswith(f"::{name}")
    ]
    if len(found) == 1:
        return found[0]
    known = ", ".join(f.name for f in found or fields if f.name)
    if found:
        raise Refusal(token, f"{name} is ambiguous among {known}")
    hint = f"the fields are {known}" if known else "use positions, such as $0"
    raise Refusal(token, f"there is no field {name}; {hint}")


def _at(fields: Sequence[Field], position: int, node: Node) -> Field:
    for place, (name, term) in enumerate(fields):
        if term.type == ROW:
            if place < len(fields) - 1:
                raise Refusal(node, "rows without a schema leave this position open; LOAD with AS")
            take = functools.partial(values.field_of_row, position - place)
            return Field(None, call("bytearray", take, term))
        if place == position:
            return Field(name, term)
    raise Refusal(node, f"there is no field ${position}; the last is ${len(fields) - 1}")


def _flattened(field: Field) -> list[Field]:
    if not isinstance(field.term, Record):
        return [field]
    return [Field(name and f"{field.name}::{name}", term) for name, term in field.term.fields]


def _dotted(node: Node) -> str:
    if node.data == "field":
        return str(node.children[0])
    if node.data == "member":
        return ".".join(map(_dotted, node.children))
    raise Refusal(node, "this is no function")


def _simple(node: Node, term: Term) -> Term:
    if term.type not in ARROW or term.type == ROW:
        raise Refusal(node, f"a {term.type} is not supported here, only a simple value")
    return term


def _cast(kind: Node, term: Term, subject: str | None) -> Term:
    target = kind.children[0].lower()
    if not values.can_cast(_simple(kind, term).type, target):
        raise Refusal(kind, f"{term.type} cannot be cast to {target}")
    return terms.cast(term, target, subject)


def _alike(node: Node, a: Term, b: Term) -> tuple[Term, Term]:
    if (kind := terms.common_type([a, b])) is None:
        raise Refusal(node, f"{a.type} and {b.type} do not go together; cast one of them")
    return terms.cast(a, kind), terms.cast(b, kind)


def _number(node: Node, term: Term) -> Term:
    if term.type not in (*NUMBERS, "bytearray", NULL):
        raise Refusal(node, f"this takes numbers, not {term.type}")
    return term if term.type in NUMBERS else terms.cast(term, "double")


def _constant(token: Node) -> Term:
    word = token.lower()
    if token.type == "STRING":
        return Constant("chararray", unquoted(token))
    if token.type != "NUMBER":
        return Constant(NULL, None) if word == "null" else Constant("boolean", word == "true")
    if not word.removesuffix("l").isdigit():
        return Constant("float" if word[-1] == "f" else "double", float(word.removesuffix("f")))
    if (number := int(word.removesuffix("l"))) >= 2**63:
        raise Refusal(token, f"{token} is too large for a long")
    return Constant("long" if word[-1] == "l" or number >= 2**31 else "int", number)
