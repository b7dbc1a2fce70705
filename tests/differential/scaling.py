"""Shrinking the sizes at which default tilings and methods change, so small cases cross them."""

import importlib
import pkgutil
import sys
from contextlib import ExitStack, contextmanager
from functools import cache
from unittest.mock import patch

import madlinq

SHRINK = 32
"""A side is this many times shorter than it stands for, so bytes go by the square."""

DIVISORS = {
    **dict.fromkeys(("LARGEST_EDGE", "SMALLEST_EDGE", "UNDIVIDED_EDGE", "ALIGNMENT"), SHRINK),
    **dict.fromkeys(("ONE_THREAD_EDGE", "SMALLEST_ORDER"), SHRINK),
    "LEAST_SPARSITY": 20,
    "THIN_SIDE": SHRINK,
    "LONG_BLOCK_BYTES": SHRINK**2,
    "SLENDER": 8,
    **dict.fromkeys(("WINDOW_ENTRIES", "SHARED_BYTES", "FOLLOWED_BYTES"), SHRINK**2 // 2),
    **dict.fromkeys(("ROOMY_BYTES", "SMALL_BYTES", "TILE_BYTES", "BAND_BYTES"), SHRINK**2),
    **dict.fromkeys(("PANEL_BYTES", "TRIVIAL_BYTES", "MOST_ENTRIES", "FEWEST_TERMS"), SHRINK**2),
    **dict.fromkeys(("MOST_GATHERED", "MOST_LISTED"), 16 * SHRINK**2),
    # A sparse matrix's entries go by less than the square of its side.
    "FEWEST_ENTRIES": 8 * SHRINK,
    **dict.fromkeys(("BAND", "PANEL", "NARROWEST"), 8),
}


@cache
def thresholds():
    """Each (module, name) that holds one of them, also where it was imported by name."""
    for package in ("graph", "io", "learn", "linalg", "numpy", "plan"):
        path = importlib.import_module(f"madlinq.{package}").__path__
        for found in pkgutil.iter_modules(path):
            importlib.import_module(f"madlinq.{package}.{found.name}")
    modules = [each for name, each in sys.modules.items() if name.startswith(madlinq.__name__)]
    return [(each, name) for each in modules for name in vars(each) if name.lstrip("_") in DIVISORS]


@contextmanager
def scaled_down():
    with ExitStack() as stack:
        for module, name in thresholds():
            smaller = getattr(module, name) // DIVISORS[name.lstrip("_")]
            stack.enter_context(patch.object(module, name, smaller))
        yield
