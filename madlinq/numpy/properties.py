"""What shapes and dtypes alone decide. Nothing here runs a job."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from madlinq.matrix import Matrix


def hollow(x: Any) -> Any:
    """For a Matrix, an array of its shape and dtype that takes no memory."""
    return np.broadcast_to(np.zeros((), x.dtype), x.shape) if isinstance(x, Matrix) else x


def _without_entries(function: Callable[..., Any]) -> Callable[..., Any]:
    def ask(*args: Any, **kwargs: Any) -> Any:
        return function(*map(hollow, args), **{name: hollow(x) for name, x in kwargs.items()})

    return ask


can_cast = _without_entries(np.can_cast)
common_type = _without_entries(np.common_type)
diag_indices_from = _without_entries(np.diag_indices_from)
iscomplexobj = _without_entries(np.iscomplexobj)
isrealobj = _without_entries(np.isrealobj)
ndim = _without_entries(np.ndim)
result_type = _without_entries(np.result_type)
shape = _without_entries(np.shape)
size = _without_entries(np.size)
tril_indices_from = _without_entries(np.tril_indices_from)
triu_indices_from = _without_entries(np.triu_indices_from)
