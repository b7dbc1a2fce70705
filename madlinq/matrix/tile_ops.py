"""``@tile_op``: a NumPy function becomes an operation on tiles, which also maps over matrices."""

from __future__ import annotations

import inspect
import operator
import secrets
from collections.abc import Callable, Iterable, Sequence
from functools import partial, update_wrapper
from typing import Any, Self, TypedDict, Unpack, get_args, overload
from weakref import WeakKeyDictionary

import numpy as np

from madlinq import client
from madlinq.matrix import trial
from madlinq.matrix.arguments import Arguments, each_dtype, read_only, several
from madlinq.matrix.binding import Binding, Decorated, bound
from madlinq.matrix.labels import Labels
from madlinq.matrix.matrix import Matrix, for_broadcasting, labelled
from madlinq.ops import blocks
from madlinq.ops.checking.claims import RECOMPUTE, StepCheck
from madlinq.ops.formula import broadcast_form
from madlinq.ops.operation import Blockwise, Operation
from madlinq.ops.stages.mapping import map_tiles, tiled_for
from madlinq.ops.tile import Tile, Tiles
from madlinq.plan.defaults import as_plane, as_shape
from madlinq.plan.forms import Form
from madlinq.plan.symbols import Origin
from madlinq.plan.tiling import Cut
from madlinq.plan.tracer import Trace

Dtypes = np.dtype[Any] | tuple[np.dtype[Any], ...]
"""The dtype of an operation's one result, or those of its tuple of results."""

Seed = tuple[int, ...] | None

_KEPT_AXES = {"elements": (0, 1), "rows": (0,), "columns": (1,), None: ()}

_bindings: WeakKeyDictionary[Trace, dict[TileOp, Binding]] = WeakKeyDictionary()
_tried: WeakKeyDictionary[Trace, dict[tuple[Any, ...], Dtypes]] = WeakKeyDictionary()


class Declarations(TypedDict, total=False):
    out: Any
    dtype: Any
    blockwise: Blockwise | None
    blocks: Callable[..., Any] | None
    sparse: bool
    seed: int | None
    check: Callable[..., Any] | None


class TileOp(Decorated):
    """On tiles it is recorded, over a Matrix it is mapped, and on arrays it is the function."""

    def __init__(self, function: Callable[..., Any], **declared: Unpack[Declarations]) -> None:
        _validate(function, declared)
        update_wrapper(self, function, updated=())
        self._function = function
        self._declared = declared
        self._out = declared.get("out")
        self._dtype = declared.get("dtype")
        self._blocks = declared.get("blocks")
        self._seed = declared.get("seed")
        self._entropy = secrets.randbits(128)
        parameters = _parameters(function)
        self._takes_rng = "rng" in parameters
        self._takes_seed = "seed" in parameters
        self._operation = Operation(
            function,
            infer=self._infer,
            blockwise=declared.get("blockwise"),
            sparse=declared.get("sparse", False),
            positional=self._takes_rng or self._blocks is not None,
            **({"blocks": self._over_blocks} if self._blocks else {}),  # type: ignore[arg-type]
        )
        self._operation.kernel = self._kernel
        self._check = declared.get("check")
        self._operation.check = StepCheck(self._test) if self._check else RECOMPUTE

    def __repr__(self) -> str:
        return f"<tile_op {self._operation.name}>"

    def _parts(self) -> Iterable[Any]:
        return self._function, self._out, self._blocks, self._check

    def _remade(self, copy: Callable[[Any], Any]) -> Self:
        declared: Any = {name: copy(value) for name, value in self._declared.items()}
        other = type(self)(copy(self._function), **declared)
        other._entropy = self._entropy
        return other

    def _bound_in(self, trace: Trace) -> TileOp:
        """Calls share one operation, and so one template, for as long as no name changes."""
        bindings = _bindings.setdefault(trace, {})
        binding = bindings.get(self)
        if binding is None or not binding.holds():
            binding = bindings[self] = Binding(self)
        op: TileOp = binding.value
        return op

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        given = (*args, *kwargs.values())
        if any(isinstance(x, Tiles) for x in given):
            raise TypeError(f"{self._operation.name} takes single tiles, as in A[i, j], not Tiles")
        kind = next((type(x) for x in given if isinstance(x, Tile | Matrix)), None)
        if kind is None:
            return self._function(*args, **kwargs)
        seed = self._take_seed(kwargs)
        arguments = Arguments(args, kwargs, Matrix if kind is Matrix else Tile)
        operands = arguments.operands(args, kwargs)
        if kind is Matrix:
            return bound(self)._map(operands, arguments, seed)
        return self._bound_in(operands[0].trace)._record(operands, arguments, seed)

    def _take_seed(self, kwargs: dict[str, Any]) -> Seed:
        if not self._takes_rng:
            return None
        if "rng" in kwargs:
            raise TypeError(f"{self._operation.name} is given its own rng; pass seed= instead")
        seed = (kwargs.get if self._takes_seed else kwargs.pop)("seed", None)
        seed = self._seed if seed is None else seed
        if seed is None:
            return None
        seeds = tuple(map(operator.index, seed if isinstance(seed, tuple) else (seed,)))
        if min(seeds) < 0:
            raise ValueError(f"a seed is not negative, but this one is {seed}")
        return seeds

    def _record(self, tiles: Sequence[Tile], arguments: Arguments, seed: Seed) -> Any:
        trace = tiles[0].trace
        forms = [tile.form for tile in tiles]
        tried = _tried.setdefault(trace, {})
        key = (self, arguments.token, *((form.dtype, form.sparse) for form in forms))
        if key not in tried:
            tried[key] = self._dtypes(forms, arguments)
        if seed is None and self._takes_rng:
            # A program is traced more than once, so its calls are told apart by their order.
            seed = (self._entropy, len(trace.call_of))
        return self._operation(*tiles, arguments=arguments, dtypes=tried[key], seed=seed)

    def _map(self, matrices: Sequence[Matrix], arguments: Arguments, seed: Seed) -> Any:
        exprs, ids = for_broadcasting(matrices)
        ndim = len(ids)
        # A block program passes on blocks of two dimensions, and the function cannot tell.
        flat = ndim == 1 and self._blocks is None
        op = self._operation
        exprs = tiled_for(op.blockwise, exprs, flat, client.block_limit_bytes(), op.sparse)
        forms = [
            Form((x.rows.tile or 1,), (x.cols.tile or 1,), x.dtype, x.sparse)
            for x in (expr.layout for expr in exprs)
        ]
        if seed is None and self._takes_rng:
            seed = (secrets.randbits(128),)
        dtypes = self._dtypes(forms, arguments, flat)
        params = {"arguments": arguments, "dtypes": dtypes, "seed": seed, "flat": flat}
        made = map_tiles(self._operation, exprs, params)
        results = tuple(Matrix(expr, max(ndim, _least_ndim(expr.layout.shape))) for expr in made)
        results = tuple(self._labelled(x, ids) for x in results)
        return results if isinstance(dtypes, tuple) else results[0]

    def _labelled(self, result: Matrix, ids: tuple[Labels, ...]) -> Matrix:
        """Labels stay on the axes that the declarations promise to keep."""
        kept = _KEPT_AXES["elements" if self._out is None else self._operation.blockwise]
        sides = enumerate(zip(ids, result.shape, strict=False))
        labels = [x if k in kept and x is not None and len(x) == n else None for k, (x, n) in sides]
        return labelled(result, *labels) if labels else result

    def _dtypes(self, forms: Sequence[Form], arguments: Arguments, flat: bool = False) -> Dtypes:
        dtype = self._dtype
        if dtype is None and trial.only_computes((self._function, *_leaves(arguments.plain))):
            op = Binding(self, trial.unwritable).value
            dtype = trial.try_dtypes(
                lambda samples: op._kernel(*samples, arguments=arguments, seed=(0,), flat=flat),
                forms,
                self._operation.sparse,
            )
        if dtype is None:
            dtype = np.result_type(*(form.dtype for form in forms))
        shapes = self._shapes(forms, arguments)
        if several(shapes):
            return tuple(each_dtype(dtype, len(shapes)))
        if isinstance(dtype, tuple | list):
            return tuple(each_dtype(dtype, len(dtype)))
        return each_dtype(dtype, 1)[0]

    def _shapes(self, forms: Sequence[Form], arguments: Arguments) -> Any:
        if self._out is None:
            return broadcast_form(*forms) if self._operation.blockwise == "elements" else forms[0]
        return arguments.call(self._out, forms) if callable(self._out) else self._out

    def _infer(
        self, *forms: Form, arguments: Arguments, dtypes: Dtypes, **_: Any
    ) -> Form | tuple[Form, ...]:
        each = dtypes if isinstance(dtypes, tuple) else (dtypes,)
        shapes = self._shapes(forms, arguments)
        sparse = self._operation.sparse and forms[0].sparse
        results = []
        for shape, dtype in zip(
            shapes if several(shapes) else [shapes] * len(each), each, strict=True
        ):
            height, width = as_plane(as_shape(shape.shape if isinstance(shape, Form) else shape))
            if not (height and width):
                raise ValueError(f"{self._operation.name} declares an empty result, {shape}")
            results.append(Form(_cut(height, forms, 0), _cut(width, forms, 1), dtype, sparse))
        self._check_parts(forms, results)
        return tuple(results) if isinstance(dtypes, tuple) else results[0]

    def _check_parts(self, forms: Sequence[Form], results: Sequence[Form]) -> None:
        blockwise = self._operation.blockwise
        whole = broadcast_form(*forms) if blockwise == "elements" else forms[0]
        for side in _KEPT_AXES[blockwise]:
            for result in results:
                if result.shape[side] != whole.shape[side]:
                    raise ValueError(
                        f"{self._operation.name} works by {blockwise}, so a tile of shape "
                        f"{whole.shape} cannot give one of shape {result.shape}"
                    )

    def _kernel(
        self,
        *values: Any,
        arguments: Arguments,
        seed: Seed,
        dtypes: Dtypes | None = None,
        flat: bool = False,
        origin: Origin = (0, 0),
    ) -> Any:
        extra = {}
        if self._takes_rng:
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
                    f"{self._operation.name} returned {found} where {dtype} was expected; "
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
        shown = tuple(map(read_only, _shown(results, flat)))
        result = shown if isinstance(dtypes, tuple) else shown[0]
        try:
            verdict = arguments.call(partial(self._check or bool, result), _shown(values, flat))
        except AssertionError:
            return False
        # A residual would pass just when it is not zero.
        if np.asarray(verdict).dtype != bool:
            raise TypeError(
                f"the check of {self._operation.name} must return true or false, "
                f"not {type(verdict).__name__}"
            )
        return bool(np.all(verdict))

    def _over_blocks(self, *grids: Tiles, arguments: Arguments, seed: Seed, **_: Any) -> Any:
        extra = {"seed": seed} if self._takes_rng and "seed" not in arguments.plain else {}
        return arguments.call(self._blocks, grids, **extra)  # type: ignore[arg-type]


@overload
def tile_op(function: Callable[..., Any], /, **declared: Unpack[Declarations]) -> TileOp: ...
@overload
def tile_op(**declared: Unpack[Declarations]) -> Callable[[Callable[..., Any]], TileOp]: ...
def tile_op(function: Callable[..., Any] | None = None, /, **declared: Unpack[Declarations]) -> Any:
    """Turn a function of read-only 2-D arrays and plain values into an operation on tiles.

    Called with a ``Matrix``, the operation maps over its tiles; those of vectors are 1-D. Its
    globals and closure variables keep the objects that they name at the call. It may declare:

    - ``out``: the result's shape or a list of several, or a function that gives them from the
      operation's own arguments, of which each tile has only ``shape`` and ``dtype``. By default
      the result is shaped like the first tile.
    - ``dtype``: one, or one for each result. By default the function is tried on small arrays, if
      it refers to nothing but numerical code; if not, the result has the tiles' common dtype,
      and a wider one is an error.
    - ``blockwise``: ``"elements"``, ``"rows"`` or ``"columns"``, if the function can work on each
      of those alone. It then starts before its whole tile has arrived. A ``Matrix`` is retiled
      so that its rows, or columns, are whole.
    - ``blocks``: instead, a program that does the same over the blocks of the tiles.
    - ``sparse``: true, to be given sparse blocks as SciPy arrays.
    - ``seed``: for a function with an ``rng`` parameter, which gets a NumPy generator seeded by
      this and by its position in the matrix. A call may pass its own ``seed=``.
    - ``check``: a cheaper test of a result, ``check(result, *arguments)``, true if it is right.
      Without one, a sample of the blocks is computed again, on another node where there is one.
    """
    return partial(TileOp, **declared) if function is None else TileOp(function, **declared)


def _validate(function: Any, declared: Declarations) -> None:
    if not callable(function):
        raise TypeError(f"@tile_op decorates a function, not {type(function).__name__}")
    if unknown := sorted(declared.keys() - Declarations.__annotations__.keys()):
        raise TypeError(f"@tile_op takes no {unknown[0]}=")
    if not (declared.get("check") is None or callable(declared["check"])):
        raise TypeError("check= takes a function, check(result, *arguments)")
    blockwise = declared.get("blockwise")
    if blockwise not in (None, *get_args(Blockwise)):
        raise ValueError(f"blockwise is one of {get_args(Blockwise)}, not {blockwise!r}")
    if blockwise and declared.get("blocks"):
        raise ValueError("a tile_op gives blockwise= or blocks=, not both")


def _parameters(function: Callable[..., Any]) -> set[str]:
    try:
        return set(inspect.signature(function).parameters)
    except (TypeError, ValueError):  # Some compiled functions have no signature.
        return set()


def _shown(values: Sequence[Any], flat: bool) -> Sequence[Any]:
    """The blocks as the user sees them: a vector's have one dimension."""
    return [x[:, 0] if x.shape[1] == 1 else x for x in values] if flat else values


def _leaves(value: Any) -> list[Any]:
    """The plain values, out of their containers; those are private copies."""
    if type(value) not in (dict, list, tuple, set):
        return [value]
    return [leaf for x in (value.values() if type(value) is dict else value) for leaf in _leaves(x)]


def _cut(length: int, forms: Sequence[Form], side: int) -> Cut:
    """The blocks of an argument's side of this length, or else one block."""
    cuts = (form.cut[k] for k in (side, 1 - side) for form in forms)
    return next((cut for cut in cuts if sum(cut) == length), (length,))


def _least_ndim(shape: tuple[int, int]) -> int:
    return 2 if shape[1] > 1 else int(shape[0] != 1)
