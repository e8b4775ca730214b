"""Comparing `torch.compile(backend="thor")` with eager PyTorch."""

import copy

import torch
from torch.utils._pytree import tree_leaves

import thor


def compiled(function, **options):
    """From a clean slate, and with no graph break."""
    torch.compiler.reset()
    thor.torch_fallbacks(reset=True)
    return torch.compile(function, backend="thor", **{"fullgraph": True} | options)


def tensors_of(nest):
    return [leaf for leaf in tree_leaves(nest) if isinstance(leaf, torch.Tensor)]


def gradients(results, inputs):
    """For fixed, random gradients of the results."""
    generator = torch.Generator().manual_seed(0)
    results = [x for x in tensors_of(results) if x.requires_grad]
    seeds = [torch.randn(x.shape, generator=generator).to(x) for x in results]
    inputs = [x for x in tensors_of(inputs) if x.requires_grad]
    return torch.autograd.grad(results, inputs, seeds, materialize_grads=True) if results else ()


def assert_like_eager(function, *arguments, ours=None, fallbacks=None, **tolerances):
    """Compares results, their strides, gradients, and what becomes of the arguments."""
    outcomes = []
    for candidate in (ours or compiled(function), function):
        own = copy.deepcopy(arguments)
        results = candidate(*own)
        outcomes.append((results, (own, gradients(results, own))))
    torch.testing.assert_close(outcomes[0][0], outcomes[1][0], check_stride=True, equal_nan=True, **tolerances)
    torch.testing.assert_close(outcomes[0][1], outcomes[1][1], equal_nan=True, **tolerances)
    assert thor.torch_fallbacks(reset=True) == (fallbacks or {})


def assert_within_scale(result, expected, share=1e-4):
    for x, y in zip(tensors_of(result), tensors_of(expected), strict=True):
        torch.testing.assert_close(x, y, rtol=0, atol=share * float(y.detach().abs().max()))
