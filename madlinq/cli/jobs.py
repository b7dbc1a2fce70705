"""What the commands share: the options of a job, its client, and the exit status."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, is_dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

import madlinq as ml
from madlinq.cli.exits import reported

if TYPE_CHECKING:
    from madlinq.client import JobReport


_where = functools.partial(typer.Option, show_default=False, rich_help_panel="Where and how")


def where_option(metavar: str, help: str, **limits: Any) -> Any:
    return _where(metavar=metavar, help=help, **limits)


TlsCa = Annotated[
    str | None, where_option("FILE", "What signed its certificates; also MADLINQ_TLS_CA.")
]
NoTls = Annotated[bool, _where("--no-tls", help="Do not encrypt; also MADLINQ_TLS=0.")]


@dataclass(frozen=True)
class ClientFlags:
    """Each field is an option of every job command."""

    address: Annotated[
        str | None, where_option("HOST:PORT", "Use a running cluster; also MADLINQ_ADDRESS.")
    ] = None
    tls_ca: TlsCa = None
    no_tls: NoTls = False
    nodes: Annotated[
        int | None, where_option("N", "Start node processes on this machine.", min=1)
    ] = None
    threads: Annotated[int | None, where_option("N", "Threads on each node.", min=1)] = None
    memory: Annotated[str | None, where_option("SIZE", "Memory for each node, such as 8GB.")] = None
    spill_dir: Annotated[
        str | None, where_option("DIR", "Where blocks go when memory is full.")
    ] = None
    check: Annotated[
        str | None,
        where_option(
            "SHARE",
            "The budget for checks: a share of the job, 0 or 'all'.",
            envvar="MADLINQ_CHECK",
        ),
    ] = None
    report: Annotated[
        str | None, where_option("FILE.html", "Save a page that shows how the jobs ran, or failed.")
    ] = None

    @contextmanager
    def open(self) -> Iterator[dict[str, Any]]:
        """Make the cluster the default, and give the options to run jobs with."""
        from madlinq.net.tls import tls_from_flags

        options = {} if self.check is None else {"check": parse_budget(self.check)}
        with (
            _reporting(self.report) as note,
            ml.Client(
                self.address,
                nodes=self.nodes,
                threads=self.threads,
                memory=self.memory,
                spill_dir=self.spill_dir,
                tls=tls_from_flags(self.no_tls, ca=self.tls_ca),
            ) as client,
        ):
            client._session.on_submit = note
            yield options


@contextmanager
def _reporting(path: str | None) -> Iterator[Callable[[JobReport], object]]:
    """Give what takes each job's report, and save them all however the command ends."""
    if path is None:
        yield lambda report: None
        return
    from madlinq.client.saved_report import check_target, save
    from madlinq.net.failures import summarise

    check_target(path)
    reports: list[JobReport] = []
    sequel = ""
    try:
        yield reports.append
    except Exception as error:
        sequel = summarise(error)
        raise
    finally:
        if reports:
            save(reports, path, sequel)


def parse_budget(text: str) -> float | str:
    if text == "all":
        return text
    with suppress(ValueError):
        if 0 <= (share := float(text)) < math.inf:
            return share
    raise ValueError(f"--check takes a share such as 0.05, or 'all', not {text!r}")


def _public(value: Any) -> Any:
    """Commands print their paths, so a URL loses its secrets first."""
    if not isinstance(value, str) or "://" not in value:
        return value
    from madlinq.io import urls

    return urls.public(value) if urls.is_url(value) else value


def as_command(function: Callable[..., None]) -> Callable[..., None]:
    """Make a command of a function. Each field of a parameter that is a dataclass is an option."""
    given = inspect.signature(function, eval_str=True).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in given if is_dataclass(p.annotation)}
    shared = {
        name: inspect.signature(kind, eval_str=True).parameters for name, kind in groups.items()
    }
    parameters = [p for p in given if p.name not in groups]
    parameters += [p for fields in shared.values() for p in fields.values()]
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in parameters]

    @functools.wraps(function)
    def command(**values: Any) -> None:
        with reported():
            made = {
                name: kind(**{field: values.pop(field) for field in shared[name]})
                for name, kind in groups.items()
            }
            function(**made, **{name: _public(value) for name, value in values.items()})

    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {p.name: p.annotation for p in parameters}
    return command
