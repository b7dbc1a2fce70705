"""What each of NumPy's functions does with a Matrix, and with a Dask array, found by calling it.

Small arguments are tried until NumPy accepts some. Each library then gets those same calls, with
all the arrays wrapped, the first, or the last, and is credited with its best outcome.
"""

import inspect
import io
import warnings
from collections import Counter
from contextlib import contextmanager, suppress
from copy import deepcopy
from itertools import islice, product
from unittest import mock

import numpy as np

import madlinq as ml

OUTCOMES = LAZY, GATHERS, REFUSED = "lazy", "gathers", "refused"
MOST_CALLS = 6

SQUARE = np.eye(4) * 4 + np.add.outer(np.arange(4), np.arange(4)) / 7
VECTOR, PLACES = np.array([0.125, 0.25, 0.5, 0.75]), np.array([0, 1, 1, 3])
USUAL = [SQUARE, VECTOR, 1, PLACES, VECTOR > 0.2, [SQUARE, SQUARE + 1], (4, 4), 0.5, PLACES[None]]
RARE = [np.ones((2, 2, 2)), PLACES.astype("M8[D]"), PLACES.astype(np.uint8), [PLACES] * 2]
RARE += [VECTOR[:3], np.eye(4).reshape(2, 2, 4)]
BY_NAME = {
    **dict.fromkeys(("file", "fname"), (io.BytesIO(),)),
    **dict.fromkeys(("func", "func1d"), (np.sum,)),
    **dict.fromkeys(("dtype", "to"), (np.float32,)),
    **dict.fromkeys(("axis", "axis1", "axis2", "axes", "source", "destination"), (0,)),
    "condlist": ([SQUARE > 1],),
    "choicelist": ([SQUARE],),
    "funclist": ([np.sin, 0],),
    "shape": ((4, 4),),
    **dict.fromkeys(("start", "stop"), (VECTOR,)),
    "bins": (2, VECTOR),
    "range": ([(0, 5)] * 2, [(0, 5)], (0, 5)),
    "subscripts": ("ij->i",),
}
"""Parameters for which no array would do."""
UNSIGNED = {
    **dict.fromkeys(("median", "nanmedian", "nancumprod", "nancumsum"), ("a", "axis")),
    "delete": ["arr", "obj", "axis"],
    "insert": ["arr", "obj", "values", "axis"],
    "histogram": ["a", "bins", "range"],
    "histogram2d": ["x", "y", "bins", "range"],
    "histogramdd": ["sample", "bins", "range"],
    "where": ["condition", "x", "y"],
    **dict.fromkeys(("einsum", "einsum_path"), ("subscripts", "operand")),
    **dict.fromkeys(("savez", "savez_compressed"), ("file", "array")),
}
"""The parameters of the usual call, or of the one that Dask needs, if not all are required."""


def functions():
    """Every public function, by its name after ``np.``."""
    found = {name: getattr(np, name) for name in np.__all__}
    found |= {f"linalg.{name}": getattr(np.linalg, name) for name in np.linalg.__all__}
    return {name: f for name, f in sorted(found.items()) if callable(f) and not inspect.isclass(f)}


def dispatches(function):
    """Whether NumPy offers a call of it to the libraries of its arguments."""
    return isinstance(function, np.ufunc | type(np.sum))


def leaves(value):
    if isinstance(value, list | tuple):
        return [leaf for each in value for leaf in leaves(each)]
    return [value]


def required(function):
    if isinstance(function, np.ufunc):
        return ["x"] * function.nin
    given = inspect.signature(function).parameters.values()
    names = [x.name for x in given if x.default is x.empty and x.kind < x.VAR_POSITIONAL]
    return UNSIGNED.get(function.__name__, names or ["array"])


def accepted(function, values):
    for args in product(*(BY_NAME.get(name, values) for name in required(function))):
        if any(isinstance(x, np.ndarray) for x in leaves(args)):
            with suppress(Exception):
                function(*deepcopy(args))
                yield args


def calls(function):
    """Arguments that NumPy accepts. Dates and a third axis come only where nothing else does."""
    usual = list(islice(accepted(function, USUAL), MOST_CALLS))
    return usual or list(islice(accepted(function, RARE + USUAL), MOST_CALLS))


@contextmanager
def in_madlinq(seen):
    """Gives what wraps an array. Whatever comes back from a job is added to ``seen``."""
    compute = ml.Client.compute

    def watched(*args, **options):
        seen.append(compute(*args, **options))
        return seen[-1]

    with mock.patch.object(ml.Client, "compute", watched):
        yield ml.from_array


@contextmanager
def in_dask(seen):
    """One chunk meets all of Dask's conditions on chunks."""
    import dask
    import dask.array as da

    def watched(*args, **options):
        seen.append(dask.get(*args, **options))
        return seen[-1]

    with dask.config.set(scheduler=watched):
        yield lambda x: da.from_array(x, chunks=-1)


def outcome(library, function, args, places):
    """A call gathers if one of the wrapped arrays has come back by the time that it returns."""
    seen, wrapped = [], []

    def given(x, wrap, wanted):
        if isinstance(x, list):
            return [given(each, wrap, wanted) for each in x]
        if not (wanted and isinstance(x, np.ndarray)):
            return deepcopy(x)
        wrapped.append(x)
        return wrap(x.copy())

    try:
        with library(seen) as wrap:
            result = function(*[given(x, wrap, k in places) for k, x in enumerate(args)])
            back = [x for x in leaves(seen) if isinstance(x, np.ndarray)]
            for part in leaves(result):
                if hasattr(part, "compute"):
                    part.compute()
    except Exception:
        return REFUSED
    return GATHERS if any(np.array_equal(x, y) for x in back for y in wrapped) else LAZY


def best(library, function, arguments):
    found = REFUSED
    for args in arguments:
        arrays = tuple(k for k, x in enumerate(args) if isinstance(leaves(x)[0], np.ndarray))
        for places in dict.fromkeys((arrays, arrays[:1], arrays[-1:])):
            found = min(found, outcome(library, function, args, places), key=OUTCOMES.index)
            if found == LAZY:
                return found
    return found


def survey(named):
    """madlinq's outcome and Dask's, for each of these functions."""
    rows = {}
    with warnings.catch_warnings(action="ignore"), ml.Client(threads=1):
        for name, function in named.items():
            if not (arguments := calls(function)):
                raise LookupError(f"np.{name} accepts none of the arguments in {__name__}")
            rows[name] = tuple(best(x, function, arguments) for x in (in_madlinq, in_dask))
    return rows


def page():
    import dask

    public = functions()
    rows = survey({name: f for name, f in public.items() if dispatches(f)})
    totals = [Counter(column) for column in zip(*rows.values(), strict=True)]

    def listed(names):
        return ", ".join(f"`{name}`" for name in names)

    return "\n".join(
        [
            "# NumPy's functions\n",
            "<!-- Written by `make docs`, which calls each function. Do not edit. -->\n",
            f"What each public function of NumPy {np.__version__} and of `numpy.linalg` does when "
            f"it is given a\n`Matrix`, and when it is given an array of Dask {dask.__version__}.\n",
            "| Outcome | Meaning | madlinq | Dask |\n|---|---|--:|--:|",
            *(
                f"| {kind} | {meaning} | {totals[0][kind]} | {totals[1][kind]} |"
                for kind, meaning in (
                    (LAZY, "The input stays on the nodes"),
                    (GATHERS, "The whole input comes into your process, and NumPy does the work"),
                    (REFUSED, "The call raises, or computing its result does"),
                )
            ),
            "\nEach function is called with a few small sets of its required arguments, and the "
            "best outcome\ncounts. Other arguments may gather, and a large gather "
            "[warns](../guide/porting.md#no-silent-gather).\nA lazy call may still run a job, to "
            "learn a shape. Dask's lazy functions also take more than two\ndimensions.\n",
            "Lazy in Dask alone: "
            + listed(name for name, (ours, theirs) in rows.items() if theirs == LAZY != ours)
            + ".\n",
            "## Each function\n",
            "| Function | madlinq | Dask |\n|---|---|---|",
            *(f"| `{name}` | {ours} | {theirs} |" for name, (ours, theirs) in rows.items()),
            "\n## Functions that NumPy keeps to itself\n",
            "NumPy does not pass these to other libraries, so they are not counted. Those that "
            "take an array,\nsuch as `asarray`, gather it.\n",
            listed(name for name in public if name not in rows) + ".\n",
        ]
    )
