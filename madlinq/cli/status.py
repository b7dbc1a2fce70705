"""``madlinq status``."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Annotated, Any

import typer

from madlinq.cli.jobs import NoTls, TlsCa, where_option
from madlinq.cli.summary import show
from madlinq.dashboard.text import printable

_ENDED_JOBS = 10
_EVENTS = 5
_LONG_STEPS, _LONG_S = 10, 1.0
_CELL = 60
_ROUTINE = ("joined", "left", "published", "unpublished")


def status(
    address: Annotated[
        str | None, where_option("HOST:PORT", "The cluster; else MADLINQ_ADDRESS, or this host's.")
    ] = None,
    tls_ca: TlsCa = None,
    no_tls: NoTls = False,
    json: Annotated[bool, typer.Option("--json", help="Print all that is known, as JSON.")] = False,
) -> None:
    """Show a running cluster's nodes, jobs, published matrices and troubles."""
    import asyncio

    from madlinq.cli.status_query import inquire
    from madlinq.dashboard.page import to_json
    from madlinq.net.auth import resolve_token
    from madlinq.net.tcp import split_address
    from madlinq.net.tls import resolve_tls, tls_from_flags
    from madlinq.node.command import DEFAULT_LISTEN

    address = address or os.environ.get("MADLINQ_ADDRESS") or DEFAULT_LISTEN
    split_address(address)
    tls = resolve_tls(tls_from_flags(no_tls, ca=tls_ca))
    overview = asyncio.run(inquire(address, resolve_token(None), tls))
    if json:
        typer.echo(to_json(overview))
    else:
        _print(address, overview)


def _print(address: str, overview: dict[str, Any]) -> None:
    from madlinq.node.resources import format_bytes as size

    nodes, counts = overview["nodes"], overview["job_counts"]
    show("scheduler", f"{address}, up {_duration(overview['uptime_s'])}")
    show("dashboard", printable(overview["dashboard"]) or "none")
    threads, memory = (sum(node[key] for node in nodes) for key in ("threads", "memory"))
    show("nodes", f"{len(nodes)}, with {threads} thread(s) and {size(memory)}")
    show("jobs", ", ".join(f"{count} {state}" for state, count in counts.items()))
    _table(
        {
            "NODE": node["name"],
            "STATE": node["state"],
            "CPU": f"{node['cores']:.1f} of {node['threads']}",
            "MEMORY": f"{size(node['memory_bytes'])} of {size(node['memory'])}",
            "ON DISK": size(node["disk_bytes"]),
            "ADDRESS": node["address"],
        }
        for node in nodes
    )
    _table(
        {
            "JOB": job["id"],
            "STATE": "waiting" if job["waiting"] else job["state"],
            "DONE": f"{int(100 * job['progress'])}%",
            "TIME": _duration(job["seconds"]),
            "STEPS": f"{job['steps']:,}",
            "REDONE": f"{job['steps_redone']:,}",
            "FAULTS": f"{job['faults']:,}",
            "NAME": job["name"],
        }
        for job in overview["jobs"][: counts["running"] + _ENDED_JOBS]
    )
    waiting = [job for job in overview["jobs"] if job["waiting"]]
    _table({"JOB": job["id"], "WAITS BECAUSE": job["waiting"]} for job in waiting)
    long = [step for step in overview["running"] if step["seconds"] >= _LONG_S]
    _table(
        {
            "JOB": step["job"] or "",
            "STATE": "abandoned" if step["abandoned"] else "running",
            "FOR": _duration(step["seconds"]),
            "NODE": step["node"],
            "LONG STEP": step["operation"],
        }
        for step in long[:_LONG_STEPS]
    )
    _table(
        {
            "STATE": each["state"],
            "KIND": each["kind"],
            "SHAPE": " × ".join(f"{n:,}" for n in each["shape"]) or "1",
            "DTYPE": each["dtype"],
            "SIZE": size(each["bytes"]),
            "COPIES": "?" if each["copies"] is None else each["copies"],
            "PUBLISHED AS": each["name"],
        }
        for each in overview["published"]
    )
    for state in ("returning", "lost"):
        troubled = [x for x in overview["published"] if x["state"] == state and x["trouble"]]
        _table({state.upper(): x["name"], "BECAUSE": x["trouble"]} for x in troubled)
    troubles = [event for event in overview["events"] if event["kind"] not in _ROUTINE]
    _table(
        {
            "AGO": _duration(-event["time_s"]),
            "TROUBLE": event["kind"],
            "DETAIL": ": ".join(filter(None, (event["node"], event["text"]))),
        }
        for event in troubles[-_EVENTS:]
    )


def _table(rows: Iterable[dict[str, object]]) -> None:
    """Each row has its cells under their headings."""
    if not (rows := list(rows)):
        return
    cells = [list(rows[0]), *([printable(str(cell)) for cell in row.values()] for row in rows)]
    widths = [min(_CELL, max(map(len, column))) for column in zip(*cells, strict=True)]
    typer.echo()
    for row in cells:
        typer.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def _duration(seconds: float) -> str:
    for unit, length_s in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length_s:
            return f"{seconds / length_s:.0f} {unit}"
    return f"{abs(seconds):.1f} s"
