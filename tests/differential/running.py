"""One case: draw it, put it to madlinq and to the reference, and judge what comes back."""

import os
import shlex
import tempfile
import warnings
import zlib
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.linalg import LinAlgError, LinAlgWarning
from scipy.sparse import issparse

import madlinq as ml
from tests.differential.draws import Draw, Operand, ThinDraw
from tests.differential.judges import Case, arrays
from tests.differential.numpy_rows import NUMPY
from tests.differential.routines import ROUTINES
from tests.differential.scaling import SHRINK, scaled_down

MEMORY_MB = int(os.environ.get("SWEEP_MEMORY_MB", 0)) or None
"""A limit for every case that names none. Without it, each seed picks its own."""

KINDS = (LinAlgError, IndexError, TypeError, OverflowError, ValueError, ZeroDivisionError)
"""The errors by which a reference may refuse its input, the narrowest first."""


class Mismatch(AssertionError):
    pass


@dataclass(frozen=True)
class Setting:
    memory: int | None
    first: str
    """What is made before the client is opened: "nothing", the "operands", or the whole "plan"."""
    check: float | str


def check(name, seed, real=False, memory_mb=None, thin=False):
    """Say whether values were compared, not errors. Without ``memory_mb``, the seed picks it."""
    row, memory_mb = NUMPY.get(name) or ROUTINES[name], memory_mb or MEMORY_MB
    with tempfile.TemporaryDirectory() as folder, nullcontext() if real else scaled_down():
        d = (ThinDraw if thin else Draw)([zlib.crc32(name.encode()), seed], real, Path(folder))
        drawn_mb = d.pick(None, None, None, 100, 400)
        limit_mb = memory_mb or drawn_mb
        memory = limit_mb and limit_mb * 10**6 // (1 if real else SHRINK**2)
        setting = Setting(memory, d.pick("nothing", "operands", "plan"), d.pick(0.05, 0.05, "all"))
        with np.errstate(all="ignore"):
            args = row.draw(d)
        try:
            return _compare(row, args, setting)
        except Exception as error:
            flags = " --real" * real + " --thin" * thin + f" --memory {memory_mb}" * bool(memory_mb)
            recipe = f"python -m tests.differential {shlex.quote(name)} --seed {seed}{flags}"
            what = " ".join(f"{type(error).__name__}: {error}".split())
            raise Mismatch(f"{recipe}\n  {str(args)[:300]}\n  {setting}\n  {what}") from error


def _compare(row, args, setting):
    theirs = row.theirs or row.ours
    given = [_plain(x, row.scipy) for x in args]
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            expected = arrays(theirs(*given))
    except KINDS as refusal:
        kind = next(kind for kind in KINDS if isinstance(refusal, kind))
        try:
            _ours(row, args, setting)
        except kind:
            return False
        raise AssertionError(f"nothing is raised, but the reference has {refusal!r}") from None
    got = _ours(row, args, setting)
    # SciPy has no sparse float16.
    got = tuple(
        x.toarray().astype("f2") if issparse(x) and y.dtype == "f2" else arrays(x)[0]
        for x, y in zip(got, expected, strict=True)
    )
    ours, wanted = ([(x.shape, x.dtype.name) for x in each] for each in (got, expected))
    assert ours == wanted, f"the results are {ours}, not {wanted}"
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        row.judge(Case(tuple(given), got, expected, theirs))
    return True


def _plain(x, scipy):
    return (x.stored(x.value) if scipy else x.value) if isinstance(x, Operand) else x


def _ours(row, args, setting):
    def operands():
        return [x.made() if isinstance(x, Operand) else x for x in args]

    kept = [isinstance(x, Operand) and x.form == "persisted" for x in args]
    # A check's false alarm is a warning, and so is whatever NumPy says inside a kernel.
    with warnings.catch_warnings(record=True, action="always") as heard:
        made = operands() if setting.first != "nothing" else None
        early = setting.first == "plan" and not any(kept) and row.lazy
        results = row.ours(*made) if early else None
        with ml.Client(threads=2, memory=setting.memory) as client:
            if not early:
                made = zip(operands() if made is None else made, kept, strict=True)
                results = row.ours(*(x.persist() if keep else x for x, keep in made))
            results = results if isinstance(results, tuple) else (results,)
            lazy = tuple(x for x in results if isinstance(x, ml.Matrix))
            values = client.compute(lazy, check=setting.check) if lazy else ()
    heard = [x for x in heard if not issubclass(x.category, LinAlgWarning | ResourceWarning)]
    assert not heard, f"it warns: {heard[0].message} ({heard[0].filename}:{heard[0].lineno})"
    for x, value in zip(lazy, values, strict=True):
        assert (x.shape, x.dtype, x.sparse) == (value.shape, value.dtype, issparse(value))
        # Or a function that is mapped over it would be given madlinq's tiles as the user's.
        assert not (x.layout.rows.chosen or x.layout.cols.chosen)
    values = iter(values)
    return tuple(next(values) if isinstance(x, ml.Matrix) else x for x in results)
