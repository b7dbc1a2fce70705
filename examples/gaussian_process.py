"""Gaussian process regression: the marginal likelihood, and predictions with their uncertainty.

This is a program for NumPy and SciPy, and with `--numpy` it runs on them. Only the imports differ.
With madlinq, the kernel matrix and its factor are made on the nodes and stay there.
"""

import sys

import numpy as np

if "--numpy" in sys.argv:
    from numpy import asarray as from_array
    from scipy.linalg import cho_factor, cho_solve
    from scipy.spatial.distance import cdist
else:
    from madlinq import from_array
    from madlinq.scipy.linalg import cho_factor, cho_solve
    from madlinq.scipy.spatial.distance import cdist


def kernel(A, B, length, amplitude):
    return amplitude**2 * np.exp(-0.5 * cdist(A, B, "sqeuclidean") / length**2)


def analyse(X, y, X_new, length=0.8, amplitude=1.0, noise=0.1):
    X = from_array(X)
    n = len(X)
    K = kernel(X, X, length, amplitude)
    K[np.diag_indices_from(K)] += noise**2
    factor = cho_factor(K, lower=True)
    alpha = cho_solve(factor, y)
    evidence = -0.5 * y @ alpha - np.log(np.diag(factor[0])).sum() - 0.5 * n * np.log(2 * np.pi)

    K_new = kernel(X, X_new, length, amplitude)
    mean = K_new.T @ alpha
    variance = amplitude**2 - np.einsum("ij,ij->j", K_new, cho_solve(factor, K_new))
    return float(evidence), np.asarray(mean), np.asarray(variance)


def truth(X):
    return np.sin(2 * X[:, 0]) * np.cos(X[:, 1]) + X[:, 2] / 2


def simulate(samples):
    """Noisy samples of a function of three variables, and other points at which to predict it."""
    rng = np.random.default_rng(0)
    X, X_new = rng.uniform(-2, 2, (samples, 3)), rng.uniform(-2, 2, (samples // 20, 3))
    return X, truth(X) + rng.normal(0, 0.1, samples), X_new


if __name__ == "__main__":
    X, y, X_new = simulate(1000)
    evidence, mean, variance = analyse(X, y, X_new)
    print(f"log marginal likelihood {evidence:.1f}")
    for found, spread, right in zip(mean[:5], np.sqrt(variance), truth(X_new), strict=False):
        print(f"predicted {found:6.3f} +/- {2 * spread:.3f}, and truly {right:6.3f}")
