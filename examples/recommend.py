"""Recommend films from a file of ratings, as ``madlinq recommend ratings.csv`` does."""

import tempfile
from pathlib import Path

import numpy as np

import madlinq as ml

GENRES = ["comedy", "horror", "western"]

# Each user rates a third of the films of one genre well, and a few others badly.
rng = np.random.default_rng(0)
lines = ["user,film,stars"]
for user in range(300):
    for g, genre in enumerate(GENRES):
        liked = g == user % 3
        for film in rng.choice(30, 10 if liked else 2, replace=False):
            lines.append(f"{user},{genre}-{film},{rng.integers(4, 6) if liked else 1}")

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "ratings.csv")
    path.write_text("\n".join(lines))
    R = ml.read_entries(path, row="film", col="user", value="stars")
    best = ml.learn.recommend(R, k=3).compute().tocsc()

for j, user in enumerate(R.col_labels[:6]):
    films = R.row_labels[best[:, [j]].indices]
    print(f"user {user}, who likes {GENRES[user % 3]}: {', '.join(films)}")
