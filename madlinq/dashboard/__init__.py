"""Showing what a cluster does and what a plan would do: live pages, saved reports, notebooks.

Only ``routes`` and ``listener`` import aiohttp, and nothing here is loaded until it is asked for.
"""
