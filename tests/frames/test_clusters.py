"""Dask's workers in this process, with each kind of madlinq cluster."""

from functools import partial

import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import madlinq as ml
from madlinq.interop import partitions
from madlinq.interop.columns import Slab, as_triples

CLIENTS = {
    "embedded": lambda dask: ml.Client(threads=1),
    "own nodes": lambda dask: ml.Client(nodes=1, threads=1),
    "on Dask": ml.Client.on_dask,
}


@pytest.fixture(params=["inproc", "tcp"])
def dask(request, monkeypatch):
    monkeypatch.setattr(distributed.comm.inproc.global_manager, "_ip", "127.0.0.1")
    options = {"processes": False, "worker_dashboard_address": "127.0.0.1:0"}
    if request.param == "tcp":
        options |= {"host": "127.0.0.1", "protocol": "tcp"}
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(
        n_workers=1, threads_per_worker=1, scheduler_kwargs=quiet, **options
    ) as client:
        yield client


@pytest.mark.parametrize(
    "kind", ["embedded", *(pytest.param(k, marks=pytest.mark.soak) for k in list(CLIENTS)[1:])]
)
def test_arrays_and_frames_go_both_ways(dask, kind):
    x = np.arange(24.0).reshape(6, 4)
    table = pd.DataFrame({"row": list("abb"), "col": [1, 1, 2], "value": [1.0, 2.0, 3.0]})
    with CLIENTS[kind](dask):
        A = ml.from_dask(da.from_array(x, chunks=3))
        assert_array_equal((A.T @ A).compute(), x.T @ x)
        assert_array_equal(ml.from_dask((A + 1).to_dask() * 2).compute(), 2 * x + 2)
        S = ml.from_frame(dd.from_pandas(table, 2), "row", "col", "value")
        assert S.to_frame("dask").compute().to_numpy().tolist() == table.to_numpy().tolist()


@pytest.mark.parametrize("dtype", ["int64", "float32", "float64", "complex128"])
def test_repeated_entries_in_another_order_are_the_same_partition(dtype):
    table = pd.DataFrame({"i": 0, "j": 1, "x": np.array([256, 512, 768], dtype)})
    convert = partial(as_triples, range(3), None)
    first, again = (partitions._settled("it", convert, 0, part) for part in (table, table[::-1]))
    assert partitions._digest(first) == partitions._digest(again)


@pytest.mark.parametrize("dask", ["tcp"], indirect=True)
def test_a_partition_that_has_changed_is_refused(dask):
    with ml.Client(threads=1):
        A = ml.from_dask(da.zeros((2, 2)))

        async def change(held):
            (key,) = (key for key in held if isinstance(held[key], Slab))
            held[key] = held[key]._replace(numbers=np.ones((2, 2)))

        dask.sync(change, dask.cluster.workers[0].data)  # On the loop where the worker drops keys.
        with pytest.raises(ml.InputError, match="came back different"):
            A.compute()


@pytest.mark.parametrize("dask", ["tcp"], indirect=True)
@pytest.mark.parametrize("kind", ["embedded", pytest.param("own nodes", marks=pytest.mark.soak)])
@pytest.mark.filterwarnings("ignore:.*desires key")
def test_a_partition_that_dask_has_dropped_is_not_awaited(dask, kind):
    with CLIENTS[kind](dask):
        A = ml.from_dask(da.zeros((2, 2)))
        dask.cancel([distributed.Future(key, dask) for key in list(dask.futures)])
        with pytest.raises(ml.InputError, match="cannot give it again"):
            A.compute()
