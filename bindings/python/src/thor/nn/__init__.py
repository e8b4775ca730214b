"""Neural-network functions, with PyTorch's layouts and options. They fuse like any other expression."""

from thor.nn._attention import attention
from thor.nn._convolution import conv
from thor.nn._pooling import avg_pool, max_pool

__all__ = ["attention", "avg_pool", "conv", "max_pool"]
