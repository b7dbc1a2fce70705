"""HogPen: Dask programs and Pig scripts whose relational operators are checked.

Names load on first use, since Dask is an optional extra and slow to import.
"""

from madlinq import lazy
from madlinq.extras import needed_by
from madlinq.frames.releases import require_known

_load, __dir__, __all__ = lazy.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    with needed_by(f"frames.{name}"):
        if name in __all__:
            require_known(f"frames.{name}")
        return _load(name)
