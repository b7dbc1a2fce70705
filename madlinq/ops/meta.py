"""Learning the dtypes that a user's function returns by trying it on small arrays.

A trial runs in the caller's process and on made-up data, so it is only for functions that do
nothing but compute. One that names a file function, a clock, a lock, a shared list or a shared
random generator is not tried. This is a screen against accidents, not a sandbox.
"""

from __future__ import annotations

import builtins
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from madlinq.ops import blocks
from madlinq.ops.dtypes import numeric
from madlinq.ops.shareable import SCALARS, instructions
from madlinq.plan.tile_type import TileType

_LIBRARIES = {"numpy", "scipy", "math", "cmath", "operator", "_operator", "itertools"}
_BUILTINS_WITH_EFFECTS = {
    *("open", "print", "input", "breakpoint", "exit", "quit", "exec", "eval", "__import__"),
    *("globals", "setattr", "delattr"),
}
_NAMES_WITH_EFFECTS = {
    *("save", "savez", "savez_compressed", "savetxt", "save_npz", "tofile", "dump", "memmap"),
    *("load", "loadtxt", "load_npz", "genfromtxt", "fromfile", "fromregex", "open_memmap"),
    *("seterr", "seterrcall", "setbufsize", "set_printoptions", "show_config", "info"),
    *("random", "rand", "random_array", "rvs"),
    *("io", "npyio", "datasets", "ctypeslib", "ctypes", "f2py"),
}
"""The functions, methods and modules of NumPy and SciPy that use files or global state."""
_LOOK_UPS = ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
_VALUES = (*SCALARS, slice, range, np.dtype, np.ufunc)
_LARGEST_ENTRIES = 1 << 22


def only_computes(value: Any) -> bool:
    """Whether everything that can be reached from ``value`` is a constant or numerical code."""
    seen: dict[int, Any] = {}
    pending = [value]
    while pending:
        item = pending.pop()
        if id(item) in seen or isinstance(item, (np.ndarray, *_VALUES)) or blocks.is_sparse(item):
            continue
        seen[id(item)] = item
        home = item.__name__ if isinstance(item, ModuleType) else getattr(item, "__module__", None)
        package, *inside = str(home).split(".")
        if package in _LIBRARIES:
            names = {*inside, getattr(item, "__name__", "")}
            if isinstance(item, Iterator) or names & _NAMES_WITH_EFFECTS:
                return False
            continue
        if isinstance(item, tuple | frozenset):
            pending.extend(item)
        elif isinstance(item, partial):
            pending.extend((item.func, *item.args, *item.keywords.values()))
        elif isinstance(item, FunctionType):
            pending.extend(_reached(item))
        elif hasattr(item, "__wrapped__"):
            pending.append(item.__wrapped__)
        elif not _is_harmless_builtin(item):
            return False
    return True


def _is_harmless_builtin(item: Any) -> bool:
    name = getattr(item, "__name__", "")
    return vars(builtins).get(name) is item and name not in _BUILTINS_WITH_EFFECTS


def _reached(function: FunctionType) -> Iterator[Any]:
    """What the function refers to. Anything that cannot be judged is given as a bare object."""
    yield from function.__defaults__ or ()
    yield from (function.__kwdefaults__ or {}).values()
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:
            yield object()
    previous = None
    for code, instruction in instructions(function.__code__):
        action, name = instruction.opname, instruction.argval
        if action == "LOAD_GLOBAL":
            yield function.__globals__.get(name, vars(builtins).get(name, object()))
        elif action == "IMPORT_NAME":
            yield ModuleType(name)
        elif action == "STORE_GLOBAL" or (action == "STORE_DEREF" and name in code.co_freevars):
            yield object()
        elif action in _LOOK_UPS and name in _NAMES_WITH_EFFECTS and previous != "rng":
            yield object()  # The generator in rng.random() is the function's own.
        previous = name[-1] if isinstance(name, tuple) and name else name


def try_dtypes(
    run: Callable[..., Any], forms: Sequence[TileType], sparse: bool
) -> np.dtype[Any] | tuple[np.dtype[Any], ...] | None:
    """The dtype or dtypes that ``run`` gives for tiles like these; ``None`` if it will not say."""
    trials = [[(min(form.shape[0], 2), min(form.shape[1], 2)) for form in forms]]
    # Some functions need the true shapes, to multiply by an array that they were given, say.
    if max(form.size for form in forms) <= _LARGEST_ENTRIES:
        trials.append([form.shape for form in forms])
    for shapes in trials:
        samples = map(partial(_sample, sparse), forms, shapes)
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                returned = run(*samples)
            return tuple(map(_dtype, returned)) if isinstance(returned, tuple) else _dtype(returned)
        except Exception:
            continue  # If it fails on the real data too, the job will report it.
    return None


def _sample(sparse: bool, form: TileType, shape: tuple[int, int]) -> Any:
    """Positive, and positive definite if square, which suits most functions."""
    sample = (1 + np.eye(*shape)).astype(form.dtype)
    return blocks.csr(sample) if sparse and form.sparse else sample


def _dtype(value: Any) -> np.dtype[Any]:
    return numeric((value if blocks.is_sparse(value) else np.asarray(value)).dtype)
