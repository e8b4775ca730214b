"""Tensors: NumPy's views, strides and mutation, modelled over the pure graph."""
