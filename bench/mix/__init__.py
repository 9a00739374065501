"""A real mix of customers, channels and mishaps. Run `python -m bench.mix`."""
