"""Benchmarks. `scripts/bench` runs them, and docs/performance.md holds their figures."""
