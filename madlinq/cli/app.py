"""The ``madlinq`` command and its subcommands."""

from __future__ import annotations

from typing import Annotated

import typer

import madlinq as ml
from madlinq.cli.cluster import cluster
from madlinq.cli.demo import demo
from madlinq.cli.jobs import as_command
from madlinq.cli.multiply import multiply
from madlinq.cli.pagerank import pagerank
from madlinq.cli.pig import pig
from madlinq.cli.recommend import recommend
from madlinq.cli.simulate import simulate
from madlinq.cli.solve import solve
from madlinq.cli.status import status
from madlinq.cli.svd import svd
from madlinq.cli.topics import topics

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"madlinq {ml.__version__}")
        raise typer.Exit


@app.callback()
def madlinq(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Linear algebra for dense and sparse matrices that outgrow a machine."""


_JOBS = demo, solve, multiply, svd, pagerank, cluster, recommend, topics, pig
for command in (*_JOBS, simulate, status):
    app.command()(as_command(command))
