"""What the benchmarks share: the engine and Kannel as processes, the load, and the judging of figures."""
