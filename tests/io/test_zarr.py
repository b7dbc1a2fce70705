import sys

import numpy as np
import pytest

import madlinq as ml
from madlinq.io import files

zarr = pytest.importorskip("zarr")
VALUES = np.random.default_rng(0).random((7, 5))


@pytest.mark.parametrize(
    "settings",
    [{}, {"shards": (6, 4)}, {"zarr_format": 2}, {"zarr_format": 2, "order": "F", "dtype": ">f8"}],
    ids=str,
)
@pytest.mark.parametrize("tile", [None, 4])
def test_reads_what_zarr_wrote(tmp_path, settings, tile):
    settings = {"dtype": "f8", **settings}
    array = zarr.create_array(
        tmp_path / "a.zarr", shape=(7, 5), chunks=(3, 2), fill_value=9, **settings
    )
    array[:3] = VALUES[:3]
    expected = np.vstack([VALUES[:3], np.full((4, 5), 9)])
    np.testing.assert_array_equal(ml.read(tmp_path / "a.zarr", tile=tile).compute(), expected)


def test_default_blocks_are_whole_chunks(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", shape=(9000, 9000), chunks=(300, 700), dtype="f8")
    assert ml.read(tmp_path / "a.zarr").block == (900, 700)


def test_a_group_is_not_replaced(tmp_path):
    path = tmp_path / "g.zarr"
    zarr.create_group(path).create_array("inner", data=VALUES)
    with pytest.raises(ml.InputError, match="not a Zarr array"):
        ml.ones(2).write(path)
    np.testing.assert_array_equal(ml.read(path / "inner").compute(), VALUES)


def test_a_damaged_chunk_is_named(tmp_path):
    ml.from_array(VALUES, tile=4).write(tmp_path / "a.zarr")
    (tmp_path / "a.zarr" / "c.1.0").write_bytes(b"damaged")
    with pytest.raises(ml.InputError, match=r"a\.zarr: a chunk .* damaged"):
        ml.read(tmp_path / "a.zarr").compute()


@pytest.mark.parametrize("can_swap", [True, False])
def test_replacing_leaves_no_old_chunk(tmp_path, monkeypatch, can_swap):
    if not can_swap:
        monkeypatch.setattr(files.exchange.ctypes, "CDLL", lambda _: None)
    ml.from_array(VALUES, tile=2).write(tmp_path / "a.zarr")
    ml.from_array(VALUES).write(tmp_path / "a.zarr")
    assert {path.name for path in tmp_path.rglob("*")} == {"a.zarr", "zarr.json", "c.0.0"}


def test_says_what_to_install(tmp_path, monkeypatch):
    ml.ones(2).write(tmp_path / "a.zarr")
    monkeypatch.setitem(sys.modules, "zarr", None)
    for use in (ml.read, ml.ones(2).write):
        with pytest.raises(ml.InputError, match=r"pip install 'madlinq\[zarr\]'"):
            use(tmp_path / "a.zarr")
