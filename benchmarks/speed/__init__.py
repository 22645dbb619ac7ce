"""Time and memory benchmarks. `python -m benchmarks.speed` runs the main ones in turn."""
