"""``python -m madlinq.node``: a node of a cluster, with the scheduler if it is the head."""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import logging
import sys
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import uvloop

from madlinq.net.auth import resolve_token
from madlinq.net.tcp import join_address, split_address
from madlinq.node import resources
from madlinq.node.disk import spill_parent
from madlinq.node.lifeline import Lifeline
from madlinq.node.naming import fresh_name
from madlinq.node.supervisor import LOG_FORMAT, Settings, Supervisor

if TYPE_CHECKING:
    from madlinq.scheduler import Scheduler

DEFAULT_LISTEN = "127.0.0.1:7400"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m madlinq.node",
        description="Run a node of a madlinq cluster. All machines share the token in "
        "MADLINQ_TOKEN, or in ~/.config/madlinq/token.",
    )
    role = parser.add_mutually_exclusive_group(required=True)
    role.add_argument("--head", action="store_true", help="run the scheduler, and a node beside it")
    role.add_argument("--join", metavar="HOST:PORT", help="join the scheduler at this address")
    add = parser.add_argument
    add("--listen", metavar="HOST:PORT", help=f"the head's address (default: {DEFAULT_LISTEN})")
    add(
        "--dashboard",
        metavar="HOST:PORT",
        help="the dashboard's address, or 'off' (default: the head's, with the next port)",
    )
    add(
        "--dashboard-name",
        action="append",
        default=[],
        metavar="NAME",
        help="another host name that browsers may reach the dashboard by",
    )
    add("--threads", type=int, metavar="N", help="default: one a core; 0 on a head: no node")
    add("--memory", metavar="SIZE", help="such as 8GB (default: 60%% of the machine's)")
    add("--spill-dir", metavar="DIR", help="where blocks go that do not fit in memory")
    add("--name", help="the node's name, which no other node may have (default: made up)")
    add("--quiet", action="store_true", help="log warnings only")
    add("--with-parent", action="store_true", help="exit when standard input closes")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    if options.join and options.listen:
        parser.error("--listen is the scheduler's address, so it goes with --head")
    if options.join and (options.dashboard or options.dashboard_name):
        parser.error("the dashboard is the scheduler's, so its options go with --head")
    try:
        split_address(options.join or options.listen or DEFAULT_LISTEN)
        if options.dashboard not in (None, "off"):
            split_address(options.dashboard)
        if not (options.head and options.threads == 0):
            options.threads = resources.threads_for(options.threads)
        options.memory = resources.memory_for(options.memory)
        options.spill_dir = str(spill_parent(options.spill_dir))
        token = resolve_token(None)
    except ValueError as error:
        parser.error(str(error))
    logging.basicConfig(level=logging.WARNING if options.quiet else logging.INFO, format=LOG_FORMAT)
    try:
        uvloop.run(_serve(options, token))
    except OSError as error:
        print(f"madlinq.node: {error}", file=sys.stderr)
        return 1
    return 0


async def _start_scheduler(options: argparse.Namespace, token: str) -> Scheduler:
    from madlinq.scheduler import Scheduler

    listen = options.listen or DEFAULT_LISTEN
    make = partial(Scheduler, listen, token=token, dashboard_names=options.dashboard_name)
    if options.dashboard:
        return await make(
            dashboard=None if options.dashboard == "off" else options.dashboard
        ).start()
    host, port = split_address(listen)
    if 0 < port < 65535:
        # Nobody asked for this port, so its being taken must not keep the cluster down.
        with contextlib.suppress(OSError):
            return await make(dashboard=join_address(host, port + 1)).start()
    return await make(dashboard=join_address(host, 0)).start()


async def _serve(options: argparse.Namespace, token: str) -> None:
    lifeline = Lifeline(watch_stdin=options.with_parent)
    async with contextlib.AsyncExitStack() as stack:
        address = options.join
        if options.head:
            scheduler = await _start_scheduler(options, token)
            stack.push_async_callback(scheduler.close)
            lines = [f"madlinq scheduler at {scheduler.address}\n"]
            if scheduler.dashboard_url:
                lines.append(f"madlinq dashboard at {scheduler.dashboard_url}\n")
            print("".join(lines), end="", flush=True)
            address = scheduler.address
        if options.threads:
            name = options.name or fresh_name()
            settings = Settings(address, name, options.threads, options.memory, options.spill_dir)
            await Supervisor(settings, token, lifeline).run()
        if options.head:
            # The scheduler outlives its own node, should a client have sent that away.
            ends = [asyncio.create_task(end.wait()) for end in (lifeline.leave, lifeline.quit)]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
