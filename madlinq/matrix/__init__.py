"""The lazy ``Matrix``, its constructors, and the decorators that make algorithms of functions."""

from madlinq.matrix import labels
from madlinq.matrix.creation import eye as eye
from madlinq.matrix.creation import from_array as from_array
from madlinq.matrix.creation import from_function as from_function
from madlinq.matrix.creation import ones as ones
from madlinq.matrix.creation import random as random
from madlinq.matrix.creation import zeros as zeros
from madlinq.matrix.finite import require_finite as require_finite
from madlinq.matrix.iteration import iterative as iterative
from madlinq.matrix.iteration import keep as keep
from madlinq.matrix.lineage import give_up as give_up
from madlinq.matrix.lineage import is_kept as is_kept
from madlinq.matrix.lineage import last_operation as last_operation
from madlinq.matrix.map_product import map_product as map_product
from madlinq.matrix.matrix import Matrix as Matrix
from madlinq.matrix.matrix import as_matrix as as_matrix
from madlinq.matrix.matrix import compute as compute
from madlinq.matrix.matrix import labelled as labelled
from madlinq.matrix.matrix import persist as persist
from madlinq.matrix.planned import planned as planned
from madlinq.matrix.programs import program as program
from madlinq.matrix.reading import read as read
from madlinq.matrix.reading import read_edges as read_edges
from madlinq.matrix.reading import read_entries as read_entries
from madlinq.matrix.reducing import vector_norm as vector_norm
from madlinq.matrix.tile_ops import tile_op as tile_op

common_labels = labels.common
