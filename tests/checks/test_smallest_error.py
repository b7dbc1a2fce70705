"""The manual's table of the smallest errors that a product's step check catches."""

import re
from pathlib import Path

import numpy as np
import pytest

from madlinq.ops.checking.blas_checks import GEMM
from madlinq.ops.checking.checksums import Sums

PAGE = Path(__file__).resolve().parents[2] / "docs" / "concepts" / "checks.md"
DIGITS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")


def stated(edge, dtype):
    row = re.search(rf"^\| {edge} × {edge} \|.*", PAGE.read_text("utf-8"), re.M)[0]
    digit, exponent = re.findall(r"(\d) × 10⁻(\S+)", row)[dtype == "float32"]
    return int(digit) * 10.0 ** -int(exponent.translate(DIGITS))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("edge", [64, 1024])
def test_the_stated_error_is_right_within_a_factor_of_two(edge, dtype):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, edge, edge), dtype)
    product, zeros = a @ b, np.zeros_like(a)
    error = stated(edge, dtype) * np.abs(product).max()

    def passes(place, error):
        made = product.copy()
        made[place] += error
        kept = GEMM.before(a, b, zeros, sums=[Sums()] * 3)
        return GEMM.test([made], a, b, zeros, kept=kept, sums=[Sums()] * 4)

    places = list(map(tuple, rng.integers(edge, size=(20, 2))))
    assert [passes(place, 2 * error) for place in places] == [False] * 20
    assert any(passes(place, error / 2) for place in places)
