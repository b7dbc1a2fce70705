"""Speed and memory benchmarks: `python -m benchmarks --help`.

Each module here declares a `Benchmark`, and `suite` lists them. Shared code is in the subpackages.
"""
