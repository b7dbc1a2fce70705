from tests.differential.draws import Draw
from tests.differential.numpy_rows import anything, rows

ROWS = {
    **rows("transpose", lambda d: (anything(d),)),
    **rows("flip", Draw.along),
    **rows("moveaxis rollaxis", lambda d: (d.array(), d.between(-2, 1), d.between(-2, 1))),
}
