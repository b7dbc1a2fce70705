"""A linear map as a tree of terms. One tree serves for lazy matrices and, in a step, for arrays.

A term is one of these tuples:

- ``("matrix", A)``, ``("diagonal", column)`` and ``("scalar", c)``;
- ``("sum", left, right)`` and ``("product", left, right)``;
- ``("function", forward, adjoint)``, of lazy matrices;
- ``("factor", F, adjoint)``, which becomes a function once it is ``kept``.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from madlinq.matrix import Matrix, keep
from madlinq.ops import Cluster, blocks

Term = tuple[Any, ...]

IDENTITY: Term = ("scalar", 1)
_HOLDING = ("matrix", "diagonal")
_DIAGONAL_FILL = 1.25
_SAMPLED = 997


def applied(term: Term, X: Any) -> Any:
    """The map times some columns."""
    match term:
        case "matrix", A:
            return A @ X
        case "diagonal" | "scalar", scale:
            return X if term is IDENTITY else scale * X
        case "sum", left, right:
            return applied(left, X) + applied(right, X)
        case "product", left, right:
            return applied(left, applied(right, X))
    return term[1](X)


def adjoint(term: Term) -> Term:
    match term:
        case "matrix", A:
            return "matrix", (A.conj() if A.dtype.kind == "c" else A).T
        case "diagonal" | "scalar" as kind, scale:
            return kind, scale.conjugate()
        case "sum" | "product" as kind, left, right:
            return kind, adjoint(right), adjoint(left)
        case "factor", factor, flipped:
            return "factor", factor, not flipped
    return "function", term[2], term[1]


def leaves(term: Term) -> Iterator[Term]:
    if term[0] in ("sum", "product"):
        yield from leaves(term[1])
        yield from leaves(term[2])
    else:
        yield term


def mapped(term: Term, change: Callable[[Term], Term]) -> Term:
    """With each leaf changed, from left to right."""
    if term[0] in ("sum", "product"):
        return term[0], mapped(term[1], change), mapped(term[2], change)
    return change(term)


def matrices(*terms: Term) -> list[Matrix]:
    return [leaf[1] for term in terms for leaf in leaves(term) if leaf[0] in _HOLDING]


def holding(terms: Iterable[Term], given: Iterable[Any]) -> list[Term]:
    """The terms, with these in place of their ``matrices``."""
    rest = iter(given)

    def replaced(leaf: Term) -> Term:
        return (leaf[0], next(rest)) if leaf[0] in _HOLDING else leaf

    return [mapped(term, replaced) for term in terms]


def outline(*terms: Term) -> list[Term]:
    """Without their ``matrices``, which travel as operands."""
    return holding(terms, itertools.repeat(None))


def is_explicit(*terms: Term) -> bool:
    """Whether they hold only matrices and numbers, so that a step can apply them."""
    return all(leaf[0] not in ("function", "factor") for term in terms for leaf in leaves(term))


def entries(*terms: Term) -> float:
    """About how many entries a product with each of them reads."""
    return sum(A.layout.entries for A in matrices(*terms))


def in_one_block(*terms: Term) -> list[Term]:
    return holding(terms, [A.retile(max(A.shape), max(A.shape)) for A in matrices(*terms)])


def for_many_products(term: Term) -> Term:
    """A term of arrays, with each sparse one in the format that SciPy multiplies fastest."""
    return mapped(term, lambda x: (x[0], _fastest(x[1])) if blocks.is_sparse(x[1]) else x)


def _fastest(A: Any) -> Any:
    """By rows; or by diagonals, which need no indices, if they are nearly full, as on a grid."""
    from scipy.sparse import dia_array

    A, (m, n) = A.tocsr(), A.shape
    most, sample = _DIAGONAL_FILL * A.nnz / n, np.arange(0, A.nnz, _SAMPLED)
    if len(np.unique(A.indices[sample] - np.searchsorted(A.indptr, sample, "right"))) > most:
        return A
    places = A.indices + np.repeat(np.arange(m, 0, -1), np.diff(A.indptr))
    present = np.bincount(places, minlength=1) > 0
    if not 0 < present.sum() <= most:
        return A
    diagonals = np.zeros((present.sum(), n), A.dtype)
    diagonals[(present.cumsum() - 1)[places], A.indices] = A.data
    return dia_array((diagonals, np.flatnonzero(present) - m), shape=A.shape)


def counted(terms: Sequence[Term], cluster: Cluster) -> Generator[Any, Any, Sequence[Term]]:
    """The terms, ``kept`` if that is what tells their entries, by which a method is chosen."""
    guessed = any(X.layout.provisional for X in matrices(*terms))
    return (yield from kept(terms, cluster)) if guessed else terms


def kept(terms: Iterable[Term], cluster: Cluster) -> Generator[Any, Any, list[Term]]:
    """The terms with their matrices and factors on the nodes."""
    terms, ready = list(terms), {}
    for leaf in (leaf for term in terms for leaf in leaves(term) if leaf[0] == "factor"):
        if id(leaf[1]) not in ready:
            ready[id(leaf[1])] = yield from leaf[1].kept(cluster)

    def solving(leaf: Term) -> Term:
        if leaf[0] != "factor":
            return leaf
        both = "function", *(partial(ready[id(leaf[1])].apply, trans=trans) for trans in "NH")
        return adjoint(both) if leaf[2] else both

    held = matrices(*terms)
    if held:
        held = yield keep(tuple(held), copies=1)
    return [mapped(term, solving) for term in holding(terms, held)]
