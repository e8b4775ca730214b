"""`thor.nn` at extremes and on bad input. tests/frameworks compares its values with PyTorch's."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import thor
from thor import nn
from thor._testing import interpreted

X = np.arange(12, dtype=np.float32).reshape(3, 4)
LABELS = np.array([0, 3, 1])
EXTREMES = np.array([-1e30, -1e4, -100, 0, 100, 1e4, 1e30], np.float32)
ACTIVATIONS = (
    "relu relu6 leaky_relu elu selu gelu silu softplus log_sigmoid mish softsign hardtanh hardsigmoid hardswish"
)


@pytest.mark.parametrize(
    "function",
    [
        *(getattr(nn, name) for name in f"{ACTIVATIONS} softmax log_softmax logsumexp".split()),
        lambda x: nn.gelu(x, approximate="tanh"),
        lambda x: nn.cross_entropy(x, 0),
        lambda x: nn.binary_cross_entropy_with_logits(x, 0.3),
        lambda x: nn.binary_cross_entropy(thor.sigmoid(x), 0.3),
        lambda x: nn.huber_loss(x, 0),
        lambda x: nn.layer_norm(x * 0 + 3) + nn.rms_norm(x * 0),
    ],
)
def test_values_and_gradients_stay_finite(function):
    value, gradient = interpreted(thor.value_and_grad(lambda x: (function(x) / 8).sum()))(EXTREMES)
    assert np.isfinite([value, *gradient]).all()
    assert (value.dtype, gradient.dtype) == (np.float32, np.float32)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp"])
@pytest.mark.parametrize("axis", [1, (0, 1), None])
def test_softmax_family_matches_scipy(name, axis):
    x = np.array([[1000, 1001, -np.inf], [-np.inf, -np.inf, -np.inf], [-1000, -1000, -1002]])
    assert_allclose(interpreted(getattr(nn, name))(x, axis), getattr(scipy.special, name)(x, axis), strict=True)


def test_infinite_and_empty_rows():
    assert interpreted(nn.logsumexp)(np.array([1, np.inf])) == np.inf
    assert interpreted(nn.logsumexp)(X[:, :0], 1).tolist() == [-np.inf] * 3
    assert interpreted(nn.softmax)(X[:, :0]).shape == (3, 0)


@pytest.mark.parametrize("target", [0, np.array([1.0, 0, 0])])
def test_masked_classes_cost_nothing(target):
    value, gradient = interpreted(thor.value_and_grad(nn.cross_entropy))(np.array([0, -np.inf, 0]), target)
    assert_allclose([value, *gradient], [np.log(2), -0.5, 0, 0.5])


@pytest.mark.parametrize("function", [nn.softmax, nn.layer_norm, nn.rms_norm, nn.gelu, nn.rotary_embedding])
def test_halves_round_once(function):
    x = (X * 100).astype(np.float16)
    assert_array_equal(interpreted(function)(x), interpreted(function)(X * 100).astype(np.float16), strict=True)


@pytest.mark.parametrize("interleaved", [False, True])
def test_rotary_embedding_turns_pairs_even_far_away(interleaved):
    positions = np.array([0, 7, 10**6])
    first, second = (np.s_[:, ::2], np.s_[:, 1::2]) if interleaved else (np.s_[:, :2], np.s_[:, 2:])
    turned = interpreted(nn.rotary_embedding)(X, positions, base=500.0, interleaved=interleaved)
    expected = (X[first] + 1j * X[second]) * np.exp(1j * positions[:, None] * 500 ** -np.array([0, 0.5]))
    assert_allclose(turned[first] + 1j * turned[second], expected, rtol=1e-6)


def test_dropout_keeps_the_mean_and_its_gradient_is_its_mask():
    x, keys = np.ones(4000, np.float32), thor.random.split(thor.random.key(0))

    def dropped(key, p, training=True):
        return interpreted(nn.dropout)(x, key, p, training)

    first = dropped(keys[0], 0.75)
    assert (set(first), first.dtype) == ({0, 4}, np.float32)
    assert abs(first.mean() - 1) < 0.1
    assert_array_equal(interpreted(thor.grad(lambda x, key: nn.dropout(x, key, 0.75).sum()))(x, keys[0]), first)
    assert not np.array_equal(dropped(keys[1], 0.75), first)
    assert_array_equal([dropped(keys[0], 0.0), dropped(None, 0.75, False), dropped(keys[0], 1.0)], [x, x, 0 * x])


def test_the_padding_row_gets_no_gradient():
    gradient = interpreted(thor.grad(lambda table: nn.embedding(np.array([0, 2, 0, -1]), table, 2).sum()))(X)
    assert gradient[:, 0].tolist() == [2, 0, 0]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.softmax(X, 2), np.exceptions.AxisError, "softmax"),
        (lambda: nn.softmax(X * 1j), TypeError, "real numbers"),
        (lambda: nn.layer_norm(X, X[:, 0]), ValueError, r"must be \(4,\)"),
        (lambda: nn.group_norm(X, 3), ValueError, "3 equal groups"),
        (lambda: nn.gelu(X, "fast"), ValueError, "approximate"),
        (lambda: nn.dropout(X, thor.random.key(0), 1.5), ValueError, "from 0 to 1"),
        (lambda: nn.glu(X, 0), ValueError, "halve"),
        (lambda: nn.cross_entropy(X, LABELS[:2]), ValueError, "does not fit"),
        (lambda: nn.cross_entropy(X, LABELS * 1.0), ValueError, "Labels are integers"),
        (lambda: nn.cross_entropy(X, LABELS, reduction="all"), ValueError, "reduction"),
        (lambda: interpreted(nn.cross_entropy)(X, LABELS + 1), IndexError, "out of"),
        (lambda: interpreted(nn.cross_entropy)(X, LABELS - 1), IndexError, "out of"),
        (lambda: nn.mse_loss(X[:, :1], X[:, 0]), ValueError, "Reshape"),
        (lambda: nn.embedding(X, LABELS), TypeError, "indices and then a table"),
        (lambda: nn.rotary_embedding(X[:, :3]), ValueError, "even width"),
    ],
)
def test_misuse_is_explained(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_importing_thor_loads_neither_layers_nor_transformations():
    script = "import sys, thor; assert not {'thor.nn', 'thor._transforms'} & set(sys.modules); thor.nn.relu, thor.grad"
    subprocess.run([sys.executable, "-c", script], check=True)
