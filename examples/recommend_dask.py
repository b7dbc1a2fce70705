"""Recommend films in three steps: shape a table in Dask, multiply in madlinq, rank in Dask."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

import madlinq as ml


def recommend(ratings, k=5):
    liked = ratings[ratings.rating >= 3].groupby(["movieId", "userId"]).rating.max().reset_index()
    R = ml.from_frame(liked, row="movieId", col="userId", value="rating")
    scores = (R @ (R.T @ R)).normalize()
    table = scores.to_frame("dask", row="movieId", col="userId", value="score")
    return table.shuffle("userId").map_partitions(best, k)


def best(scores, k):
    return scores.sort_values(["score", "movieId"], ascending=False).groupby("userId").head(k)


if __name__ == "__main__":
    made_up = np.random.default_rng(0).integers(1, [100, 200, 6], (2000, 3))
    ratings = dd.from_pandas(pd.DataFrame(made_up, columns=["userId", "movieId", "rating"]), 4)
    with Client(n_workers=2, dashboard_address=None) as dask, ml.Client.on_dask(dask):
        print(recommend(ratings).compute().sort_values("userId", kind="stable").head(10))
