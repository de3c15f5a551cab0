"""What the benchmarks run as workers, each in a process of its own."""
