"""Find the topics of some documents, as ``madlinq topics counts.tsv`` does."""

import tempfile
from pathlib import Path

import numpy as np

import madlinq as ml

SUBJECTS = [
    ["flour", "oven", "butter", "dough", "salt"],
    ["orbit", "comet", "planet", "lens", "star"],
    ["mast", "tide", "anchor", "keel", "wind"],
]
FILLER = ["the", "and", "of", "with"]

rng = np.random.default_rng(0)
lines = [
    f"{word}\t{document}\t1"  # The counts of a word that comes twice are summed.
    for document in range(150)
    for word in rng.choice(SUBJECTS[document % 3] + 2 * FILLER, 40)
]

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "counts.tsv")
    path.write_text("\n".join(["term\tdocument\tcount", *lines]))
    D = ml.read_entries(path)
    rarity = np.log(D.shape[1] / D.count_nonzero(axis=1, keepdims=True))
    U, V = ml.compute(ml.learn.rlsi((D * rarity).normalize(ord=2), topics=3, iterations=5))

for k, topic in enumerate(U.T):
    terms = D.row_labels[np.argsort(-topic)[:5]]
    print(f"{np.sum(V.argmax(axis=0) == k)} documents about {', '.join(terms)}")
