"""LOAD with PigStorage: lines of text, cut at a delimiter, with no quoting."""

from __future__ import annotations

import glob
import json
import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from fsspec.utils import read_block

from madlinq.frames.pig import values
from madlinq.io import files, fingerprints
from madlinq.io.text.lines import BOM, codec, in_utf8, read_lines

_TYPES = {5: "boolean", 10: "int", 15: "long", 20: "float", 25: "double"}
_TYPES |= {50: "bytearray", 55: "chararray"}


class Span(NamedTuple):
    """The lines of a file that follow the line feeds in a range of bytes, or the file's start."""

    path: str
    stamp: fingerprints.Stamp
    start: int
    size: int


def alternatives(pattern: str) -> list[str]:
    """The patterns that ``{a,b}`` and a list with commas stand for."""
    if os.path.lexists(pattern):
        return [pattern]
    if not (braces := re.search(r"\{([^{}]*)\}", pattern)):
        return pattern.replace("[^", "[!").split(",")  # Hadoop's "none of", as Python spells it.
    before, after = pattern[: braces.start()], pattern[braces.end() :]
    found = (alternatives(before + choice + after) for choice in braces[1].split(","))
    return list(dict.fromkeys(each for choices in found for each in choices))


def spans(pattern: str, partition_bytes: int) -> list[Span]:
    if "://" in pattern:
        raise files.unreadable(pattern, "only paths in the file system are supported")
    found = []
    for each in alternatives(pattern):
        for path in (file for match in _matches(each) for file in files.part_files(match)):
            files.check_source(path)
            if not os.access(path, os.R_OK):
                raise files.unreadable(path, "Permission denied")
            stamp = fingerprints.stamp_of(path)
            size = max(stamp.size, 1)
            step = size if codec(path) else min(size, partition_bytes)
            whole = os.path.abspath(path)
            found += [Span(whole, stamp, start, step) for start in range(0, size, step)]
    return found


def _matches(pattern: str) -> list[str]:
    if os.path.lexists(pattern) or not glob.has_magic(pattern):
        return [pattern]
    found = [path for path in glob.glob(pattern) if not os.path.basename(path).startswith("_")]
    if not found:
        raise files.unreadable(pattern, "no file is there")
    return sorted(found)


def stored_schema(parts: Sequence[Span]) -> list[tuple[str | None, str]] | None:
    """The names and types that Pig left beside the files, if it did."""
    found = set()
    for folder, name in {os.path.split(part.path) for part in parts}:
        notes = (os.path.join(folder, each) for each in (f".pig_schema.{name}", ".pig_schema"))
        found.add(next(filter(os.path.isfile, notes), ""))
    paths = sorted(filter(None, found))
    schemas = list(map(_schema, paths))
    for path, schema in zip(paths, schemas, strict=True):
        if schema != schemas[0]:
            raise files.unreadable(path, f"it differs from {paths[0]}")
    return schemas[0] if schemas else None


def _schema(path: str) -> list[tuple[str | None, str]]:
    try:
        fields = json.loads("".join(read_lines(path)))["fields"]
        return [(field["name"], _TYPES[field["type"]]) for field in fields]
    except (ValueError, KeyError, TypeError):
        raise files.unreadable(path, "it is no schema of simple types") from None


def frame(parts: Sequence[Span], delimiter: str, labels: Sequence[str], is_cut: bool) -> Any:
    """A column of text for each label. Unless ``is_cut``, the one column holds whole rows."""
    meta = pd.DataFrame(columns=list(labels), dtype=pd.StringDtype("pyarrow"))
    return dd.from_map(_read, parts, args=[delimiter, tuple(labels), is_cut], meta=meta)


def _read(
    span: Span,
    delimiter: str,
    labels: Sequence[str],
    is_cut: bool,
    columns: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Dask's optimiser gives ``columns``."""
    lines, wanted = _lines(span), labels if columns is None else columns
    if is_cut:
        rows = pc.split_pattern(lines, delimiter)
        found = {label: values.element(labels.index(label), rows) for label in wanted}
    else:
        found = dict.fromkeys(wanted, pc.replace_substring(lines, delimiter, "\n"))
    fields = {label: values.to_pandas(texts) for label, texts in found.items()}
    return pd.DataFrame(fields, index=pd.RangeIndex(len(lines)), copy=False)


def _lines(span: Span) -> values.Array:
    path, stamp, start, size = span
    with fingerprints.reading_on_node(path, path, stamp), open(path, "rb") as file:
        data = in_utf8(file).read() if codec(path) else read_block(file, start, size, b"\n")
    if not start:
        data = data.removeprefix(BOM)
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not data:
        return pa.array([], values.TEXT)
    lines = pc.split_pattern(pa.array([data.removesuffix(b"\n")], pa.large_binary()), b"\n")
    try:
        return lines.values.cast(values.TEXT)
    except pa.ArrowInvalid:
        raise files.unreadable(path, "it is not text in UTF-8") from None
