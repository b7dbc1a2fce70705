"""Pig Latin, compiled to Dask DataFrame and run under checks. See docs/guide/pig.md."""
