"""Hash tables of scattered 64-bit integers, made in NumPy: about twice as fast as Arrow's.

A slot holds one key. The keys that lose theirs go into a smaller table, with another hash.
"""

from __future__ import annotations

import numpy as np

from madlinq.ops.blocks import Dense

_GOLDEN = 0x9E3779B97F4A7C15  # 2⁶⁴ over the golden ratio, which scatters any run of integers.
_RUN = 1 << 16  # So many keys at a time keep the temporaries in the cache.


def _slots(keys: Dense, bits: int, attempt: int) -> Dense:
    slots: Dense = keys.view(np.uint64) * np.uint64(pow(_GOLDEN, attempt, 1 << 64))
    slots >>= np.uint64(64 - bits)
    return slots.view(np.int64)


def unique(keys: Dense, attempt: int = 1) -> Dense:
    """In no order."""
    if not len(keys):
        return keys
    bits = len(keys).bit_length()
    slots = _slots(keys, bits, attempt)
    table, used = np.empty(1 << bits, keys.dtype), np.zeros(1 << bits, bool)
    table[slots], used[slots] = keys, True
    ousted = keys.compress(table.take(slots) != keys)
    return np.append(table.compress(used), unique(ousted, attempt + 1))


def index_in(keys: Dense, known: Dense, attempt: int = 1) -> Dense:
    """The position of each key among some distinct ones, or -1."""
    if not len(known):
        return np.full(len(keys), -1)
    bits = (2 * len(known)).bit_length()
    homes = _slots(known, bits, attempt)
    places = np.arange(len(known), dtype=np.int32 if bits < 32 else np.int64)
    table = np.zeros(1 << bits, places.dtype)
    table[homes] = places
    found: Dense = np.empty(len(keys), places.dtype)
    wrong = np.empty(len(keys), bool)
    for run in (slice(start, start + _RUN) for start in range(0, len(keys), _RUN)):
        found[run] = table.take(_slots(keys[run], bits, attempt))
        wrong[run] = known.take(found[run]) != keys[run]
    if len(missed := np.flatnonzero(wrong)):
        ousted = np.flatnonzero(table.take(homes) != places)
        found[missed] = np.append(ousted, -1)[index_in(keys[missed], known[ousted], attempt + 1)]
    return found
