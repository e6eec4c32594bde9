"""The study of Korošec's paper: `python -m benchmarks.paper benchmarks/paper/subset.toml`."""
