"""The methods of a Matrix that run its plan, and its conversions to arrays and numbers."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from madlinq import client, io
from madlinq.matrix import arrays, gather_warning
from madlinq.matrix.calls import call

if TYPE_CHECKING:
    from madlinq.client.explain.explanation import Explanation
    from madlinq.matrix.matrix import Matrix


class ComputingMethods:
    __slots__ = ()

    def explain(self: Any, **options: Any) -> Explanation:
        """What ``compute(**options)`` would do: stages, flops, memory and checks. Nothing runs."""
        from madlinq.client.explain.explanation import explain

        return explain(self._expr, client.likely_cluster(), options)

    def compute(self: Any, **options: Any) -> Any:
        """Run the plan. Gives an ndarray, a NumPy scalar, or a ``csr_array`` if it is sparse."""
        asked = self._with(self._logical.unheld())
        del self  # If the program does not hold it either, the cache need not keep it.
        return client.current_client().compute(asked, **options)

    def persist(self: Any, copies: int = 1, **options: Any) -> Matrix:
        """Run the plan and leave the result on the nodes, until its last reference goes."""
        persisted: Matrix = client.current_client().persist(self, copies=copies, **options)
        return persisted

    def write(self: Any, path: str | os.PathLike[str], **options: Any) -> None:
        """Run the plan and write the result, atomically, in the format that the name ends in."""
        done = call(lambda _, x: io.write(x, self._ndim, path, *self._labels), self._logical)
        type(self)(done, 0).compute(**options)

    def to_frame(
        self: Any,
        kind: str = "pandas",
        *,
        row: str | None = None,
        col: str | None = None,
        value: str | None = None,
        **options: Any,
    ) -> Any:
        """Run the plan, and give a table of ``"pandas"``, ``"polars"``, ``"arrow"`` or ``"dask"``.

        A sparse matrix gives its non-zero entries, in columns named ``row``, ``col`` and ``value``.
        A dense one keeps its shape, unless ``col`` or ``value`` asks for a list of its entries.
        """
        from madlinq.interop.exporting import to_frame

        return to_frame(
            io.Labelled(self._expr, self._ndim, *self._labels), kind, row, col, value, options
        )

    def to_dask(self: Any, **options: Any) -> Any:
        """Run the plan, and give a dense Dask array whose tasks read the result from the nodes."""
        from madlinq.interop.exporting import to_dask

        return to_dask(io.Labelled(self._expr, self._ndim), options)

    def __array__(
        self: Any, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NDArray[Any]:
        if (library := arrays.asking_operator()) == "scipy":
            # It defers only to what turns into this; else ``S @ A`` would compute ``A`` here.
            return np.empty((), object)
        if library:  # The others never defer, and would pair the rows by position.
            raise TypeError(
                f"{library} would gather this Matrix and ignore its labels; wrap the left operand, "
                "as in madlinq.from_array(table) @ A"
            )
        if copy is False:
            raise ValueError("a Matrix must be computed, so it cannot be an array without a copy")
        gather_warning.converting(self)
        value = self.compute()
        return np.asarray(value.toarray() if self.sparse else value, dtype)

    def item(self: Any) -> Any:
        """Compute a matrix of one entry, as a Python number."""
        if self.size != 1:
            raise TypeError(f"a Matrix of shape {self.shape} is not a single number")
        return np.asarray(self).item()

    def __bool__(self: Any) -> bool:
        if self.size != 1:
            raise ValueError(
                f"the truth value of a Matrix of shape {self.shape} is ambiguous; "
                "use .any() or .all()"
            )
        return bool(self.item())

    def __int__(self: Any) -> int:
        return int(self.item())

    def __float__(self: Any) -> float:
        return float(self.item())

    def __complex__(self: Any) -> complex:
        return complex(self.item())
