"""``madlinq pig``: run a Pig Latin script on Dask, under checks."""

from __future__ import annotations

import re
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from madlinq.cli.jobs import parse_budget, where_option
from madlinq.dashboard.text import printable

if TYPE_CHECKING:
    from madlinq.frames.pig.running import ScriptResult


def pig(
    script: Annotated[str, typer.Argument(metavar="SCRIPT", help="A file of Pig Latin.")],
    param: Annotated[
        list[str] | None,
        typer.Option("--param", "-p", metavar="NAME=VALUE", help="The value of $NAME."),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show the plan with its checks, and run nothing.")
    ] = False,
    check: Annotated[
        str, where_option("SHARE", "The budget for checks: a share of the job (0.1), 0 or 'all'.")
    ] = "0.1",
    dask: Annotated[
        str | None, where_option("HOST:PORT", "Use this Dask scheduler's cluster.")
    ] = None,
    nodes: Annotated[
        int | None, where_option("N", "Start Dask workers on this machine.", min=1)
    ] = None,
    threads: Annotated[
        int | None, where_option("N", "Threads here, or on each worker.", min=1)
    ] = None,
    partition_size: Annotated[
        str, where_option("SIZE", "How much of a file makes one partition (32MB).")
    ] = "32MB",
) -> None:
    """Run a Pig Latin script on Dask, and check each of its operators."""
    budget = parse_budget(check)
    if dask is not None and (nodes or threads):
        raise ValueError("--dask names a running cluster, so --nodes and --threads do not apply")
    from madlinq import frames
    from madlinq.extras import needed_by
    from madlinq.frames.releases import require_known

    with needed_by("pig"):
        require_known("pig")
        from madlinq.frames.pig import compiling, running

    text, parameters = _read(script), dict(map(_parameter, param or ()))
    program = compiling.compiled(script, text, parameters, _size(partition_size))
    plans = list(program.explained)
    if explain and program.outputs:
        plans.append((script, [frame for frame, _ in program.outputs]))
    for name, frame in plans:
        _print([f"Plan of {name}", "", *frames.explain(frame, persist=True).splitlines(), ""])
    if program.outputs and not explain:
        with needed_by("pig"), running.scheduler(dask, nodes, threads):
            outcome = running.run(program, budget)
        _print(outcome.dumped)
        _summarise(outcome)


def _read(script: str) -> str:
    from madlinq.io.text.lines import read_lines

    return "".join(f"{line}\n" for line in read_lines(script, not_text="it is not text in UTF-8"))


def _parameter(text: str) -> tuple[str, str]:
    from madlinq.frames.pig.parameters import NAME

    if not (found := re.fullmatch(f"({NAME})=(.*)", text, re.DOTALL)):
        raise ValueError(f"--param takes NAME=VALUE, not {text!r}")
    return found[1], found[2]


def _size(text: str) -> int:
    from dask.utils import parse_bytes

    with suppress(ValueError, OverflowError):
        if (size := parse_bytes(text)) > 0:
            return size
    raise ValueError(f"--partition-size takes a size such as 32MB, not {text!r}")


def _print(lines: list[str]) -> None:
    shown = map(printable, lines) if sys.stdout.isatty() else lines
    sys.stdout.writelines(f"{line}\n" for line in shown)
    sys.stdout.flush()


def _summarise(outcome: ScriptResult) -> None:
    """On standard error, so that the output holds only rows."""
    report = outcome.report
    unchecked = [f"{share:.0%} of {name}" for name, share in report.unchecked.items()]
    sections = {
        "stored": [f"{rows:,} rows in {path}" for path, rows in outcome.stored.items()],
        "coverage": [f"{report.coverage:.0%}"],
        "cost": [f"{report.cost:.0%} of the script's own time"],
        "unchecked": unchecked or ["nothing"],
        "faults": [f"repaired: {fault}" for fault in report.faults] or ["none"],
    }
    for label, lines in sections.items():
        for number, line in enumerate(lines):
            typer.echo(f"{'' if number else label:<16}{printable(line)}", err=True)
