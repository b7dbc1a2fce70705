"""What the array API standard asks of an array, beyond NumPy's operators and indexing."""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import Any

import numpy as np

VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")
DEVICE = "cpu"
"""The only one. Which nodes compute a matrix is the client's affair."""


def require_device(device: Any) -> None:
    if device not in (None, DEVICE):
        raise ValueError(f"the device of a Matrix is {DEVICE!r}, not {device!r}")


class StandardMethods:
    __slots__ = ()

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, *VERSIONS):
            raise ValueError(f"api_version is one of {', '.join(VERSIONS)}, not {api_version!r}")
        return importlib.import_module("madlinq.numpy")

    @property
    def device(self) -> str:
        """Always ``"cpu"``, as in NumPy."""
        return DEVICE

    def to_device(self: Any, device: str, /, *, stream: None = None) -> Any:
        """The matrix itself, for there is one device."""
        require_device(device)
        if stream is not None:
            raise ValueError(f"a Matrix has no streams, so stream is None, not {stream!r}")
        return self

    @property
    def mT(self: Any) -> Any:
        """``T``, of a matrix that has two dimensions."""
        if self.ndim != 2:
            raise ValueError(f"mT needs two dimensions, but the shape is {self.shape}")
        return self.T

    def __index__(self: Any) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError(f"a Matrix of shape {self.shape} and {self.dtype} is not an integer")
        return int(self)

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        if copy is False:
            raise BufferError("a Matrix must be computed, so it cannot be exported without a copy")
        return np.require(np.asarray(self), requirements="W").__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()
