"""``madlinq solve``."""

from __future__ import annotations

import time
from contextlib import suppress
from enum import StrEnum
from typing import Annotated, Any

import typer

import madlinq as ml
from madlinq import io
from madlinq.cli import accuracy, inputs
from madlinq.cli.inputs import Reading
from madlinq.cli.jobs import ClientFlags
from madlinq.cli.names import Side, paired
from madlinq.cli.summary import describe, show


class Solver(StrEnum):
    auto = "auto"
    cholesky = "cholesky"
    lu = "lu"
    lstsq = "lstsq"


def solve(
    cluster: ClientFlags,
    reading: Reading,
    a: Annotated[str, typer.Argument(metavar="A", help="A matrix of any shape.")],
    b: Annotated[
        str | None, typer.Argument(metavar="B", help="Right-hand sides; ones if left out.")
    ] = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="X", help="Where to write x.")
    ] = None,
    method: Annotated[Solver, typer.Option(help="How to solve; auto goes by A.")] = Solver.auto,
) -> None:
    """Solve A x = B by Cholesky, LU or least squares, whichever suits A.

    Files are .npy, .npz, .zarr, .parquet, .mtx, .csv or .tsv, the last three also with .gz.
    """
    if output is not None:
        io.check_target(output)
    with cluster.open() as options:
        A = _read(a, reading)
        if A.ndim != 2:
            raise ValueError(f"{a} has shape {A.shape}, and solve needs a matrix")
        B = ml.ones(A.shape[0], dtype=A.dtype) if b is None else _read(b, reading)
        if B.shape[:1] != A.shape[:1]:
            raise ValueError(f"{b} has shape {B.shape}, and needs the {A.shape[0]} rows of {a}")
        if b is not None:
            B = paired(Side(a, A, 0), Side(b, B, 0))
        for matrix, path in ((A, a), (B, b)):
            _require_finite(matrix, path, options)
        method, reason = _choose(A, a, method, options)
        show("A", describe(A))

        start = time.perf_counter()
        x, rank, how = _solved(method, reason, A, B, a, options)
        show("method", how)
        show("time", f"{time.perf_counter() - start:.2f} s")
        if rank is not None:
            ratio = accuracy.least_squares_ratio(A, x, B, rank, **options)
            accuracy.judge(ratio, accuracy.LEAST_SQUARES)
        else:
            accuracy.judge(accuracy.residual_ratio(A, x, B, **options))
        if output is None:
            show("x", describe(x))
            _show_entries(x, options)
        else:
            x.write(output, **options)
            show("x", f"{describe(x)}, written to {output}")


def _choose(A: ml.Matrix, path: str, method: Solver, options: dict[str, Any]) -> tuple[Solver, str]:
    """The method, and the reason for it. If A is symmetric, only trying can settle ``auto``."""
    if method is Solver.lstsq:
        return method, "as asked"
    if A.shape[0] != A.shape[1]:
        if method is Solver.auto:
            return Solver.lstsq, "A is not square"
        raise ValueError(f"{path} has shape {A.shape}, and {method} needs a square matrix")
    kind = "Hermitian" if A.dtype.kind == "c" else "symmetric"
    count = 0 if method is Solver.lu else _count_unmirrored(A, options)
    if method is Solver.auto:
        return (Solver.lu, f"A is not {kind}") if count else (method, f"A is {kind}")
    if count:
        raise ValueError(
            f"{path} is not {kind} ({count:,} of its entries do not match their mirrors), "
            "as cholesky needs"
        )
    return method, "as asked"


def _solved(
    method: Solver, reason: str, A: ml.Matrix, B: ml.Matrix, path: str, options: dict[str, Any]
) -> tuple[ml.Matrix, int | None, str]:
    """x, the rank if it is a least-squares fit, and how it was found.

    Nothing tells more cheaply than Cholesky itself whether a matrix is positive definite.
    """
    from numpy.linalg import LinAlgError

    from madlinq.client import current_client

    if method is Solver.auto:
        with suppress(LinAlgError):
            return _solved(Solver.cholesky, f"{reason} and positive definite", A, B, path, options)
        return _solved(Solver.lu, f"{reason}, but not positive definite", A, B, path, options)
    if method is Solver.lstsq:
        x, _, rank, _ = ml.linalg.lstsq(A, B)
        x, rank = current_client().persist((x, rank), **options)
        found = int(rank.compute(**options))
        return x, found, f"least squares ({reason}); rank {found:,}"
    name, assumed = ("LU", "gen") if method is Solver.lu else ("Cholesky", "pos")
    try:
        job = current_client().submit(ml.linalg.solve(A, B, assumed), persist=True, **options)
        x = job.result()
        return x, None, "; ".join([f"{name} ({reason})", *job.report.methods])
    except LinAlgError as error:
        if method is Solver.cholesky or "singular" not in str(error):
            raise
    raise ValueError(f"{path} is singular; --method lstsq gives the least-squares solution")


def _read(path: str, reading: Reading) -> ml.Matrix:
    from madlinq.ops.dtypes import floating, inexact

    matrix = inputs.matrix(path, reading)
    try:
        inexact(matrix.dtype)
    except TypeError as error:
        raise ValueError(f"{path}: {error}") from None
    return matrix.astype(floating(matrix.dtype))


def _require_finite(matrix: ml.Matrix, path: str | None, options: dict[str, Any]) -> None:
    """The factorisation would not see one above the diagonal, nor know the file's name."""
    if count := int((matrix - matrix).count_nonzero().compute(**options)):
        raise ValueError(f"{path} has NaN or infinity in {count:,} of its entries")


def _count_unmirrored(A: ml.Matrix, options: dict[str, Any]) -> int:
    """Cholesky reads one triangle, so on any other matrix it would solve a different system.

    Entries (i, j) and (j, i) may differ by a few roundings of √(aᵢᵢ aⱼⱼ), which is as much as the
    factorisation itself disturbs them. A bound from ‖A‖ would miss a badly scaled matrix's fault.
    """
    import numpy as np

    A = A.with_labels(None, None)  # Equations and unknowns may well have different ones.
    limits = np.finfo(A.dtype)
    # Only products and a comparison with a number keep a sparse matrix sparse.
    weights: Any = np.maximum(abs(A.diagonal()), limits.tiny) ** -0.5
    differs = abs(A - A.H) * weights * weights[:, None] > accuracy.LIMIT * float(limits.eps)
    return int(differs.count_nonzero().compute(**options))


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
        name = number if x.row_labels is None else x.row_labels[number]
        name = repr(str(name)) if isinstance(name, str) else name
        show(f"x[{name}]", (entries + " ..." * (corner.shape[1:] != x.shape[1:])).rstrip())
