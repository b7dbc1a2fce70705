"""What programs and kernels are written with. The four BLAS operations suit a Cholesky loop."""

from madlinq.ops import blocks
from madlinq.ops.checking import probes
from madlinq.ops.checking.claims import Equation, Factor, Isometry, StepCheck
from madlinq.ops.copying import recut, selected
from madlinq.ops.dense.cholesky import potrf
from madlinq.ops.dense.products import gemm, syrk
from madlinq.ops.dense.triangular import trsm
from madlinq.ops.operation import tile_op
from madlinq.ops.tile import Tile, Tiles
from madlinq.plan.cluster import Cluster
from madlinq.plan.symbols import Origin
from madlinq.plan.tile_type import TileType
from madlinq.plan.tiling import Axis, Layout

__all__ = [
    "Axis",
    "Cluster",
    "Equation",
    "Factor",
    "Isometry",
    "Layout",
    "Origin",
    "StepCheck",
    "Tile",
    "TileType",
    "Tiles",
    "blocks",
    "gemm",
    "potrf",
    "probes",
    "recut",
    "selected",
    "syrk",
    "tile_op",
    "trsm",
]
