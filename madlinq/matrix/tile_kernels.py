"""The side of a ``@tile_op`` that the tracer and the nodes see: its shapes, kernel and check."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, TypedDict, get_args

import numpy as np

from madlinq.matrix.arguments import Arguments, read_only, several
from madlinq.ops import blocks
from madlinq.ops.checking.claims import RECOMPUTE, StepCheck
from madlinq.ops.elemwise import broadcast_form
from madlinq.ops.operation import Blockwise, Operation
from madlinq.ops.tile import Tiles
from madlinq.plan.dense_tiling import as_plane, as_shape
from madlinq.plan.symbols import Origin
from madlinq.plan.tile_type import TileType
from madlinq.plan.tiling import Cut

Dtypes = np.dtype[Any] | tuple[np.dtype[Any], ...]
"""The dtype of an operation's one result, or those of its tuple of results."""

Seed = tuple[int, ...] | None

KEPT_AXES = {"elements": (0, 1), "rows": (0,), "columns": (1,), None: ()}


class Declarations(TypedDict, total=False):
    out: Any
    dtype: Any
    blockwise: Blockwise | Literal["tiles"] | None
    blocks: Callable[..., Any] | None
    sparse: bool
    seed: int | None
    check: Callable[..., Any] | None


class TileKernel:
    """A user's function with its declarations, as an ``operation``."""

    def __init__(self, function: Callable[..., Any], declared: Declarations) -> None:
        _validate(function, declared)
        self._function = function
        self._out = declared.get("out")
        self._dtype = declared.get("dtype")
        self._blocks = declared.get("blocks")
        self._check = declared.get("check")
        self.parameters = _parameters(function)
        self.takes_rng = "rng" in self.parameters
        blockwise = declared.get("blockwise")
        self.operation = Operation(
            function,
            out=self._infer,
            blockwise=None if blockwise == "tiles" else blockwise,
            sparse=declared.get("sparse", False),
            positional=self.takes_rng or self._blocks is not None,
            check=StepCheck(self._test) if self._check else RECOMPUTE,
            **({"blocks": self._over_blocks} if self._blocks else {}),  # type: ignore[arg-type]
        )
        self.operation.kernel = self.run  # The function gave it only its name.

    def shapes(self, forms: Sequence[TileType], arguments: Arguments) -> Any:
        if self._out is None:
            return broadcast_form(*forms) if self.operation.blockwise == "elements" else forms[0]
        return arguments.call(self._out, forms) if callable(self._out) else self._out

    def _infer(
        self, *forms: TileType, arguments: Arguments, dtypes: Dtypes, **_: Any
    ) -> TileType | tuple[TileType, ...]:
        each = dtypes if isinstance(dtypes, tuple) else (dtypes,)
        shapes = self.shapes(forms, arguments)
        sparse = self.operation.sparse and forms[0].sparse
        results = []
        for shape, dtype in zip(
            shapes if several(shapes) else [shapes] * len(each), each, strict=True
        ):
            height, width = as_plane(
                as_shape(shape.shape if isinstance(shape, TileType) else shape)
            )
            if not (height and width):
                raise ValueError(f"{self.operation.name} declares an empty result, {shape}")
            results.append(TileType(_cut(height, forms, 0), _cut(width, forms, 1), dtype, sparse))
        self._check_parts(forms, results)
        return tuple(results) if isinstance(dtypes, tuple) else results[0]

    def _check_parts(self, forms: Sequence[TileType], results: Sequence[TileType]) -> None:
        blockwise = self.operation.blockwise
        whole = broadcast_form(*forms) if blockwise == "elements" else forms[0]
        for side in KEPT_AXES[blockwise]:
            for result in results:
                if result.shape[side] != whole.shape[side]:
                    raise ValueError(
                        f"{self.operation.name} works by {blockwise}, so a tile of shape "
                        f"{whole.shape} cannot give one of shape {result.shape}"
                    )

    def run(
        self,
        *values: Any,
        arguments: Arguments,
        seed: Seed,
        dtypes: Dtypes | None = None,
        flat: bool = False,
        origin: Origin = (0, 0),
    ) -> Any:
        extra = {}
        if self.takes_rng:
            extra["rng"] = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=origin))
        returned = arguments.call(self._function, _shown(values, flat), **extra)
        if self._dtype is None and dtypes is not None:
            self._refuse_narrowing(returned, dtypes)
        return returned

    def _refuse_narrowing(self, returned: Any, dtypes: Dtypes) -> None:
        """Only a dtype that the user has declared may cost digits."""
        if not isinstance(dtypes, tuple):
            returned, dtypes = (returned,), (dtypes,)
        values = returned if isinstance(returned, tuple | list) else ()
        for value, dtype in zip(values, dtypes, strict=False):
            found = (value if blocks.is_sparse(value) else np.asarray(value)).dtype
            if found.kind in "biufc" and not np.can_cast(found, dtype):
                raise TypeError(
                    f"{self.operation.name} returned {found} where {dtype} was expected; "
                    "declare it with dtype="
                )

    def _test(
        self,
        results: list[Any],
        *values: Any,
        arguments: Arguments,
        dtypes: Dtypes,
        flat: bool = False,
        **_: Any,
    ) -> bool:
        shown = tuple(_shown(results, flat))
        result = shown if isinstance(dtypes, tuple) else shown[0]
        try:
            verdict = arguments.call(partial(self._check or bool, result), _shown(values, flat))
        except AssertionError:
            return False
        # A residual would pass just when it is not zero.
        if np.asarray(verdict).dtype != bool:
            raise TypeError(
                f"the check of {self.operation.name} must return true or false, "
                f"not {type(verdict).__name__}"
            )
        return bool(np.all(verdict))

    def _over_blocks(self, *grids: Tiles, arguments: Arguments, seed: Seed, **_: Any) -> Any:
        extra = {"seed": seed} if self.takes_rng and "seed" not in arguments.plain else {}
        return arguments.call(self._blocks, grids, **extra)  # type: ignore[arg-type]


def _validate(function: Any, declared: Declarations) -> None:
    if not callable(function):
        raise TypeError(f"@tile_op decorates a function, not {type(function).__name__}")
    if unknown := sorted(declared.keys() - Declarations.__annotations__.keys()):
        raise TypeError(f"@tile_op takes no {unknown[0]}=")
    if not (declared.get("check") is None or callable(declared["check"])):
        raise TypeError("check= takes a function, check(result, *arguments)")
    blockwise = declared.get("blockwise")
    choices = (*get_args(Blockwise), "tiles")
    if blockwise not in (None, *choices):
        raise ValueError(f"blockwise is one of {choices}, not {blockwise!r}")
    if blockwise and declared.get("blocks"):
        raise ValueError("a tile_op gives blockwise= or blocks=, not both")


def _parameters(function: Callable[..., Any]) -> set[str]:
    try:
        return set(inspect.signature(function).parameters)
    except (TypeError, ValueError):  # Some compiled functions have no signature.
        return set()


def _shown(values: Sequence[Any], flat: bool) -> Sequence[Any]:
    """The blocks as the user sees them: copies, and a vector's have one dimension."""
    return [read_only(x[:, 0] if flat and x.shape[1] == 1 else x) for x in values]


def _cut(length: int, forms: Sequence[TileType], side: int) -> Cut:
    """The blocks of an argument's side of this length, or else one block."""
    cuts = (form.cut[k] for k in (side, 1 - side) for form in forms)
    return next((cut for cut in cuts if sum(cut) == length), (length,))
