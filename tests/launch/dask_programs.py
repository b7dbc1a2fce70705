"""What the Dask tests run inside a machine, with both clients open."""

import os
import socket

import dask.array as da
import numpy as np

import madlinq as ml
from madlinq.client import current_client
from tests.cluster.rig import Gate, assert_factor, gated_cholesky, signatures, source, until

PATIENCE_S = 240


def round_trip():
    """Nodes fetch partitions from workers, and workers fetch blocks from nodes."""
    x = da.random.default_rng(0).random((40, 6), chunks=(10, 3))
    assert np.array_equal((2 * ml.from_dask(x)).to_dask().compute(), 2 * x.compute())


def machine_number(i, j):
    return 0 * (i + j) + int(socket.gethostname()[1:])


def scaling(cluster):
    """SLURM has room for three jobs, each on a machine of its own."""
    client = current_client()

    def settle(jobs):
        until(lambda: len(client.nodes()) == len(cluster.scheduler.workers) == jobs, PATIENCE_S)

    # This starts before any worker has, and most of the printed jobs never will.
    with Gate(os.path.abspath("gate")) as gate:
        job = client.submit(gated_cholesky(source("both"), gate.path))
        until(lambda: signatures(gate.path), PATIENCE_S)
        for jobs in (3, 1, 3):
            cluster.scale(jobs=jobs)
            settle(jobs)
        assert not job.done()
    assert_factor(job.result(PATIENCE_S))
    round_trip()

    stamps = ml.from_function(machine_number, (1200, 1200), tile=200).persist()
    before = stamps[::200, ::200].compute()
    assert len(np.unique(before)) > 1
    cluster.adapt(minimum_jobs=1, maximum_jobs=1)
    settle(1)
    # A block that was made anew would have another machine's number.
    assert np.array_equal(stamps[::200, ::200].compute(), before)
    print("survived")
