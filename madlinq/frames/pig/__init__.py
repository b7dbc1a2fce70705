"""Pig Latin, compiled to Dask DataFrame and run under checks. See docs/pig.md."""
