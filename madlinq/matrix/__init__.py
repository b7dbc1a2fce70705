"""The lazy ``Matrix``, its constructors, and the decorators that make algorithms of functions."""

from madlinq.matrix.creation import eye, from_array, from_function, ones, random, zeros
from madlinq.matrix.finite import require_finite
from madlinq.matrix.iteration import iterative, keep
from madlinq.matrix.labels import common as common_labels
from madlinq.matrix.lineage import give_up, is_kept, last_operation
from madlinq.matrix.map_product import map_product
from madlinq.matrix.matrix import Matrix, as_matrix, compute, labelled, persist
from madlinq.matrix.planned import planned
from madlinq.matrix.programs import program
from madlinq.matrix.reading import read, read_edges, read_entries
from madlinq.matrix.reducing import vector_norm
from madlinq.matrix.tile_ops import tile_op

__all__ = [
    "Matrix",
    "as_matrix",
    "common_labels",
    "compute",
    "eye",
    "from_array",
    "from_function",
    "give_up",
    "is_kept",
    "iterative",
    "keep",
    "labelled",
    "last_operation",
    "map_product",
    "ones",
    "persist",
    "planned",
    "program",
    "random",
    "read",
    "read_edges",
    "read_entries",
    "require_finite",
    "tile_op",
    "vector_norm",
    "zeros",
]
