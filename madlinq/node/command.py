"""``python -m madlinq.node``: a node of a cluster, with the scheduler if it is the head."""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import hashlib
import logging
import os
import resource
import sys
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import uvloop

from madlinq.dashboard.access import is_loopback
from madlinq.net.auth import resolve_token
from madlinq.net.tcp import join_address, split_address, split_host
from madlinq.net.tls import TLS, Credentials, resolve_tls, self_signed, tls_from_flags
from madlinq.node import resources
from madlinq.node.disk import spill_parent
from madlinq.node.naming import fresh_name
from madlinq.node.shutdown import Lifeline
from madlinq.node.supervisor import LOG_FORMAT, NodeSettings, Supervisor

if TYPE_CHECKING:
    from madlinq.scheduler.service import Scheduler

DEFAULT_LISTEN = "127.0.0.1:7400"
_LEVELS = ("debug", "info", "warning", "error")
_OF_THE_HEAD = ("listen", "dashboard", "dashboard_name")
_OF_ALL = ("advertise", "node_listen", "threads", "memory", "spill_dir", "name", "log_level")
_OF_TLS = ("tls_cert", "tls_key", "tls_ca")

logger = logging.getLogger("madlinq.node")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m madlinq.node",
        description="Run a node of a madlinq cluster. All machines share the token in "
        "MADLINQ_TOKEN, or in ~/.config/madlinq/token.",
        epilog="An option with a value may be set in the environment instead: --spill-dir as "
        "MADLINQ_SPILL_DIR, and so on. Without --head, MADLINQ_ADDRESS stands for --join.",
    )
    role = parser.add_mutually_exclusive_group()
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
    add("--advertise", metavar="HOST[:PORT]", help="where other machines reach this node")
    add("--node-listen", metavar="HOST[:PORT]", help="where the node listens (default: there)")
    add("--tls-cert", metavar="FILE", help="a PEM certificate for every port (default: made up)")
    add("--tls-key", metavar="FILE", help="its private key (default: in the same file)")
    add("--tls-ca", metavar="FILE", help="what signed the others' (default: the certificate)")
    add("--no-tls", action="store_true", help="do not encrypt; also MADLINQ_TLS=0")
    add("--threads", type=int, metavar="N", help="default: one a core; 0 on a head: no node")
    add("--memory", metavar="SIZE", help="such as 8GB (default: 60%% of the machine's)")
    add("--spill-dir", metavar="DIR", help="where blocks go that do not fit in memory")
    add("--name", help="the node's name, which no other node may have (default: made up)")
    add("--log-level", type=str.lower, choices=_LEVELS, help="default: info")
    add("--quiet", action="store_true", help="log warnings only")
    add("--with-parent", action="store_true", help="exit when standard input closes")
    return parser


def _parse(parser: argparse.ArgumentParser, argv: Sequence[str]) -> argparse.Namespace:
    """The flags, and the environment for those that are not given."""
    given, more = parser.parse_args(argv), []
    if not (given.head or given.join):
        if not os.environ.get("MADLINQ_ADDRESS"):
            parser.error("one of the arguments --head --join is required")
        more.append(f"--join={os.environ['MADLINQ_ADDRESS']}")
    flagged_tls = any(getattr(given, name) for name in _OF_TLS)
    for name in _OF_ALL + (_OF_THE_HEAD if given.head else ()) + (_OF_TLS if flagged_tls else ()):
        text = os.environ.get(f"MADLINQ_{name.upper()}")
        if text and getattr(given, name) in (None, []):
            values = text.split(",") if name == "dashboard_name" else [text]
            more += [f"--{name.replace('_', '-')}={value}" for value in values]
    return parser.parse_args([*more, *argv])


def _allow_more_files() -> None:
    """The usual soft limit of 1,024 is below the limits on connections."""
    with contextlib.suppress(ValueError, OSError):
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 16)), hard))


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = _parse(parser, sys.argv[1:] if argv is None else argv)
    if options.join and options.listen:
        parser.error("--listen is the scheduler's address, so it goes with --head")
    if options.join and (options.dashboard or options.dashboard_name):
        parser.error("the dashboard is the scheduler's, so its options go with --head")
    try:
        split_address(options.join or options.listen or DEFAULT_LISTEN)
        if options.dashboard not in (None, "off"):
            split_address(options.dashboard)
        for address in filter(None, (options.advertise, options.node_listen)):
            split_host(address)
        if not (options.head and options.threads == 0):
            options.threads = resources.threads_for(options.threads)
        options.memory = resources.memory_for(options.memory)
        options.spill_dir = str(spill_parent(options.spill_dir))
        token = resolve_token(None)
        files = options.tls_cert, options.tls_key, options.tls_ca
        options.tls = resolve_tls(tls_from_flags(options.no_tls, *files))
        if isinstance(options.tls, TLS):
            Credentials(options.tls).load_own()
    except (ValueError, OSError) as error:
        parser.error(str(error))
    level = "warning" if options.quiet else options.log_level or "info"
    logging.basicConfig(level=level.upper(), format=LOG_FORMAT)
    _allow_more_files()
    try:
        uvloop.run(_serve(options, token))
    except OSError as error:
        print(f"madlinq.node: {error.strerror or error}", file=sys.stderr)
        return 1
    return 0


async def _start_scheduler(options: argparse.Namespace, token: str) -> Scheduler:
    from madlinq.scheduler.service import Scheduler

    listen = options.listen or DEFAULT_LISTEN
    if options.advertise and not options.listen:
        listen = join_address(split_host(options.advertise)[0], split_address(listen)[1])
    make = partial(
        Scheduler,
        listen,
        token=token,
        tls=options.tls,
        advertise=options.advertise,
        dashboard_names=options.dashboard_name,
    )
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


def _note_reach(options: argparse.Namespace, bound: str) -> None:
    host, port = split_address(bound)
    meant = split_host(options.advertise or options.listen or DEFAULT_LISTEN)[0]
    if not is_loopback(host):
        if not options.tls:
            logger.warning("TLS is off: whoever can alter the traffic can run code on the cluster")
    elif not is_loopback(meant):  # Many systems map their own name to loopback.
        logger.warning(
            "the scheduler listens on loopback (%s), so other machines cannot reach it as %s: "
            "give --listen this machine's IP address, or 0.0.0.0:%d",
            *(bound, meant, port),
        )


async def _serve(options: argparse.Namespace, token: str) -> None:
    lifeline = Lifeline(watch_stdin=options.with_parent)
    async with contextlib.AsyncExitStack() as stack:
        address = options.join
        if options.head:
            scheduler = await _start_scheduler(options, token)
            stack.push_async_callback(scheduler.close)
            scheduler._actor.stopped.add_done_callback(lambda _: lifeline.quit.set())
            lines = [f"madlinq scheduler at {scheduler.address}\n"]
            if scheduler.dashboard_url:
                lines.append(f"madlinq dashboard at {scheduler.dashboard_url}\n")
            print("".join(lines), end="", flush=True)
            if options.tls is True and (scheduler.dashboard_url or "").startswith("https:"):
                digest = hashlib.sha256(self_signed()[1]).hexdigest()
                logger.info("the dashboard's certificate has the SHA-256 fingerprint %s", digest)
            address = scheduler._actor.address
            _note_reach(options, address)
        if options.threads:
            name = options.name or fresh_name()
            if options.head:
                scheduler._core.state.own_node = name
            size = options.threads, options.memory, options.spill_dir
            settings = NodeSettings(address, name, *size, options.advertise, options.node_listen)
            await Supervisor(settings, token, options.tls, lifeline).run()
        if options.head:
            # The scheduler outlives its own node, should a client have sent that away.
            ends = [asyncio.create_task(end.wait()) for end in (lifeline.leave, lifeline.quit)]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            if scheduler._actor.stopped.done():
                raise ConnectionError("the scheduler stopped on an error")
