"""Every public routine beside NumPy and SciPy, in default tilings, on seeded operands."""

import numpy as np
import pytest

import madlinq as ml
from madlinq.matrix.standard import StandardMethods
from tests.differential import scaling
from tests.differential.numpy_rows import NUMPY
from tests.differential.routines import ROUTINES
from tests.differential.running import Mismatch, check

SLOWEST = ("graph.mcl", "learn.kmeans", "learn.rlsi", "linalg.eigh:top")
SLOW = ("graph", "learn", *(f"linalg.{x}" for x in ("eig", "ls", "norm:", "pinv", "qr", "svd")))
"""The starts of the keys whose cases take many steps."""

ELSEWHERE = {
    *("Client", "AsyncClient", "Job", "Node", "Scheduler", "TLS", "Matrix", "Tile", "Tiles"),
    *("FaultDetected", "InputError", "JobFailed", "NotConverged", "GatherWarning", "__version__"),
    *("Cluster", "Converging", "as_matrix", "iterative", "keep", "labelled", "planned"),
    *("frames", "graph", "learn", "linalg", "ops", "sim", "Matrix.explain"),
    # Every case compares these with its results.
    *("Matrix.shape", "Matrix.ndim", "Matrix.size", "Matrix.dtype", "Matrix.sparse"),
    *("Matrix.tile", "Matrix.block", "Matrix.layout"),
    # The array API's, whose tests are in tests/numpy.
    *(f"Matrix.{name}" for name in vars(StandardMethods)),
}
"""The public names that compute nothing."""


def sweep(name, seeds, real=False):
    """Runs so many seeds, and more if all that they compared was errors."""
    failures, compared, seed = [], False, 0
    while seed < seeds or not (compared or failures):
        assert seed < seeds + 10, "the reference refuses every draw"
        try:
            compared |= check(name, seed, real)
        except Mismatch as mismatch:
            failures.append(str(mismatch))
        seed += 1
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)


@pytest.mark.parametrize("name", ROUTINES)
def test_a_few_seeds(name):
    sweep(name, 1 if name.startswith(SLOW) else 4 if name.startswith("linalg.solve") else 2)


@pytest.mark.parametrize(
    "name", [name for name in NUMPY | ROUTINES if not name.startswith(("graph", "learn"))]
)
def test_thin_shapes(name):
    for seed in range(8):
        check(name, seed, thin=True)


@pytest.mark.soak
@pytest.mark.parametrize("name", ROUTINES)
def test_many_seeds(name):
    sweep(name, 12 if name in SLOWEST else 24 if name.startswith(SLOW) else 60)


@pytest.mark.soak
@pytest.mark.parametrize("name", ROUTINES)
def test_real_sizes(name):
    sweep(name, 1, real=True)


def test_every_public_name_is_in_the_table():
    public = {*ml.__all__, *(f"Matrix.{name}" for name in dir(ml.Matrix) if name[0] != "_")}
    for package in ("linalg", "graph", "learn"):
        public |= {f"{package}.{name}" for name in getattr(ml, package).__all__}
    public |= {f"ops.{x}" for x in ml.ops.__all__ if hasattr(getattr(ml.ops, x), "kernel")}
    # An operator's row puts the matrix on either side.
    special = set(vars(np.ndarray)) & {name for name in dir(ml.Matrix) if name[0] == "_"}
    special -= {*dir(object), "__len__", *(f"__r{name[2:]}" for name in special)}
    public |= {f"Matrix.{name}" for name in special}
    listed = {name for key in ROUTINES | NUMPY for name in key.partition(":")[0].split()}
    assert public - ELSEWHERE - listed == set()


def test_every_threshold_is_found():
    assert {name.lstrip("_") for _, name in scaling.thresholds()} == set(scaling.DIVISORS)


def test_a_scaled_matrix_is_cut_like_a_real_one():
    def grid(n):
        return [-(-n // edge) for edge in ml.ones((n, n)).block]

    real = grid(2304), grid(2400)
    with scaling.scaled_down():
        scaled = grid(2304 // scaling.SHRINK), grid(2400 // scaling.SHRINK)
    assert scaled[0] == real[0] == [1, 1]
    assert scaled[1] > [1, 1] and abs(scaled[1][0] - real[1][0]) <= 1
