"""The ScaLAPACK contestant: builds scalapack.c and runs it under Open MPI, one rank a core.

On Debian it needs libscalapack-openmpi-dev, libopenmpi-dev and libopenblas-dev.
"""

import hashlib
import os
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from benchmarks.dense.problems import LinearSystem, Problem, timing
from benchmarks.harness import (
    CORES,
    Contestant,
    Sample,
    Skipped,
)
from benchmarks.harness.machine import cpu_info

GRID_ROWS = [rows for rows in range(1, CORES + 1) if CORES % rows == 0]
WIDE_GRID_ROWS = max(rows for rows in GRID_ROWS if rows * rows <= CORES)

_SOURCE = Path(__file__).with_suffix(".c")
_BUILT = Path(__file__).resolve().parents[2] / "build" / "benchmarks"
_LIBRARIES = ["-lscalapack-openmpi", "-lopenblas", "-lm"]
_TRANSPORTS = {"shm": "self,vader", "tcp": "self,tcp"}

# By CPU flag, widest first: OpenBLAS's kernels that use it, and first the one to ask for.
_KERNELS = {
    "avx512f": ("SkylakeX", "Cooperlake", "SapphireRapids"),
    "avx2": ("Haswell", "Zen"),
}


def contestant(problem: Problem, nb: int, others: tuple[int, ...]) -> Contestant:
    """ScaLAPACK with blocks of `nb`. `--tune` tries the `others`, and each transport and grid."""
    settings = {"nb": nb, "transport": "shm", "grid_rows": WIDE_GRID_ROWS}
    search = {"nb": others, "transport": tuple(_TRANSPORTS), "grid_rows": GRID_ROWS}
    return Contestant("scalapack", partial(run, problem), settings, search)


def run(
    problem: Problem | LinearSystem,
    transport: Literal["shm", "tcp"],
    grid_rows: int,
    nb: int,
    uplo: str = "L",
) -> Sample:
    with tempfile.TemporaryDirectory(prefix="scalapack-") as name:
        driver, vector = _driver(), Path(name, "vector")
        x = problem.probe()
        x.tofile(vector)
        environment = {
            **os.environ,
            **_kernel_override(driver),
            "OPENBLAS_NUM_THREADS": "1",
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": _TRANSPORTS[transport],
            "OMPI_MCA_btl_tcp_if_include": "127.0.0.0/8",
            "OMPI_MCA_oob_tcp_if_include": "127.0.0.0/8",
        }
        launcher = ["mpirun", "--allow-run-as-root", "--use-hwthread-cpus", "-n", CORES]
        arguments = [vector, problem.n, grid_rows, nb, uplo, problem.operation, *problem.slopes]
        command = [*_private_network(), *launcher, driver, *arguments]
        seconds, kernel = _output(command, environment).split()
        problem.verify_image(x, np.fromfile(vector))
    note = f"grid {grid_rows}×{CORES // grid_rows}, openblas {kernel}"
    return timing(float(seconds), problem.flops, note)


def _driver() -> Path:
    """Compiled once for each version of its source."""
    if not (shutil.which("mpicc") and shutil.which("mpirun")):
        raise Skipped("Open MPI is not installed")
    driver = _BUILT / f"scalapack-{hashlib.sha256(_SOURCE.read_bytes()).hexdigest()[:12]}"
    if driver.exists():
        return driver
    _BUILT.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=_BUILT) as folder:
        draft, empty = Path(folder, "driver"), Path(folder, "empty.c")
        # Linking an empty program tells a missing library from a fault in the driver.
        empty.write_text("int main(void) { return 0; }\n")
        try:
            _output(["mpicc", empty, "-o", draft, *_LIBRARIES])
        except RuntimeError:
            raise Skipped("ScaLAPACK or OpenBLAS is not installed") from None
        _output(["mpicc", "-O2", _SOURCE, "-o", draft, *_LIBRARIES])
        return draft.replace(driver)


def _private_network() -> list[str]:
    """A command prefix that hides all but loopback: Open MPI listens on every interface it sees."""
    if os.environ.get("BENCHMARKS_EXPOSE_MPI") == "1":
        return []
    prefix = ["unshare", "--net", "--map-root-user"]
    prefix += ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    try:
        _output([*prefix, "true"])
    except (OSError, RuntimeError):
        raise Skipped(
            "cannot confine MPI to loopback with unshare and ip; "
            "BENCHMARKS_EXPOSE_MPI=1 lets it listen on all interfaces"
        ) from None
    return prefix


def _kernel_override(driver: Path) -> dict[str, str]:
    """An OpenBLAS older than the CPU falls back to SSE kernels, at a fraction of the speed."""
    if "OPENBLAS_CORETYPE" in os.environ:  # It binds the other contestants too.
        return {}
    flags = cpu_info("flags").split()
    fitting = next((kernels for flag, kernels in _KERNELS.items() if flag in flags), ())
    if not fitting or _output([driver]).strip() in fitting:
        return {}
    return {"OPENBLAS_CORETYPE": fitting[0]}


def _output(command: list[object], environment: dict[str, str] | None = None) -> str:
    words = list(map(str, command))
    done = subprocess.run(
        words, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"{words[0]} ended with status {done.returncode}\n{done.stderr}")
    return done.stdout
