"""Learning the dtypes that a user's function returns by trying it on small arrays.

A trial runs in the caller's process and on made-up data, so it is only for functions that do
nothing but compute. One that can reach a file, a clock, a lock or a shared list is never tried.
"""

from __future__ import annotations

import builtins
import dis
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from madlinq.ops import blocks
from madlinq.ops.dtypes import numeric
from madlinq.plan.forms import Form

_LIBRARIES = {"numpy", "scipy", "math", "cmath", "operator", "_operator", "itertools"}
_BUILTINS_WITH_EFFECTS = {
    *("open", "print", "input", "breakpoint", "exit", "quit", "exec", "eval", "__import__"),
    *("globals", "setattr", "delattr"),
}
_VALUES = (
    type(None),
    int,
    float,
    complex,
    str,
    bytes,
    slice,
    range,
    np.generic,
    np.dtype,
    np.ufunc,
)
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
        if str(home).partition(".")[0] in _LIBRARIES:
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
    codes = [function.__code__]
    for code in codes:
        codes.extend(constant for constant in code.co_consts if isinstance(constant, CodeType))
        for instruction in dis.get_instructions(code):
            action, name = instruction.opname, instruction.argval
            if action == "LOAD_GLOBAL":
                yield function.__globals__.get(name, vars(builtins).get(name, object()))
            elif action == "IMPORT_NAME":
                yield ModuleType(name)
            elif action == "STORE_GLOBAL" or (action == "STORE_DEREF" and name in code.co_freevars):
                yield object()


def try_dtypes(
    run: Callable[[list[Any]], Any], forms: Sequence[Form], sparse: bool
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
                returned = run(list(samples))
            return tuple(map(_dtype, returned)) if isinstance(returned, tuple) else _dtype(returned)
        except Exception:
            continue  # If it fails on the real data too, the job will report it.
    return None


def _sample(sparse: bool, form: Form, shape: tuple[int, int]) -> Any:
    """Positive, and positive definite if square, which suits most functions."""
    sample = (1 + np.eye(*shape)).astype(form.dtype)
    sample.flags.writeable = False
    return blocks.csr(sample) if sparse and form.sparse else sample


def _dtype(value: Any) -> np.dtype[Any]:
    return numeric((value if blocks.is_sparse(value) else np.asarray(value)).dtype)
