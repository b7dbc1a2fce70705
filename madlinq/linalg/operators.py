"""``LinearOperator``: a matrix that is known only by what it does to columns."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from madlinq.linalg import operator_terms as terms
from madlinq.linalg.matrix_free import unformed
from madlinq.linalg.operands import planar, prepared
from madlinq.linalg.operator_terms import Term
from madlinq.matrix import Matrix, as_matrix, bound, common_labels, eye, labelled, zeros
from madlinq.ops import inexact

Function = Callable[[Matrix], Any]


class LinearOperator:
    """A matrix that is never formed, for the Krylov solvers and the top-k ``svd`` and ``eigh``.

    ``LinearOperator(A)`` stands for a matrix, or for the inverse that a factor applies. Operators
    combine by ``+``, ``-``, ``@``, ``.T``, ``.H`` and scalars. ``@`` with a matrix applies one.

    Given a shape, it stands for functions that take and give lazy matrices: ``matvec`` for a
    vector, or ``matmat`` for columns, which is faster. ``rmatvec`` or ``rmatmat`` applies the
    conjugate transpose. They are called while the job runs, once an iteration, and must compute
    nothing. ``dtype`` is by default that of their result for float32.
    """

    __array_ufunc__ = None
    ndim = 2

    def __init__(
        self,
        shape: Any,
        matvec: Function | None = None,
        rmatvec: Function | None = None,
        matmat: Function | None = None,
        dtype: DTypeLike | None = None,
        rmatmat: Function | None = None,
    ) -> None:
        self.row_labels: Any = None
        self.col_labels: Any = None
        if matvec or matmat:
            rows, cols = map(operator.index, shape)
            forward = partial(_called, "matvec", matvec, matmat, rows)
            backward = partial(_called, "rmatvec", rmatvec, rmatmat, cols)
            self.term: Term = "function", forward, backward
            self.shape: tuple[int, ...] = rows, cols
            tried = forward(zeros((cols, 1), dtype or np.float32))
            self.dtype: np.dtype[Any] = np.result_type(tried.dtype, dtype or tried.dtype)
        elif isinstance(shape, tuple) or rmatvec or rmatmat or dtype:
            raise TypeError(
                "a LinearOperator takes a matrix alone, or a shape and matvec or matmat"
            )
        elif isinstance(shape, LinearOperator):
            vars(self).update(vars(shape))
        elif hasattr(shape, "slogdet"):
            self.term, self.shape, self.dtype = ("factor", shape, False), shape.shape, shape.dtype
        elif hasattr(shape, "_matvec"):
            raise TypeError(
                "SciPy's LinearOperator works on arrays in this process; make one of madlinq's, "
                "from matrices or from functions of lazy matrices"
            )
        else:
            A = planar(shape)
            self.term, self.shape, self.dtype = unformed(A), A.shape, A.dtype
            self.row_labels, self.col_labels = A.row_labels, A.col_labels

    def __init_subclass__(cls) -> None:
        raise TypeError(
            f"{cls.__name__} cannot subclass madlinq's LinearOperator; pass its methods instead, "
            "as in LinearOperator(shape, matvec=..., rmatvec=...)"
        )

    def __repr__(self) -> str:
        return f"<LinearOperator {self.shape} {self.dtype}>"

    def replaced(self, **changes: Any) -> LinearOperator:
        """A copy with these attributes changed, for solvers."""
        other = LinearOperator(self)
        vars(other).update(changes)
        return other

    def checked(self, dtype: np.dtype[Any], name: str, check_finite: bool = True) -> Term:
        """The term in this dtype. Computing it raises if an entry is not finite."""
        name = name if self.term[0] == "matrix" else f"each term of {name}"

        def cast(leaf: Term) -> Term:
            match leaf:
                case "matrix" | "diagonal" as kind, A:
                    return kind, prepared(A, dtype, name, check_finite)
                case "scalar", scale:
                    return "scalar", np.asarray(scale).item()
                case "function", *both:  # They run in the job, with the values of the call.
                    return "function", *bound(*both)
            return leaf

        return terms.mapped(self.term, cast)

    @property
    def H(self) -> LinearOperator:
        """The conjugate transpose."""
        labels = {"row_labels": self.col_labels, "col_labels": self.row_labels}
        return self.replaced(term=terms.adjoint(self.term), shape=self.shape[::-1], **labels)

    @property
    def T(self) -> LinearOperator:
        """The transpose."""
        return self.H.replaced(term=terms.mapped(self.H.term, _conjugated))

    def adjoint(self) -> LinearOperator:
        """``H``"""
        return self.H

    def transpose(self) -> LinearOperator:
        """``T``"""
        return self.T

    def __matmul__(self, other: Any) -> Any:
        """The lazy product with a vector or a matrix, or the operator that applies both."""
        other = other if isinstance(other, LinearOperator) else as_matrix(other)
        if other.shape[:1] != self.shape[1:]:
            raise ValueError(f"shapes {self.shape} and {other.shape} cannot be multiplied")
        common_labels(self.col_labels, other.row_labels)
        if isinstance(other, LinearOperator):
            return self.replaced(
                term=("product", self.term, other.term),
                shape=(self.shape[0], other.shape[1]),
                dtype=np.result_type(self.dtype, other.dtype),
                col_labels=other.col_labels,
            )
        X = other.with_labels(None).astype(np.result_type(self.dtype, other.dtype))
        Y = terms.applied(terms.mapped(self.term, _solving), X if X.ndim == 2 else X[:, None])
        return labelled(Y if X.ndim == 2 else Y[:, 0], self.row_labels, other.col_labels)

    dot = matvec = matmat = __call__ = __matmul__

    def rmatvec(self, x: Any) -> Any:
        """The product of the conjugate transpose with a vector or a matrix."""
        return self.H @ x

    rmatmat = rmatvec

    def __rmatmul__(self, other: Any) -> Any:
        return (self.T @ as_matrix(other).T).T

    def __add__(self, other: Any) -> LinearOperator:
        other = LinearOperator(other)
        if other.shape != self.shape:
            raise ValueError(f"shapes {self.shape} and {other.shape} cannot be added")
        return self.replaced(
            term=("sum", self.term, other.term),
            dtype=np.result_type(self.dtype, other.dtype),
            row_labels=common_labels(self.row_labels, other.row_labels),
            col_labels=common_labels(self.col_labels, other.col_labels),
        )

    __radd__ = __add__

    def __sub__(self, other: Any) -> LinearOperator:
        return self + -LinearOperator(other)

    def __rsub__(self, other: Any) -> LinearOperator:
        return (-self).__add__(other)

    def __neg__(self) -> LinearOperator:
        return self * -1

    def __mul__(self, scale: Any) -> LinearOperator:
        if not isinstance(scale, numbers.Number | np.number):
            raise TypeError("* scales a LinearOperator by a number; write @ for a product")
        dtype = np.result_type(self.dtype, scale)  # type: ignore[arg-type]
        return self.replaced(term=("product", ("scalar", scale), self.term), dtype=dtype)

    __rmul__ = __mul__

    def __truediv__(self, scale: Any) -> LinearOperator:
        return self.__mul__(1 / scale)


def formed(A: Any) -> Matrix:
    """The matrix that an operator stands for, or a matrix itself."""
    if not isinstance(A, LinearOperator):
        return planar(A)
    if A.term[0] != "matrix" and A.shape[0] < A.shape[1]:
        return formed(A.H).H
    X = A.term[1] if A.term[0] == "matrix" else A @ eye(A.shape[1], dtype=inexact(A.dtype))
    return labelled(X, A.row_labels, A.col_labels)


def _called(
    name: str, vector: Function | None, columns: Function | None, rows: int, X: Matrix
) -> Matrix:
    def result(value: Any, shape: tuple[int, ...]) -> Matrix:
        if (Y := as_matrix(value)).shape != shape:
            raise ValueError(f"a LinearOperator's function gave shape {Y.shape}, not {shape}")
        return Y.with_labels(None)

    if columns:
        return result(columns(X), (rows, X.shape[1]))
    if not vector:
        raise TypeError(f"this needs the conjugate transpose, but the LinearOperator has no {name}")
    places = np.eye(X.shape[1], dtype=bool)
    parts = (result(vector(X[:, j]), (rows,))[:, None] * at for j, at in enumerate(places))
    return reduce(operator.add, parts)


def _solving(leaf: Term) -> Term:
    if leaf[0] != "factor":
        return leaf
    return "function", partial(leaf[1].solve, trans="H" if leaf[2] else "N"), None


def _conjugated(leaf: Term) -> Term:
    if leaf[0] == "factor" and leaf[1].dtype.kind != "c":
        return leaf
    if leaf[0] == "factor":
        leaf = "function", _solving(leaf)[1], _solving(terms.adjoint(leaf))[1]
    if leaf[0] == "function":
        return "function", *(partial(_between_conjugates, f) for f in leaf[1:])
    return leaf[0], leaf[1].conjugate()


def _between_conjugates(function: Function, X: Matrix) -> Any:
    return function(X.conj()).conj()
