"""Speed and memory, as ratios to a peer in the same run. Run as `python -m benchmarks.NAME`."""
