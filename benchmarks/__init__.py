"""Speed and memory benchmarks: `python -m benchmarks --help`.

Each module directly in this package is one benchmark, found by its file name. Its docstring's first
line describes it, and its `run(options)` prints a Markdown report and returns whether every
contestant that ran gave a right answer. Shared code lives in the subpackages.
"""
