"""``python -m specs``: check one configuration. The exit status is 1 if anything is wrong."""

import argparse
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path

from specs import tlc
from specs.bugs import BUGS, seeded
from specs.check import check
from specs.graphs import GRAPHS
from specs.show import show
from specs.state import Constants


def _at_least(minimum: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if int(text) < minimum:
            raise argparse.ArgumentTypeError(f"must be at least {minimum}")
        return int(text)

    return count


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m specs", description="Explore every state of the recovery protocol."
    )
    add = parser.add_argument
    add("graph", nargs="?", default="Chain", choices=GRAPHS, help="default: Chain")
    add("--nodes", type=_at_least(1), default=2, help="default: 2")
    add("--crashes", type=_at_least(0), default=0, help="at most; default: 0")
    add("--faults", type=_at_least(0), default=0, help="wrong values, at most; default: 0")
    add("--faulty", type=_at_least(1), default=1, help="nodes that give any; default: 1")
    add("--audit", nargs="+", default=(), metavar="VERTEX", help="those with no check of their own")
    add("--reports", type=_at_least(1), default=1, help="in flight from a node; default: 1")
    add("--slow-orders", action="store_true", help="the scheduler's orders are in flight too")
    either = parser.add_mutually_exclusive_group().add_argument
    either("--bug", choices=BUGS, help="seed a bug")
    either("--tlc", type=Path, metavar="JAR", help="also run TLC, and compare the counts")
    return parser


def parse(argv: Sequence[str] | None) -> tuple[Constants, argparse.Namespace]:
    """The configuration that a command line names, and all its arguments."""
    parser = _parser()
    args = parser.parse_args(argv)
    if args.tlc and not args.tlc.is_file():
        parser.error(f"argument --tlc: no such file: {args.tlc}")
    if not set(args.audit) <= set(names := GRAPHS[args.graph].names):
        parser.error(f"argument --audit: the vertices of {args.graph} are {', '.join(names)}")
    limits = args.nodes, args.crashes, args.faults, args.faulty
    return Constants(args.graph, *limits, tuple(args.audit), args.reports, args.slow_orders), args


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    constants, args = parse(argv)
    with seeded(args.bug) if args.bug else nullcontext():
        outcome = check(constants)
    if outcome.counterexample:
        print(show(outcome.counterexample, GRAPHS[args.graph]))
        return 1
    print(f"Python: {outcome.states} distinct states; every invariant holds; every fair run ends.")
    if not args.tlc:
        return 0
    try:
        states = tlc.distinct_states(constants, args.tlc)
    except (tlc.TlcError, OSError) as error:
        print(f"TLC failed: {error}", file=sys.stderr)
        return 1
    same = states == outcome.states
    print(f"TLC: {states} distinct states; no error; the counts {'agree' if same else 'DIFFER'}.")
    return 0 if same else 1


if __name__ == "__main__":
    sys.exit(main())
