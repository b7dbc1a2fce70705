"""Reading a dense matrix from HDF5 and from S3, beside Dask, and summing its columns.

Dask gets the chunks that it chooses and the file's own, and the faster counts. The S3 server is on
loopback, so it shares the cores, and has none of a real store's latency.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import seaweed
from benchmarks.harness import (
    Benchmark,
    Contestant,
    Options,
    Records,
    Sample,
    Skipped,
    interleave,
    require,
    speed,
)

CHUNKS_A_SIDE = 8
KINDS = {"gzip": "HDF5 with gzip", "contiguous": "contiguous HDF5", "s3": "Zarr on S3"}


def run(options: Options) -> Records:
    n = options.size
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        readers = {"madlinq": _madlinq, "dask": partial(_dask, "auto")}
        readers["dask-chunks"] = partial(_dask, -(-n // CHUNKS_A_SIDE))
        kinds = {kind for kind in KINDS for name in readers if options.chooses(f"{name}-{kind}")}
        served = "s3" in kinds and shutil.which("weed")
        endpoint = stack.enter_context(seaweed.serving()) if served else None
        paths = {kind: str(Path(folder, f"{kind}.h5")) for kind in KINDS}
        paths["s3"] = f"s3://{seaweed.BUCKET}/a.zarr"
        expected = _write(n, paths, kinds, endpoint)
        field = [
            Contestant(f"{name}-{kind}", partial(_timed, reader, path, endpoint, expected))
            for kind, path in paths.items()
            for name, reader in readers.items()
        ]
        return interleave(field, options)


def _write(n: int, paths: dict[str, str], kinds: set[str], endpoint: str | None) -> np.ndarray:
    """Measurements, with a few digits each. Gives the sums of the columns."""
    import h5py
    import zarr

    values = np.random.default_rng(0).integers(0, 4096, (n, n)) / 16
    chunks = (-(-n // CHUNKS_A_SIDE),) * 2
    packing = {"chunks": chunks, "compression": "gzip", "compression_opts": 1, "shuffle": True}
    for kind in kinds - {"s3"}:
        with h5py.File(paths[kind], "w") as file:
            file.create_dataset("x", data=values, **(packing if kind == "gzip" else {}))
    if endpoint:
        local = Path(paths["gzip"]).with_name("a.zarr")
        zarr.create_array(local, data=values, chunks=chunks)
        seaweed.direct(endpoint).put(str(local), paths["s3"], recursive=True)
    return values.sum(0)


def _timed(
    reader: Callable[[ExitStack], Callable[[str], Any]],
    path: str,
    endpoint: str | None,
    expected: Any,
) -> Sample:
    if path.startswith("s3://"):
        require("s3fs")
        if not endpoint:
            raise Skipped("SeaweedFS is not installed")
        os.environ.update(seaweed.environment(endpoint))
    with ExitStack() as stack:
        read = reader(stack)
        read(path)  # Connections are made, and caches filled.
        start = time.perf_counter()
        sums = read(path)
        seconds = time.perf_counter() - start
    if not np.array_equal(sums, expected):
        raise ArithmeticError("the sums of the columns are wrong")
    return {"s": seconds}


def _madlinq(stack: ExitStack) -> Callable[[str], Any]:
    import madlinq as ml

    stack.enter_context(ml.Client())
    return lambda path: ml.read(path).sum(0).compute()


def _dask(chunks: Any, stack: ExitStack) -> Callable[[str], Any]:
    require("dask")
    import dask.array as da
    import h5py

    def read(path: str) -> Any:
        if path.startswith("s3://"):
            return da.from_zarr(path, chunks=chunks).sum(0).compute()
        with h5py.File(path) as file:
            return da.from_array(file["x"], chunks=chunks).sum(0).compute()

    return read


FIGURES = [
    speed(
        f"Reading {words}, n = {{size}}: speed over Dask",
        f"madlinq-{kind}",
        f"dask-{kind}",
        f"dask-chunks-{kind}",
        target="≥ 1",
    )
    for kind, words in KINDS.items()
]
BENCHMARK = Benchmark("reading", "Reading HDF5 and S3", run, FIGURES, size=8000)
