import io
import os

import numpy as np
import pytest

import madlinq as ml
from madlinq.backend import aio
from madlinq.io import arrays
from madlinq.io.formats import npy
from madlinq.plan import tiling


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.npy"


def saved(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize("dtype", ["<f8", ">f8", "<f4", ">c16", ">i2", "u1", "?"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(), (7,), (7, 5), (1, 6), (0, 3), (0,)])
def test_reads_every_layout(path, dtype, order, shape):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 9, shape) + (1j * rng.random(shape) if "c" in dtype else 0)
    array = np.array(values, dtype, order=order)
    np.save(path, array)
    result = ml.read(path, tile=(4, 3), block=2).compute()
    assert (result.shape, result.dtype) == (shape, array.dtype.newbyteorder("="))
    np.testing.assert_array_equal(result, array)


@pytest.mark.parametrize(
    ("shape", "tile", "calls"),
    [((600, 100), (300, 100), 2), ((600, 100), (600, 50), 4), ((3, 6000), (3, 3000), 6)],
    ids=["whole rows", "small gaps", "large gaps"],
)
def test_blocks_take_few_system_calls(path, monkeypatch, shape, tile, calls):
    array = np.random.default_rng(0).random(shape)
    np.save(path, array)
    seen, preadv = [], os.preadv
    monkeypatch.setattr(aio, "filled", lambda *_: False)
    monkeypatch.setattr(npy.os, "preadv", lambda *args: seen.append(args) or preadv(*args))
    np.testing.assert_array_equal(ml.read(path, tile=tile, block=tile).compute(check=0), array)
    assert len(seen) == calls


def test_short_reads_and_writes_are_continued(path, monkeypatch):
    preadv, pwrite = os.preadv, os.pwrite
    monkeypatch.setattr(npy.os, "preadv", lambda fd, to, at: preadv(fd, [to[0][:5]], at))
    monkeypatch.setattr(npy.os, "pwrite", lambda fd, data, at: pwrite(fd, data[:5], at))
    array = np.random.default_rng(0).random((4, 4))
    ml.from_array(array, tile=3).write(path)
    assert path.read_bytes() == saved(array)
    np.testing.assert_array_equal(ml.read(path, tile=3).compute(), array)


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_versions(path, version):
    with path.open("wb") as file:
        np.lib.format.write_array(file, np.eye(2), version)
    assert ml.read(path).compute().tolist() == [[1, 0], [0, 1]]


EYE = saved(np.eye(3))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"1,2\n3,4\n5,6\n", "not a .npy"),
        (EYE[:40], "header is damaged"),
        (EYE.replace(b"(3, 3)", b"(3, 3 "), "header is damaged"),
        (EYE.replace(b"(3, 3)", b"(-3,3)"), "shape"),
        (EYE[:-1], "cut short"),
        (saved(np.ones((1, 1, 1))), "3 dimensions"),
        (saved(np.array([None, {}])), "type object"),
        (saved(np.array(["a"])), "not a number"),
        (saved(np.zeros(2, "f8,i4")), "not a number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_are_named(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(ml.InputError, match=rf"a\.npy: .*{cause}"):
        ml.read(path)


def test_a_changed_or_missing_file_is_noticed(path):
    np.save(path, np.ones((3, 3)))
    os.utime(path, (0, 0))
    old = ml.read(path)
    np.save(path, np.zeros((3, 3)))
    with pytest.raises(ml.InputError, match="changed"):
        old.compute()
    new = ml.read(path)
    path.unlink()
    with pytest.raises(ml.InputError, match="a node cannot see it"):
        new.compute()


def test_each_read_is_a_new_source(path):
    np.save(path, np.ones(3))
    os.utime(path, (0, 0))
    held = ml.read(path).persist()
    np.save(path, np.full(3, 2.0))
    os.utime(path, (0, 0))
    assert (ml.read(path) - held).compute().tolist() == [1, 1, 1]


def test_a_relative_path_is_settled_at_the_call(path, monkeypatch):
    np.save(path, np.ones(2))
    monkeypatch.chdir(path.parent)
    matrix = ml.read("a.npy")
    monkeypatch.chdir("..")
    assert matrix.compute().tolist() == [1, 1]


@pytest.mark.parametrize("batched", [True, False])
def test_rows_that_lie_far_apart(tmp_path, monkeypatch, batched):
    if not batched:
        monkeypatch.setattr(aio, "_SUBMIT", -1)
    values = np.random.default_rng(0).random((600, 700))
    np.save(path := tmp_path / "a.npy", values)
    np.testing.assert_array_equal(ml.read(path, tile=(550, 100)).compute(), values)
    rows, stride = np.empty((600, 100)), values.strides[0]
    start = path.stat().st_size - values.nbytes
    with path.open("rb") as file:
        assert not aio.filled(file.fileno(), rows, start + stride, stride)  # One row is not there.
        if aio.filled(file.fileno(), rows, start, stride):
            np.testing.assert_array_equal(rows, values[:, :100])


@pytest.mark.parametrize("order", "CF")
def test_a_reduction_alone_reads_along_the_file(path, monkeypatch, order):
    for name in ("LARGEST_EDGE", "UNDIVIDED_EDGE", "_SMALLEST_EDGE"):
        monkeypatch.setattr(tiling, name, 16)
    monkeypatch.setattr(arrays, "_FEWEST_LINES", 4)
    values = np.asarray(np.random.default_rng(0).integers(-9, 9, (130, 100)), order=order)
    np.save(path, values)
    widths, read = [], arrays.Contiguous.read
    monkeypatch.setattr(
        arrays.Contiguous, "read", lambda *args: widths.append(len(args[2])) or read(*args)
    )
    with ml.Client(threads=1):
        A = ml.read(path)
        for reduced in (lambda x: x.sum(0), lambda x: x.T.max(0), lambda x: abs(x).sum()):
            np.testing.assert_array_equal(reduced(A).compute(), reduced(values))
        assert set(widths) == {100 if order == "C" else 130}
        widths.clear()
        np.testing.assert_array_equal((A - A.min(0)).compute(check=0), values - values.min(0))
        assert max(widths) <= 16  # It has another reader, and is read just once.
