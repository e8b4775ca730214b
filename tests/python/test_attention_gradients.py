"""Attention's gradients are right however it is spelled, and hold no scores."""

import numpy as np
import pytest

import thor
from support.compare import assert_close
from test_attention import NEAR_MISSES, SPELLINGS, formula, operands, softmax
from thor._testing import interpreted

TOKENS = 16384


def gradient(function, count=3):
    """It takes the arguments of `function`, and then a cotangent."""
    return thor.grad(lambda *arrays: (function(*arrays[:-1]) * arrays[-1]).sum(), argnums=range(count))


def check_slopes(run, function, arrays, rng, tolerance=1e-4):
    """Against central differences of NumPy's float64 values, along a random direction for each argument."""
    exact = [x.astype(np.float64) for x in arrays]
    cotangent = rng.standard_normal(function(*exact).shape).astype(arrays[0].dtype)
    for position, found in enumerate(run(gradient(function, len(arrays)))(*arrays, cotangent)):
        step = 1e-5 * rng.standard_normal(found.shape)
        above, below = (function(*exact[:position], exact[position] + d, *exact[position + 1 :]) for d in (step, -step))
        error = ((above - below) / 2 * cotangent).sum() - (found * step).sum()
        assert abs(error) <= tolerance * np.linalg.norm(found * step) + 1e-12, f"argument {position}"


def on(device):
    return lambda function: thor.jit(function, device=device)


def causal(q, k, v):
    return thor.nn.attention(q, k, v, causal=True)


def capped_window(q, k, v):
    distance = np.arange(q.shape[-2])[:, None] - np.arange(k.shape[-2])
    return softmax(np.where(abs(distance) < 60, 5 * np.tanh(q @ k.mT / 20), -np.inf)) @ v


def with_learned_terms(q, k, v, temperature, key_bias):
    mask = np.triu(np.full((q.shape[-2], k.shape[-2]), -np.inf, q.dtype), 3)
    return softmax(q @ k.mT * temperature + key_bias + mask) @ v


def grouped(q, k, v):
    """Two heads of queries for each of keys, with the heads after the tokens."""
    q, k, v = (x.reshape(len(x), -1, 16).swapaxes(0, 1) for x in (q, k, v))
    keep = np.arange(q.shape[-2])[:, None] >= np.arange(k.shape[-2])
    scores = np.where(keep, q.reshape(len(k), 2, -1, 16) @ k[:, None].mT / 4, -np.inf)
    return softmax(scores) @ v[:, None]


def test_every_spelling_is_recognised_and_differentiated(rng):
    arrays = [x[:, :, :4] for x in operands(rng, "float64")]
    for text in SPELLINGS:
        function = formula(text.replace("(48, 16)", "(48, 4)"))
        check_slopes(interpreted, function, arrays, rng, 1e-6)
        plan = gradient(function).plan(*arrays, function(*arrays))
        is_sliced = "3:11" in text or "2:]" in text  # The scores' gradient is then padded, and so stored.
        assert is_sliced or sum(kernel.kind == "attention" for kernel in plan.kernels) == 4, text


def test_a_near_miss_keeps_its_own_derivative(rng):
    arrays = [x[:, :, :4] for x in operands(rng, "float64")]
    for text in NEAR_MISSES:
        try:
            with np.errstate(all="raise"):
                result = formula(text)(*arrays)
        except FloatingPointError:  # A NaN that the formula hides still reaches its gradient.
            continue
        if not isinstance(result, tuple):
            check_slopes(interpreted, formula(text), arrays, rng, 1e-5)


def test_masks_caps_and_ragged_tiles(device, rng):
    check_slopes(on(device), capped_window, operands(rng, queries=150, keys=131, width=24, value_width=9), rng)


def test_learned_scale_and_bias(rng):
    arrays = [*operands(rng, "float64", 70, 90), np.array(0.3), rng.standard_normal(90)]
    check_slopes(on("cpu"), with_learned_terms, arrays, rng, 1e-7)


def test_grouped_heads(rng):
    check_slopes(on("cpu"), grouped, [rng.standard_normal((70, n), np.float32) for n in (64, 32, 32)], rng)


def test_halves_and_a_constant_cotangent(device, rng):
    arrays = operands(rng, "float16", 70, 70)
    function = thor.grad(lambda *arrays: causal(*arrays).astype("float32").sum(), argnums=(0, 1, 2))
    exact = interpreted(function)(*[x.astype(np.float64) for x in arrays])
    for found, expected in zip(thor.jit(function, device=device)(*arrays), exact, strict=True):
        assert_close(found, expected, ulps=4)


def test_a_row_under_a_large_finite_mask_is_still_a_mean(rng):
    keep = rng.random((24, 24)) < 0.5
    keep[3] = False
    check_slopes(on("cpu"), lambda q, k, v: softmax(np.where(keep, q @ k.mT, -1e9)) @ v, operands(rng), rng)


def test_batches_and_higher_orders(rng):
    q, k, v = (x[:, :6, :3] for x in operands(rng, "float64"))

    def derived(attend):
        first = thor.grad(lambda *arrays: (attend(*arrays) ** 2).sum(), argnums=(0, 1, 2))
        return (
            *thor.vmap(first, in_axes=(0, None, None))(q, k[0], v[0]),
            *thor.vmap(first, in_axes=(None, None, 0))(q[0], k[0], v),
            *thor.jvp(first, (q, k, v), (v, q, k))[1],
            *thor.grad(lambda *arrays: sum((g**2).sum() for g in first(*arrays)), argnums=(0, 1, 2))(q, k, v),
        )

    def unrecognised(q, k, v):
        weights = softmax(np.where(np.tri(6, dtype=bool), q @ k.mT / np.sqrt(3), -np.inf))
        return (weights[..., None] * v[..., None, :, :]).sum(-2)

    for found, expected in zip(*(interpreted(lambda f=f: derived(f))() for f in (causal, unrecognised)), strict=True):
        assert_close(found, expected, ulps=256)


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (causal, [(2, TOKENS, 64)] * 3),
        (capped_window, [(2, TOKENS, 64)] * 3),
        (with_learned_terms, [*[(2, TOKENS, 64)] * 3, (), (TOKENS,)]),
        (grouped, [(TOKENS, 64), (TOKENS, 32), (TOKENS, 32)]),
    ],
)
def test_memory_is_linear_in_the_length(function, shapes, target):
    loss = thor.value_and_grad(lambda *arrays: (function(*arrays) ** 2).sum(), argnums=range(len(shapes)))
    plan = loss.plan(*[thor.spec(shape, "float32") for shape in shapes], target=target)
    assert plan.peak_bytes < 2048 * TOKENS
    assert "attention" in {kernel.kind for kernel in plan.kernels}


def test_a_pullback_saves_no_scores():
    plan = thor.jit(lambda *arrays: thor.vjp(causal, *arrays)[1]).plan(*[thor.spec((TOKENS, 64), "float32")] * 3)
    assert sum(kernel.bytes_moved for kernel in plan.kernels) < 4096 * TOKENS
