"""``numpy.linalg``, with NumPy's signatures, defaults and result tuples."""

__all__: list[str] = []
