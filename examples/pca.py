"""Principal components of a tall matrix, in which three directions stand out from the noise.

Only products with the matrix are needed, so the covariance is never formed.
"""

import numpy as np

import madlinq as ml

rows, features, k = 5000, 200, 5
directions = np.linalg.qr(np.random.default_rng(0).normal(size=(features, 3)))[0].T
signal = (ml.random((rows, 3), seed=1) - 0.5) * [40, 20, 10]
X = signal @ directions + ml.random((rows, features), seed=2)

centred = X - X.mean(axis=0)
U, s, Vh = ml.linalg.svd(centred, k, tol=1e-4)
scores, shares, components = ml.compute(U * s, s**2 / (centred**2).sum(), Vh)

for number, (share, component) in enumerate(zip(shares, components, strict=True), 1):
    planted = np.linalg.norm(directions @ component) ** 2
    print(f"component {number}: {share:6.1%} of the variance, {planted:4.0%} in the planted space")
print(f"scores of the first row: {scores[0].round(2)}")
