"""Operations on tiles. The four exported here default to what a tiled Cholesky loop needs."""

from madlinq.ops.cholesky import potrf
from madlinq.ops.products import gemm, syrk
from madlinq.ops.triangular import trsm

__all__ = ["gemm", "potrf", "syrk", "trsm"]
