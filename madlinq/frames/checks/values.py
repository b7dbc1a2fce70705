"""Columns as arrays, and their values as 64-bit words that do not depend on the dtype.

Operators change dtypes as they go: an outer join makes floats of integers, and concatenation
makes strings of categories. So 1, 1.0 and True give one word, and so does every kind of null.
"""

from __future__ import annotations

import datetime
import decimal
import numbers
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from madlinq.checks.verdicts import Inconclusive

Part: TypeAlias = Any
"""A partition: a pandas DataFrame, Series or Index, or a scalar."""
Column: TypeAlias = Any
"""A NumPy array or a pandas extension array."""
Words: TypeAlias = NDArray[np.uint64]

NULL = np.uint64(0x7FF8_5BD1_E995_3C6F)  # The bits of a NaN, so that no number has them.
ODD = np.uint64(0x9E37_79B9_7F4A_7C15)
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_CACHED_ROWS = 2**17
_LONG_TEXT_BYTES = 128
_LOW_BYTES = np.array([2 ** (8 * n) - 1 for n in range(9)], np.uint64)


class Level(NamedTuple):
    """Stands for a level of the index where a column's label is expected."""

    number: int


def array(values: Any) -> Column:
    plain = isinstance(values.dtype, np.dtype) and values.dtype.kind not in "mM"
    return values.to_numpy() if plain else values.array


def column(part: Part, label: Hashable) -> Column:
    if isinstance(label, Level):
        return levels(part)[label.number]
    return array(part[label] if part.ndim == 2 else part)


def columns(part: Part) -> list[Column]:
    return [array(values) for _, values in part.items()] if part.ndim == 2 else [array(part)]


def row_labels(part: Part) -> Any:
    return part if isinstance(part, pd.Index) else part.index


def levels(part: Part) -> list[Column]:
    index = row_labels(part)
    return [array(index.get_level_values(number)) for number in range(index.nlevels)]


def is_null(values: Column) -> NDArray[np.bool_]:
    return np.asarray(pd.isna(values))


def words(values: Column, rounded: bool = False) -> Words:
    """A word for each value, maybe as a view. If ``rounded``, integers count as their floats."""
    dtype = values.dtype
    if isinstance(values, np.ndarray):
        return _objects(values, rounded) if dtype.kind == "O" else _numbers(values, rounded)
    if isinstance(dtype, pd.CategoricalDtype):
        listed = np.append(words(array(dtype.categories), rounded), NULL)
        found: Words = listed.take(values.codes)
        return found
    if dtype.kind in "iufb":
        zero = False if dtype.kind == "b" else 0
        found = _numbers(values.to_numpy(dtype.numpy_dtype, na_value=zero), rounded)
    elif dtype.kind in "mM":
        times: Any = pd.TimedeltaIndex(values) if dtype.kind == "m" else pd.DatetimeIndex(values)
        found = times.asi8.view(np.uint64) * np.uint64(_NANOSECONDS[times.unit])
    elif dtype.type is str:
        return _texts(pa.array(values))
    else:
        return _objects(np.fromiter(values, object, len(values)), rounded)
    return np.where(is_null(values), NULL, found)


def as_column(found: Words) -> Column:
    """A column that has just these words, for a signed integer is its own."""
    return found.view(np.int64)


def stir(state: Words) -> Words:
    """Mix in place, one to one."""
    state ^= state >> np.uint64(32)
    state *= ODD
    return state


def cached_runs(rows: int) -> Iterator[slice]:
    return (slice(n, min(n + _CACHED_ROWS, rows)) for n in range(0, rows, _CACHED_ROWS))


def same(a: Column, b: Column) -> bool:
    if a.dtype == b.dtype and a.dtype != object:
        if not isinstance(a, np.ndarray):
            if a is b or a.equals(b):
                return True
        elif a.__array_interface__ == b.__array_interface__ or np.array_equal(a, b):
            return True
    rounded = "f" in (a.dtype.kind, b.dtype.kind)
    return np.array_equal(words(a, rounded), words(b, rounded))


def _numbers(values: NDArray[Any], rounded: bool) -> Words:
    """A whole number is its own word, so that the commonest keys cost nothing."""
    kind = values.dtype.kind
    if kind == "c":
        return np.add(_numbers(values.real, rounded), stir(_numbers(values.imag.copy(), rounded)))
    if kind == "f" or (rounded and values.itemsize == 8):
        return _floats(values.astype(np.float64, copy=False))
    if values.dtype == np.uint64:  # The largest must not pass for negative numbers.
        return np.where(values < 2**63, values, values * ODD)
    return values.astype(np.int64, copy=False).view(np.uint64)


def _floats(values: NDArray[np.float64]) -> Words:
    """A fraction's word is its bits. Columns of measurements have few other values, or none."""
    fractions = np.floor(values) < values
    others = len(values) - np.count_nonzero(fractions)
    if not others:
        return values.view(np.uint64)
    if 8 * others < len(values):
        found, rows = values.view(np.uint64).copy(), np.flatnonzero(~fractions)
        found[rows] = _floats(values.take(rows))
        return found
    with np.errstate(invalid="ignore"):  # What no integer can hold keeps its bits, below.
        whole = values.astype(np.int64)
    found = np.where(whole == values, whole, values.view(np.int64)).view(np.uint64)
    found[np.isnan(values)] = NULL
    return found


def _texts(texts: Any) -> Words:
    """Hashes Arrow's buffer eight bytes at a time, for all strings at once."""
    if isinstance(texts, pa.ChunkedArray):
        return np.concatenate([np.empty(0, np.uint64), *map(_texts, texts.chunks)])
    if len(texts) > _CACHED_ROWS:
        return np.concatenate([_texts(texts[rows]) for rows in cached_runs(len(texts))])
    if not len(texts):
        return np.empty(0, np.uint64)
    texts = texts.cast(pa.large_string())
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    padded = np.zeros(bounds[-1] - bounds[0] + 8, np.uint8)
    padded[:-8] = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
    eights: Words = np.ndarray(len(padded) - 7, np.uint64, padded, strides=(1,))
    starts, sizes = bounds[:-1] - bounds[0], np.diff(bounds)
    found: Words = (sizes + 1).view(np.uint64) * ODD
    found += eights[starts] & _LOW_BYTES.take(sizes, mode="clip")
    stir(found)
    done, shortest = 8, sizes.min() if sizes.max() <= _LONG_TEXT_BYTES else 0
    while done < shortest:  # No row need be picked out yet.
        more = eights[starts + done]
        if done + 8 > shortest:
            more &= _LOW_BYTES.take(sizes - done, mode="clip")
        found += more
        stir(found)
        done += 8
    rows = np.flatnonzero((sizes > done) & (sizes <= _LONG_TEXT_BYTES))
    while len(rows):
        left = sizes.take(rows) - done
        more = eights[starts.take(rows) + done] & _LOW_BYTES.take(left, mode="clip")
        found[rows] = stir(found.take(rows) + more)
        rows, done = rows[left > 8], done + 8
    for row in np.flatnonzero(sizes > _LONG_TEXT_BYTES):
        found[row] = xxhash.xxh3_64_intdigest(padded[starts[row] : starts[row] + sizes[row]].data)
    if texts.null_count:
        found[texts.is_null().to_numpy(zero_copy_only=False)] = NULL
    return found


def _objects(values: NDArray[Any], rounded: bool) -> Words:
    found = np.full(len(values), NULL)
    present = np.flatnonzero(~is_null(values))
    codes, kinds = pd.factorize(np.fromiter(map(type, values[present]), object, len(present)))
    for code, kind in enumerate(kinds):
        rows = present[codes == code]
        alike = values[rows]
        if issubclass(kind, str):
            found[rows] = _texts(pa.array(alike, pa.large_string()))
        elif issubclass(kind, datetime.timedelta | np.timedelta64):
            found[rows] = words(pd.to_timedelta(alike).array)
        elif issubclass(kind, datetime.date | np.datetime64):
            found[rows] = words(pd.to_datetime(alike, utc=True).array)
        elif kind is not bool and issubclass(kind, numbers.Integral):
            found[rows] = _numbers(alike.astype(np.uint64 if min(alike) >= 0 else int), rounded)
        elif issubclass(kind, numbers.Real | np.bool_):
            found[rows] = _numbers(alike.astype(np.float64), rounded)
        else:
            found[rows] = _texts(pa.array([_spelled(value) for value in alike], pa.large_string()))
    return found


def _spelled(value: Any) -> str:
    if isinstance(value, dict):
        return _spelled(list(value.items()))
    if isinstance(value, list | tuple | np.ndarray):
        return _objects(np.fromiter(value, object, len(value)), False).tobytes().hex()
    if isinstance(value, decimal.Decimal):
        return str(value.as_integer_ratio() if value.is_finite() else value)
    if isinstance(value, bytes | complex | datetime.time | pd.Period | pd.Interval):
        return repr(value)
    raise Inconclusive(f"values of type {type(value).__name__} cannot be hashed")
