"""Labels that are neither numbers nor text, as pandas gives them."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import madlinq as ml

KINDS = {
    "zoned": pd.date_range("2024-10-27 02:00+02:00", periods=2, freq="h").tz_convert("CET"),
    "nanoseconds": pd.to_datetime([1, 2], utc=True),
    "dates": [datetime.date(2024, 1, 3), datetime.date(2024, 1, 1)],
    "instants": pd.Index([datetime.datetime(2024, 1, 1, hour) for hour in (3, 4)], dtype=object),
    "times": [datetime.time(9), datetime.time(9, 30)],
    "durations": pd.to_timedelta([1, 2], unit="D"),
    "decimals": [Decimal("1.10"), Decimal("2.3")],
    "booleans": [True, False],
    "tuples": pd.MultiIndex.from_tuples([(2024, 1), (2024, 2)]),
}


def read_back(labels, path):
    ml.from_array(pd.DataFrame(np.eye(2) + 0.5, labels, labels)).write(path)
    return ml.read(path)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "npz"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_axes_of_a_square_matrix_still_agree(kind, suffix, tmp_path):
    A = read_back(KINDS[kind], tmp_path / f"a.{suffix}")
    assert A.row_labels.tolist() == A.col_labels.tolist()
    assert len(set(A.row_labels.tolist())) == 2


@pytest.mark.parametrize("suffix", ["zarr", "parquet", "npz"])
def test_dates_of_python_come_back_as_dates(suffix, tmp_path):
    A = read_back(KINDS["dates"], tmp_path / f"a.{suffix}")
    assert A.row_labels.tolist() == A.col_labels.tolist() == KINDS["dates"]


@pytest.mark.parametrize("suffix", ["zarr", "csv"])
def test_durations_keep_their_unit(suffix, tmp_path):
    waits = np.array([10**17, 1], "m8[ns]")
    A = read_back(waits, tmp_path / f"a.{suffix}")
    assert A.row_labels.tolist() == [f"{10**17} nanoseconds", "1 nanoseconds"]
