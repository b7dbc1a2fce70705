"""NumPy's functions of matrices beside the same of arrays, in default tilings."""

import inspect

import pytest

import madlinq.numpy
from madlinq.matrix.methods import NumPyMethods
from tests.differential.numpy_rows import NUMPY
from tests.differential.running import check

SLOW = tuple(f"numpy.linalg.{x}" for x in ("cond", "eig", "lstsq", "matrix_rank", "pinv", "svd"))
"""On a small node these take many steps. ``test_sweep`` has quick cases of their routines."""


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=pytest.mark.soak) if x.startswith(SLOW) else x for x in NUMPY]
)
def test_a_function_of_numpy(name):
    assert any(check(name, seed, memory_mb=40) for seed in range(10)), "every draw is refused"


@pytest.mark.soak
@pytest.mark.parametrize("name", NUMPY)
def test_many_seeds_of_a_function(name):
    for seed in range(30):
        check(name, seed, memory_mb=40 if seed % 2 else None)


@pytest.mark.soak
@pytest.mark.parametrize("name", NUMPY)
def test_a_function_at_a_real_size(name):
    check(name, 0, real=True, memory_mb=40)


def test_every_function_is_in_the_table():
    # These run no job, or have their tests in tests/numpy/test_array_api.py.
    others = ("madlinq.numpy.properties", "madlinq.numpy.standard")
    public = {
        f"{module.__name__.removeprefix('madlinq.')}.{name}"
        for module in (madlinq.numpy, madlinq.numpy.linalg)
        for name, x in inspect.getmembers(module)
        if inspect.isfunction(x) and x.__module__ not in others
        if x.__module__.startswith(module.__name__) and name[0] != "_"
    }
    public |= {f"numpy.{name}" for name in vars(NumPyMethods) if name[0] != "_"}
    public -= {"numpy.concat", "numpy.permute_dims"}  # Aliases.
    public -= {"numpy.fill", "numpy.flatten"}  # Methods that NumPy has no function for.
    assert len(public) > 150 and public - {key.partition(":")[0] for key in NUMPY} == set()
