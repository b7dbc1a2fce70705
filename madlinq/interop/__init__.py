"""Tables and Dask arrays, in and out. It deals in plan expressions, not in ``Matrix``."""
