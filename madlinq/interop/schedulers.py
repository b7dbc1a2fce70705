"""Which scheduler Dask would use now."""

from collections.abc import Callable
from typing import Any

import dask.base
import dask.threaded


def current_scheduler() -> Callable[..., Any]:
    get: Callable[..., Any] = dask.base.get_scheduler() or dask.threaded.get
    return get


def cluster_client(get: Callable[..., Any]) -> Any:
    client = getattr(get, "__self__", None)
    return client if hasattr(client, "gather") else None
