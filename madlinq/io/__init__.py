"""Matrices in files. It deals in plan expressions, not in ``Matrix``.

``formats`` has a module for each format that ``read`` and ``write`` take. Their ``tables``, in
``text`` or ``parquet``, come in ``pieces``. Lists of ``entries`` go on to become ``triples``, which
the nodes ``shuffle`` into tiles. Writers get their matrix in parts, from ``streaming``.

All bytes come from ``sources`` and go to ``targets``, which are local ``files`` or ``remote``
objects. The nodes read dense ``arrays`` where they lie; ``groups`` finds them in HDF5 and Zarr.
"""

from madlinq import lazy

__getattr__, __dir__, __all__ = lazy.attach_stub(__name__, __file__)
