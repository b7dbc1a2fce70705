"""Whether keeping a matrix would cost nothing."""

from madlinq.client.history import is_new
from madlinq.matrix.matrix import Matrix


def is_kept(A: Matrix) -> bool:
    """Whether ``A`` is persisted, or is a transpose of one that is."""
    return not is_new(A._logical.first)
