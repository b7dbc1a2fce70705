"""Ridge regression on a tall matrix, with the penalty chosen on rows that are held out.

The rows are read once, into XᵀX and Xᵀy, after which each penalty costs one small solve. Forming
XᵀX squares the condition number, which the penalty bounds; without one, use ``ml.linalg.lstsq``.
"""

import numpy as np

import madlinq as ml

rows, features, held_out = 3000, 400, 1000
truth = np.random.default_rng(0).normal(0, 0.1, features)
X = ml.random((rows, features), seed=1, tile=(500, 200)) - 0.5
y = X @ truth + 4 * (ml.random(rows, seed=2) - 0.5)
X_test, y_test, X, y = X[:held_out], y[:held_out], X[held_out:], y[held_out:]

with ml.Client() as client:
    gram, moments = client.persist((X.T @ X, X.T @ y))
    penalties = [0.01, 1, 10, 100, 1000, 10_000]
    weights = [
        ml.linalg.solve(gram + penalty * ml.eye(features), moments, assume_a="pos")
        for penalty in penalties
    ]
    errors = ml.compute([((X_test @ w - y_test) ** 2).mean() ** 0.5 for w in weights])

for penalty, error in zip(penalties, errors, strict=True):
    print(f"penalty {penalty:>6g}: error on held-out rows {error:.4f}")
print(f"best penalty: {penalties[np.argmin(errors)]:g}")
