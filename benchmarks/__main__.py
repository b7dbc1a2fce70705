"""The command line: `python -m benchmarks [NAME ...]`."""

import argparse
import importlib
import pkgutil
import sys
from types import ModuleType

import benchmarks
from benchmarks.harness import Options, hardware


def discover() -> dict[str, ModuleType]:
    return {
        module.name: importlib.import_module(f"benchmarks.{module.name}")
        for module in pkgutil.iter_modules(benchmarks.__path__)
        if not module.ispkg and not module.name.startswith("_")
    }


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> int:
    known = discover()
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Measure madlinq beside its peers. Reports go to stdout, progress to stderr.",
        epilog="benchmarks:\n"
        + "\n".join(f"  {name:12}{str(m.__doc__).splitlines()[0]}" for name, m in known.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="benchmarks to run (default: all)")
    parser.add_argument("--rounds", type=positive, default=5, help="runs of each (default: 5)")
    parser.add_argument("--size", type=positive, help="problem size, in place of the usual one")
    parser.add_argument(
        "--only", default="*", metavar="CONTESTANTS", help="names or patterns, as in 'scipy,dask*'"
    )
    parser.add_argument("--tune", action="store_true", help="first search each peer's settings")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in known]:
        parser.error(f"no benchmark {', '.join(unknown)}; choose from {', '.join(known)}")

    options = Options(args.rounds, args.size, tuple(args.only.split(",")), args.tune)
    print(hardware(), flush=True)
    return 0 if all([known[name].run(options) for name in args.names or known]) else 1  # noqa: C419


if __name__ == "__main__":
    sys.exit(main())
