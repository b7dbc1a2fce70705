"""``madlinq cluster``."""

from __future__ import annotations

from typing import Annotated

import typer

import madlinq as ml
from madlinq.cli import inputs, results
from madlinq.cli.inputs import Adjacency, Reading
from madlinq.cli.jobs import ClientFlags
from madlinq.cli.results import Output, Top
from madlinq.cli.summary import show

_MEMBERS_SHOWN = 8


def cluster(
    where: ClientFlags,
    reading: Reading,
    edges: Annotated[str, typer.Argument(metavar="EDGES", help="An edge list, or a matrix.")],
    output: Output = None,
    top: Top = 20,
    inflation: Annotated[
        float, typer.Option("--inflation", "-I", help="More gives smaller clusters.")
    ] = 2.0,
    weighted: Annotated[
        bool | None,
        typer.Option("--weighted/--unweighted", help="By default a third column gives weights."),
    ] = None,
    adjacency: Adjacency = None,
) -> None:
    """Divide a graph into clusters, by Markov clustering."""
    import numpy as np

    results.check_output(output)
    with where.open() as options:
        if weighted is None:
            weighted = inputs.has_weights(edges, reading, adjacency)
        # mcl joins the two directions itself.
        G = inputs.graph(edges, reading, True, weighted, adjacency)
        found = ml.graph.mcl(G, inflation).compute(**options)
    sizes = np.bincount(found)
    show("graph", f"{len(G):,} vertices, {'' if weighted else 'un'}weighted")
    show("clusters", f"{len(sizes):,}")
    largest = np.argsort(-sizes, kind="stable")
    numbers = np.argsort(largest)[found]
    order = np.argsort(numbers, kind="stable")
    vertices = results.named(G.row_labels, order)
    if output is not None:
        return results.write(output, vertex=vertices, cluster=numbers[order])
    groups = np.split(vertices, np.cumsum(sizes[largest[:top]]))[:-1]
    rows = (
        (k, len(x), ", ".join([*map(str, x[:_MEMBERS_SHOWN]), *["…"] * (len(x) > _MEMBERS_SHOWN)]))
        for k, x in enumerate(groups)
    )
    results.display(("cluster", "size", "members"), rows, len(sizes))
