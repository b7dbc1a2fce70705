"""Operations on tiles. The four exported here default to what a tiled Cholesky loop needs."""

from madlinq.ops.dense.cholesky import potrf
from madlinq.ops.dense.products import gemm, syrk
from madlinq.ops.dense.triangular import trsm

__all__ = ["gemm", "potrf", "syrk", "trsm"]
