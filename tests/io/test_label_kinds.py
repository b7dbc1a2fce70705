"""Labels that are neither numbers nor text, as pandas gives them."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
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


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (np.array([0.5, 2]), ["0.5", "2.0"]),
        (np.array(["2020-01-01", "2020-01-02"], "M8[D]"), ["2020-01-01", "2020-01-02"]),
        (np.array([1, 2], "M8[ms]"), ["1970-01-01 00:00:00.001", "1970-01-01 00:00:00.002"]),
        (np.array([1, 2], "M8[ns]"), ["1", "2"]),
    ],
)
def test_the_sides_of_a_square_table_agree_though_it_notes_no_dtypes(tmp_path, labels, names):
    def read(names):
        columns = [labels, [1.0, 2.0], [3.0, 4.0]]
        pq.write_table(pa.table(columns, ["row_label", *names]), tmp_path / "A.parquet")
        return ml.read(tmp_path / "A.parquet")

    A = read(names)
    np.testing.assert_array_equal((A @ A).col_labels, labels, strict=True)
    assert list(map(str, read(names[::-1]).col_labels)) == names[::-1]
