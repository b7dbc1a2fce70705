"""``scipy.sparse`` for lazy matrices."""
