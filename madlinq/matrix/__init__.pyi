from . import labels as labels
from .creation import eye as eye
from .creation import from_array as from_array
from .creation import from_function as from_function
from .creation import ones as ones
from .creation import random as random
from .creation import zeros as zeros
from .finite import require_finite as require_finite
from .iteration import iterative as iterative
from .iteration import keep as keep
from .lineage import give_up as give_up
from .lineage import is_kept as is_kept
from .lineage import last_operation as last_operation
from .map_product import map_product as map_product
from .matrix import Matrix as Matrix
from .matrix import as_matrix as as_matrix
from .matrix import compute as compute
from .matrix import labelled as labelled
from .matrix import persist as persist
from .planned import planned as planned
from .programs import program as program
from .reading import read as read
from .reading import read_edges as read_edges
from .reading import read_entries as read_entries
from .reducing import vector_norm as vector_norm
from .tile_ops import tile_op as tile_op

common_labels = labels.common
