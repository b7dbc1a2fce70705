"""Taking a probe through one block."""

import numpy as np
import pytest

from madlinq.ops.checking import probes
from tests.accuracy import gaussian


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("part", ["all", "lower", "upper", "unit lower", "unit upper", "hermitian"])
def test_pooled_bounds_have_the_norm_of_the_part_that_is_read(part, dtype, order):
    for n, scale in ((1, 1), (150, 1), (150, 1e30), (150, 1e-30)):
        m = gaussian(np.random.default_rng(n), (n, n), dtype) * scale
        np.fill_diagonal(m, m.diagonal().real)
        k = part.startswith("unit")
        read = np.tri(n, k=n if part == "all" else -k, dtype=bool)
        read = read.T if part.endswith("upper") else read
        meant = np.where(read, m, 0).astype(complex) + k * np.eye(n)
        meant += np.tril(meant, -1).conj().T if part == "hermitian" else 0
        x = probes.vector(n, m.dtype, (0,))
        given = np.asarray(np.where(read, m, np.nan), dtype, order=order)
        with np.errstate(all="ignore"):
            y, bound = probes.apply(given, np.stack([x, x], 1), part, "first", pooled=True).T
        norm = np.linalg.norm(meant)
        np.testing.assert_allclose(y, meant @ x, rtol=0, atol=1e-5 * norm)
        assert (
            0.999 <= np.linalg.norm(bound.astype(complex)) / (2 * norm) < (1.5 if scale == 1 else n)
        )
