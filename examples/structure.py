"""A steel bracket, clamped at one end: how far it sags, and its ten lowest natural frequencies.

The model is a block of trilinear elements with three unknowns at each node. Both answers come from
sparse factors, so `assemble((100, 18, 18))`, with over 100,000 unknowns, works in the same way.
"""

from functools import reduce

import numpy as np
import scipy.sparse as sp

import madlinq as ml

YOUNG, POISSON, DENSITY = 210e9, 0.3, 7850.0

# The integrals over a unit interval of two linear shape functions, by which are differentiated.
INTEGRALS = {
    (False, False): np.array([[2, 1], [1, 2]]) / 6,
    (True, False): np.array([[-1, -1], [1, 1]]) / 2,
    (False, True): np.array([[-1, 1], [-1, 1]]) / 2,
    (True, True): np.array([[1.0, -1], [-1, 1]]),
}


def assemble(elements, edge=0.05, clamped=True):
    """The stiffness and the mass of a block of so many cubes along x, y and z."""

    def along(axis, differentiated):
        n, element = elements[axis], INTEGRALS[differentiated] * edge ** (1 - sum(differentiated))
        ends = [sp.eye_array(n, n + 1, k=k) for k in (0, 1)]
        whole = sp.csr_array(sum(element[i, j] * ends[i].T @ ends[j] for i, j in np.ndindex(2, 2)))
        return whole[1:, 1:] if clamped and axis == 0 else whole

    def term(i, j, coupling):
        lines = [along(axis, (axis == i, axis == j)) for axis in range(3)]
        return reduce(lambda x, y: sp.kron(x, y, format="csr"), [*lines, sp.csr_array(coupling)])

    shear, unit = YOUNG / (2 + 2 * POISSON), np.eye(3)
    lame = 2 * shear * POISSON / (1 - 2 * POISSON)
    K = sum(
        term(i, j, lame * np.outer(x, y) + shear * (np.outer(y, x) + (i == j) * unit))
        for i, x in enumerate(unit)
        for j, y in enumerate(unit)
    )
    return (K + K.T) / 2, term(None, None, DENSITY * unit)


def analyse(K, M):
    """The deflection of each node under the block's own weight, and the lowest frequencies."""
    weight = M @ np.tile([0, 0, -9.81], K.shape[0] // 3)
    deflections = ml.linalg.solve(K, weight, assume_a="pos")
    w, _ = ml.linalg.eigh(K, 10, b=M, which="smallest")
    deflections, w = ml.compute(deflections, w)
    return deflections.reshape(-1, 3), np.sqrt(w) / (2 * np.pi)


if __name__ == "__main__":
    K, M = assemble((24, 4, 3))
    deflections, hertz = analyse(K, M)
    print(f"{K.shape[0]:,} unknowns; the tip sags by {-1e6 * deflections[:, 2].min():.1f} µm")
    print("frequencies in Hz:", ", ".join(f"{f:,.0f}" for f in hertz))
