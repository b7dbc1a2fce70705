"""Hashes, samples and numbers of keys are the same by each of their fast paths."""

import numpy as np
import pandas as pd
import pytest

from madlinq.frames.checks import values
from madlinq.frames.checks.base import Sample
from madlinq.frames.checks.hashing import identities
from madlinq.frames.checks.keys import key_range, numbered, range_keys

RNG = np.random.default_rng(0)
ROWS = 40_000
KEYS = {
    "close": RNG.integers(-500, 500, ROWS),
    "far apart": RNG.integers(0, 2**20, ROWS) << 40,
    "repeated": RNG.integers(0, 50, ROWS) << 33,
    "skewed": np.where(RNG.random(ROWS) < 0.5, 0, RNG.integers(0, 2**62, ROWS)),
    "least": RNG.integers(0, 9, ROWS) + np.iinfo(np.int64).min,
    "greatest": np.iinfo(np.int64).max - RNG.integers(0, 9, ROWS),
    "bytes": RNG.integers(-128, 128, ROWS).astype(np.int8),
    "flags": RNG.random(ROWS) < 0.5,
    "categories": pd.Categorical.from_codes(RNG.integers(-1, 2, ROWS), ["a", "b", "unused"]),
}


@pytest.mark.parametrize("name", KEYS)
def test_keys_are_numbered_and_found(name):
    asked = identities(5, [KEYS[name]])
    known = asked[: ROWS - 5000]
    asked = np.append(asked, [*(asked.min(keepdims=True) - 1), ~asked[0]])
    keys = numbered(known)
    assert np.array_equal(np.sort(keys.distinct), np.unique(known))
    assert np.array_equal(keys.distinct[keys.codes], known)
    assert np.array_equal(keys.find(asked), pd.Index(keys.distinct).get_indexer(asked))


@pytest.mark.parametrize("second", [[], ["close"], ["categories", "flags"]])
@pytest.mark.parametrize("name", KEYS)
def test_a_group_has_the_key_of_its_rows(name, second):
    keys = [KEYS[each] for each in [name, *second]]
    groups = numbered(Sample(1, 5).pick(keys).keys)
    assert np.array_equal(groups.distinct[groups.codes], identities(5, keys))


@pytest.mark.parametrize("share", [0.01, 0.05, 0.4])
def test_a_sample_has_its_share_of_keys_whatever_their_dtype(monkeypatch, share):
    monkeypatch.setattr(values, "_CACHED_ROWS", 999)
    keys, sample = np.arange(ROWS), Sample(share, 2**64 - 77)
    picked = sample.pick([keys])
    assert len(picked.rows) == pytest.approx(share * ROWS, rel=0.05)
    for other in (keys.astype(float), pd.array(keys, "Int32"), pd.Categorical(keys)):
        assert np.array_equal(sample.pick([other]).keys, picked.keys)


@pytest.mark.parametrize(
    "column",
    [
        np.array([0.5] * 40 + [np.nan, -0.0, 3, np.inf, -1.5]),
        pd.array(["nine byte", "exactly 16 bytes", "a text of over 24 bytes in all"], "str"),
        pd.array(["", None, "eight by", "x" * 128, "x" * 129], "str"),
    ],
)
def test_a_word_does_not_depend_on_its_neighbours(column):
    alone = [values.words(column[n : n + 1])[0] for n in range(len(column))]
    assert list(values.words(column)) == alone
    assert len(set(alone)) == len(pd.unique(column))


def test_hashing_leaves_complex_numbers_as_they_are():
    column = np.array([1 + 0.5j, 1 + 0.25j])
    assert len(set(values.words(column))) == 2
    assert column.tolist() == [1 + 0.5j, 1 + 0.25j]


def test_each_range_has_its_key():
    assert list(key_range(range_keys(7), 7)) == list(range(7))


@pytest.mark.filterwarnings("error")
def test_floats_that_are_no_integers_have_words_of_their_own():
    found = values.words(np.array([np.nan, np.inf, -np.inf, 1e300, 1.0]))
    assert found[0] == values.NULL and len(set(found.tolist())) == len(found)
