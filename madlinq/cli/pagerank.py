"""``madlinq pagerank``."""

from __future__ import annotations

from typing import Annotated

import typer

import madlinq as ml
from madlinq.cli import inputs, results
from madlinq.cli.inputs import Adjacency, Reading
from madlinq.cli.jobs import ClientFlags
from madlinq.cli.results import Output, Top
from madlinq.cli.summary import show


def pagerank(
    cluster: ClientFlags,
    reading: Reading,
    edges: Annotated[str, typer.Argument(metavar="EDGES", help="An edge list, or a matrix.")],
    output: Output = None,
    top: Top = 20,
    directed: Annotated[
        bool, typer.Option("--directed/--undirected", help="Whether edges lead one way only.")
    ] = True,
    weighted: Annotated[
        bool | None,
        typer.Option(
            "--weighted/--unweighted", help="By default a column headed so gives weights."
        ),
    ] = None,
    damping: Annotated[float, typer.Option(help="The probability of following an edge.")] = 0.85,
    tol: Annotated[float, typer.Option(help="Stop when the scores change by less.")] = 1e-10,
    iterations: Annotated[int | None, typer.Option(help="Do exactly this many instead.")] = None,
    adjacency: Adjacency = None,
) -> None:
    """Rank the vertices of a graph."""
    import numpy as np

    results.check_output(output)
    with cluster.open() as options:
        if weighted is None:
            weighted = inputs.has_weights(edges, reading, adjacency, third=False)
        G = inputs.graph(edges, reading, directed, weighted, adjacency)
        ranked = ml.graph.pagerank(G, damping, tol=tol, iterations=iterations)
        scores = ranked.compute(**options)
    kind = f"{'' if directed else 'un'}directed, {'' if weighted else 'un'}weighted"
    show("graph", f"{len(G):,} vertices, {kind}")
    order = np.argsort(-scores, kind="stable")
    vertices, scores = results.named(G.row_labels, order), scores[order]
    if output is not None:
        return results.write(output, vertex=vertices, score=scores)
    rows = zip(range(1, top + 1), vertices, scores[:top].tolist(), strict=False)
    results.display(("rank", "vertex", "score"), rows, len(G))
