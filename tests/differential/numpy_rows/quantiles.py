import numpy as np

from tests.differential import judges as j
from tests.differential.draws import ORDERED, TAME
from tests.differential.numpy_rows import rows
from tests.differential.numpy_rows.sorting import shape

METHODS = """inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen
weibull linear median_unbiased normal_unbiased lower higher midpoint nearest""".split()  # noqa: SIM905
# NumPy's differences of huge integers overflow.
KINDS = (*TAME, "deficient", "nan", "nan", "nan")


def along(d, *dtypes):
    """With entries, since NumPy's results for none follow no rule."""
    A = d.array(shape(d, (d.between(5000, 6000),)), *dtypes, kinds=KINDS)
    return A, d.pick(*range(-1, A.value.ndim), None)


def quantile(scale):
    def draw(d):
        A, axis = along(d, ORDERED)
        q = d.pick(0.5, 0.0, 1.0, d.rng.random(), d.rng.random(2), np.linspace(0, 1, 9)) * scale
        keepdims = d.flag() and np.ndim(q) + A.value.ndim < 3
        return A, q, axis, {"method": d.pick("linear", *METHODS), "keepdims": keepdims}

    return draw


def weighted(d):
    A, axis = along(d, ORDERED)
    weights = d.operand(
        d.rng.integers(0, 4, A.value.shape) + (min(A.value.shape) < 30), "weights", False
    )
    return A, d.pick(0.5, 0.0, [0.1, 1]), axis, weights


ROWS = {
    **rows("median nanmedian", lambda d: (*along(d), {"keepdims": d.flag()})),
    **rows("quantile nanquantile", quantile(1), j.last_bits),
    **rows("percentile nanpercentile", quantile(100), j.last_bits),
    **rows(
        "quantile:weights nanquantile:weights",
        weighted,
        call=lambda f, a, q, axis, w: f(a, q, axis, method="inverted_cdf", weights=w),
    ),
}
