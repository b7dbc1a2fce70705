"""Ids get the same labels and positions whether they are indexed or hashed."""

import numpy as np
import pyarrow as pa
import pytest

from madlinq.io import hashing, ids
from madlinq.io.pieces import BadRow

LEAST, GREATEST = -(2**63), 2**63 - 1


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("count", [3, 500])
@pytest.mark.parametrize(("start", "step"), [(-7, 2), (LEAST, 2), (GREATEST - 98, 2), (0, 2**40)])
def test_ids_are_found_among_their_labels_and_no_others_are(start, step, count, ordered):
    rng = np.random.default_rng(0)
    labels = rng.permutation(start + step * np.arange(50))
    labels = np.sort(labels) if ordered else labels
    places = rng.integers(50, size=count)
    listed = labels[places]
    assert ids.distinct(pa.array(listed)).sort().to_pylist() == sorted(set(listed.tolist()))
    assert np.array_equal(ids.positions(pa.array(listed), pa.array(labels)), places)
    for stranger in {start + 1, LEAST, GREATEST} - set(labels.tolist()):
        with pytest.raises(BadRow, match=f"the id {stranger} is not among"):
            ids.positions(pa.array([*listed.tolist(), stranger]), pa.array(labels))


@pytest.mark.parametrize("kind", [np.int64, np.uint64])
def test_scattered_ids_that_share_slots_stay_apart(kind, monkeypatch):
    monkeypatch.setattr(hashing, "_RUN", 999)
    rng = np.random.default_rng(0)
    labels = np.unique(rng.integers(0, 2**64, 5000, np.uint64).view(kind))
    places = np.append(rng.permutation(5000), rng.integers(5000, size=3000))
    listed = pa.array(labels[places])
    assert np.array_equal(ids.distinct(listed).sort(), labels)
    assert np.array_equal(ids.positions(listed, pa.array(labels)), places)
