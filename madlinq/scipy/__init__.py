"""Parts of SciPy for lazy matrices, with SciPy's signatures, defaults and return values."""
