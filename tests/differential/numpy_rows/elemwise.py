from tests.differential.numpy_rows import anything, rows

ROWS = rows("real imag", lambda d: (anything(d),))
