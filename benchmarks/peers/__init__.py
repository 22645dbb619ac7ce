"""PyTorch implementations that the speed benchmarks compare against."""
