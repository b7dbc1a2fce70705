"""``@tile_op``: a NumPy function becomes an operation on tiles, which also maps over matrices."""

from __future__ import annotations

import operator
import secrets
from collections.abc import Callable, Sequence
from functools import partial, update_wrapper
from typing import Any, Unpack, overload
from weakref import WeakKeyDictionary

import numpy as np

from madlinq.matrix import meta, named
from madlinq.matrix.arguments import Arguments, each_dtype, entropy, several
from madlinq.matrix.broadcasting import for_broadcasting
from madlinq.matrix.calls import calls
from madlinq.matrix.closures import Binding, Decorated, bound
from madlinq.matrix.labels import Labels
from madlinq.matrix.matrix import Matrix, as_matrix, labelled
from madlinq.matrix.tile_kernels import KEPT_AXES, Declarations, Dtypes, Seed, TileKernel
from madlinq.ops.programs import mapping
from madlinq.ops.tile import Tile, Tiles
from madlinq.plan.cluster import Cluster
from madlinq.plan.dense_tiling import as_plane
from madlinq.plan.planner import uncut
from madlinq.plan.stage import Expr
from madlinq.plan.tile_type import TileType
from madlinq.plan.tracer import Trace


class _Known:
    """What is worked out once for the many calls in one trace."""

    def __init__(self, trace: Trace) -> None:
        self.bindings: dict[TileOp, Binding] = {}
        self.dtypes: dict[tuple[Any, ...], Dtypes] = {}
        self.hidden_parts = mapping.hidden_parts(trace.layouts)


_known: WeakKeyDictionary[Trace, _Known] = WeakKeyDictionary()


class TileOp(Decorated):
    """On tiles it is recorded, over a Matrix it is mapped, and on arrays it is the function."""

    def __init__(self, function: Callable[..., Any], **declared: Unpack[Declarations]) -> None:
        self._kernel = TileKernel(function, declared)
        update_wrapper(self, function, updated=())
        self._function = function
        self._declared = declared
        self._operation = self._kernel.operation

    def __repr__(self) -> str:
        return f"<tile_op {self._operation.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(TileOp, **self._declared), (self._function,)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        given = (*args, *kwargs.values())
        if any(isinstance(x, Tiles) for x in given):
            raise TypeError(f"{self._operation.name} takes single tiles, as in A[i, j], not Tiles")
        kind = next((type(x) for x in given if isinstance(x, Tile | Matrix)), None)
        if kind is None:
            return self._function(*args, **kwargs)
        seed = self._take_seed(kwargs)
        if kind is Matrix:
            args, kwargs = tuple(map(_named, args)), {k: _named(x) for k, x in kwargs.items()}
        arguments = Arguments(args, kwargs, Matrix if kind is Matrix else Tile)
        operands = arguments.operands(args, kwargs)
        if kind is Matrix:
            return bound(self)._map(operands, arguments, seed)
        trace = operands[0].trace
        known = _known.get(trace) or _known.setdefault(trace, _Known(trace))
        # Calls share one operation, and so one template, for as long as nothing changes.
        if self not in known.bindings or not known.bindings[self].holds():
            known.bindings[self] = Binding(self)
        return known.bindings[self].value._record(operands, arguments, seed, known)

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

    def _record(
        self, tiles: Sequence[Tile], arguments: Arguments, seed: Seed, known: _Known
    ) -> Any:
        op, first = self._operation, tiles[0]
        if op.blockwise in ("rows", "columns"):
            side = int(op.blockwise == "rows")
            if (first.origin[side], first.origin[side] + first.shape[side]) in known.hidden_parts:
                raise ValueError(
                    f"{op.name} works by {op.blockwise}, but madlinq has cut this tile's "
                    f"{op.blockwise}. Map it over the Matrix outside the program, or declare "
                    'blockwise="tiles" if their parts will do; or choose the tiles with tile='
                )
        forms = [tile.form for tile in tiles]
        key = (self, arguments.token, *((form.dtype, form.sparse) for form in forms))
        if key not in known.dtypes:
            known.dtypes[key] = self._dtypes(forms, arguments)
        if seed is None and self._kernel.takes_rng:
            # A program is traced more than once, so its calls are told apart by their order.
            seed = (*entropy.get(), len(first.trace.call_of))
        return op(*op.placed(tiles), arguments=arguments, dtypes=known.dtypes[key], seed=seed)

    def _tiled(
        self, exprs: Sequence[Expr], arguments: Arguments, ndim: int, cluster: Cluster
    ) -> list[Expr]:
        """The operands, tiled so that what the function makes of each part is what is meant."""
        op, blockwise = self._operation, self._declared.get("blockwise")
        rows, cols = mapping.tiled_for(exprs, cluster, op.sparse)
        if blockwise and self._kernel.takes_rng and not op.sparse:
            rows, cols = mapping.portable(rows, cols)
        down = across = False
        if blockwise == "elements":
            # An array that could be broadcast may as well be a table to look up, so neither is cut.
            shape = (rows.length, cols.length)[:ndim]
            fits = [x for x in arguments.array_shapes() if _stretches(x, shape)]
            spanned = np.broadcast_shapes((1,) * ndim, *fits)
            down, across = (length > 1 for length in as_plane(spanned))
        elif blockwise in ("rows", "columns"):
            down = ndim == 1 or (blockwise == "columns" and rows.count > 1)
            across = ndim == 1 or (blockwise == "rows" and cols.count > 1)
        elif not (blockwise or self._declared.get("blocks")):
            rows, cols = mapping.as_chosen(op.name, rows, cols)
        return mapping.retiled(exprs, *uncut(rows, cols, down, across))

    def _map(self, matrices: Sequence[Matrix], arguments: Arguments, seed: Seed) -> Any:
        exprs, ids = for_broadcasting(matrices)
        ndim = len(ids)
        # A block program passes on blocks of two dimensions, and the function cannot tell.
        flat = ndim == 1 and self._declared.get("blocks") is None
        if seed is None and self._kernel.takes_rng:
            seed = (secrets.randbits(128),)
        params: dict[str, Any] = {"arguments": arguments, "seed": seed, "flat": flat}

        def build(cluster: Cluster, *operands: Expr) -> Sequence[Expr]:
            tiled = self._tiled(operands, arguments, ndim, cluster)
            if "dtypes" not in params:
                layouts = (expr.layout for expr in tiled)
                forms = [
                    TileType((x.rows.tile or 1,), (x.cols.tile or 1,), x.dtype, x.sparse)
                    for x in layouts
                ]
                params["dtypes"] = self._dtypes(forms, arguments, flat)
            return mapping.map_tiles(self._operation, tiled, params)

        shows = self._kernel.takes_rng or self._declared.get("blockwise") == "tiles"
        made, dtypes = calls(build, *exprs, sensitive=shows), params["dtypes"]
        results = tuple(Matrix(x, max(ndim, _least_ndim(x.first.shape))) for x in made)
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

    def _dtypes(
        self, forms: Sequence[TileType], arguments: Arguments, flat: bool = False
    ) -> Dtypes:
        dtype = self._declared.get("dtype")
        if dtype is None and meta.only_computes((self._function, *_leaves(arguments.plain))):
            run = bound(self)._kernel.run  # The trial may change its own copies.
            dtype = meta.try_dtypes(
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
    globals and closure variables are copied at the call. It may declare:

    - ``out``: the result's shape or a list of several, or a function that gives them from the
      operation's own arguments, of which each tile has only ``shape`` and ``dtype``. By default
      the result is shaped like the first tile.
    - ``dtype``: one, or one for each result. By default the function is tried on small arrays, if
      it refers to nothing but numerical code; if not, the result has the tiles' common dtype,
      and a wider one is an error.
    - ``blockwise``: ``"elements"``, ``"rows"`` or ``"columns"``, if the function can work on each
      of those alone. It then starts before its whole tile has arrived. A ``Matrix`` is retiled
      so that its rows, or columns, are whole. ``"tiles"`` says that any tiles will do. Without
      this, a large ``Matrix`` must have been given its ``tile=``, and a small one comes whole.
    - ``blocks``: instead, a program that does the same over the blocks of the tiles.
    - ``sparse``: true, to be given sparse blocks as SciPy arrays.
    - ``seed``: for a function with an ``rng`` parameter, which gets a NumPy generator seeded by
      this and by its position in the matrix. A call may pass its own ``seed=``.
    - ``check``: a cheaper test of a result, ``check(result, *arguments)``, true if it is right.
      Without one, a sample of the blocks is computed again, on another node where there is one.
    """
    return partial(TileOp, **declared) if function is None else TileOp(function, **declared)


def _named(value: Any) -> Any:
    """A Series or a frame is an operand, for as a plain value it would pair by position."""
    return as_matrix(value) if named.is_named(value) else value


def _stretches(part: tuple[int, ...], shape: tuple[int, ...]) -> bool:
    pairs = zip(part[::-1], shape[::-1], strict=False)
    return len(part) <= len(shape) and all(mine in (1, theirs) for mine, theirs in pairs)


def _leaves(value: Any) -> list[Any]:
    """The plain values, out of their containers; those are private copies."""
    if type(value) not in (dict, list, tuple, set):
        return [value]
    return [leaf for x in (value.values() if type(value) is dict else value) for leaf in _leaves(x)]


def _least_ndim(shape: tuple[int, int]) -> int:
    return 2 if shape[1] > 1 else int(shape[0] != 1)
