"""Turning ids into labels, and into positions among them.

Ids are Arrow arrays of int64, uint64 or text. Text counts as an integer only if it is spelled as
Python would spell it, so "007" stays apart from "7", and an integer can always become text again.
The labels of a matrix in Parquet may also be fractions or dates.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from madlinq.io import hashing
from madlinq.io.pieces import BadRow
from madlinq.ops.blocks import Dense

Ids = Any
TEXT = pa.large_string()

_SPARSEST = 4  # Indexing an array by close integers is several times as fast as hashing them.

# How pandas, savetxt and MATLAB spell an integer that has passed through a float, with every digit.
_POWERS = "|".join(rf"\d{{{max(power, 6)},}}[eE]\+0?{power:02}" for power in range(15))
_WHOLE = rf"^(0|-?[1-9]\d{{0,14}})(\.0+)?$|^-?\d\.({_POWERS})$"
_is_plain = re.compile("0|-?[1-9][0-9]{0,19}").fullmatch


def as_ids(values: Any) -> Ids:
    """A column of any Arrow type as ids. Text stays text."""
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if values.null_count:
        raise BadRow(first(values.is_null()), "an id is missing")
    if pa.types.is_floating(values.type):
        numbers = values.to_numpy()
        exact = (numbers == np.floor(numbers)) & (
            abs(numbers) <= 2 << np.finfo(numbers.dtype).nmant
        )
        if not exact.all():
            row = first(~exact)
            raise BadRow(row, f"the id {numbers[row]} is neither text nor an exact integer")
        return pa.array(numbers.astype(np.int64))
    if pa.types.is_integer(values.type):
        return _integers(values) or values.cast(pa.int64())
    if not len(values):
        return pa.array([], pa.int64())
    if pa.types.is_timestamp(values.type) and values.type.tz:
        values = values.cast(pa.timestamp(values.type.unit, "UTC"))
    try:
        text = as_text(values)
    except pa.ArrowException:
        raise BadRow(0, f"ids of type {values.type} are neither text nor integers") from None
    is_decimal = pa.types.is_decimal(values.type)
    return parsed(pc.replace_substring_regex(text, r"^0\.?E.*", "0")) if is_decimal else text


def as_text(values: Any) -> Ids:
    """One spelling for an id, whatever its scale or unit."""
    text = values.cast(TEXT)
    if pa.types.is_decimal(values.type) or pa.types.is_temporal(values.type):
        text = pc.replace_substring_regex(text, r"(\.\d*[1-9])0+(Z?)$|\.0+(Z?)$", r"\1\2\3")
    return text.fill_null("") if text.null_count else text


def readable(values: Any, field: Any) -> Any:
    """Periods and durations, which Arrow holds as counts, as the text that pandas gives them."""
    kind, notes = values.type, field.metadata or {}
    freq = getattr(kind, "freq", None)
    if notes.get(b"ARROW:extension:name") == b"pandas.period":  # pandas registers its types late.
        freq = json.loads(notes[b"ARROW:extension:metadata"])["freq"]
    if freq is None and not pa.types.is_duration(kind):
        return values
    try:
        import pandas as pd
    except ImportError:
        cause = f"the column {field.name!r} has periods or durations, which as ids need pandas"
        raise BadRow(-1, cause) from None
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    coded = getattr(values, "storage", values).cast(pa.int64()).dictionary_encode()
    found = (
        pd.Period(ordinal=count, freq=freq) if freq else pd.Timedelta(count, kind.unit)
        for count in coded.dictionary.to_pylist()
    )
    return pa.array(list(map(str, found)), TEXT).take(coded.indices)


def first(mask: Any) -> int:
    return int(np.argmax(np.asarray(mask)))


def parsed(text: Ids) -> Ids:
    """Non-empty fields of a text file, as integers if all of them are."""
    if not len(text):
        return pa.array([], pa.int64())
    _, offsets, data = text.buffers()
    ends = np.frombuffer(offsets, np.int64)[text.offset : text.offset + len(text) + 1]
    leads = np.frombuffer(data, np.uint8)[ends[:-1]]
    if leads.max() > ord("9"):
        return text
    if leads.min() <= ord("0"):  # Arrow also takes "007", "0x7" and "-0".
        suspects = text.filter(leads <= ord("0"))
        if not pc.all(pc.match_substring_regex(suspects, r"^(0$|-[1-9])")).as_py():
            return text
    return _integers(text) or text


def _integers(values: Any) -> Ids | None:
    for kind in (pa.int64(), pa.uint64()):
        try:
            values[:16].cast(kind)  # Arrow goes on to the end after a failure, and slowly.
            return values.cast(kind)
        except pa.ArrowInvalid:
            continue
    return None


def joined(parts: Sequence[Ids]) -> Ids:
    """Ids end to end, in the narrowest type that holds them all."""
    parts = [part for part in parts if len(part)]
    if len({part.type for part in parts}) < 2:
        return pa.concat_arrays(parts) if parts else pa.array([], pa.int64())
    natural = all(pa.types.is_integer(x.type) and pc.min(x).as_py() >= 0 for x in parts)
    return pa.concat_arrays([x.cast(pa.uint64()) if natural else as_text(x) for x in parts])


def _span(ids: Ids, count: int) -> range:
    """From the least to the greatest, if they are integers close enough for ``count`` to index."""
    if ids.type != pa.int64() or not len(ids):
        return range(0)
    least, greatest = pc.min_max(ids).as_py().values()
    return range(least, greatest + 1) if greatest - least < _SPARSEST * count else range(0)


def distinct(ids: Ids) -> Ids:
    if not pa.types.is_integer(ids.type):
        return pc.unique(ids)
    if not (span := _span(ids, len(ids))):
        return pa.array(hashing.unique(ids.to_numpy()))
    present = np.zeros(len(span), bool)
    present[ids.to_numpy() - span.start] = True
    return pa.array(np.flatnonzero(present) + span.start)


class IdSet:
    """The distinct ids of many pieces, in memory that follows their number."""

    def __init__(self) -> None:
        self._parts: list[Ids] = []

    def add(self, ids: Ids) -> None:
        self._parts.append(ids)
        if sum(map(len, self._parts)) > 2 * len(self._parts[0]):
            self._parts = [distinct(joined(self._parts))]

    def labels(self, spelled: bool) -> Ids:
        """In order. Where they were ``spelled`` in a text file, "7.0" may stand for 7."""
        ids = joined(self._parts)
        if spelled and ids.type == TEXT and (integers := whole(ids)) is not None:
            ids = integers
        return distinct(ids).sort()


def whole(text: Ids) -> Ids | None:
    """As integers, if each is one that may have passed through a float."""
    if not pc.all(pc.match_substring_regex(text, _WHOLE)).as_py():
        return None
    try:
        return text.cast(pa.float64()).cast(pa.int64())
    except pa.ArrowInvalid:
        return None


def _matching(ids: Ids, kind: Any) -> Ids:
    """``ids`` in the type of some labels, and null where they have no such form."""
    if kind != TEXT and ids.type == TEXT and (integers := whole(ids)) is not None:
        ids = integers
    if kind in (TEXT, ids.type) or (ids.type == pa.int64() and (pc.min(ids).as_py() or 0) >= 0):
        return as_text(ids) if kind == TEXT else ids.cast(kind)
    low = -(1 << 63) if kind == pa.int64() else 0
    texts, held = map(str, ids.to_pylist()), range(low, low + (1 << 64))
    return pa.array([int(x) if _is_plain(x) and int(x) in held else None for x in texts], kind)


def positions(ids: Ids, among: Ids | int) -> Dense:
    """Where each id stands among some labels, or in an axis of some length."""
    found: Dense
    if isinstance(among, int):
        found = _matching(ids, pa.int64()).fill_null(-1).to_numpy()
        missing, cause = (found < 0) | (found >= among), f"an index from 0 to {among - 1}"
    else:
        found = _looked_up(_matching(ids, among.type), among)
        missing, cause = found < 0, "among labels="
    if missing.any():
        row = first(missing)
        raise BadRow(row, f"the id {ids[row].as_py()!r} is not {cause}")
    return found


def _looked_up(ids: Ids, labels: Ids) -> Dense:
    """Positions, or -1."""
    if not ids.null_count and (span := _span(labels, len(ids))):
        table = np.full(len(span) + 1, -1)
        table[labels.to_numpy() - span.start] = np.arange(len(labels))
        offsets = (ids.to_numpy() - span.start).view(np.uint64)
        return np.asarray(table.take(np.minimum(offsets, len(span)).view(np.int64)))
    if pa.types.is_integer(labels.type) and not ids.null_count:
        wanted, known = ids.to_numpy(), labels.to_numpy()
        if len(known) <= 2 * len(wanted):
            return hashing.index_in(wanted, known)
        if (known[:-1] < known[1:]).all():  # Searching in order spares the cache.
            order, found = np.argsort(wanted), np.empty(len(wanted), np.int64)
            found[order] = np.searchsorted(known[:-1], wanted[order])
            return np.where(known[found] == wanted, found, -1)
    if len(labels) <= len(ids):
        return np.asarray(pc.index_in(ids, labels).fill_null(-1))
    # The labels may be far more than the ids of one piece, so it is these that go into a table.
    encoded = pc.dictionary_encode(ids, null_encoding="encode")
    codes = pc.index_in(labels, encoded.dictionary).fill_null(-1).to_numpy()
    places = np.full(len(encoded.dictionary) + 1, -1)
    places[codes] = np.arange(len(labels))
    return places.take(np.asarray(encoded.indices))


def given(labels: Any) -> Ids:
    """The labels that a caller gave, in the caller's order."""
    items = labels if hasattr(labels, "dtype") or isinstance(labels, str) else list(labels)
    try:
        if np.ndim(items) != 1:
            raise TypeError
        try:
            ids = as_ids(pa.array(items))
        except OverflowError:
            ids = pa.array(items, pa.uint64())
    except (BadRow, TypeError, OverflowError, pa.ArrowException):
        raise ValueError("labels= takes a sequence of integers or one of strings") from None
    if (label := repeated(ids)) is not None:
        raise ValueError(f"labels= has {label!r} more than once")
    return pa.concat_arrays([ids])  # A copy, for Arrow shares the memory of an ndarray.


def repeated(labels: Ids) -> Any:
    """One that comes more than once, or ``None``."""
    counts = pc.value_counts(labels)
    if len(counts) == len(labels):
        return None
    return counts.field(0)[first(pc.greater(counts.field(1), 1))].as_py()


def as_labels(ids: Ids) -> Dense:
    """For a matrix to carry. Text becomes objects, since one long id would widen all the others."""
    # A copy is no view of a writeable array, so the two axes of a graph can share it as it is.
    labels: Dense = ids.to_numpy(zero_copy_only=False).copy()
    labels.flags.writeable = False
    return labels


def packed(among: Ids | int) -> Dense:
    """As a block, for ``unpacked`` on a node."""
    values = pa.array([among], pa.int64()) if isinstance(among, int) else among
    batch = pa.record_batch([values], ["length" if isinstance(among, int) else "labels"])
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return np.frombuffer(sink.getvalue(), np.uint8).reshape(-1, 1)


def unpacked(block: Dense) -> Ids | int:
    batch = pa.ipc.open_stream(pa.py_buffer(block)).read_next_batch()
    return batch[0][0].as_py() if batch.schema.names == ["length"] else batch[0]
