"""The check of a Gram step, which reuses the sums of earlier steps."""

import numpy as np
import pytest

from madlinq.ops.checking import blas_checks, checksums


@pytest.mark.parametrize("place", [(0, 0), (250, 3), (3, 4), (3, 250), (298, 299)])
def test_a_chain_of_gram_steps_reuses_its_sums_and_notices_any_wrong_entry(place):
    a, c = np.random.default_rng(0).random((300, 20)), np.zeros((300, 300))
    x, given = checksums.weights(300, c.dtype), {"alpha": 1, "beta": 1, "lower": True, "seed": (0,)}
    for _ in range(2):
        made = c + np.tril(a @ a.T)
        wrong = made.copy()
        wrong[place] += 1e-7 if place[0] >= place[1] else 5e-324
        assert blas_checks.SYRK.test([wrong], a, c, **given) is False
        assert checksums.gram_agrees(made, a, c, x, 1, 1)
        c = made
        a[1, 2] += 1
