"""``madlinq simulate``."""

from __future__ import annotations

import traceback
from typing import Annotated, Any

import typer

from madlinq.cli.exits import FAILED, leave

_TELL_EVERY = 200


def _how_many(what: str) -> Any:
    return typer.Option(metavar="N", min=0, help=what, rich_help_panel="Faults")


def simulate(
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="The first seed.")] = 0,
    seeds: Annotated[int, typer.Option(metavar="K", min=1, help="How many seeds to run.")] = 1,
    nodes: Annotated[int | None, typer.Option(metavar="N", min=1, help="Nodes at first.")] = None,
    job: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Such as cholesky, iterating, sparse or pagerank."),
    ] = None,
    crashes: Annotated[int | None, _how_many("Of a machine or of its engine.")] = None,
    blackouts: Annotated[int | None, _how_many("Crashes of all the nodes at once.")] = None,
    hangs: Annotated[int | None, _how_many("Processes that stop for a while.")] = None,
    partitions: Annotated[int | None, _how_many("Directions that stall.")] = None,
    slow_links: Annotated[int | None, _how_many("Directions that slow down.")] = None,
    broken_connections: Annotated[int | None, _how_many("Connections that are reset.")] = None,
    scheduler_restarts: Annotated[int | None, _how_many("Crashes of the scheduler.")] = None,
    disk_faults: Annotated[int | None, _how_many("Damaged or deleted spill files.")] = None,
    corruptions: Annotated[int | None, _how_many("Wrong entries; turns every check on.")] = None,
    wire_corruptions: Annotated[int | None, _how_many("Flipped bits on the wire.")] = None,
    joins: Annotated[int | None, _how_many("Nodes that join.")] = None,
    leaves: Annotated[int | None, _how_many("Nodes that hand over and leave.")] = None,
) -> None:
    """Run small jobs on a simulated cluster with faults, and check that each result is unchanged.

    The seed picks whatever is not given: the job, the cluster and the mix of faults.
    """
    given = {name: value for name, value in locals().items() if value is not None}

    from madlinq.sim import Faults, SimulationError
    from madlinq.sim.jobs import JOBS
    from madlinq.sim.sweep import SweepCase, faults_of, run_seed

    fixed = {name: given[name] for name in SweepCase._fields if name in given}
    counts = {name: given[name] for name in vars(Faults()) if name in given}
    failed = []
    if job is not None and job not in JOBS:
        raise ValueError(f"there is no job {job!r}; there are {', '.join(JOBS)}")
    for each in range(seed, seed + seeds):
        case = SweepCase.random(each)._replace(**fixed)
        faults = Faults(**counts) if counts else faults_of(each)
        if seeds == 1:
            typer.echo(f"seed {each}: {case}; {faults}")
        try:
            run = run_seed(each, case, faults)
        except SimulationError as error:
            failed.append(each)
            if seeds == 1:
                cause = traceback.format_exception(error.__cause__) if error.__cause__ else []
                typer.echo(f"{''.join(cause)}{error}")
            else:
                typer.echo(f"seed {each} ({case.job}): {str(error).splitlines()[0]}")
        if (done := each - seed + 1) % _TELL_EVERY == 0 and done < seeds:
            typer.echo(f"{done} of {seeds} seeds have run, and {len(failed)} failed")
    if failed:
        leave(FAILED, f"{len(failed)} of {seeds} seeds failed, the first being --seed {failed[0]}")
    if seeds == 1:
        for fault in run.injected:
            typer.echo(f"  {fault}")
        typer.echo(
            f"{run.report.steps} steps, {run.report.steps_redone} redone, {run.events} events, "
            f"{run.report.seconds:.1f} simulated seconds, trace {run.trace}"
        )
    typer.echo(f"{seeds} of {seeds} seeds gave the same bits as a run without faults")
