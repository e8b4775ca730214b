"""What fuses into a contraction's loads and into its epilogue."""

import numpy as np
import pytest

import thor
from support.compare import assert_same
from support.data import small_integers
from support.expressions import define

SHAPES = {"x": (37, 24), "w": (24, 40), "u": (40, 24), "bias": (40,), "residual": (37, 40)}


@pytest.mark.parametrize(
    ("expression", "kernels"),
    [
        ("np.maximum(x @ w + bias, 0) + residual", 1),
        ("(x @ w).astype('float16').T", 1),
        ("(x @ w).reshape(37, 5, 8).transpose(1, 0, 2) * 2", 1),
        ("(2 * x) @ (w.astype('int8').astype('float32') * bias)", 1),
        ("x[::-1, 2:] @ u.T[2:, ::2]", 1),
        ("np.concatenate([x, residual], axis=1) @ np.concatenate([w, u.T, w[:16]])", 1),
        ("x + np.maximum(x @ w + bias, 0) @ u", 2),
        ("(x @ w) * (x @ u.T)", 2),
        ("(x @ w).max(axis=1)", 2),
        ("(x - x.max(axis=1, keepdims=True)) @ w", 2),
        ("np.maximum(x[0] @ w + bias, 0)", 1),
    ],
)
def test_kernel_count_and_value(device, expression, kernels, rng):
    arrays = [small_integers(rng, shape, "float32") for shape in SHAPES.values()]
    plain = define([expression], SHAPES, np)
    function = thor.jit(plain, device=device)
    assert_same(function(*arrays)[0], plain(*arrays)[0], signed_zeros=False)
    for target in ("cpu", "sm_89"):
        assert len(function.plan(*arrays, target=target).kernels) <= kernels


def test_a_broadcast_operand_is_not_copied():
    plan = thor.jit(np.matmul).plan(thor.spec((64, 1, 32, 32), "float32"), thor.spec((64, 32, 32), "float32"))
    assert [kernel.kind for kernel in plan.kernels] == ["contract"]
    assert plan.peak_bytes < 64 * 64 * 32 * 32 * 4 / 8


def test_a_convolution_takes_its_bias_and_activation_and_copies_no_windows():
    function = thor.jit(lambda x, weight, bias: np.maximum(thor.nn.conv(x, weight, bias, padding=1), 0) + x)
    plan = function.plan(*[thor.spec(shape, "float32") for shape in [(8, 64, 56, 56), (64, 64, 3, 3), (64,)]])
    assert [kernel.kind for kernel in plan.kernels] == ["contract"]
    assert plan.peak_bytes < 2 * 8 * 64 * 56 * 56 * 4
