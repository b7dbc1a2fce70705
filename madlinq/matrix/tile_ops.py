"""``@tile_op``: a NumPy function becomes an operation on tiles, which also maps over matrices."""

from __future__ import annotations

import operator
import secrets
from collections.abc import Callable, Iterable, Sequence
from functools import partial, update_wrapper
from typing import Any, Self, Unpack, overload
from weakref import WeakKeyDictionary

import numpy as np

from madlinq import client
from madlinq.matrix import trial
from madlinq.matrix.arguments import Arguments, each_dtype, several
from madlinq.matrix.binding import Binding, Decorated, bound
from madlinq.matrix.combining import for_broadcasting
from madlinq.matrix.labels import Labels
from madlinq.matrix.matrix import Matrix, labelled
from madlinq.matrix.tile_kernels import KEPT_AXES, Declarations, Dtypes, Seed, TileKernel
from madlinq.ops.stages.mapping import map_tiles, tiled_for
from madlinq.ops.tile import Tile, Tiles
from madlinq.plan.forms import Form
from madlinq.plan.tracer import Trace

_bindings: WeakKeyDictionary[Trace, dict[TileOp, Binding]] = WeakKeyDictionary()
_tried: WeakKeyDictionary[Trace, dict[tuple[Any, ...], Dtypes]] = WeakKeyDictionary()


class TileOp(Decorated):
    """On tiles it is recorded, over a Matrix it is mapped, and on arrays it is the function."""

    def __init__(self, function: Callable[..., Any], **declared: Unpack[Declarations]) -> None:
        self._kernel = TileKernel(function, declared)
        update_wrapper(self, function, updated=())
        self._function = function
        self._declared = declared
        self._operation = self._kernel.operation
        self._entropy = secrets.randbits(128)

    def __repr__(self) -> str:
        return f"<tile_op {self._operation.name}>"

    def _parts(self) -> Iterable[Any]:
        return self._function, *self._declared.values()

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
        if not self._kernel.takes_rng:
            return None
        if "rng" in kwargs:
            raise TypeError(f"{self._operation.name} is given its own rng; pass seed= instead")
        seed = (kwargs.get if "seed" in self._kernel.parameters else kwargs.pop)("seed", None)
        seed = self._declared.get("seed") if seed is None else seed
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
        if seed is None and self._kernel.takes_rng:
            # A program is traced more than once, so its calls are told apart by their order.
            seed = (self._entropy, len(trace.call_of))
        tiles = self._operation.placed(tiles)
        return self._operation(*tiles, arguments=arguments, dtypes=tried[key], seed=seed)

    def _map(self, matrices: Sequence[Matrix], arguments: Arguments, seed: Seed) -> Any:
        exprs, ids = for_broadcasting(matrices)
        ndim = len(ids)
        # A block program passes on blocks of two dimensions, and the function cannot tell.
        flat = ndim == 1 and self._declared.get("blocks") is None
        op = self._operation
        exprs = tiled_for(op.blockwise, exprs, flat, client.block_limit_bytes(), op.sparse)
        forms = [
            Form((x.rows.tile or 1,), (x.cols.tile or 1,), x.dtype, x.sparse)
            for x in (expr.layout for expr in exprs)
        ]
        if seed is None and self._kernel.takes_rng:
            seed = (secrets.randbits(128),)
        dtypes = self._dtypes(forms, arguments, flat)
        params = {"arguments": arguments, "dtypes": dtypes, "seed": seed, "flat": flat}
        made = map_tiles(self._operation, exprs, params)
        results = tuple(Matrix(expr, max(ndim, _least_ndim(expr.layout.shape))) for expr in made)
        results = tuple(self._labelled(x, ids) for x in results)
        return results if isinstance(dtypes, tuple) else results[0]

    def _labelled(self, result: Matrix, ids: tuple[Labels, ...]) -> Matrix:
        """Labels stay on the axes that the declarations promise to keep."""
        kept = KEPT_AXES[
            "elements" if self._declared.get("out") is None else self._operation.blockwise
        ]
        sides = enumerate(zip(ids, result.shape, strict=False))
        labels = [x if k in kept and x is not None and len(x) == n else None for k, (x, n) in sides]
        return labelled(result, *labels) if labels else result

    def _dtypes(self, forms: Sequence[Form], arguments: Arguments, flat: bool = False) -> Dtypes:
        dtype = self._declared.get("dtype")
        if dtype is None and trial.only_computes((self._function, *_leaves(arguments.plain))):
            run = Binding(self, trial.unwritable).value._kernel.run
            dtype = trial.try_dtypes(
                lambda samples: run(*samples, arguments=arguments, seed=(0,), flat=flat),
                forms,
                self._operation.sparse,
            )
        if dtype is None:
            dtype = np.result_type(*(form.dtype for form in forms))
        shapes = self._kernel.shapes(forms, arguments)
        if several(shapes):
            return tuple(each_dtype(dtype, len(shapes)))
        if isinstance(dtype, tuple | list):
            return tuple(each_dtype(dtype, len(dtype)))
        return each_dtype(dtype, 1)[0]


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


def _leaves(value: Any) -> list[Any]:
    """The plain values, out of their containers; those are private copies."""
    if type(value) not in (dict, list, tuple, set):
        return [value]
    return [leaf for x in (value.values() if type(value) is dict else value) for leaf in _leaves(x)]


def _least_ndim(shape: tuple[int, int]) -> int:
    return 2 if shape[1] > 1 else int(shape[0] != 1)
