"""A small provider built from real parts in network namespaces, for the demo, tests and benchmarks."""
