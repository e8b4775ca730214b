"""Races Thor against NumPy, PyTorch and JAX. Run ``python -m benchmarks --help``."""
