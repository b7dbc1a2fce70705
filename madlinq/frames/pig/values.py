"""Pig's simple types, its casts and its arithmetic, on Arrow arrays. NaN counts as null."""

from __future__ import annotations

import decimal
import sys
import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

Array: TypeAlias = Any

NUMBERS = ("int", "long", "float", "double")
"""From narrow to wide."""
INTEGERS, REALS, TEXTS = NUMBERS[:2], NUMBERS[2:], ("chararray", "bytearray")
NULL = "null"
"""The type of the constant, until it meets another."""
ROW = "row without a schema"
"""Any number of bytearrays as one text, with newlines between them, which no line can hold."""

TEXT = pa.large_string()
ARROW = {
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    **dict.fromkeys((*TEXTS, NULL, ROW), TEXT),
}
_NULLABLE = {
    pa.int32(): pd.Int32Dtype(),
    pa.int64(): pd.Int64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
    TEXT: pd.StringDtype("pyarrow"),
}
_REAL = r"^[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?[dDfF]?|Infinity)$"
_BLANKS = "".join(map(chr, range(33)))


def to_pandas(values: Array) -> Any:
    series = values.to_pandas(types_mapper=_NULLABLE.get)
    return series.to_numpy() if pa.types.is_floating(values.type) else series.array


def from_pandas(values: Any, kind: str) -> Array:
    found = pa.array(values, from_pandas=True).cast(ARROW[kind])
    return found.combine_chunks() if isinstance(found, pa.ChunkedArray) else found


def only(condition: Array, values: Array) -> Array:
    """Null where the condition is not true."""
    return pc.if_else(condition, values, pa.scalar(None, values.type))


def joined(separator: str, *texts: Array | str) -> Array:
    parts = [pa.scalar(t, TEXT) if isinstance(t, str) else t for t in (*texts, separator)]
    return pc.binary_join_element_wise(*parts)


def trimmed(texts: Array) -> Array:
    return pc.utf8_trim(texts, _BLANKS)


def recased(
    of_ascii: Callable[[Array], Array], of_any: Callable[[str], str], texts: Array
) -> Array:
    """Python does as Java, with SS for ß and ς at a word's end. Arrow goes letter by letter."""
    other = pc.invert(pc.string_is_ascii(texts)).fill_null(False)
    changed = pa.array(map(of_any, texts.filter(other).to_pylist()), texts.type)
    return pc.replace_with_mask(of_ascii(texts), other, changed)


def without_long_mark(texts: Array) -> Array:
    """PigStorage reads 10L as a long."""
    texts = trimmed(texts)
    marked = pc.or_(pc.ends_with(texts, "L"), pc.ends_with(texts, "l"))
    return pc.replace_substring_regex(texts, "[lL]$", "") if pc.any(marked).as_py() else texts


def element(position: int, lists: Array) -> Array:
    """A field of rows that have been split. It is null if it is empty, or the row is too short."""
    offsets = lists.offsets.to_numpy()
    places = offsets[:-1].astype(np.int64) + position
    found = lists.values.take(pa.array(places, mask=places >= offsets[1:]))
    return only(pc.not_equal(found, ""), found)


def field_of_row(position: int, rows: Array) -> Array:
    return element(position, pc.split_pattern(rows, "\n"))


def can_cast(source: str, target: str) -> bool:
    if source in (target, NULL):
        return True
    if target == "bytearray":
        return False
    return source in TEXTS or target == "chararray" or {source, target} <= set(NUMBERS)


def cast(target: str, subject: str, values: Array) -> Array:
    """``subject`` says in a warning what could not be read."""
    kind = ARROW[target]
    if values.type == kind:
        return values
    if kind == TEXT:
        return text(values)
    if values.type == TEXT:
        found = _parsed(trimmed(values), target)
        if found.null_count > values.null_count:
            _warn(f"some values of {subject} are no {target}, and became null")
        return found
    if target in INTEGERS and pa.types.is_floating(values.type):
        whole, too_low, too_high = _truncated(values, kind)
        limits = np.iinfo(kind.to_pandas_dtype())
        least, most = (pa.scalar(int(limit), kind) for limit in (limits.min, limits.max))
        return pc.if_else(too_low, least, pc.if_else(too_high, most, whole))
    return values.cast(kind, safe=False)


def _truncated(reals: Array, kind: Any) -> tuple[Array, Array, Array]:
    whole, bound = pc.trunc(reals.cast(pa.float64())), 2.0 ** (kind.bit_width - 1)
    too_low, too_high = pc.less(whole, -bound), pc.greater_equal(whole, bound)
    fitting = only(pc.invert(pc.or_(too_low, too_high)), whole)
    return fitting.cast(kind, safe=False), too_low, too_high


def _parsed(texts: Array, target: str) -> Array:
    kind = ARROW[target]
    if target == "boolean":
        return _matching(pc.ascii_lower(texts), "^(true|false)$").cast(kind)
    if target in REALS:
        return pc.utf8_rtrim(_matching(texts, _REAL), "dDfF").cast(kind)
    digits = 9 if target == "int" else 18
    short = _matching(texts, f"^-?[0-9]{{1,{digits}}}$").cast(kind)
    if short.null_count == texts.null_count:
        return short
    # A double would round the longest integers.
    rest, bound = only(pc.is_null(short), texts), decimal.Decimal(2 ** (kind.bit_width - 1))
    exact = _matching(rest, "^[-+]?[0-9]{1,38}$").cast(pa.decimal128(38, 0))
    fitting = only(pc.and_(pc.greater_equal(exact, -bound), pc.less(exact, bound)), exact)
    reals = _parsed(only(pc.is_null(exact), rest), "double")
    return pc.coalesce(short, fitting.cast(kind), _truncated(reals, kind)[0])


def _matching(texts: Array, pattern: str) -> Array:
    return only(pc.match_substring_regex(texts, pattern), texts)


def _warn(message: str) -> None:
    # On a cluster, Dask's `warn` also tells the client.
    warn = getattr(sys.modules.get("distributed"), "warn", warnings.warn)
    warn(message, RuntimeWarning)


def text(values: Array) -> Array:
    """As Java prints them: 1.0, 0.001, 1.0E-4, 1.0E7."""
    texts = values.cast(TEXT)
    if not pa.types.is_floating(values.type):
        return texts
    texts = pc.if_else(pc.match_substring(texts, "."), texts, joined("", texts, ".0"))
    numbers = values.to_numpy(zero_copy_only=False)
    size = np.abs(numbers)
    extreme = (size >= 1e7) | ((size > 0) & (size < 1e-3))
    spelled = pa.array(map(_scientific, numbers[extreme]), TEXT)
    return pc.replace_with_mask(texts, pa.array(extreme), spelled)


def _scientific(number: Any) -> str:
    digits = np.format_float_scientific(number, trim="0", exp_digits=1)
    return digits.replace("e", "E").replace("+", "").replace("inf", "Infinity")


def arithmetic(operator: str, a: Array, b: Array) -> Array:
    """Integers wrap around, and their quotients are cut toward zero."""
    is_real = pa.types.is_floating(a.type)
    if operator in "/%":
        b = only(pc.not_equal(b, pa.scalar(0, b.type)), b)
        found = pc.divide(a, b)
        if not is_real:  # Arrow gives 0 where the least integer overflows.
            found = pc.if_else(pc.equal(b, -1), pc.negate(a), found)
        if operator == "%":
            found = pc.subtract(a, pc.multiply(found, b))
    else:
        found = {"+": pc.add, "-": pc.subtract, "*": pc.multiply}[operator](a, b)
    return only(pc.invert(pc.is_nan(found)), found) if is_real else found


def unsigned_zero(reals: Array) -> Array:
    """0.0 and -0.0 are one key, but Dask would hash them to different partitions."""
    return pc.add(reals, pa.scalar(0, reals.type))


def filled(values: Array) -> Array:
    return values.fill_null(
        pa.scalar("") if values.type == TEXT else pa.scalar(0).cast(values.type)
    )


def coarse_rank(values: Array) -> Array:
    """Never null, least for a null, and in the order of the values, though it may tie them."""
    if values.type == TEXT:
        return filled(values)
    reals = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    bound = 1e100  # Dask interpolates between quantiles, which must not overflow.
    return pa.array(np.nan_to_num(reals.clip(-bound, bound), nan=-bound) + 0.0)
