"""The installed version. Finding it takes tens of milliseconds, so it has a module of its own."""

from importlib.metadata import version

__version__ = version("madlinq")
