"""Attention is one kernel however it is spelled, and what only resembles it is still right."""

import math

import numpy as np
import pytest
import scipy.special

import thor
from support.compare import assert_close

HEADS, QUERIES, KEYS, WIDTH = 2, 24, 24, 16  # As many queries as keys, so that no shape gives a wrong axis away.


def row_max(x):
    return x.max(axis=-1, keepdims=True)


def row_sum(x):
    return x.sum(axis=-1, keepdims=True)


def softmax(x, axis=-1):
    e = np.exp(x - x.max(axis=axis, keepdims=True))
    return e / e.sum(axis=axis, keepdims=True)


def formula(text):
    """A function of `q`, `k` and `v`, in which `s` is the scores, `e` their exponentials and `keep` a causal mask."""

    def function(q, k, v):
        s = q @ k.mT / 4
        keep = np.arange(s.shape[-2])[:, None] >= np.arange(s.shape[-1])
        helpers = {"np": np, "special": scipy.special, "row_max": row_max, "row_sum": row_sum, "softmax": softmax}
        return eval(f"lambda q, k, v, s, e, keep: ({text})", helpers)(q, k, v, s, np.exp(s - row_max(s)), keep)

    return function


def operands(rng, dtype="float32", queries=QUERIES, keys=KEYS, width=WIDTH, value_width=WIDTH):
    shapes = [(HEADS, queries, width), (HEADS, keys, width), (HEADS, keys, value_width)]
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def kinds(function, *arrays, target="cpu"):
    return [kernel.kind for kernel in thor.jit(function).plan(*arrays, target=target).kernels]


def check_values(device, function, *arrays, reference=None, ulps=16):
    results = thor.jit(function, device=device)(*arrays)
    with np.errstate(all="ignore"):
        exact = (reference or function)(*[x if x.dtype == bool else x.astype(np.float64) for x in arrays])
    for result, answer in zip(*[x if isinstance(x, tuple) else (x,) for x in (results, exact)], strict=True):
        assert_close(result, answer, ulps=ulps)


SPELLINGS = [
    "softmax(s) @ v",
    "np.exp(s) / row_sum(np.exp(s)) @ v",
    "e @ v / row_sum(e)",
    "e * (1 / row_sum(e)) @ v",
    "row_sum(e) ** -1 * (e @ v)",
    "e / e.sum(-1)[..., None] @ v",
    "np.exp(s - s.max(-1)[:, :, None]) / row_sum(e) @ v",
    "np.exp(-row_max(s) + s) / row_sum(e) @ v",
    "(p := np.exp(s - s.max(-1, keepdims=True, initial=-np.inf))) / row_sum(p) @ v",
    "(p := np.exp(s - np.where(np.isfinite(row_max(s)), row_max(s), 0))) / row_sum(p) @ v",
    "(p := np.exp(s - np.maximum(row_max(s), -1e30))) / row_sum(p) @ v",
    "np.exp(s - (row_max(s) + np.log(row_sum(e)))) @ v",
    "np.exp(s - row_max(s) - np.log(row_sum(e))) @ v",
    "np.exp(s - np.log(row_sum(np.exp(s)))) @ v",
    "(p := np.exp((s - row_max(s)) * 0.3)) / row_sum(p) @ v",
    "(p := np.exp((s - row_max(s)) / 3)) @ v / row_sum(p)",
    "(p := np.exp(0.3 * s - row_max(s) * 0.3)) / row_sum(p) @ v",
    "(p := np.exp2(1.5 * (s - row_max(s)))) / row_sum(p) @ v",
    "(p := np.exp(s.min(-1, keepdims=True) - s)) / row_sum(p) @ v",
    "(p := e * keep) / row_sum(p) @ v",
    "(p := e * np.tril(np.ones(keep.shape, e.dtype))) / row_sum(p) @ v",
    "(p := np.where(~keep, 0, e)) @ v / row_sum(p)",
    "(p := np.where(keep, np.exp(s - s.max(-1, keepdims=True, where=keep, initial=-np.inf)), 0)) / row_sum(p) @ v",
    "special.softmax(s, axis=-1) @ v",
    "np.einsum('hqk,hkd->hqd', softmax(np.einsum('hqd,hkd->hqk', q, k) / 4), v)",
    "np.einsum('hkd,khq->qhd', v, softmax(np.einsum('hkd,hqd->khq', k, q) / 4, 0))",
    "np.einsum('hqk,hkd->qhd', e, v) / e.sum(-1).T[..., None]",
    "(v.mT @ softmax(s).mT).mT",
    "softmax(s.mT, -2).mT @ v",
    "softmax(s.reshape(-1, 24)).reshape(s.shape) @ v",
    "softmax(s.reshape(2, 4, 6, 24)) @ v[:, None]",
    "(e @ v).reshape(48, 16) / e.sum(-1).reshape(48, 1)",
    "softmax(s)[:, 3:11] @ v",
    "softmax(s[..., 2:]) @ v[:, 2:]",
    "softmax(s, -2).mT @ v",
    "softmax(s.astype('float64')).astype(v.dtype) @ v",
    "(softmax(q @ k.mT / np.sqrt(16)) @ v).astype(v.dtype)",
    "softmax(s + np.triu(np.full(keep.shape, -np.inf, s.dtype), 1)) @ v",
    "softmax(5 * np.tanh(s / 5) - 0.1 * abs(np.arange(24)[:, None] - np.arange(24)).astype(s.dtype)) @ v",
    "np.maximum(softmax(s) @ v + q, 0)",
]

NEAR_MISSES = [
    "softmax(s, -2) @ v",
    "softmax(s, 0) @ v",
    "softmax(s, (-2, -1)) @ v",
    "softmax(s).mT @ v",
    "e / e.sum(-1)[:, None, :] @ v",
    "e @ v / e.sum(-2)[..., None]",
    "e @ v / row_sum(e)[::-1]",
    "e @ v * row_sum(e)",
    "e / (row_sum(e) + 1) @ v",
    "e / row_sum(e * e) @ v",
    "e / row_max(e) @ v",
    "e / row_sum(e[..., 1:]) @ v",
    "e / row_sum(np.exp(s)) @ v",
    "e / row_sum(np.exp2(s - row_max(s))) @ v",
    "e / row_sum(e) / row_sum(e) @ v",
    "e * keep / row_sum(e) @ v",
    "e * keep / row_sum(e * keep.T) @ v",
    "softmax(s)[..., :12] @ v[:, :12]",
    "softmax(s.reshape(2, 48, 12)).reshape(s.shape) @ v",
    "(p := np.exp(s - s.max(-2, keepdims=True))) / row_sum(p) @ v",
    "(p := np.exp(s - s.max(-1)[:, None, :])) / row_sum(p) @ v",
    "(p := np.exp((s - row_max(s)) * abs(k[:, None, :, 0]))) / row_sum(p) @ v",
    "np.exp(s - 0.5 * np.log(row_sum(np.exp(s)))) @ v",
    "np.exp(s + np.log(row_sum(e)) - row_max(s)) @ v",
    "np.exp(s - np.log2(row_sum(np.exp(s)))) @ v",
    "np.where(keep[:, ::-1] & keep, e / row_sum(np.where(keep[:, ::-1] & keep, e, 0)), 0) @ v",
    "softmax(s[..., ::-1]) @ v",
    "np.exp(s - row_max(s))[:, ::-1] / row_sum(e) @ v",
    "softmax(s) ** 2 @ v",
    "softmax(s) @ v, softmax(s)",
    "e @ v / row_sum(e), e @ v",
    "softmax(s) @ v, s",
    "softmax(s) @ v, row_max(s) + np.log(row_sum(e))",
    "softmax(s) @ v, softmax(s) @ k",
]


@pytest.mark.parametrize("text", SPELLINGS)
def test_a_spelling_is_one_kernel(text, rng):
    arrays = operands(rng)
    assert kinds(formula(text), *arrays) == kinds(formula(text), *arrays, target="sm_89") == ["attention"]
    check_values("cpu", formula(text), *arrays)


@pytest.mark.parametrize("text", NEAR_MISSES)
def test_a_near_miss_is_right(text, rng):
    check_values("cpu", formula(text), *operands(rng))


def random_rearrangement(rng, shape):
    """Transposes and reshapes that end in `shape` again, with a softmax over some axis among them."""
    there, back = [], []
    for _ in range(rng.integers(1, 3)):
        if rng.random() < 0.6:
            order = rng.permutation(3).tolist()
            there.append(f".transpose({order})")
            back.insert(0, f".transpose({np.argsort(order).tolist()})")
            shape = [shape[axis] for axis in order]
        else:
            kept, first = shape[rng.integers(3)], int(rng.choice([1, 2]))
            back.insert(0, f".reshape({shape})")
            shape = rng.permutation([first, math.prod(shape) // first // kept, kept]).tolist()
            there.append(f".reshape({shape})")
    return f"softmax(s{''.join(there)}, {rng.integers(3)}){''.join(back)} @ v"


def test_a_softmax_between_random_views_is_fused_exactly_when_it_runs_over_the_keys(rng):
    arrays = operands(rng, "float64", queries=12, keys=12)
    plain, outcomes = formula("softmax(s) @ v")(*arrays), set()
    for _ in range(150):
        text = random_rearrangement(rng, [HEADS, 12, 12])
        is_attention = np.allclose(formula(text)(*arrays), plain)
        assert ("attention" in kinds(formula(text), *arrays)) == is_attention, text
        if is_attention:
            check_values("cpu", formula(text), *arrays)
        outcomes.add(is_attention)
    assert outcomes == {False, True}


def test_a_near_miss_that_returns_its_scores(device, rng):
    check_values(device, formula("softmax(s) @ v, s, softmax(s, -2) @ v"), *operands(rng))


def test_deliberate_rounding_of_the_weights_is_kept(rng):
    assert "attention" not in kinds(formula("softmax(s).astype('bfloat16').astype('float32') @ v"), *operands(rng))


@pytest.mark.parametrize(
    "sizes", [{"queries": 1}, {"keys": 4}, {"value_width": 1}, {"width": 1100}, {"value_width": 1100}]
)
def test_thin_and_wide_cases_are_left_unfused(sizes, rng):
    function, arrays = formula("softmax(s / 8) @ v"), operands(rng, **sizes)
    assert "attention" not in kinds(function, *arrays)
    check_values("cpu", function, *arrays)


def test_heads_split_from_one_projection_and_joined_again(device, rng):
    def layer(x):
        q, k, v = (part.reshape(2, 21, 3, 16).transpose(0, 2, 1, 3) for part in np.split(x, 3, axis=-1))
        return (softmax(q @ k.mT / 4) @ v).transpose(0, 2, 1, 3).reshape(2, 21, 48)

    x = rng.standard_normal((2, 21, 3 * 48), np.float32)
    assert kinds(layer, x) == ["attention"]
    check_values(device, layer, x)


def test_grouped_heads_by_repeating_the_keys(device, rng):
    def grouped(q, k, v):
        return softmax(q @ np.repeat(k, 3, axis=0).mT / 4) @ np.repeat(v, 3, axis=0)

    _, k, v = operands(rng)
    q = rng.standard_normal((6, QUERIES, WIDTH), np.float32)
    assert kinds(grouped, q, k, v) == kinds(thor.nn.attention, q, k, v) == ["attention"]
    check_values(device, grouped, q, k, v)
    check_values(device, thor.nn.attention, q, k, v, reference=grouped)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_causal_attention_over_ragged_tiles(device, dtype, rng):
    reference = formula("softmax(np.where(keep, s, -np.inf)) @ v")
    for queries, keys, value_width in [(5, 5, 16), (67, 131, 24), (130, 65, 16)]:
        arrays = operands(rng, dtype, queries, keys, value_width=value_width)
        function, ulps = lambda q, k, v: thor.nn.attention(q, k, v, causal=True), 2 if dtype.endswith("16") else 16
        assert kinds(function, *arrays) == ["attention"]
        check_values(device, function, *arrays, reference=reference, ulps=ulps)


@pytest.mark.parametrize("text", ["softmax(s.astype('float32')).astype(v.dtype) @ v", "e @ v / row_sum(e)"])
def test_formulas_in_float16(device, text, rng):
    arrays = operands(rng, "float16")
    assert kinds(formula(text), *arrays) == ["attention"]
    check_values(device, formula(text), *arrays, ulps=4)


def test_mask_bias_and_scale(device, rng):
    def ours(q, k, v, mask, bias):
        return thor.nn.attention(q, k, v, mask, bias=bias, scale=0.5)

    def plain(q, k, v, mask, bias):
        return softmax(np.where(mask, q @ k.mT * 0.5 + bias, -np.inf)) @ v

    mask, bias = rng.random((QUERIES, 150)) < 0.5, rng.standard_normal((HEADS, 1, 150), np.float32)
    mask[0], mask[1, :140], mask[2, 10:] = False, False, False  # No keys; none in the first tiles; none in the last.
    arrays = [*operands(rng, keys=150), mask, bias]
    assert kinds(ours, *arrays) == ["attention"]
    check_values(device, ours, *arrays, reference=plain)


@pytest.mark.parametrize("fill", ["-np.inf", "-1e9"])
def test_rows_that_an_index_mask_empties_give_what_the_formula_gives(device, fill, rng):
    """NaN for an infinite fill, and the mean of the values for a finite one."""
    function = formula(f"softmax(np.where(np.tri(70, 140, -40, bool), s, {fill})) @ v")
    arrays = operands(rng, queries=70, keys=140)
    assert kinds(function, *arrays) == ["attention"]
    check_values(device, function, *arrays)


def test_large_scores_do_not_overflow(device, rng):
    q, k, v = (np.rint(x) for x in operands(rng, keys=150))
    check_values(device, formula("softmax(s) @ v"), 64 * q, k, v)


def test_a_nan_in_one_query_or_key_spreads_as_in_the_formula(device, rng):
    q, k, v = operands(rng)
    q[0, 3, 0] = k[1, 20, 5] = np.nan
    check_values(device, formula("softmax(np.where(keep, s, -np.inf)) @ v"), q, k, v)


@pytest.mark.parametrize("target", ["cpu", "sm_89"])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_16384_tokens_need_less_than_64_megabytes(dtype, target):
    spec = thor.spec((12, 16384, 64), dtype)
    for function in (formula("softmax(np.where(keep, s, -np.inf)) @ v"), thor.nn.attention):
        assert thor.jit(function).plan(spec, spec, spec, target=target).peak_bytes < 64 * 10**6


def test_no_keys_give_zeros():
    result = thor.nn.attention(np.ones((3, 4)), np.ones((0, 4)), np.ones((0, 2)))
    assert result.numpy().tolist() == [[0, 0]] * 3


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ("x[0, 0], x, x", ValueError, "tokens, width"),
        ("x, x[..., 1:], x", ValueError, "one width"),
        ("x, x, x[:, 1:]", ValueError, "as many tokens"),
        ("x, x[:4], x[:4]", ValueError, "heads of key divide"),
        ("x, x, x, x[..., :5]", TypeError, "bias="),
        ("x, x, x, bias=x[..., :5] > 0", TypeError, "mask="),
        ("x, x, x, x > 0", ValueError, r"scores' shape, \(6, 5, 5\)"),
        ("x, x, x, scale=x", ValueError, "scalar"),
        ("x > 0, x > 0, x > 0", TypeError, "takes floats"),
    ],
)
def test_bad_arguments_are_explained(arguments, error, message):
    with pytest.raises(error, match=message):
        eval(f"attention({arguments})", {"attention": thor.nn.attention, "x": thor.ones((6, 5, 8))})
