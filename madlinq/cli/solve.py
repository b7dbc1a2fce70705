"""``madlinq solve``."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Annotated, Any

import typer

import madlinq as ml
from madlinq.cli import accuracy
from madlinq.cli.jobs import Cluster
from madlinq.cli.summary import describe, show

_ONLY = "solve handles only positive definite matrices"


def solve(
    cluster: Cluster,
    a: Annotated[Path, typer.Argument(metavar="A", help="A Hermitian positive definite matrix.")],
    b: Annotated[
        Path | None, typer.Argument(metavar="B", help="Right-hand sides; ones if left out.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="X", help="Where to write x.")
    ] = None,
) -> None:
    """Solve A x = B by Cholesky factorisation.

    Files are .mtx, .mtx.gz, .npy or .zarr.
    """
    from madlinq.io import check_target

    if output is not None:
        check_target(output)
    with cluster.open() as options:
        A = _read(a)
        if A.ndim != 2 or A.shape[0] != A.shape[1]:
            raise ValueError(f"{a} has shape {A.shape}, and solve needs a square matrix")
        B = ml.ones(A.shape[0], dtype=A.dtype) if b is None else _read(b)
        if B.shape[:1] != A.shape[:1]:
            raise ValueError(f"{b} has shape {B.shape}, and needs the {A.shape[0]} rows of {a}")
        for matrix, path in ((A, a), (B, b)):
            _require_finite(matrix, path, options)
        _require_hermitian(A, a, options)
        show("A", describe(A))

        start = time.perf_counter()
        x = ml.linalg.solve(A, B, assume_a="pos").persist(**options)
        show("time", f"{time.perf_counter() - start:.2f} s")
        ratio = accuracy.residual_ratio(A, x, B, **options)
        show("residual ratio", accuracy.describe(ratio))
        accuracy.require(ratio)
        if output is None:
            show("x", describe(x))
            _show_entries(x, options)
        else:
            x.write(output, **options)
            show("x", f"{describe(x)}, written to {output}")


def _read(path: Path) -> ml.Matrix:
    from madlinq.ops.dtypes import floating, inexact

    matrix = ml.read(path)
    try:
        inexact(matrix.dtype)
    except TypeError as error:
        raise ValueError(f"{path}: {error}") from None
    return matrix.astype(floating(matrix.dtype))


def _require_finite(matrix: ml.Matrix, path: Path | None, options: dict[str, Any]) -> None:
    """The factorisation would not see one above the diagonal, nor know the file's name."""
    if count := int((matrix - matrix).count_nonzero().compute(**options)):
        raise ValueError(f"{path} has NaN or infinity in {count:,} of its entries")


def _require_hermitian(A: ml.Matrix, path: Path, options: dict[str, Any]) -> None:
    """Cholesky reads one triangle, so on any other matrix it would solve a different system.

    Entries (i, j) and (j, i) may differ by a few roundings of √(aᵢᵢ aⱼⱼ), which is as much as the
    factorisation itself disturbs them. A bound from ‖A‖ would miss a badly scaled matrix's fault.
    """
    import numpy as np

    scale: Any = abs(A.diagonal()) ** 0.5
    tolerance = accuracy.LIMIT * float(np.finfo(A.dtype).eps)
    differs = tolerance * scale < (abs(A - A.H) / scale).T
    if count := int(differs.count_nonzero().compute(**options)):
        kind = "Hermitian" if A.dtype.kind == "c" else "symmetric"
        raise ValueError(
            f"{path} is not {kind} ({count:,} of its entries do not match their mirrors); {_ONLY}"
        )


def _show_entries(x: ml.Matrix, options: dict[str, Any]) -> None:
    import numpy as np

    if 0 in x.shape:
        return
    corner = x[:5] if x.ndim == 1 else x[:5, :3]
    first, largest = ml.compute(corner, abs(x).max(), **options)
    show("largest |x|", f"{largest:.6g}")
    first = first if isinstance(first, np.ndarray) else first.toarray()
    for number, row in enumerate(first.reshape(len(first), -1)):
        entries = "  ".join(f"{entry:< 13.6g}" for entry in row)
        show(f"x[{number}]", (entries + " ..." * (corner.shape[1:] != x.shape[1:])).rstrip())
