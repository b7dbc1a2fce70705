"""``madlinq multiply``."""

from __future__ import annotations

import time
from typing import Annotated

import typer

from madlinq import io
from madlinq.cli import inputs
from madlinq.cli.inputs import Reading
from madlinq.cli.jobs import ClientFlags
from madlinq.cli.names import Side, paired
from madlinq.cli.summary import describe, show


def multiply(
    cluster: ClientFlags,
    reading: Reading,
    a: Annotated[str, typer.Argument(metavar="A", help="The left factor.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The right factor.")],
    output: Annotated[str, typer.Option("--output", "-o", metavar="C", help="Where to write C.")],
) -> None:
    """Write the product C = A B.

    Files are .npy, .npz, .zarr, .parquet, .mtx, .csv or .tsv, the last three also with .gz.
    """
    io.check_target(output)
    with cluster.open() as options:
        A, B = inputs.matrix(a, reading), inputs.matrix(b, reading)
        if A.ndim and B.ndim:
            B = paired(Side(a, A, A.ndim - 1), Side(b, B, 0))
        C = A @ B
        start = time.perf_counter()
        C.write(output, **options)
        show("time", f"{time.perf_counter() - start:.2f} s")
        show("C", f"{describe(C)}, written to {output}")
