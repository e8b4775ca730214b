"""Races Thor against NumPy, PyTorch, JAX, Numba and numexpr. Run ``python -m benchmarks --help``."""
