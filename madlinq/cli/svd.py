"""``madlinq svd``."""

from __future__ import annotations

import os
import time
from typing import Annotated, Any

import typer

import madlinq as ml
from madlinq import io
from madlinq.cli import accuracy, inputs
from madlinq.cli.inputs import Reading
from madlinq.cli.jobs import ClientFlags
from madlinq.cli.summary import describe, show

_SHOWN = 10


def svd(
    cluster: ClientFlags,
    reading: Reading,
    a: Annotated[str, typer.Argument(metavar="A", help="A dense or sparse matrix.")],
    k: Annotated[
        int | None, typer.Option("--top", "-k", metavar="K", min=1, help="Only the K largest.")
    ] = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="S", help="Where to write the values.")
    ] = None,
    left: Annotated[str | None, typer.Option(metavar="U", help="Where to write U.")] = None,
    right: Annotated[str | None, typer.Option(metavar="VH", help="Where to write Vh.")] = None,
    tol: Annotated[
        float | None, typer.Option(help="With -k: the residual to reach, over each value.")
    ] = None,
) -> None:
    """Find the singular values of A = U diag(s) Vh, and the vectors if they are to be written."""
    from madlinq.client import current_client

    given = {"U": left, "s": output, "Vh": right}
    paths = {name: path for name, path in given.items() if path is not None}
    if len({os.path.realpath(io.absolute(path)) for path in paths.values()}) < len(paths):
        raise ValueError("each of U, s and Vh needs a file of its own")
    for path in paths.values():
        io.check_target(path)
    with cluster.open() as options:
        A = inputs.matrix(a, reading)
        if A.ndim != 2:
            raise ValueError(f"{a} has shape {A.shape}, and svd needs a matrix")
        try:
            if left or right or k:
                lazy = dict(zip(given, ml.linalg.svd(A, k, tol=tol), strict=True))
            else:
                lazy = {"s": ml.linalg.svd(A, k, tol=tol, compute_uv=False)}
        except TypeError as error:
            raise ValueError(f"{a}: {error}") from None
        show("A", describe(A))

        start = time.perf_counter()
        names = list(dict.fromkeys([*paths, *(given if k else ["s"])]))
        # In one job, or the signs of the two sets of vectors might not match.
        kept = current_client().persist(tuple(lazy[name] for name in names), **options)
        found = dict(zip(names, kept, strict=True))
        show("time", f"{time.perf_counter() - start:.2f} s")
        values = found["s"].compute(**options)
        for number, value in enumerate(values):
            if number < _SHOWN or number == len(values) - 1:
                show(f"s[{number}]", f"{value:.7g}")
        if k:
            ratio = _residual_ratio(A, found["U"], values, found["Vh"].H, tol, **options)
            accuracy.judge(ratio, "|Av - su| / (tol s + rounding)")
        for name, path in paths.items():
            found[name].write(path, **options)
            show(name, f"{describe(found[name])}, written to {path}")


def _residual_ratio(
    A: ml.Matrix, U: ml.Matrix, s: Any, V: ml.Matrix, tol: float | None, **options: Any
) -> float:
    """The worst residual on either side, over what ``tol`` and rounding allow for its own value.

    Rounding from a large value is large, but lies along its vectors, and does not move the other
    values. So that part is left out, of both the residual and the allowance.
    """
    import numpy as np

    from madlinq.linalg.lanczos import ROUNDING

    eps, unit, wide = np.finfo(s.dtype).eps, float(s[0]) or 1.0, np.promote_types(U.dtype, float)
    A, U, V, s = A.astype(wide) / unit, U.astype(wide), V.astype(wide), s.astype(float) / unit
    ratios = []
    for M, X, Y in [(A, V, U), (A.H, U, V)]:
        R = M @ X - Y * s
        along = Y.H @ R
        error = ml.linalg.norm(R - Y @ along, axis=0) + abs(along.diagonal())
        outside = abs(1 - (abs(Y) ** 2).sum(axis=1, keepdims=True)) ** 0.5
        rounding = ml.linalg.norm((outside + abs(Y)) * (abs(M) @ abs(X)), axis=0) + eps
        ratios.append((error / ((tol or 0) * s + ROUNDING * eps * (s + rounding))).max())
    return float(np.max(ml.compute(*ratios, **options)))
