"""HDF5, the formats built on it, and Zarr groups, as their own libraries write them."""

import sys

import anndata
import fsspec
import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
import zarr
from typer.testing import CliRunner

import madlinq as ml
from madlinq.cli.app import app
from tests.io.savings import as_large

VALUES = np.random.default_rng(0).random((7, 5))
SPARSE = sp.csr_array(np.where(VALUES > 0.6, VALUES, 0) * (np.arange(7) % 3 > 0)[:, None])
LISTS_CHUNKS = hasattr(h5py.h5d.DatasetID, "chunk_iter")  # Not if built on an old HDF5.
GZIP = {"chunks": (3, 2), "compression": "gzip"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.h5"


def save(path, data=VALUES, key="x", **settings):
    with h5py.File(path, "a") as file:
        file.create_dataset(key, data=data, **settings)
    return path


def dense(A):
    return A.compute().toarray() if A.sparse else A.compute()


@pytest.mark.parametrize(
    ("dtype", "settings", "by_h5py"),
    [
        ("f8", {}, False),
        (">i2", {}, False),
        ("f4", {"chunks": (1, 5)}, False),
        ("c16", GZIP, False),
        ("?", GZIP, False),
        (">f8", {**GZIP, "shuffle": True}, False),
        ("f8", {"chunks": (9, 9), "maxshape": (None, None), "compression": 1}, False),
        ("f8", {**GZIP, "fletcher32": True}, True),
        (">f8", {"compression": "lzf", "shuffle": True}, True),
        ("i4", {"scaleoffset": 0}, True),
    ],
    ids=str,
)
def test_reads_what_h5py_wrote(path, monkeypatch, dtype, settings, by_h5py):
    values = (VALUES * 100 // 20).astype(dtype)
    save(path, values, **settings)
    matrices = [ml.read(path, tile=tile) for tile in (None, 4)]
    if LISTS_CHUNKS and not by_h5py:  # Whose lock would let only one thread work.
        monkeypatch.setitem(sys.modules, "h5py", None)
    for A in matrices:
        assert A.dtype == values.dtype.newbyteorder("=")
        np.testing.assert_array_equal(A.compute(), values)


def test_what_was_never_written_has_the_fill_value(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("some", (7, 5), "f8", fillvalue=9, **GZIP)[:3, 2:] = 1
        file.create_dataset("none", (7, 5), "f8", fillvalue=9)
        file.create_dataset("raw", (3, 2), "f8", **GZIP).id.write_direct_chunk(
            (0, 0), VALUES[:3, :2].tobytes(), filter_mask=1
        )
        file["vector"], file["scalar"], file["empty"] = VALUES[0], 2.5, np.ones((0, 3))
        expected = {key: file[key][()] for key in file}
    for key, values in expected.items():
        np.testing.assert_array_equal(ml.read(path, key=key).compute(), values, strict=True)


def test_keys(path):
    save(save(path, key="in/ner"), VALUES[0], "vector")
    save(path, np.array([[b"text"]]), "words")
    for A in (ml.read(path), ml.read(path, key="/in/ner"), ml.read(path / "in/ner")):
        np.testing.assert_array_equal(A.compute(), VALUES)
    save(path, np.ones((2, 2, 2)), "cube")
    for key, cause in [
        (None, "key= among 'cube', 'in/ner'$"),
        ("other", "no 'other'; choose"),
        ("in", "no array of numbers"),
        ("words", "no array of numbers"),
        ("cube", r"shape \(2, 2, 2\)"),
    ]:
        with pytest.raises(ml.InputError, match=cause):
            ml.read(path, key=key)
    assert "add to its path" in CliRunner().invoke(app, ["svd", str(path)]).output
    assert CliRunner().invoke(app, ["svd", f"{path}/in/ner"]).exit_code == 0


@pytest.mark.parametrize("settings", [{}, GZIP, {"compression": "lzf"}], ids=str)
def test_a_changed_file(path, settings):
    A = ml.read(save(path, **settings))
    with h5py.File(path, "a") as file:
        file["x"][0, 0] = 7
    with pytest.raises(ml.InputError, match="has changed since"):
        A.compute()


def test_refusals_name_their_cause(path, tmp_path, monkeypatch):
    with h5py.File(save(path, **GZIP), "a") as file:
        start = file["x"].id.get_chunk_info(1).byte_offset
        with pytest.raises(ml.InputError, match="open for writing"):
            ml.read(path)
        file["link"] = h5py.ExternalLink(save(tmp_path / "b.h5"), "x")
    with path.open("r+b") as file:
        file.seek(start + 10)
        file.write(b"damage")
    cause = r"chunk at \(0, 2\) is damaged" if LISTS_CHUNKS else "inflate"
    with pytest.raises(ml.InputError, match=cause):
        ml.read(path).compute()
    with pytest.raises(ml.InputError, match="other files"):
        ml.read(path, key="link")
    (tmp_path / "short.h5").write_bytes(path.read_bytes()[:-20])
    scipy.io.savemat(tmp_path / "old.mat", {"x": VALUES})
    netCDF4.Dataset(tmp_path / "old.nc", "w", format="NETCDF3_CLASSIC").close()
    for name, cause in {"short.h5": "truncated", "old.mat": "-v7.3", "old.nc": "nccopy"}.items():
        with pytest.raises(ml.InputError, match=cause):
            ml.read(tmp_path / name)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ml.InputError, match=r"pip install 'madlinq\[hdf5\]'"):
        ml.read(path)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_netcdf_is_unpacked_and_labelled(tmp_path, compression):
    with netCDF4.Dataset(path := tmp_path / "a.nc", "w") as file:
        file.createDimension("station", 2)
        file.createDimension("depth", 3)
        file.createVariable("station", str, ["station"])[:] = np.array(
            ["Ny-Ålesund", "Oslo"], object
        )
        packed = file.createVariable("t", "i2", ["station", "depth"], compression, fill_value=-99)
        packed.setncatts({"scale_factor": 0.5, "add_offset": 10.0, "missing_value": np.int16(7)})
        packed.set_auto_maskandscale(False)
        packed[:] = [[0, 4, -99], [7, -2, 1]]
    A = ml.read(path)
    np.testing.assert_array_equal(A.compute(), [[10, 12, np.nan], [np.nan, 9, 10.5]])
    assert (A.row_labels.tolist(), A.col_labels) == (["Ny-Ålesund", "Oslo"], None)


def test_a_fill_value_may_be_text(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for key, mark in (("good", "-9999"), ("bad", "none")):
            file.create_dataset(key, data=[1.0, -9999]).attrs["_FillValue"] = mark
    np.testing.assert_array_equal(ml.read(tmp_path / "a.h5/good").compute(), [1, np.nan])
    with pytest.raises(ml.InputError, match=r"_FillValue .*'none' is no number"):
        ml.read(tmp_path / "a.h5/bad")


def test_a_zarr_group_as_xarray_lays_it_out(tmp_path):
    group = zarr.create_group(tmp_path / "a.zarr")
    notes = {"scale_factor": 0.5, "_FillValue": -127}
    data = np.array([[0, 4, -127]], "i1")
    group.create_array("v", data=data, dimension_names=["time", "x"], attributes=notes)
    group.create_array("x", data=np.array([5, 6, 7]))
    group.create_array("time", data=np.array([0]), attributes={"units": "days since 2020-01-01"})
    A = ml.read(tmp_path / "a.zarr")
    np.testing.assert_array_equal(A.compute(), [[0, 2, np.nan]])
    assert (A.row_labels, A.col_labels.tolist()) == (None, [5, 6, 7])


def test_matlab(tmp_path):
    """MATLAB puts 512 bytes first, and stores its columns as rows."""
    pairs = np.rec.fromarrays([VALUES.T, -VALUES.T], names="real,imag")
    columns = sp.csc_array(SPARSE)
    with h5py.File(path := tmp_path / "a.mat", "w", userblock_size=512) as file:
        made = {
            file.create_dataset("plain", data=VALUES.T): "double",
            file.create_dataset("packed", data=pairs, **GZIP): "double",
            file.create_dataset("mask", data=(VALUES.T > 0.5).astype("u1")): "logical",
            file.create_dataset("name", data=np.array([[104], [105]], "u2")): "char",
            file.create_dataset("#refs#/a", data=VALUES): "double",
            file.create_group("S"): "double",
            file.create_group("Z"): "double",
        }
        for node, kind in made.items():
            node.attrs["MATLAB_class"] = np.bytes_(kind)
        file["S"].attrs["MATLAB_sparse"] = file["Z"].attrs["MATLAB_sparse"] = np.uint64(7)
        file["S/data"], file["Z/jc"] = columns.data, np.zeros(3, "u8")
        file["S/ir"], file["S/jc"] = columns.indices.astype("u8"), columns.indptr.astype("u8")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    expected = {"S": SPARSE.toarray(), "Z": np.zeros((7, 2)), "mask": VALUES > 0.5}
    expected |= {"packed": VALUES * (1 - 1j), "plain": VALUES}
    for key, values in expected.items():
        np.testing.assert_array_equal(dense(ml.read(path, key=key, tile=4)), values, strict=True)
    with pytest.raises(ml.InputError, match=f"among {str(list(expected))[1:-1]}$"):
        ml.read(path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("suffix", "remote"), [(".h5ad", False), (".h5ad", True), (".zarr", True)])
def test_anndata(tmp_path, monkeypatch, suffix, remote):
    cells, genes = [f"cell-{k}" for k in "gfedcba"], ["Aβ", "7", "b", "a", "NA"]
    with pd.option_context("future.infer_string", False):
        study = anndata.AnnData(
            SPARSE,
            pd.DataFrame({"depth": VALUES[:, 0]}, cells),
            pd.DataFrame(index=genes),
            layers={"dense": VALUES, "columns": SPARSE.tocsc()},
            obsm={"X_pca": VALUES[:, :2]},
        )
        study.raw = study
        path, study = tmp_path / f"a{suffix}", study[:, :4].copy()
        study.write_zarr(path) if suffix == ".zarr" else study.write_h5ad(path, compression="gzip")
    if remote:
        fsspec.filesystem("memory").put(str(path), path := f"memory:/{path}", recursive=True)
    as_large(monkeypatch, 80)
    for key, values, cols in [
        (None, SPARSE[:, :4], genes[:4]),
        ("layers/columns", SPARSE[:, :4], genes[:4]),
        ("layers/dense", VALUES[:, :4], genes[:4]),
        ("obsm/X_pca", VALUES[:, :2], None),
        ("obs/depth", VALUES[:, 0], None),
        ("raw/X", SPARSE, genes),
    ]:
        A = ml.read(f"{path}/{key}" if remote and key else path, key=None if remote else key)
        assert A.sparse == sp.issparse(values)
        np.testing.assert_array_equal(dense(A), values.toarray() if A.sparse else values)
        assert A.row_labels.tolist() == cells
        assert (A.col_labels if cols is None else A.col_labels.tolist()) == cols


@pytest.mark.parametrize(
    ("indptr", "indices", "cause"), [([0, 2, 1], [0], "indptr"), ([0, 1, 1], [2], "outside")]
)
def test_a_damaged_sparse_matrix(path, indptr, indices, cause):
    with h5py.File(path, "w") as file:
        file["X/indptr"], file["X/indices"], file["X/data"] = indptr, indices, [1.0]
        file["X"].attrs.update({"encoding-type": "csr_matrix", "shape": (2, 2)})
    with pytest.raises(ml.InputError, match=cause):
        ml.read(path)


@pytest.mark.soak
def test_on_a_small_node(path, tmp_path):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 9, (3000, 3000)).astype(float)
    counts = sp.random_array((30_000, 20_000), density=0.008, format="csr", rng=rng)
    layouts = {"plain": None, "rows": (1, 3000), "columns": (3000, 2), "large": (1000, 1000)}
    for key, chunks in layouts.items():
        save(path, values, key, chunks=chunks, compression=chunks and 1)
    with pd.option_context("future.infer_string", False):
        anndata.AnnData(counts).write_h5ad(tmp_path / "a.h5ad")
    with ml.Client(nodes=1, threads=1, memory="40MB"):
        for key in layouts:
            A = ml.read(path, key=key)
            np.testing.assert_array_equal((A + A.T).sum(0).compute(), (values + values.T).sum(0))
        np.testing.assert_allclose(ml.read(tmp_path / "a.h5ad").sum(0).compute(), counts.sum(0))
