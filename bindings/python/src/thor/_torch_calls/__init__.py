"""Jitted functions within PyTorch: under its autograd, and in a model that it compiles. These import torch."""
