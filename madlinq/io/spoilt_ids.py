"""Ids that a spreadsheet or a missing value has made of integers."""

from __future__ import annotations

import re

import pyarrow as pa
import pyarrow.compute as pc

from madlinq.io import ids
from madlinq.io.ambiguity import FEWEST
from madlinq.io.pieces import BadRow
from madlinq.io.text.dialect import CELL_ERROR
from madlinq.io.text.fields import Parsed
from madlinq.ops.blocks import Dense

_PLAIN = r"^(0|-?[1-9]\d*)(\.0+)?$"
_TOTAL = r"^(?i:(grand |sub)?totals?|sum|mean|average|count):?$"
_SPOILT = (
    rf"^ *({CELL_ERROR}|(?i:-?nan|-?inf(inity)?|n/?a|null|none)|\\N|[-?]"
    r"|\d(\.\d+)?[eE][-+]?\d+|[1-9]\d{0,2}([,. \x{a0}\x{202f}]\d{3})+|[０-９]+) *$"
)
"""What becomes of an integer that is missing, or that was formatted as a quantity."""


def among(labels: Dense | None) -> list[str]:
    """The ids that alone keep the labels from being integers, if all look like accidents."""
    if labels is None or labels.dtype != object:
        return []
    text = pa.array(labels, ids.TEXT)
    odd = text.filter(pc.invert(pc.match_substring_regex(text, _PLAIN)))
    plain = len(text) - len(odd)
    pattern = f"{_SPOILT}|{_TOTAL}" if plain >= FEWEST else _TOTAL
    spoilt = plain > 1 and pc.all(pc.match_substring_regex(odd, pattern)).as_py()
    return list(odd.to_pylist()) if spoilt else []


def refuse(spoilt: list[str], columns: Parsed) -> None:
    texts = [each for each in columns.ids if each.type == ids.TEXT]
    masks = [(pc.is_in(each, pa.array(spoilt, ids.TEXT)), each) for each in texts]
    found = [(ids.first(mask), each) for mask, each in masks if pc.any(mask).as_py()]
    if found:
        row, each = min(found, key=lambda pair: pair[0])
        cause = f"the id {each[row].as_py()!r} stands among integers"
        cause += ", like a row of totals" * bool(re.match(_TOTAL, each[row].as_py()))
        raise BadRow(row, f"{cause}; mend it, or list all ids in labels= if it is a name")
