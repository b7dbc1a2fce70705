"""The inner loop of ``ops.spectral.bulge_chasing``, which says how a band is stored."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from madlinq.backend.fortran import Array, integer, routine


def chase(band: Array, first: int, sweeps: int, hermitian: bool, generator: str) -> Array:
    """Sweep a contiguous band in place. Gives the reflectors of each side."""
    n, b, dtype, item = len(band), band.shape[1] // 3, band.dtype, band.itemsize
    if hermitian:
        for d in range(1, min(b, n)):
            band[d:, b - d] = band[:-d, b + d].conj()
    # Only entries near the diagonal of this view are the matrix's, and no others are touched.
    across = (3 * b - 1) * item
    A = as_strided(band.reshape(-1)[b:], (n, n), (item, across))
    sides = np.zeros((2 - hermitian, len(range(first + 1, n, b)) * sweeps, b + 1), dtype)
    larfg, larf = routine(generator, dtype, "ixxix"), routine("larf", dtype, "ciixixxix")
    scratch = np.empty(2 * b + 1, dtype)
    # This loop runs n² / 2b times in all, so it works on bare addresses.
    corner, left, right = A.ctypes.data, sides[0].ctypes.data, sides[-1].ctypes.data
    tau, work, lead = scratch.ctypes.data, scratch[1:].ctypes.data, integer(3 * b - 1)
    ints = [integer(k) for k in range(2 * b + 1)]
    one = ints[1]

    def clear(x: Array, v: Array, address: int) -> None:
        v[: len(x)] = x
        larfg(ints[len(x)], address, address + item, one, address + b * item)
        x.fill(0)
        x[0], v[0] = v[0], 1

    for j in range(sweeps):
        c = first + j
        for k, s in enumerate(range(c + 1, n, b)):
            end, row = min(s + b, n), k * sweeps + j
            u, v = left + row * (b + 1) * item, right + row * (b + 1) * item
            if hermitian:
                # The block has moved on by one since the last sweep, which kept the rest whole.
                np.conjugate(A[end - 1, s : end - 1], out=A[s : end - 1, end - 1])
            clear(A[s:end, c], sides[0, row], u)
            scratch[0] = sides[0, row, b].conjugate()
            at = corner + s * item + (c + 1) * across
            larf(b"L", ints[end - s], ints[end - c - 1], u, one, tau, at, lead, work)
            top = s
            if not hermitian:
                x = A[s, s:end]
                clear(np.conjugate(x, out=x), sides[1, row], v)
                top += 1
            at, height = corner + top * item + s * across, min(end + b, n) - top
            larf(b"R", ints[height], ints[end - s], v, one, v + b * item, at, lead, work)
            c = s
    return sides
