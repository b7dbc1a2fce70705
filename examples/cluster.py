"""Find the teams of a made-up firm from a file of who writes to whom, by Markov clustering."""

import tempfile
from pathlib import Path

import numpy as np

import madlinq as ml

rng = np.random.default_rng(0)
teams = np.repeat(["design", "legal", "sales", "support"], [8, 5, 14, 11])
people = [f"{team}-{k}" for k, team in enumerate(teams)]
messages = rng.poisson(np.where(teams[:, None] == teams, 3, 0.05))

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "mail.csv"
    lines = [f"{people[i]},{people[j]},{messages[i, j]}" for i, j in np.argwhere(messages)]
    path.write_text("\n".join(["from,to,messages", *lines]))

    G = ml.read_edges(path, weighted=True)
    clusters = ml.graph.mcl(G).compute()

for number in range(clusters.max() + 1):
    members = G.row_labels[clusters == number]
    print(f"cluster {number}, {len(members):2} people: {', '.join(members[:4])}, ...")
