"""Whether keeping a matrix would cost nothing."""

from madlinq.matrix.matrix import Matrix
from madlinq.plan.stage import is_persisted


def is_kept(A: Matrix) -> bool:
    """Whether ``A`` is persisted, or is a transpose of one that is."""
    return is_persisted(A._logical.first.stage)
