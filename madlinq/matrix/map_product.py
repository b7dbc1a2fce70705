"""A product that is cut down as it is made."""

from __future__ import annotations

from typing import Any

from madlinq.matrix import labels
from madlinq.matrix.broadcasting import stretches
from madlinq.matrix.calls import call
from madlinq.matrix.matrix import Matrix, as_matrix
from madlinq.ops.operation import Operation
from madlinq.ops.programs.matmul import finished_product


def map_product(op: Operation, a: Any, b: Any, /, *beside: Any, **params: Any) -> Matrix:
    """``op(block, *other_blocks, **params)`` for each block of ``a @ b``, which is never stored.

    Use it to prune a product that is too large to keep. ``op`` is a ``madlinq.ops.tile_op`` that
    keeps a block's shape, and zeros zero. Those ``beside`` are broadcast against the product.
    """
    A, B, *others = map(as_matrix, (a, b, *beside))
    if any(x.ndim != 2 for x in (A, B, *others)) or A.shape[1] != B.shape[0]:
        raise ValueError(f"map_product takes matrices that fit, not shapes {A.shape} and {B.shape}")
    labels.common(A.col_labels, B.row_labels)
    shape = A.shape[0], B.shape[1]
    for x in others:
        if not stretches(x.shape, shape):
            raise ValueError(f"shape {x.shape} does not broadcast to {shape}")
    ids = labels.broadcast([(A.row_labels, B.col_labels), *(x._labels for x in others)], shape)
    made = call(
        lambda cluster, a, b, *rest: finished_product(a, b, (op, params), rest, cluster),
        *(x._logical for x in (A, B, *others)),
    )
    return Matrix(made, 2, ids)
