from typing import Any

from madlinq.numpy import linalg as linalg
from madlinq.numpy.applying import *
from madlinq.numpy.creation import *
from madlinq.numpy.cumulative import *
from madlinq.numpy.diagonals import *
from madlinq.numpy.differences import *
from madlinq.numpy.elemwise import *
from madlinq.numpy.histograms import *
from madlinq.numpy.indexing import *
from madlinq.numpy.joining import *
from madlinq.numpy.manipulation import *
from madlinq.numpy.padding import *
from madlinq.numpy.products import *
from madlinq.numpy.properties import *
from madlinq.numpy.quantiles import *
from madlinq.numpy.reductions import *
from madlinq.numpy.sets import *
from madlinq.numpy.sorting import *
from madlinq.numpy.standard import *
from madlinq.numpy.statistics import *
from madlinq.numpy.writing import *

def __getattr__(name: str) -> Any: ...
