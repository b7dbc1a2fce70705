from .betweenness import betweenness as betweenness
from .bfs import bfs as bfs
from .components import components as components
from .matching import matching as matching
from .mcl import mcl as mcl
from .pagerank import pagerank as pagerank
from .rmat import rmat as rmat
from .semi_clusters import semi_clusters as semi_clusters
