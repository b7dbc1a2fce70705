"""Logistic regression with a ridge penalty, by Newton's method.

This is a program for NumPy and SciPy, and with `--numpy` it runs on them. Only the imports differ.
With madlinq, each test of the gradient's norm is a job, which goes on from where the last stopped.
"""

import sys

import numpy as np
from scipy.special import expit

if "--numpy" in sys.argv:
    from numpy import asarray as from_array
else:
    from madlinq import from_array


def analyse(X, y, penalty=1.0, tolerance=1e-8):
    X = from_array(X)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    n, d = X.shape
    w = np.zeros(d)
    for _ in range(50):
        p = expit(X @ w)
        gradient = X.T @ (p - y) + penalty * w
        if np.linalg.norm(gradient) < tolerance * n:
            break
        hessian = (X.T * (p * (1 - p))) @ X + penalty * np.eye(d)
        w -= np.linalg.solve(hessian, gradient)
    accuracy = np.mean((X @ w > 0) == y)
    return np.asarray(w), float(accuracy)


def simulate(samples):
    """100 features on different scales, and labels that depend on them all."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((samples, 100))
    y = rng.random(samples) < expit(X @ rng.normal(0, 0.2, 100))
    X *= rng.uniform(1, 10, 100)
    X += rng.uniform(-50, 50, 100)
    return X, y.astype(float)


if __name__ == "__main__":
    w, accuracy = analyse(*simulate(20_000))
    print(f"accuracy {accuracy:.4f}; the first weights are {w[:4].round(4)}")
