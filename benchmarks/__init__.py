"""evalweb beside Inspect and Harbor, on the same work: `make bench`. The method is in docs/benchmarks.md."""
