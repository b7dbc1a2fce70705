"""An association study: filter variants, impute, standardise, find ancestry by PCA, and regress.

This is a program for NumPy and SciPy, and with `--numpy` it runs on them. Only the imports differ.
With madlinq, no more than a few numbers for each variant leave the nodes.
"""

import sys

import numpy as np
from scipy import stats

if "--numpy" in sys.argv:
    from numpy import asarray as from_array
else:
    from madlinq import from_array


def analyse(G, trait, age, components=4):
    """G has a row for each person, with counts of each variant, and NaN where the call failed."""
    G = from_array(G)
    called = np.isnan(G).mean(axis=0) < 0.05
    frequency = np.nanmean(G, axis=0) / 2
    common = np.minimum(frequency, 1 - frequency) > 0.05
    keep = called & common
    G = G[:, keep]

    G = np.where(np.isnan(G), np.nanmean(G, axis=0), G)
    Z = (G - G.mean(axis=0)) / G.std(axis=0)
    n, m = Z.shape

    kinship = Z @ Z.T / m
    _, vectors = np.linalg.eigh(kinship)
    pcs = vectors[:, -components:]

    C = np.column_stack([np.ones(n), age, pcs])
    Q, _ = np.linalg.qr(C)
    y = trait - Q @ (Q.T @ trait)
    R = Z - Q @ (Q.T @ Z)
    squares = (R**2).sum(axis=0)
    beta = R.T @ y / squares
    dof = n - C.shape[1] - 1
    error = np.sqrt((y @ y - beta**2 * squares) / dof / squares)
    p = 2 * stats.t.sf(np.abs(beta / error), dof)
    return np.asarray(np.flatnonzero(keep)), np.asarray(beta), p


def simulate(people):
    """Five populations. The trait depends on population and age, and on variants 0, 1 and 2."""
    rng = np.random.default_rng(0)
    variants = 25 * people
    population, age = np.arange(people) % 5, rng.uniform(20, 80, people)
    frequencies = rng.uniform(0, 0.5, variants) + rng.normal(0, 0.04, (5, variants))
    failures = rng.exponential(0.015, variants)
    frequencies[:, :3], failures[:3] = 0.4, 0.01
    G = np.empty((people, variants))
    for row, frequency in zip(G, frequencies[population], strict=True):
        row[:] = (rng.random((2, variants), np.float32) < frequency).sum(axis=0)
        row[rng.random(variants, np.float32) < failures] = np.nan
    trait = np.nansum(G[:, :3], axis=1) + population / 2 + age / 50 + rng.normal(size=people)
    return G, trait, age


if __name__ == "__main__":
    G, trait, age = simulate(300)
    kept, beta, p = analyse(G, trait, age)
    print(f"{len(kept)} of {G.shape[1]} variants pass the filters")
    for k in np.argsort(p)[:5]:
        print(f"variant {kept[k]:>4}: effect {beta[k]:6.3f}, p = {p[k]:.1e}")
