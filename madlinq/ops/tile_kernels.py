"""A function with arguments of any kind and order, as a kernel that takes its blocks first."""

from __future__ import annotations

import inspect
import operator
import secrets
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from madlinq.ops import blocks
from madlinq.ops.arguments import Arguments, each_dtype, read_only, several
from madlinq.plan.layout import Cut
from madlinq.plan.symbols import Origin
from madlinq.plan.tile_type import TileType
from madlinq.plan.tiling import as_plane, as_shape
from madlinq.plan.tokenize import Tokenized

Dtypes = np.dtype[Any] | tuple[np.dtype[Any], ...]
"""The dtype of an operation's one result, or those of its tuple of results."""

Seed = tuple[int, ...] | None

KEPT_AXES = {"elements": (0, 1), "rows": (0,), "columns": (1,), None: ()}


class TileKernel(Tokenized):
    """Each method is given the call's ``arguments``, and puts the blocks in their places."""

    def __init__(self, function: Callable[..., Any], name: str, pure: bool) -> None:
        self._function, self._name, self._pure = function, name, pure
        try:
            parameters = dict(inspect.signature(function).parameters)
        except (TypeError, ValueError):  # Some compiled functions have no signature.
            parameters = {}
        self._names = list(parameters)
        self.takes_rng = "rng" in parameters
        origin = parameters.get("origin")
        self.takes_origin = origin is not None and origin.default is origin.empty

    def take_seed(self, kwargs: dict[str, Any], default: int | None) -> Seed:
        if not self.takes_rng:
            return None
        if "rng" in kwargs:
            raise TypeError(f"{self._name} is given its own rng; pass seed= instead")
        seed = (kwargs.get if "seed" in self._names else kwargs.pop)("seed", None)
        if (seed := default if seed is None else seed) is None:
            return None
        seeds = tuple(map(operator.index, seed if isinstance(seed, tuple) else (seed,)))
        if min(seeds) < 0:
            raise ValueError(f"a seed is not negative, but this one is {seed}")
        return seeds

    def fixed(self, seed: Seed) -> Seed:
        """Without a seed, one is drawn now, so that every job makes the same matrix."""
        return (secrets.randbits(128),) if seed is None and self.takes_rng else seed

    def run(
        self,
        *values: Any,
        arguments: Arguments,
        seed: Seed,
        dtypes: Dtypes | None = None,
        guessed: bool = False,
        flat: bool = False,
        origin: Origin = (0, 0),
    ) -> Any:
        extra = self._origin(arguments, origin)
        if self.takes_rng:
            extra["rng"] = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=origin))
        returned = arguments.call(self._function, self._shown(values, flat), **extra)
        if guessed and dtypes is not None:
            self._refuse_narrowing(returned, dtypes)
        return returned

    def _origin(self, arguments: Arguments, origin: Origin) -> dict[str, Any]:
        given = (*self._names[: arguments.count], *arguments.places, *arguments.plain)
        return {"origin": origin} if self.takes_origin and "origin" not in given else {}

    def _shown(self, values: Sequence[Any], flat: bool) -> Sequence[Any]:
        """The blocks as the function sees them. A vector's have one dimension."""
        shown = [x[:, 0] if flat and x.shape[1] == 1 else x for x in values]
        return shown if self._pure else read_only(shown)

    def _refuse_narrowing(self, returned: Any, dtypes: Dtypes) -> None:
        """Only a dtype that the user has declared may cost digits."""
        if not isinstance(dtypes, tuple):
            returned, dtypes = (returned,), (dtypes,)
        values = returned if isinstance(returned, tuple | list) else ()
        for value, dtype in zip(values, dtypes, strict=False):
            found = (value if blocks.is_sparse(value) else np.asarray(value)).dtype
            if found.kind in "biufc" and not np.can_cast(found, dtype):
                raise TypeError(
                    f"{self._name} returned {found} where {dtype} was expected; "
                    "declare it with dtype="
                )

    def test(
        self, check: Callable[..., Any], results: list[Any], *values: Any, **call: Any
    ) -> bool:
        """For ``check(result, *arguments)``."""
        flat = call.get("flat", False)
        shown = tuple(self._shown(results, flat))
        result = shown if isinstance(call["dtypes"], tuple) else shown[0]
        try:
            verdict = call["arguments"].call(partial(check, result), self._shown(values, flat))
        except AssertionError:
            return False
        # A residual would pass just when it is not zero.
        if np.asarray(verdict).dtype != bool:
            raise TypeError(
                f"the check of {self._name} must return true or false, not {type(verdict).__name__}"
            )
        return bool(np.all(verdict))

    def probe(self, function: Callable[..., Any], *values: Any, **call: Any) -> Any:
        """For either half of a ``StepCheck``. A test has the results before the blocks."""
        arguments = call["arguments"]
        first = len(values) - len(arguments.places)
        extra = self._origin(arguments, call.get("origin", (0, 0)))
        extra |= {x: call[x] for x in ("seed", "kept") if x in call and x not in arguments.plain}
        return arguments.call(partial(function, *values[:first]), values[first:], **extra)

    def over_blocks(self, program: Callable[..., Any], *grids: Any, **call: Any) -> Any:
        seeded = self.takes_rng and "seed" not in call["arguments"].plain
        return call["arguments"].call(program, grids, **({"seed": call["seed"]} if seeded else {}))


def with_arguments(function: Callable[..., Any], *forms: TileType, **call: Any) -> Any:
    return call["arguments"].call(function, forms)


def result_types(
    declared: Any, dtype: Any, like: TileType, forms: Sequence[TileType]
) -> TileType | tuple[TileType, ...]:
    """What ``out=`` and ``dtype=`` say of the results. They are ``like`` in all else."""
    many = several(declared) or isinstance(dtype, tuple | list)
    each = declared if several(declared) else [declared] * (len(dtype) if many else 1)
    results = [_of_shape(like if x is None else x, like, forms) for x in each]
    if dtype is not None:
        dtypes = each_dtype(dtype, len(results))
        results = [x.fresh(dtype=to) for x, to in zip(results, dtypes, strict=True)]
    return tuple(results) if many else results[0]


def _of_shape(declared: Any, like: TileType, forms: Sequence[TileType]) -> TileType:
    if isinstance(declared, TileType):
        return declared.fresh()
    height, width = as_plane(as_shape(declared))
    if not (height and width):
        raise ValueError(f"out= declares an empty result, {declared}")
    return like.fresh(rows=_cut(height, forms, 0), cols=_cut(width, forms, 1))


def stretched(like: TileType, forms: Sequence[TileType]) -> TileType:
    """As broadcasting stretches it beside the others."""
    rows, cols = (
        max((form.cut[side] for form in forms), key=sum) if cut == (1,) else cut
        for side, cut in enumerate(like.cut)
    )
    return like.fresh(rows=rows, cols=cols)


def _cut(length: int, forms: Sequence[TileType], side: int) -> Cut:
    """The blocks of an argument's side of this length, or else one block."""
    cuts = (form.cut[k] for k in (side, 1 - side) for form in forms)
    return next((cut for cut in cuts if sum(cut) == length), (length,))
