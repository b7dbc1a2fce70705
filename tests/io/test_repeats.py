import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import madlinq as ml
from tests.io.savings import as_large, dense


@pytest.mark.parametrize("large", [False, True])
def test_repeated_entries_are_summed_in_double_precision(tmp_path, monkeypatch, large):
    ids, values = np.ones(100_000, int), np.full(100_000, 100.1, np.float32)
    pq.write_table(pa.table({"r": ids, "c": ids, "v": values}), tmp_path / "a.parquet", 25_000)
    if large:
        as_large(monkeypatch, 600_000)
    found = dense(ml.read_entries(tmp_path / "a.parquet"))
    assert found.dtype == np.float32
    assert found.item() == pytest.approx(values.sum(dtype=float), rel=2e-7)
