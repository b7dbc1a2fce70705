"""The grammar of the Pig Latin that is understood, and the refusal of all else."""

from __future__ import annotations

import functools
import re
from typing import Any, TypeAlias

import lark

Node: TypeAlias = Any
"""A tree or a token of the script."""

_GRAMMAR = r"""
start: (_statement? ";" | register)*
_statement: assign | split | store | dump | explain
assign: NAME "=" _operator [parallel]
_operator: load | filter | foreach | group | join | order | distinct | union | limit
parallel: "parallel"i NUMBER

register: "register"i STRING "using"i NAME "as"i NAME
load: "load"i STRING [storage] ["as"i schema]
store: "store"i NAME "into"i STRING [storage]
storage: "using"i NAME ("(" STRING? ")")?
schema: declared | "(" declared ("," declared)* ")"
declared: (NAME | GROUP) [":" type]
!type: "int"i | "long"i | "float"i | "double"i | "chararray"i | "bytearray"i | "boolean"i
dump: "dump"i NAME
explain: "explain"i NAME

filter: "filter"i NAME "by"i expr
split: "split"i NAME "into"i branch ("," branch)* ("," otherwise)?
branch: NAME "if"i expr
otherwise: NAME "otherwise"i [ALL]
foreach: "foreach"i NAME "generate"i item ("," item)*
item: (expr | star | flatten) ["as"i schema]
flatten: "flatten"i "(" expr ")"
!star: "*"
group: GROUP NAME (ALL | "by"i (expr | star))
join: "join"i joined ("," joined)+ ["using"i STRING]
joined: NAME "by"i (expr | star) [side]
!side: ("left"i | "right"i | "full"i) "outer"i?
order: "order"i NAME "by"i key ("," key)*
!key: (field | star) ["asc"i | "desc"i]
distinct: "distinct"i NAME
union: "union"i [ONSCHEMA] NAME ("," NAME)+
limit: "limit"i NAME NUMBER

?expr: either | either "?" expr ":" expr -> choice
!?either: both | either "or"i both -> logic
!?both: negation | both "and"i negation -> logic
?negation: test | "not"i negation -> inverse
?test: sum
    | sum COMPARISON sum -> comparison
    | sum "is"i [NOT] "null"i -> is_null
    | sum "matches"i STRING -> matches
!?sum: product | sum ("+" | "-") product -> arithmetic
!?product: unary | product ("*" | "/" | "%") unary -> arithmetic
?unary: postfix | "-" unary -> negative | "(" type ")" unary -> cast
?postfix: atom
    | postfix "." field -> member
    | postfix "(" (expr ("," expr)*)? ")" -> call
?atom: field | constant
    | "(" expr ")"
    | "(" expr ("," expr)+ ")" -> several
field: NAME | GROUP | POSITION
!constant: NUMBER | STRING | "null"i | "true"i | "false"i

ALL: "all"i
GROUP: "group"i
NOT: "not"i
ONSCHEMA: "onschema"i
COMPARISON: /[=!<>]=|[<>]/
NAME: /[A-Za-z][A-Za-z0-9_]*(::[A-Za-z][A-Za-z0-9_]*)*/
POSITION: /\$[0-9]{1,9}(?!\w)/
NUMBER: /([0-9]+[lL]|([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?[fF]?)(?![\w.])/
STRING: /'([^'\\\n]|\\.)*'/
COMMENT: /--[^\n]*/ | /\/\*[\s\S]*?\*\//
%ignore COMMENT
%ignore /\s+/
"""

_UNSUPPORTED = re.compile(
    "assert|bag|bigdecimal|biginteger|case|cogroup|cross|cube|datetime|define|describe|illustrate"
    "|import|in|map|mapreduce|rank|rmf|sample|set|stream|tuple",
    re.IGNORECASE,
)
_ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "b": "\b", "f": "\f", "\\": "\\", "'": "'"}


class Refusal(Exception):
    """Something is wrong at a node of the script, or at an offset in its text."""

    def __init__(self, place: Node | int, reason: str) -> None:
        super().__init__(reason)
        node = getattr(place, "meta", place)
        self.offset: int = getattr(node, "start_pos", node)


@functools.cache
def _parser() -> lark.Lark:
    # A contextual lexer would find the keyword BY at the start of the name "byte".
    return lark.Lark(_GRAMMAR, parser="lalr", lexer="basic", propagate_positions=True)


def parse(text: str) -> list[Node]:
    try:
        return list(_parser().parse(text).children)
    except lark.UnexpectedCharacters as error:
        reasons = {"'": "this string has no end", "{": "nested blocks and bags are not supported"}
        reason = reasons.get(error.char, f"did not expect {error.char!r}")
        raise Refusal(error.pos_in_stream or 0, reason) from None
    except lark.UnexpectedToken as error:
        token = error.token
        if token.type == "$END":
            raise Refusal(token.end_pos, "the statement is unfinished, or lacks its ';'") from None
        # A keyword that is not ours passes for a name, so the parser may stop just after it.
        before = list(_parser().lex(text[: token.start_pos]))[-1:]
        for word in (token, *before):
            if _UNSUPPORTED.fullmatch(word):
                raise Refusal(word, f"{word.upper()} is not supported") from None
        wanted = error.accepts or error.expected
        hint = f"; expected {' or '.join(sorted(map(_spelled, wanted)))}" if len(wanted) < 5 else ""
        raise Refusal(token, f"did not expect {str(token)!r}{hint}") from None


def _spelled(terminal: str) -> str:
    pattern = _parser().get_terminal(terminal).pattern
    return repr(pattern.value.upper()) if pattern.type == "str" else f"a {terminal.lower()}"


def unquoted(token: Node) -> str:
    def character(escape: re.Match[str]) -> str:
        if escape[1] in _ESCAPES:
            return _ESCAPES[escape[1]]
        if len(escape[1]) == 1:
            reason = f"{escape[0]} is no escape; write \\\\ for a backslash"
            raise Refusal(token.start_pos + 1 + escape.start(), reason)
        return chr(int(escape[1][1:], 16))

    text = re.sub(r"\\(u[0-9a-fA-F]{4}|.)", character, token[1:-1])
    try:
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        raise Refusal(token, "this string has half of a surrogate pair") from None
