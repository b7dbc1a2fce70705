"""``madlinq demo``."""

from __future__ import annotations

import math
import time
from typing import Annotated

import typer

import madlinq as ml
from madlinq.cli import accuracy
from madlinq.cli.jobs import ClientFlags
from madlinq.cli.summary import describe, show


def demo(
    cluster: ClientFlags,
    size: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="Unknowns; by default, to suit the cores and memory."
        ),
    ] = None,
) -> None:
    """Build, factor and solve a large positive definite system."""
    from madlinq.client import current_client

    with cluster.open() as options:
        nodes = current_client().nodes()
        n = size or default_size(
            sum(node.threads for node in nodes), sum(node.memory for node in nodes)
        )
        R = ml.random((n, n), seed=0)
        # Symmetric, and each diagonal entry outweighs the rest of its row.
        A = (R + R.T) / 2 + n * ml.eye(n)
        show("A", describe(A))
        A = A.persist(**options)
        b = ml.random(n, seed=1)

        start = time.perf_counter()
        job = current_client().submit(
            ml.linalg.solve(A, b, "pos", lower=True), persist=True, **options
        )
        x, elapsed_s = job.result(), time.perf_counter() - start
        show("method", "; then ".join(job.report.methods) or f"Cholesky in {x.dtype}")
        show("time", f"{elapsed_s:.2f} s to factor and solve")
        show("speed", f"{(n**3 / 3 + 2 * n**2) / elapsed_s / 1e9:.1f} GFLOP/s")
        accuracy.judge(accuracy.residual_ratio(A, x, b, **options))


def default_size(threads: int, memory_bytes: int) -> int:
    """About five seconds of work at 35 GFLOP/s a thread, if the matrix fits memory 2.5 times."""
    n = min(8192 * threads ** (1 / 3), math.sqrt(memory_bytes / 2.5 / 8))
    return max(256, int(n) // 256 * 256)
