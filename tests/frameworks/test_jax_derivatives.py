"""Derivatives at kinks, and the convention for complex numbers, against JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import thor
from thor._testing import interpreted

KINKS = np.array([-3, -1, -0.0, 0, 1, 1, 3, 6, 6], np.float32)
ACTIVATIONS = {name: name for name in ("relu", "relu6", "leaky_relu", "elu", "selu", "softplus")}
ACTIVATIONS |= {
    "hardtanh": "hard_tanh",
    "hardsigmoid": "hard_sigmoid",
    "hardswish": "hard_swish",
    "softsign": "soft_sign",
}
FORMULAS = [
    *("xp.abs(x)", "xp.maximum(x, 1)", "xp.minimum(x, x[::-1])", "xp.clip(x, 0, 3)", "xp.clip(1.0, x, 3)"),
    *("xp.max(x)", "xp.min(xp.abs(x))", "xp.sort(x)", "xp.prod(x[3:])", "xp.cumprod(x)", "xp.sign(x) + xp.floor(x)"),
    *("x ** 2", "xp.abs(x[3:]) ** x[:2:-1]", "xp.sqrt(x[3:])", "x % 3", "xp.logaddexp(x, x[::-1])"),
    *("xp.where(x > 0, xp.sqrt(x), 0)", "xp.where(x > 0, xp.sqrt(xp.where(x > 0, x, 1)), 0)", "xp.abs(x + 1j * x)"),
]


def assert_same_derivatives(ours, theirs, x):
    def derivatives(library, function, x):
        y, pullback = library.vjp(function, x)
        weights = np.arange(1, y.size + 1).reshape(y.shape) * (1 + 2j if y.dtype.kind == "c" else 1)
        return pullback(weights.astype(y.dtype))[0], library.jvp(function, (x,), (x + 2,))[1]

    expected = jax.jit(lambda x: derivatives(jax, theirs, x))(x)
    for actual, wanted in zip(interpreted(lambda x: derivatives(thor, ours, x))(x), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("formula", FORMULAS)
def test_kinks(formula):
    assert_same_derivatives(*(eval(f"lambda x: {formula}", {"xp": xp}) for xp in (np, jnp)), KINKS)


@pytest.mark.parametrize(("ours", "theirs"), ACTIVATIONS.items())
def test_activations(ours, theirs):
    assert_same_derivatives(getattr(thor.nn, ours), getattr(jax.nn, theirs), KINKS)


def test_ties_in_a_pooling_window():
    assert_same_derivatives(
        lambda x: thor.nn.max_pool(x, (2,), 1),
        lambda x: jax.lax.reduce_window(x, -np.inf, jax.lax.max, (2,), (1,), "VALID"),
        KINKS,
    )


@pytest.mark.parametrize("formula", ["xp.exp(x) / x", "xp.abs(x)", "xp.conj(x) * x[::-1]", "x.imag"])
def test_complex_numbers(formula):
    functions = (eval(f"lambda x: {formula}", {"xp": xp}) for xp in (np, jnp))
    assert_same_derivatives(*functions, np.array([1 + 2j, -0.5 + 1j], np.complex64))
