"""Products, from ``dot`` to ``kron``."""

__all__: list[str] = []
