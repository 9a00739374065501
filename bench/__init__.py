"""Benchmarks. Each is a module to run from the repository's root, such as `python -m bench.loop`."""
