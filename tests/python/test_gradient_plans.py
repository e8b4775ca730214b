"""Gradients take no more passes over their data than they need, and the schedules that they lean on are right."""

import numpy as np
import pytest

import thor
from support.compare import assert_close, assert_same, assert_within, pairwise_bound


def plan_of(function, *shapes, target="cpu"):
    """For the gradient of all the arguments, given a cotangent."""
    arguments = [thor.spec(shape, "float32") for shape in shapes]
    gradient = thor.grad(lambda *arrays: (function(*arrays[:-1]) * arrays[-1]).sum(), argnums=range(len(shapes) - 1))
    return gradient.plan(*arguments, target=target)


def passes(plan, shape):
    return round(sum(kernel.bytes_moved for kernel in plan.kernels) / (4 * np.prod(shape)))


def normalised(x, axes):
    centred = x - x.mean(axes, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(axes, keepdims=True) + 1e-5)


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
def test_norms_read_their_data_as_few_times_as_they_can(target):
    rows, images = (4096, 1024), (32, 64, 56, 56)
    layer = plan_of(lambda x, w, b: normalised(x, -1) * w + b, rows, rows[1:], rows[1:], rows, target=target)
    assert passes(layer, rows) == 5  # Both arrays for the rows' kernel and for the columns', and the result.
    channels = (64, 1, 1)
    batch = plan_of(lambda x, w, b: normalised(x, (0, 2, 3)) * w + b, images, channels, channels, images, target=target)
    assert passes(batch, images) <= 6  # The mean, all the other sums at once, and the result.


def test_a_layer_stores_only_its_sums_and_activations():
    def network(x, w1, b1, w2):
        hidden = x @ w1 + b1
        return (hidden * (1 + np.tanh(hidden))) @ w2

    plan = plan_of(network, (2048, 256), (256, 1024), (1024,), (1024, 256), (2048, 256))
    assert [kernel.kind for kernel in plan.kernels] == ["contract"] * 5 + ["reduce"] * 2
    assert plan.peak_bytes <= 2.1 * 4 * 2048 * 1024


def test_two_addends_get_their_gradients_from_one_kernel():
    assert len(plan_of(lambda x, y: normalised(x + y, -1), *[(512, 256)] * 3).kernels) == 1


def test_a_force_between_pairs_stores_nothing_for_each_pair():
    def force(position):
        offset = position - position[:, None]
        square = (offset * offset).sum(-1, keepdims=True) + 0.01
        return (offset * (1 / (square * np.sqrt(square)))).sum(1)

    assert plan_of(force, (2048, 3), (2048, 3)).peak_bytes < 2048 * 64


def test_factored_sums_give_the_gradient_of_a_norm(rng):
    x, cotangent = rng.standard_normal((2, 50, 7))
    found = thor.grad(lambda x: (normalised(x, 0) * cotangent).sum())(x)
    y, deviation = normalised(x, 0), np.sqrt(x.var(0) + 1e-5)
    assert_close(found, (cotangent - cotangent.mean(0) - y * (cotangent * y).mean(0)) / deviation)


def test_a_scan_that_is_read_from_its_end_stays_in_its_reader(device, rng):
    x = rng.integers(-9, 9, (40, 203)).astype(np.float32)
    function = thor.jit(lambda x: np.cumsum(x[:, ::-1], axis=1)[:, ::-1] * 2 + x, device=device)
    assert_same(function(x), np.cumsum(x[:, ::-1], axis=1)[:, ::-1] * 2 + x)
    assert len(function.plan(x).kernels) == 1


@pytest.mark.parametrize("shape", [(1001, 1003), (77, 9001), (40, 301, 50)])
def test_wide_columns_are_reduced_a_row_at_a_time(shape, rng):
    x = rng.standard_normal(shape, np.float32)
    scale = rng.standard_normal(shape[-1], np.float32)
    scaled, total, highest = thor.jit(lambda x: (x * scale, (x * scale).sum(0), x.max(0)))(x)
    assert_same(scaled, x * scale)
    assert_within(total, scaled.astype(np.float64).sum(0), pairwise_bound(scaled, 0))
    assert_same(highest, x.max(0))
