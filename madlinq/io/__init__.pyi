from .files import absolute as absolute
from .formats import check_target as check_target
from .formats import holds_matrix as holds_matrix
from .formats import read as read
from .formats import write as write
from .layouts import Labelled as Labelled
from .layouts import Tiling as Tiling
