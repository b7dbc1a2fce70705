"""Java's regular expressions, respelled for RE2. What it would read otherwise is refused."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from madlinq.frames.pig.syntax import Node, Refusal
from madlinq.frames.pig.values import Array

_TOKENS = re.compile(
    r"\\[pPx]\{.*?\}|\\x..|\\.|\[\^?\]?(?:\\.|[^\]])*\]|\(\?[a-zA-Z-]+[:)]|.", re.S
)
_CLASSES = {"s": r"\t-\r ", "v": r"\n-\r\x{85}\x{2028}\x{2029}"}
_UNICODE_CLASSES = _CLASSES | {
    "d": r"\p{Nd}",
    "s": r"\t-\r\x{85}\p{Z}",
    "w": r"\p{L}\p{Nl}\p{M}\p{Nd}\p{Pc}\x{200c}\x{200d}",
}


def matcher(node: Node, pattern: str) -> Callable[[Array], Array]:
    try:
        respelled = _respelled(pattern)
        pc.match_substring_regex(pa.array([""]), respelled)
    except ValueError as error:  # Arrow's are among them.
        raise Refusal(node, f"this pattern is not supported: {error}") from None
    return functools.partial(pc.match_substring_regex, pattern=f"^(?:{respelled})$")


def _respelled(pattern: str) -> str:
    """In Java, case and classes are ASCII's unless the flags u and U say so."""
    pattern = re.sub(r"\\Q(.*?)(?:\\E|$)|\\.", _escaped, pattern, flags=re.S)
    if re.search(r"\[\^?[^\]]*(\[|&&)", re.sub(r"\\.", "x", pattern)):
        raise ValueError("it has sets within sets")
    leading = re.match(r"(?:\(\?[a-zA-Z]+\))*", pattern)
    flags = set(leading[0] if leading else "") - set("(?)")
    tokens = _TOKENS.findall(pattern, leading.end() if leading else 0)
    switched = {flag for token in tokens if token.startswith("(?") for flag in token}
    if switched & {"u", "U"} or ("U" in flags and {r"\b", r"\B"} & set(tokens)):
        raise ValueError(r"(?u) and (?U) must come first, and (?U) cannot go with \b")
    classes = _UNICODE_CLASSES if "U" in flags else _CLASSES
    folds_ascii = "i" in flags | switched and not flags & {"u", "U"}
    found = [f"(?{flag})" for flag in sorted(flags - {"u", "U"})]
    for token in tokens:
        if folds_ascii and re.search(r"[^\0-\x7f]|\\x(\{|[89a-fA-F])", token):
            if re.search("[a-zA-Z]", re.sub(r"\\x(\{.*?\}|..)|\\.", "", token)):
                raise ValueError(f"under (?i), {token} needs (?iu) or its letters in both cases")
            found.append(f"(?-i:{_with_classes(token, classes)})")
        elif token == "." and "s" not in flags | switched:
            found.append(r"[^\n\r\x{85}\x{2028}\x{2029}]")
        else:
            found.append(_with_classes(token, classes))
    return "".join(found)


def _escaped(found: re.Match[str]) -> str:
    return found[0] if found[1] is None else re.escape(found[1])


def _with_classes(token: str, classes: dict[str, str]) -> str:
    def members(escape: re.Match[str]) -> str:
        if escape[1].isupper() and escape[1].lower() in classes and classes is _UNICODE_CLASSES:
            raise ValueError(f"under (?U), a set cannot hold {escape[0]}")
        return classes.get(escape[1], escape[0])

    if token.startswith("["):
        return re.sub(r"\\(.)", members, token)
    letter = token[1:] if token.startswith("\\") else ""
    return (
        f"[{'^' * letter.isupper()}{classes[letter.lower()]}]"
        if letter.lower() in classes
        else token
    )
