import numpy as np
import pytest

from madlinq.ops.dense import thin


@pytest.mark.parametrize("unpacked", [False, True])
@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
@pytest.mark.parametrize(("alpha", "beta"), [(1, 0), (-1, 1), (2, 0.5)])
@pytest.mark.parametrize(("m", "k", "n"), [(21, 5, 3), (261, 250, 64), (13, 2000, 64)])
def test_each_way_gives_the_product(monkeypatch, unpacked, dtype, alpha, beta, m, k, n):
    monkeypatch.setattr(thin, "_multiplies_unpacked", lambda: unpacked)
    rng = np.random.default_rng(0)
    a, b, c = (rng.integers(-9, 9, shape).astype(dtype) for shape in ((m, k), (k, n), (m, n)))
    expected = alpha * a @ b + beta * c
    for order in "CF":
        found = c.copy() if beta else np.full_like(c, np.nan)
        thin.gemm(alpha, np.asarray(a, order=order), np.asarray(b, order=order), beta, found)
        assert np.array_equal(found, expected)
