"""What ``make test`` leaves to ``make soak``."""

import itertools
import re
from random import Random

import pytest

from tests import slicing

CASES = {case: set(enumerate(case)) for case in itertools.product("abcd", "xy", "123")}


def test_a_slice_meets_every_value_in_few_cases():
    kept = slicing.cover(CASES, Random(0))
    assert len(kept) == 4
    assert {value for case in kept for value in case} == set("abcdxy123")


def test_a_limit_cuts_it_short():
    assert slicing.cover(CASES, Random(0), 2) == slicing.cover(CASES, Random(0))[:2]


@pytest.mark.parametrize("letter", "a")
@pytest.mark.parametrize(("x", "y"), [(1, 2)])
def test_rows_and_arguments_are_both_values(request, letter, x, y):
    arguments = {("letter", id(letter)), ("x", id(x)), ("y", id(y))}
    assert slicing._values(request.node) == {(0, "1-2"), (1, "a"), *arguments}


@pytest.mark.soak
@pytest.mark.parametrize("folder", slicing.LIMITS)
def test_every_limit_names_a_test(folder):
    place = slicing.TESTS / folder
    files = [place] if place.is_file() else place.rglob("test_*.py")
    text = "".join(path.read_text() for path in files)
    assert slicing.LIMITS[folder].keys() - set(re.findall(r"def (test_\w+)", text)) == set()
