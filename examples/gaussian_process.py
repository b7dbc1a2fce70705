"""Fitting a Gaussian process to noisy samples of a curve.

The kernel matrix is made on the nodes and never gathered. One Cholesky factor gives the marginal
likelihood, which picks the length scale, and then the predictions with their uncertainty.
"""

import numpy as np

import madlinq as ml

n, noise = 1200, 0.2
rng = np.random.default_rng(0)
times = np.sort(rng.uniform(0, 10, n))
y = np.sin(times) + rng.normal(0, noise, n)


def kernel(a, b, scale):
    def entries(i, j):
        return np.exp(-0.5 * ((a[i] - b[j]) / scale) ** 2)

    return ml.from_function(entries, (len(a), len(b)), tile=400)


def fit(scale):
    """The factor L of the samples' covariance, L⁻¹ y, and the log marginal likelihood."""
    L = ml.linalg.cholesky(kernel(times, times, scale) + noise**2 * ml.eye(n))
    z = ml.linalg.solve_triangular(L, y, lower=True)
    return L, z, -(z @ z) / 2 - np.log(L.diagonal()).sum() - n / 2 * np.log(2 * np.pi)


scales = [0.5, 2, 8]
likelihoods = ml.compute([fit(scale)[2] for scale in scales])
for scale, likelihood in zip(scales, likelihoods, strict=True):
    print(f"length scale {scale:>3}: log likelihood {likelihood:.1f}")

best = scales[np.argmax(likelihoods)]
L, z, _ = fit(best)
wanted = np.array([1.0, 4.0, 7.0, 10.0, 13.0])
V = ml.linalg.solve_triangular(L, kernel(times, wanted, best), lower=True)
means, variances = ml.compute(V.T @ z, 1 - (V * V).sum(axis=0))
for t, mean, variance in zip(wanted, means, variances, strict=True):
    print(f"f({t:>2g}) = {mean:6.3f} +/- {2 * variance**0.5:.3f}, and truly {np.sin(t):6.3f}")
