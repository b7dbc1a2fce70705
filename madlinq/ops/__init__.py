"""What programs and kernels are written with: BLAS on tiles, layouts, blocks, dtypes and checks."""

from madlinq.ops import blocks
from madlinq.ops.blocks import Block, Dense, Sparse
from madlinq.ops.checking import probes
from madlinq.ops.checking.claims import RECOMPUTE, Equation, Factor, Isometry, StepCheck
from madlinq.ops.copying import recut, selected
from madlinq.ops.dense.cholesky import potrf
from madlinq.ops.dense.products import accumulate, gemm, multiply_adds, syrk
from madlinq.ops.dense.triangular import trsm
from madlinq.ops.dtypes import floating, inexact
from madlinq.ops.generators import GOLDEN, splitmix
from madlinq.ops.operation import FLOPS_PER_ENTRY, Operation, tile_op
from madlinq.ops.selecting import keep_top as _keep_top
from madlinq.ops.sparse.storage import only
from madlinq.ops.tile import Tile, Tiles
from madlinq.plan.cluster import Cluster
from madlinq.plan.layout import Axis, Layout
from madlinq.plan.sparse_tiling import ENTRY_BYTES, subdivided
from madlinq.plan.stage import Converging, Phase
from madlinq.plan.symbols import Origin
from madlinq.plan.tile_type import TileType
from madlinq.plan.tiling import choose_axes

keep_top = _keep_top.kernel

__all__ = [
    "ENTRY_BYTES",
    "FLOPS_PER_ENTRY",
    "GOLDEN",
    "RECOMPUTE",
    "Axis",
    "Block",
    "Cluster",
    "Converging",
    "Dense",
    "Equation",
    "Factor",
    "Isometry",
    "Layout",
    "Operation",
    "Origin",
    "Phase",
    "Sparse",
    "StepCheck",
    "Tile",
    "TileType",
    "Tiles",
    "accumulate",
    "blocks",
    "choose_axes",
    "floating",
    "gemm",
    "inexact",
    "keep_top",
    "multiply_adds",
    "only",
    "potrf",
    "probes",
    "recut",
    "selected",
    "splitmix",
    "subdivided",
    "syrk",
    "tile_op",
    "trsm",
]
