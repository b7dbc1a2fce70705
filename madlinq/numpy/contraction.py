"""Einstein's sums: one index at a time is summed away, by a product where it joins two others."""

from __future__ import annotations

import math
import operator
import string
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from madlinq.matrix import Matrix, labelled
from madlinq.numpy.arguments import third_axis
from madlinq.numpy.folding import Fold, fold_dense
from madlinq.ops import Axis, Block, Dense, blocks
from madlinq.ops.windows import reduced

Indexed = tuple[str, Matrix]
"""A matrix with a letter for each axis."""

_ELLIPSIS = "01"  # Names for the axes that ``...`` stands for.


class _Dots(Fold):
    """The dot product of each pair of columns, with no matrix of products in between."""

    def start(self, parts: Sequence[Block], rows: range) -> Dense:
        a, b = map(blocks.dense, parts)
        return reduced([a, b], 0, lambda at: _dots(a[at], b[at]), self.merge)


def _dots(a: Dense, b: Dense) -> Dense:
    if a.strides[0] == a.itemsize == b.strides[0] and a.dtype.kind == "f" and len(a) >= 64:
        return np.asarray(np.vecdot(a.T, b.T)[None])
    return np.asarray(np.einsum("ij,ij->j", a, b)[None])


def subscripts(arguments: Sequence[Any]) -> tuple[str, list[Any]]:
    """The subscripts as text, and the operands, from either way of calling ``einsum``."""
    if isinstance(arguments[0], str):
        return arguments[0].replace(" ", ""), list(arguments[1:])

    def spelt(indices: Sequence[Any]) -> str:
        letters = string.ascii_uppercase + string.ascii_lowercase
        return "".join("..." if k is ... else letters[k] for k in indices)

    paired = len(arguments) // 2 * 2
    text = ",".join(map(spelt, arguments[1:paired:2]))
    return text + "".join(f"->{spelt(x)}" for x in arguments[paired:]), list(arguments[:paired:2])


def parsed(text: str, operands: Sequence[Matrix]) -> tuple[list[Indexed], str]:
    """The operands with their letters, and the letters of the result."""
    np.einsum(text, *(np.ones((1,) * A.ndim) for A in operands))  # For NumPy's errors.
    inputs, arrow, result = text.partition("->")
    terms = []
    for letters, A in zip(inputs.split(","), operands, strict=True):
        unnamed = A.ndim - len(letters.replace("...", ""))
        terms.append((letters.replace("...", _ELLIPSIS[2 - unnamed :]), A))
    used = "".join(letters for letters, _ in terms)
    if not arrow:
        result = "..." + "".join(k for k in sorted(used) if k.isalpha() and used.count(k) == 1)
    return terms, result.replace("...", "".join(k for k in _ELLIPSIS if k in used))


def contracted(terms: Sequence[Indexed], result: str) -> Matrix:
    """The sum, over the letters that ``result`` lacks, of the product of matrices of one dtype."""
    if len(result) > 2:
        raise third_axis(
            f"a result with {len(result)} indices", "np.kron, or a loop over one index"
        )
    terms = [_without_repeats(*term) for term in terms]
    lengths: dict[str, int] = {}
    for letters, A in terms:
        for k, length in zip(letters, A.shape, strict=True):
            if lengths.get(k, 1) == 1:
                lengths[k] = length
            elif length not in (1, lengths[k]):
                raise ValueError(f"index {k!r} has the lengths {lengths[k]} and {length}")
    terms = [_without_stretched(*term, lengths) for term in terms]

    def neighbours(k: str) -> str:
        return "".join(sorted({x for letters, _ in terms if k in letters for x in letters} - {k}))

    summed = sorted(lengths.keys() - set(result))
    while summed:
        possible = [k for k in summed if len(neighbours(k)) <= 2]
        if not possible:
            raise third_axis("a step of this sum", "a loop over one index")
        k = min(possible, key=lambda k: math.prod(lengths[x] for x in neighbours(k)))
        summed.remove(k)
        made = _summed_over(k, neighbours(k), [term for term in terms if k in term[0]])
        terms = [*(term for term in terms if k not in term[0]), made]
    return _multiplied(terms, result)


def _without_repeats(letters: str, A: Matrix) -> Indexed:
    if len(set(letters)) == len(letters):
        return letters, A
    if A.shape[0] != A.shape[1]:
        raise ValueError(f"index {letters[0]!r} has the lengths {A.shape[0]} and {A.shape[1]}")
    return letters[0], A.diagonal()


def _without_stretched(letters: str, A: Matrix, lengths: dict[str, int]) -> Indexed:
    kept = [lengths[k] == length for k, length in zip(letters, A.shape, strict=True)]
    left = "".join(k for k, stays in zip(letters, kept, strict=True) if stays)
    return left, A if all(kept) else A[tuple(slice(None) if stays else 0 for stays in kept)]


def _summed_over(k: str, others: str, terms: Sequence[Indexed]) -> Indexed:
    """Every term has ``k``, and at most one of the ``others``."""
    first = others[:1]
    left = [term for term in terms if first in term[0]] if first else terms[:1]
    right = [term for term in terms if not any(term is x for x in left)]
    A = _multiplied(left, first + k)
    if not right:
        factors = [B if letters == first + k else B.T for letters, B in left]
        alike = len(factors) == 2 and all(B.shape == A.shape and not B.sparse for B in factors)
        if not (alike and A.size and A.dtype.char in "fdFD"):
            return others, A.sum(-1, A.dtype)
        how = _Dots(A.dtype, A.dtype, None)
        sums = fold_dense(*(B.T for B in factors), how=how, rows=Axis.whole(1))[0]
        return others, labelled(sums, A.row_labels)
    return others, A @ _multiplied(right, k + others[1:])


def _multiplied(terms: Sequence[Indexed], order: str) -> Matrix:
    """Entry by entry, with the axes in this order. It is done as the first term lies."""
    if len(order) == 2 and terms[0][0] == order[::-1]:
        return _multiplied(terms, order[::-1]).T

    def turned(letters: str, A: Matrix) -> Matrix:
        if len(order) == 2 and letters == order[0]:
            return A[:, None]
        return A if letters == order else A.T

    product: Matrix = reduce(operator.mul, (turned(*term) for term in terms))
    return product
