"""``scipy.sparse.linalg`` for lazy matrices."""
