"""Learning from matrices: recommendations, topics and clusters."""

from madlinq.learn.kmeans import kmeans
from madlinq.learn.recommend import recommend
from madlinq.learn.rlsi import rlsi

__all__ = ["kmeans", "recommend", "rlsi"]
