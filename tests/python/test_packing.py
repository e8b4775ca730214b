"""Constant weights, packed once for the CPU's matrix kernel."""

import ml_dtypes
import numpy as np
import pytest

import thor
from support.compare import assert_close
from thor._array.tensor import Tensor
from thor._graph.hoisting import hoist
from thor._graph.packing import pack_weights
from thor._testing import interpreted


def frozen(function, weight):
    """`function(x, weight)` as a jitted function of `x`, which reads the weight from a packed copy."""
    constant = thor.asarray(weight)._read()

    def apply(x):
        result, inputs = function(x, Tensor(constant)), {constant}
        packed = pack_weights([result._read()], inputs)
        (root,) = hoist(packed, inputs, lambda node: thor.asarray(Tensor(node).numpy().copy())._read())
        return Tensor(root, (0, 2, 3, 1) if result.ndim == 4 else None)

    return thor.jit(apply)


@pytest.mark.parametrize(
    ("rows", "depth", "columns", "dtype"),
    [(37, 800, 320, np.float32), (7, 130, 203, np.float32), (150, 90, 64, np.float32), (20, 200, 100, np.float64)],
)
def test_a_packed_matrix_is_read_where_it_lies(rows, depth, columns, dtype, rng):
    x, weight = rng.standard_normal((rows, depth), dtype), rng.standard_normal((columns, depth), dtype)
    linear = frozen(lambda x, w: np.maximum(x @ w.T, 0), weight)
    assert_close(linear(x), np.maximum(x.astype(np.float64) @ weight.T, 0))
    plan = linear.plan(x)
    assert len(plan.kernels) == 1
    assert "packing nothing" in str(plan)


def test_a_packed_matrix_of_halves_keeps_its_values(rng):
    x, weight = (rng.standard_normal(shape).astype(ml_dtypes.bfloat16) for shape in [(9, 70), (70, 128)])
    assert_close(frozen(np.matmul, weight)(x), x.astype(np.float64) @ weight.astype(np.float64), ulps=1)


@pytest.mark.parametrize(("window", "stride", "channels_last"), [(3, 1, True), (1, 2, True), (3, 2, False)])
def test_a_packed_convolution_puts_channels_last(window, stride, channels_last, rng):
    def convolve(x, weight):
        return thor.nn.conv(x, weight, stride=stride, padding=window // 2)

    x = rng.standard_normal((2, 9, 11, 40), np.float32).transpose(0, 3, 1, 2)
    x, weight = x if channels_last else x.copy(), rng.standard_normal((128, 40, window, window), np.float32)
    packed = frozen(convolve, weight)
    assert_close(packed(x), interpreted(convolve)(x.astype(np.float64), weight.astype(np.float64)))
    assert len(packed.plan(x).kernels) == 1
