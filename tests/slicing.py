"""``pytest --slice``, which ``make test`` runs: of each sweep, only some of the cases.

A sweep over several parameters keeps just enough cases to meet every value of each. A test that is
named in ``slices.toml`` keeps at most the number given there. The choice is the same in every run.
Without ``--slice``, as in ``make soak``, all cases run.
"""

import tomllib
from collections import defaultdict
from pathlib import Path
from random import Random

import pytest

TESTS = Path(__file__).parent
LIMITS = tomllib.loads((TESTS / "slices.toml").read_text())


def pytest_addoption(parser):
    parser.addoption("--slice", action="store_true", help="run only some cases of each sweep")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if not config.getoption("slice"):
        return
    sweeps = defaultdict(dict)
    for item in items:
        sweeps[item.path, item.originalname][item] = _values(item)
    dropped = set()
    for (path, name), cases in sweeps.items():
        limit = LIMITS.get(path.relative_to(TESTS).parts[0], {}).get(name)
        dropped |= cases.keys() - cover(cases, Random(name), limit)
    config.hook.pytest_deselected(items=[item for item in items if item in dropped])
    items[:] = [item for item in items if item not in dropped]


def cover(cases, rng, limit=None):
    """Take the case that has most values not yet met, until all are met or ``limit`` is reached."""
    order, unmet, kept = rng.sample(list(cases), len(cases)), set().union(*cases.values()), []
    while unmet and len(kept) != limit:
        kept.append(max(order, key=lambda case: len(cases[case] & unmet)))
        unmet -= cases[kept[-1]]
    return kept


def _values(item):
    """The case's row in each ``parametrize``, and its arguments, since lambdas share one id."""
    if not hasattr(item, "callspec"):
        return {item.name}
    # ``callspec.indices`` numbers the whole product, and so cannot tell the factors apart.
    arguments = {(name, id(value)) for name, value in item.callspec.params.items()}
    return {*enumerate(item.callspec._idlist), *arguments}
