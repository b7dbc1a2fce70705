"""The command line: `python -m benchmarks [NAME ...]`."""

import argparse
import sys
import time
import traceback
from collections.abc import Sequence

from benchmarks.harness import Benchmark, Options, Record, Records, log, page
from benchmarks.harness.machine import commit, hardware
from benchmarks.headlines import HEADLINES
from benchmarks.suite import SUITE


def main(arguments: Sequence[str] | None = None) -> int:
    args = _parse(arguments)
    where, rows, failed = {"commit": commit(), "machine": hardware()}, {}, []
    for name in dict.fromkeys(args.names or SUITE):
        benchmark, start = SUITE[name], time.perf_counter()
        options = Options(
            args.rounds or benchmark.rounds,
            args.size or benchmark.size,
            tuple((args.only or "*").split(",")),
            args.tune,
        )
        log(f"\n{name}: {benchmark.about}")
        records = _run(benchmark, options)
        rows[name] = benchmark.rows(records, options.size)
        log(f"{name} took {time.perf_counter() - start:.0f} s")
        if any(record.failed for record in records.values()):
            failed.append(name)
        elif args.publish:
            page.publish(rows[name], where, list(SUITE), HEADLINES)
    print(f"Measured on {where['machine']}.\n")
    print(page.table(row for name in SUITE for row in rows.get(name, ())))
    if failed:
        log(f"Failed{', and not published' * args.publish}: {', '.join(failed)}")
    return 1 if failed else 0


def _run(benchmark: Benchmark, options: Options) -> Records:
    """One benchmark's fault must not cost the figures of the others."""
    try:
        return benchmark.run(options)
    except Exception as error:
        traceback.print_exc()
        failure = Record(failed=repr(error))
        return {name: failure for figure in benchmark.figures for name in figure.contestants}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Measure madlinq beside its peers. The table goes to stdout, runs to stderr.",
        epilog="benchmarks, with their usual size and rounds:\n"
        + "\n".join(f"  {b.name:14}{b.size:>9}{b.rounds:>2}  {b.about}" for b in SUITE.values()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="benchmarks to run (default: all)")
    parser.add_argument("--rounds", type=positive, help="runs of each contestant")
    parser.add_argument("--size", type=positive, help="another problem size; it has no targets")
    parser.add_argument(
        "--only", metavar="CONTESTANTS", help="names or patterns, as in 'scipy,dask*'"
    )
    parser.add_argument("--tune", action="store_true", help="first search each peer's settings")
    parser.add_argument(
        "--publish", action="store_true", help="also put the rows in docs/performance"
    )
    args = parser.parse_args(arguments)
    if unknown := [name for name in args.names if name not in SUITE]:
        parser.error(f"no benchmark {', '.join(unknown)}; choose from {', '.join(SUITE)}")
    if args.publish and (args.size or args.only):
        parser.error("--publish takes whole benchmarks at their usual size: no --size or --only")
    if args.publish:
        try:
            page.rendered(page.read(), HEADLINES)
        except (OSError, ValueError) as error:
            parser.error(str(error))
    return args


if __name__ == "__main__":
    sys.exit(main())
