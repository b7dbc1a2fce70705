"""The releases of Dask and pandas that checked frames and Pig know.

Checks read Dask's plans through classes that it does not keep stable, and follow pandas' rules for
nulls and types. With another release they might pass a wrong result, or fail a right one.
"""

from __future__ import annotations

import importlib
import re

KNOWN = {"dask": ((2026, 11), (2026, 12)), "pandas": ((3, 1), (4, 0))}
"""The first that is known, and the first that is not. The extra ``frames`` has the same bounds."""


def require_known(call: str) -> None:
    for package, (first, beyond) in KNOWN.items():
        found = importlib.import_module(package).__version__
        if not first <= tuple(map(int, re.findall(r"\d+", found)[:2])) < beyond:
            raise ImportError(
                f"{call} knows {package}>={first[0]}.{first[1]},<{beyond[0]}.{beyond[1]}, and this "
                f"is {package} {found}: pip install 'madlinq[frames]', here and on each worker",
                name=package,
            )
