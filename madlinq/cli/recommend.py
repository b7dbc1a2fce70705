"""``madlinq recommend``."""

from __future__ import annotations

from typing import Annotated

import typer

import madlinq as ml
from madlinq import io
from madlinq.cli import inputs, results
from madlinq.cli.inputs import Reading
from madlinq.cli.jobs import ClientFlags
from madlinq.cli.results import Output, Top
from madlinq.cli.summary import show


def recommend(
    cluster: ClientFlags,
    reading: Reading,
    ratings: Annotated[
        str,
        typer.Argument(metavar="RATINGS", help="A rating a line, or a matrix of items × users."),
    ],
    output: Output = None,
    top: Top = 20,
    k: Annotated[int, typer.Option("-k", "--k", min=1, help="Items for each user.")] = 5,
    user: Annotated[
        str | None, typer.Option(help="The users' column: a name or a position.")
    ] = None,
    item: Annotated[str | None, typer.Option(help="The items' column.")] = None,
    rating: Annotated[
        str | None, typer.Option(help="The ratings' column, or '' if there is none.")
    ] = None,
) -> None:
    """Recommend to each user some items that they have not rated."""
    import numpy as np

    results.check_output(output)
    with cluster.open() as options:
        if io.holds_matrix(ratings):
            R = inputs.whole(ratings, "items × users", user=user, item=item, rating=rating)
        elif user is item is None and inputs.lists_matrix(ratings, reading):
            # A list starts with the user, but a matrix has a row for each item.
            advice = "pass --item 0 if its rows are items, or --user 0 if they are users"
            raise ValueError(f"{ratings} lists the entries of a matrix; {advice}")
        else:
            users, items, values = inputs.columns(
                ratings, reading, user=user, item=item, rating=rating
            )
            R = reading.read(ml.read_entries, ratings, items, users, values)
        best = ml.learn.recommend(R, k).compute(**options).tocoo()
    show("ratings", f"{R.shape[1]:,} users, {R.shape[0]:,} items")
    order = np.lexsort((best.row, -best.data, best.col))
    cols = best.col[order]
    table = {
        "user": results.named(R.col_labels, cols),
        "rank": np.arange(1, len(cols) + 1) - np.searchsorted(cols, cols),  # For that user.
        "item": results.named(R.row_labels, best.row[order]),
        "score": best.data[order],
    }
    if output is not None:
        return results.write(output, **table)
    *named, scores = table.values()
    rows = zip(*named, scores[:top].tolist(), strict=False)
    results.display(list(table), rows, len(order))
