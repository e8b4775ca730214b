"""`thor.nn` against PyTorch, on seeded random arguments."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import thor
from support.compare import assert_close, assert_same
from support.windows import random_convolution, random_pooling
from thor._testing import interpreted


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("seed", range(40))
def test_convolution(seed, transposed):
    arrays, options = random_convolution(np.random.default_rng(seed), transposed)
    theirs = getattr(functional, f"conv{'_transpose' * transposed}{arrays[0].ndim - 2}d")
    # In float64 PyTorch runs its plain definition, which takes every combination of options.
    expected = theirs(*[torch.from_numpy(x).double() for x in arrays], **options).float().numpy()
    assert_same(thor.nn.conv(*arrays, transposed=transposed, **options).numpy(), expected, signed_zeros=False)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_same_padding():
    x, weight = torch.randint(-9, 10, (2, 3, 8, 9)).float(), torch.randint(-9, 10, (5, 3, 4, 2)).float()
    ours = thor.jit(lambda x, weight: thor.nn.conv(x, weight, padding="same", dilation=(1, 3)))
    assert torch.equal(ours(x, weight), functional.conv2d(x, weight, padding="same", dilation=(1, 3)))


@pytest.mark.parametrize("seed", range(30))
def test_max_pooling(seed):
    x, options = random_pooling(np.random.default_rng(seed), dilated=True)
    x[0, 0], x[1, 1].flat[0] = -np.inf, np.nan
    expected = getattr(functional, f"max_pool{x.ndim - 2}d")(torch.from_numpy(x), return_indices=True, **options)
    for result, answer in zip(thor.eval(thor.nn.max_pool(x, return_indices=True, **options)), expected, strict=True):
        assert_same(result.numpy(), answer.numpy())


@pytest.mark.parametrize("seed", range(30))
def test_average_pooling(seed):
    x, options = random_pooling(np.random.default_rng(seed), dilated=False)
    options["count_include_pad"] = seed % 3 > 0
    if seed % 5 == 0 and x.ndim > 3:
        options["divisor_override"] = 7
    expected = getattr(functional, f"avg_pool{x.ndim - 2}d")(torch.from_numpy(x), **options)
    assert_close(thor.nn.avg_pool(x, **options).numpy(), expected.numpy(), ulps=2)


@pytest.mark.parametrize("heads", [1, 2, 6])
@pytest.mark.parametrize("option", ["scale", "causal", "mask", "bias"])
def test_attention(option, heads):
    torch.manual_seed(0)
    arrays = torch.randn(2, 6, 19, 16), torch.randn(2, heads, 37, 16), torch.randn(2, heads, 37, 24)
    argument = {"scale": 0.7, "causal": True, "mask": torch.rand(2, 1, 19, 37) < 0.7, "bias": torch.randn(6, 1, 37)}[
        option
    ]
    name = {"scale": "scale", "causal": "is_causal"}.get(option, "attn_mask")
    expected = functional.scaled_dot_product_attention(*arrays, **{name: argument}, enable_gqa=True)
    assert_close(thor.jit(thor.nn.attention)(*arrays, **{option: argument}).numpy(), expected.numpy())


ACTIVATIONS = "relu relu6 selu gelu silu mish softsign hardsigmoid hardswish glu"
LAYERS = [
    *(f"F.{name}(x)" for name in ACTIVATIONS.split()),
    *("F.leaky_relu(x, 0.2)", "F.elu(x, 2.0)", "F.gelu(x, approximate='tanh')", "F.softplus(x, beta=0.5)"),
    *("F.hardtanh(x, -2.0, 3.0)", "F.softmax(x, 0)", "F.log_softmax(x, 1)", "F.embedding(labels, x)"),
    *("F.group_norm(x, 2, weight, -weight)", "F.cross_entropy(x, labels)", "F.nll_loss(x, labels, weight)"),
    "F.cross_entropy(x, labels, weight, ignore_index=2, label_smoothing=0.2)",
    "F.cross_entropy(x, labels, ignore_index=2, reduction='none')",
    "F.cross_entropy(x, p, weight, label_smoothing=0.2)",
    *("F.binary_cross_entropy(p, p * p, weight)", "F.binary_cross_entropy_with_logits(x, p, pos_weight=weight)"),
    *("F.mse_loss(x, p)", "F.l1_loss(x, p, reduction='sum')", "F.huber_loss(x, p, delta=2.0)"),
    "F.kl_div(x, p, reduction='batchmean')",
    ("F.log_sigmoid(x)", "F.logsigmoid(x)"),
    ("F.one_hot(labels, 6, dtype='int64')", "F.one_hot(labels, 6)"),
    ("F.layer_norm(x, weight, -weight, 0.1)", "F.layer_norm(x, (6,), weight, -weight, 0.1)"),
    ("F.rms_norm(x, p, axis=(0, 1))", "F.rms_norm(x, (4, 6), p, 1e-6)"),
    ("F.cross_entropy(x.T, labels, axis=0)", "F.cross_entropy(x, labels)"),
]


@pytest.mark.parametrize("case", LAYERS, ids=str)
def test_layers(case):
    rng = np.random.default_rng(0)
    arrays = rng.normal(0, 4, (4, 6)), rng.random((4, 6)), rng.random(6), np.array([2, 0, 3, 2])
    ours, theirs = (
        eval(f"lambda x, p, weight, labels: {text}", {"F": module})
        for text, module in zip((case, case) if isinstance(case, str) else case, (thor.nn, functional), strict=True)
    )
    expected = theirs(*map(torch.from_numpy, arrays)).numpy()
    np.testing.assert_allclose(np.asarray(interpreted(ours)(*arrays)), expected, rtol=1e-10, atol=1e-14, strict=True)
