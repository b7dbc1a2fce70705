import numpy as np
from scipy import special

from madlinq.scipy import special as ours
from tests.differential.draws import TAME
from tests.differential.routines import Row


def logits(d):
    return d.array((d.side() + 1, d.side() + 1), ("f8", "i8"), TAME), d.pick(None, 0, 1)


def close(case):
    np.testing.assert_allclose(case.got[0], case.expected[0], 1e-11, 1e-11)


ROWS = {
    f"scipy.special.{name}": Row(logits, getattr(ours, name), getattr(special, name), close)
    for name in ours.__all__
}
