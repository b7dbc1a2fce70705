"""The names of ``ops`` that its ``__init__.pyi`` cannot take from where they are defined."""

from madlinq.ops import selecting
from madlinq.ops.checking import probes as probes
from madlinq.plan.cluster import Cluster as Cluster
from madlinq.plan.layout import Axis as Axis
from madlinq.plan.layout import Layout as Layout
from madlinq.plan.sparse_tiling import ENTRY_BYTES as ENTRY_BYTES
from madlinq.plan.sparse_tiling import subdivided as subdivided
from madlinq.plan.stage import Converging as Converging
from madlinq.plan.stage import Phase as Phase
from madlinq.plan.symbols import Origin as Origin
from madlinq.plan.tile_type import TileType as TileType
from madlinq.plan.tiling import choose_axes as choose_axes

keep_top = selecting.keep_top.kernel
