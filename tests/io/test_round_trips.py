"""Random labelled tables, as other programs write them, read back equal or are refused.

Some tables are the same bytes as another table. None of those is drawn: integers as names above
integers, or in a first column under a name that data might have, and a last column with no name
and no value.
"""

import csv
import re

import numpy as np
import pytest

import madlinq as ml
from tests.io.savings import dense, labels_of

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
dd = pytest.importorskip("dask.dataframe")

WORDS = ["age", "Zoé", "% fat", "#1", "a b", "x,y", "p;q", "1st", 'the "one"', "V2", "2020-01-05"]
WORDS += ["head", "tail", "to", "n|a", "//x", "New York, NY", "total", "名前", "a::b", "$5"]


def names(rng, count):
    return [WORDS[k] for k in rng.permutation(len(WORDS))[:count]]


def drawn(rng):
    shape = rng.choice([1, 2, 3, 9]), rng.choice([1, 2, 3, 5])
    whole = rng.random() < 0.3
    values = (
        rng.integers(-3, 50, shape) if whole else rng.normal(size=shape).round(rng.choice([1, 9]))
    )
    if not whole and rng.random() < 0.4:
        values[rng.random(shape) < 0.3] = np.nan
    rows = [names(rng, shape[0]), rng.permutation(99)[: shape[0]].tolist(), range(shape[0])]
    cols = [names(rng, shape[1]), range(shape[1])][not whole and rng.random() < 0.3]
    return pd.DataFrame(values, list(rows[rng.integers(3)]), list(cols))


def by_pandas(frame, path, rng):
    sep = rng.choice(list(",;\t|"))
    options = {"sep": sep, "decimal": "," if sep == ";" and rng.random() < 0.5 else "."}
    options |= {
        "na_rep": rng.choice(["", "NA"]),
        "quoting": rng.choice([0, csv.QUOTE_NONNUMERIC]).item(),
    }
    index = rng.random() < 0.7
    frame.rename_axis(rng.choice([None, None, "id"])).to_csv(path, index=index, **options)
    return frame.index if index else None, frame.columns


def by_pandas_in_parquet(frame, path, rng):
    frame.rename_axis(rng.choice([None, "gene"])).to_parquet(path)
    return frame.index, frame.columns


def by_polars(frame, path, rng):
    columns = {"name": list(frame.index)} if rng.random() < 0.5 else {}
    table = pl.DataFrame(columns | {str(k): frame[k].to_numpy() for k in frame}, nan_to_null=True)
    if rng.random() < 0.3:
        table.write_parquet(path)
    else:  # A last line that is blank is no row.
        table.write_csv(path, null_value="NA" * bool(table.width == 1 and frame.isna().iat[-1, 0]))
    return frame.index if columns else None, frame.columns


def by_dask(frame, path, rng):
    parts = dd.from_pandas(frame.rename(columns=str), npartitions=3, sort=False)
    if rng.random() < 0.5:
        parts.to_parquet(path, compute_kwargs={"scheduler": "sync"})
    else:
        parts.to_csv(path / "*.part", compute_kwargs={"scheduler": "sync"})
    return frame.index, frame.columns


def by_savetxt(frame, path, rng):
    header = [f"c{k}" for k in range(frame.shape[1])] * (rng.random() < 0.5)
    gap, mark = rng.choice(list(" ,\t")), rng.choice(["# ", ""])
    np.savetxt(
        path, frame, rng.choice(["%.18e", "%s"]), gap, header=gap.join(header), comments=mark
    )
    return None, header or None


def by_r(frame, path, rng):
    """As write.table, write.csv and write.csv2 do."""
    gap, mark, corner = [(" ", ".", []), ("\t", ".", []), (",", ".", [""]), (";", ",", [""])][
        rng.integers(4)
    ]

    def quoted(name):
        return '"' + str(name).replace('"', '""' if corner else '\\"') + '"'

    lines = [list(map(quoted, [*corner, *frame.columns]))]
    for name, row in zip(frame.index, frame.to_numpy(), strict=True):
        cells = ("NA" if np.isnan(x) else f"{x:.15g}".replace(".", mark) for x in row)
        lines.append([quoted(name), *cells])
    path.write_text("".join(gap.join(line) + "\n" for line in lines), "utf-8")
    return frame.index, frame.columns


WRITERS = [by_pandas, by_pandas_in_parquet, by_polars, by_dask, by_savetxt, by_r]


def read_as_advised(path, **keywords):
    try:
        return ml.read(path)
    except ml.InputError as error:
        if not re.search(r"header=True|index=True", str(error)):
            raise
        return ml.read(path, **keywords)


def check(write, folder, seeds):
    refused = 0
    for seed in seeds:
        rng = np.random.default_rng(seed)
        frame, path = drawn(rng), folder / str(seed)
        wanted = write(frame, path, rng)
        try:
            A = read_as_advised(path, header=wanted[1] is not None, index=wanted[0] is not None)
        except ml.InputError:
            refused += 1
            continue
        assert A.shape == frame.shape, seed
        np.testing.assert_array_equal(dense(A), frame, err_msg=str(seed))
        for found, given, length in zip(labels_of(A), wanted, A.shape, strict=True):
            numbered = given is not None and list(given) == list(range(length))
            assert found == (None if given is None else list(given)) or (numbered and not found), (
                seed
            )
    assert refused < len(seeds) / 8


@pytest.mark.parametrize("write", WRITERS)
def test_a_table_reads_back_equal_or_is_refused(tmp_path, write):
    check(write, tmp_path, range(12 if write is by_dask else 40))


@pytest.mark.soak
@pytest.mark.parametrize("write", WRITERS)
def test_many_tables(tmp_path, write):
    check(write, tmp_path, range(40, 1000))
