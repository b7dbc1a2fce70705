"""``madlinq topics``."""

from __future__ import annotations

from typing import Annotated, Any

import typer

import madlinq as ml
from madlinq import io
from madlinq.cli import inputs, results
from madlinq.cli.inputs import Reading
from madlinq.cli.jobs import ClientFlags
from madlinq.cli.results import Output
from madlinq.cli.summary import show


def topics(
    cluster: ClientFlags,
    reading: Reading,
    counts: Annotated[
        str,
        typer.Argument(metavar="COUNTS", help="A count a line, or a matrix of terms × documents."),
    ],
    output: Output = None,
    k: Annotated[int, typer.Option("-k", "--topics", min=1, help="How many topics.")] = 10,
    top: Annotated[int, typer.Option(min=1, help="How many terms of each to print.")] = 10,
    terms: Annotated[
        str | None, typer.Option(metavar="FILE", help="The names of a matrix's rows, one a line.")
    ] = None,
    term: Annotated[
        str | None, typer.Option(help="The terms' column: a name or a position.")
    ] = None,
    document: Annotated[str | None, typer.Option(help="The documents' column.")] = None,
    count: Annotated[
        str | None, typer.Option(help="The counts' column, or '' if there is none.")
    ] = None,
    tfidf: Annotated[
        bool, typer.Option("--tfidf/--raw", help="Weigh rare terms up, and documents alike.")
    ] = True,
    l1: Annotated[float, typer.Option(help="More gives topics of fewer terms.")] = 0.1,
    l2: Annotated[float, typer.Option(help="The penalty on the documents' weights.")] = 0.1,
    iterations: Annotated[int, typer.Option(min=1)] = 30,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Find the topics of some documents, by regularised latent semantic indexing."""
    import numpy as np

    results.check_output(output)
    with cluster.open() as options:
        if io.holds_matrix(counts):
            D = inputs.whole(counts, "terms × documents", term=term, document=document, count=count)
        else:
            columns = inputs.columns(counts, reading, term=term, document=document, count=count)
            D = reading.read(ml.read_entries, counts, *columns)
        names = D.row_labels if terms is None else _names(terms, reading.encoding, D)
        if tfidf and (D < 0).any().compute(**options):
            raise ValueError(f"{counts} has a negative count; --raw takes the numbers as they are")
        U, _ = ml.learn.rlsi(_weighed(D) if tfidf else D, k, l1, l2, iterations, seed)
        weights = U.compute(**options)
    show("counts", f"{D.shape[0]:,} terms, {D.shape[1]:,} documents")
    if empty := np.count_nonzero(~weights.any(axis=0)):
        show("empty topics", f"{empty}; a smaller --l1 may fill them")
    weights = weights[:, np.argsort(-np.linalg.norm(weights, axis=0), kind="stable")]
    i, topic = weights.nonzero()
    order = np.lexsort((i, -weights[i, topic], topic))
    i, topic = i[order], topic[order]
    found, weight = results.named(names, i), weights[i, topic]
    if output is not None:
        return results.write(output, topic=topic, term=found, weight=weight)
    rows = ((t, ", ".join(map(str, found[(topic == t) & (weight > 0)][:top]))) for t in range(k))
    results.display(("topic", "terms"), rows, k)


def _weighed(D: ml.Matrix) -> Any:
    """tf-idf, with each document at length 1. A logarithm keeps one much-used name from ruling."""
    import numpy as np

    if D.ndim != 2:
        raise ValueError(f"the counts must have two dimensions, but their shape is {D.shape}")
    spread = np.maximum(D.count_nonzero(axis=1, keepdims=True), 1)
    weighed: Any = np.log1p(D.astype(float)) * np.log(D.shape[1] / spread)
    return weighed.normalize(axis=0, ord=2)


def _names(path: str, encoding: str | None, D: ml.Matrix) -> Any:
    import numpy as np

    from madlinq.io.text.lines import read_lines

    if D.row_labels is not None:
        raise ValueError("--terms is for a matrix file; these counts name their terms already")
    names = [line.strip() for line in read_lines(path, encoding)]
    while names and not names[-1]:
        names.pop()
    if len(names) != len(D):
        raise ml.InputError(f"{path} names {len(names):,} terms, but the counts have {len(D):,}")
    return np.array(names, object)
