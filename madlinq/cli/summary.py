"""The lines that a command prints about its work."""

from __future__ import annotations

import typer

import madlinq as ml


def show(label: str, text: object) -> None:
    typer.echo(f"{label:<16}{text}")


def describe(matrix: ml.Matrix) -> str:
    shape = " x ".join(map(str, matrix.shape)) or "scalar"
    return f"{shape}, {matrix.dtype}{', sparse' if matrix.sparse else ''}"
