from tests.differential import judges as j
from tests.differential.draws import ANY, ORDERED
from tests.differential.numpy_rows import rows


def along(dtypes=ANY):
    return lambda d: (*d.along(dtypes), {"keepdims": d.flag()})


ROWS = {
    **rows("sum mean", along(), j.rounded),
    **rows("prod", along(("i1", "i8", "u1"))),
    **rows("min max amin amax argmin argmax ptp", along(ORDERED)),
    **rows("any all", along()),
}
