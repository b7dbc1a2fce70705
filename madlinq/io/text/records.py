"""Arrow's CSV reader, which is the one parser of text, and quick passes over its input."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from madlinq.errors import InputError
from madlinq.io.text.lines import Lines, as_text, at_line, quoted, runs

COLONS = "\x1f"
"""Stands for the delimiter "::", since Arrow takes only one character."""

_LINE_END, _FIELD_END, _RETURN = "\0\1", "\0\2", b"\0\3"
_PROBE_BYTES = 1 << 14


class Row(NamedTuple):
    path: str
    line: int
    end: int
    """The number of the line after it. A quoted field may span several."""
    text: str
    """Its first line."""
    fields: list[str]

    def respelled(self, text: str) -> Lines:
        return Lines(self.path, text.encode(errors="surrogateescape"), self.line)

    def fault(self, cause: str) -> InputError:
        return at_line(self.path, self.line, cause)

    def doubt(self, readings: str, keywords: str) -> InputError:
        return self.fault(f"{quoted(self.text)} may be {readings}; pass {keywords}")


def table(data: bytes, width: int, types: dict[int, Any], parsing: Any, **converting: Any) -> Any:
    """Some fields of lines of one width, in columns that are named by their positions."""
    named = {str(k): kind for k, kind in types.items()}
    names = list(map(str, range(width)))
    return pyarrow.csv.open_csv(  # It starts in a quarter of the time of read_csv.
        pa.BufferReader(data or b"\n"),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 2, column_names=names),
        pyarrow.csv.ParseOptions(**parsing),
        pyarrow.csv.ConvertOptions(column_types=named, include_columns=list(named), **converting),
    ).read_all()


def rows(lines: Lines, separator: str, alone: bool, trim: Callable[[str], str]) -> Iterator[Row]:
    """Lines of any width. If each stands ``alone``, an open quote ends with it.

    Arrow wants one width, so it gets each field as a line, and the last ones are marked. A quote
    after that mark closes an open one, and is otherwise plain text.
    """
    if not lines.data:
        return
    texts = [line.rstrip(b"\r") for line in lines.data.removesuffix(b"\n").split(b"\n")]
    gap, end = separator.encode(), _LINE_END.encode()
    data = (end + b'"' * alone + b"\n").join(texts) + end + b'"\n'
    data = data.replace(b"\r", _RETURN).replace(gap, b"\r")
    parsing = {"delimiter": separator, "newlines_in_values": True, "ignore_empty_lines": False}
    cells = table(data, 1, {0: pa.binary()}, parsing)[0].to_pylist()
    text = as_text(
        _FIELD_END.encode().join([*cells, b""]).replace(b"\r", gap).replace(_RETURN, b"\r")
    )
    shown = as_text(b"\n".join(texts)).replace(COLONS, "::").split("\n")
    has_spaces, path, top, k = re.search(r"\s", text), lines.path, lines.first, 0
    for record in re.split(f'{_LINE_END}"?{_FIELD_END}', text)[:-1]:
        first, k = k, k + 1 + record.count("\n")
        if shown[first]:
            fields = record.replace(_LINE_END, "").split(_FIELD_END)
            fields = list(map(trim, fields)) if has_spaces else fields
            yield Row(path, top + first, top + k, shown[first], fields)


def holds(data: bytes, parts: Iterable[bytes]) -> bool:
    """Whether any is in the data. For parts of a few bytes, it is many times as fast as ``in``."""
    groups = groupby(sorted(set(parts)), itemgetter(0))
    return any(_holds(data, first, list(group)) for first, group in groups)


def _holds(data: bytes, first: int, parts: list[bytes]) -> bool:
    if len(data) <= _PROBE_BYTES:
        return any(part[-1] in data and part in data for part in parts)
    if data.count(first, 0, _PROBE_BYTES) > _PROBE_BYTES // 128:
        return any(x[-1] in data and _has_pair(data, x[-2:]) and x in data for x in parts)
    # RE2 leaps from one first byte to the next, which pays where those are rare.
    pattern = "|".join("".join(rf"\x{byte:02x}" for byte in part) for part in parts)
    buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int64)), pa.py_buffer(data)]
    whole = pa.Array.from_buffers(pa.large_binary(), 1, buffers)
    return bool(pc.match_substring_regex(whole, pattern)[0].as_py())


def _has_pair(data: bytes, pair: bytes) -> bool:
    halves = (run[k : len(run) - (len(run) - k) % 2] for run in runs(data, 1) for k in (0, 1))
    return any((half.view("<u2") == int.from_bytes(pair, "little")).any() for half in halves)


def single_spaced(data: bytes) -> bytes:
    """Lines with one space between their fields, and none around them."""
    data = data.replace(b"\t", b" ")
    crowded = (np.maximum(run[1:], run[:-1]).min() <= ord(" ") for run in runs(data, 1))
    if not (data.startswith(b" ") or data.endswith(b" ") or any(crowded)):
        return data
    view = np.frombuffer(data, np.uint8)
    # A space goes if another, or the end of a line, follows it; then, if it starts a line.
    if (spare := (view == ord(" ")) & np.append(view[1:] <= ord(" "), True)).any():
        view = view[~spare]
    if (spare := (view == ord(" ")) & np.append(True, view[:-1] <= ord(" "))).any():
        view = view[~spare]
    return data if len(view) == len(data) else view.tobytes()
