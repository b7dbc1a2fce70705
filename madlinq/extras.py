"""Saying what to install, where the optional extra is missing."""

from collections.abc import Iterator
from contextlib import contextmanager

_EXTRA = ("dask", "distributed", "lark", "pandas")


@contextmanager
def needed_by(call: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        if package not in (*_EXTRA, "polars"):
            raise
        wanted = "'madlinq[dask]'" if package in _EXTRA else package
        message = f"{call} needs {error.name}: pip install {wanted}"
        raise ModuleNotFoundError(message, name=error.name) from error
