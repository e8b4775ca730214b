"""The table of ATen operations, against eager PyTorch."""

import functools
import math
import re
from unittest.mock import patch

import pytest
import torch
from aten_cases import FIXED, GRADIENTS, VALUES, operands
from compiling import compiled, gradients, tensors_of
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

import thor
from thor._torch.aten import TABLE
from thor._torch.aten.decompositions import decompositions
from thor._torch.options import Options
from thor._torch.partition import partition
from thor._torch.translation import Operation

aten = torch.ops.aten
NAMES = {
    "torch": torch,
    "F": functional,
    "aten": aten,
    "prims": torch.ops.prims,
    "math": math,
    "F_": lambda name, *arguments: getattr(torch, f"_foreach_{name}")(*arguments),
}
#: Each check runs once, however many tests ask for it, and gives the operations that Thor translated in it.
CHECKS = {}


def check(function):
    @functools.cache
    def run():
        thor.torch_fallbacks(reset=True)
        with patch.object(Operation, "translate", autospec=True, side_effect=Operation.translate) as translate:
            function()
        assert thor.torch_fallbacks() == {}
        return {call.args[0].node.target for call in translate.call_args_list}

    CHECKS[function.__name__] = run


def compare_group(text, differentiates):
    expressions = [expression.strip() for expression in re.split("[;\n]", text) if expression.strip()]
    used = [name for name in operands() if re.search(rf"\b{name}\b", text)]
    function = eval(f"lambda {', '.join(used)}: [{', '.join(expressions)}]", dict(NAMES))
    outcomes = []
    for candidate in (compiled(function), function):
        inputs = {name: x for name, x in operands().items() if name in used}
        for name, x in inputs.items():
            x.requires_grad_(differentiates and x.is_floating_point() and name not in FIXED)
        results = candidate(**inputs)
        found = zip((name for name, x in inputs.items() if x.requires_grad), gradients(results, inputs), strict=False)
        outcomes.append(dict(zip(expressions, results, strict=True)) | inputs | {f"d{name}": x for name, x in found})
    faults = []
    for name, expected in outcomes[1].items():
        tolerances = {} if tensors_of(expected)[0].dtype is not torch.float32 else {"rtol": 1e-4, "atol": 2e-5}
        try:
            torch.testing.assert_close(outcomes[0][name], expected, equal_nan=True, **tolerances)
        except AssertionError as error:
            faults.append(f"{name}: {error}")
    assert not faults, "\n".join(faults)


for group, text in (VALUES | GRADIENTS).items():
    comparison = functools.partial(compare_group, text, group in GRADIENTS)
    comparison.__name__ = group
    check(comparison)


@check
def primitive_views():
    """Decompositions may leave these, but AOTAutograd refuses them in a user's code."""

    def views(x):
        prims = torch.ops.prims
        reshaped = [prims.view_of(x), prims.squeeze(x, [0]), prims.split_dim(x, 1, 2), prims.collapse_view(x, 1, 2)]
        moved = [prims.transpose(x, [2, 0, 1]), prims.broadcast_in_dim(x, [2, 4, 5, 3], [0, 1, 3])]
        return [view + 1 for view in reshaped + moved]

    x = torch.randn(1, 4, 3)
    torch.testing.assert_close(partition(make_fx(views, tracing_mode="fake")(x), (), Options())([x]), views(x))


@check
def attention_kernels_of_cuda():
    """Thor runs these on any device, so PyTorch's plain formula on the CPU can be the oracle."""

    def kernels(query, key, value, bias):
        return [
            aten._scaled_dot_product_flash_attention(query, key, value, 0.0, True)[0],
            aten._scaled_dot_product_flash_attention(query[:, :, :6], key, value, 0.0, True)[0],
            aten._scaled_dot_product_flash_attention(query, key[:, :, :6], value[:, :, :6], 0.0, True)[0],
            aten._scaled_dot_product_efficient_attention(query, key, value, bias, True, scale=0.5)[0],
            aten._scaled_dot_product_cudnn_attention(query, key, value, bias.detach(), True)[0],
        ]

    def formulas(query, key, value, bias):
        attend = functools.partial(functional.scaled_dot_product_attention, query, key, value)
        # With unequal lengths, flash attention's triangle ends at the last query and the last key.
        uneven = [
            functional.scaled_dot_product_attention(
                query[:, :, :n], key[:, :, :m], value[:, :, :m], torch.ones(n, m, dtype=torch.bool).tril(m - n)
            )
            for n, m in ((6, 16), (16, 6))
        ]
        return [attend(is_causal=True), *uneven, attend(bias, scale=0.5), attend(bias.detach())]

    torch.manual_seed(0)
    inputs = [torch.randn(2, 2, 16, width, requires_grad=True) for width in (8, 8, 8, 16)]
    ours, theirs = compiled(kernels)(*inputs), formulas(*inputs)
    torch.testing.assert_close((ours, gradients(ours, inputs)), (theirs, gradients(theirs, inputs)))


@check
def random_numbers():
    count = 20_000

    def draw(x):
        uniform = [torch.rand(count), torch.rand_like(x), x.double().uniform_(0, 1)]
        normal = [torch.randn(count), torch.randn_like(x), x.clone().normal_(), torch.normal(0.0, 1.0, (count,))]
        normal += [torch.normal(x, 2.0) / 2 - 0.125, torch.normal(0.0, x) * 4, torch.normal(x, x) * 4 - 1]
        coins = [torch.bernoulli(x), x.clone().bernoulli_(0.25), x.clone().bernoulli_(x)]
        dice = [torch.randint(6, (count,)), torch.randint(1, 7, (count,)) - 1]
        dice += [torch.randint_like(x, 6), torch.randint_like(x, -2, 4) + 2]
        others = [x.clone().exponential_(2)], [torch.randperm(count)], [functional.dropout(x, 0.2)]
        return uniform, normal, coins, dice, *others

    torch.manual_seed(0)
    groups = compiled(draw)(torch.full((count,), 0.25))
    moments = [(0.5, 1 / 12), (0, 1), (0.25, 3 / 16), (2.5, 35 / 12), (0.5, 0.25), (count / 2, count**2 / 12)]
    for samples, (mean, variance) in zip(groups, [*moments, (0.25, 1 / 64)], strict=True):
        for sample in samples:
            assert sample.double().mean() == pytest.approx(mean, abs=4 * math.sqrt(variance / count))
            assert sample.double().var() == pytest.approx(variance, rel=0.08)
    correlations = torch.stack([x.double() for x in tensors_of(groups)]).corrcoef().fill_diagonal_(0)
    assert correlations.abs().max() < 5 / math.sqrt(count)
    assert torch.equal(groups[5][0].sort().values, torch.arange(count))


@check
def dropout_uses_one_mask_both_ways_and_follows_the_seed():
    x, drop = torch.ones(1000, requires_grad=True), compiled(lambda x: functional.dropout(x, 0.5))
    torch.manual_seed(1)
    first, second = drop(x), drop(x)
    torch.manual_seed(1)
    assert torch.equal(drop(x), first) and not torch.equal(first, second)
    assert torch.equal(torch.autograd.grad(first.sum(), x)[0], first)


@pytest.mark.parametrize("name", CHECKS)
def test_agrees_with_eager(name):
    CHECKS[name]()


def test_every_entry_is_checked():
    checked = set().union(*(run() for run in CHECKS.values()))
    assert sorted(map(str, TABLE.keys() - checked)) == []


def test_the_core_set_is_covered():
    names = (name.removeprefix("aten::") for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::"))
    every = (getattr(getattr(aten, base), own or "default") for base, _, own in (x.partition(".") for x in names))
    core = [operation for operation in every if torch.Tag.core in operation.tags]
    missing = [x for x in core if x not in TABLE and x not in decompositions() and not x._can_decompose()]
    assert len(core) > 150
    assert sorted(map(str, missing)) == [
        "aten._fft_c2r.default",  # Complex numbers.
        "aten._fft_r2c.default",
        "aten._local_scalar_dense.default",  # It gives Python a number.
        "aten.atan2.out",  # Tracing replaces this by the plain form.
        "aten.nonzero.default",  # The result's size depends on the data.
        "aten.resize_.default",
    ]
