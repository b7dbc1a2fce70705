from .kmeans import kmeans as kmeans
from .recommend import recommend as recommend
from .rlsi import rlsi as rlsi
