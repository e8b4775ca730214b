"""Every path through the attention template."""

import numpy as np
import pytest

import thor
from support.compare import assert_close
from support.gpu import TARGETS, plan_for
from support.templates import attention, in_float64, launches_without_bank_conflicts, run, softmax


def operands(rng, dtype, queries, keys, depth=64, width=64, batch=(2,)):
    shapes = [(queries, depth), (keys, depth), (keys, width)]
    return [rng.standard_normal((*batch, *shape)).astype(dtype) for shape in shapes]


def check(function, *arrays, ulps=None, **options):
    """Returns the instances that ran."""
    result, used = run(function, *arrays, **options)
    assert_close(result, in_float64(function, *arrays), ulps=ulps or (2 if result.itemsize == 2 else 16))
    assert used[-1].startswith("Attention<")
    return used


BANDS = ["i >= j", "i + 30 > j", "(j <= i) & (j > i - 70)", "abs(i - j) < 40", "~(j < i)", "j < 77", "i + j < 150"]


@pytest.mark.cuda
@pytest.mark.parametrize("mask", BANDS)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_band_of_keys_needs_no_generated_code(dtype, mask, rng):
    """Some of these leave whole rows and whole tiles of queries with no key, which gives NaN."""
    for queries, keys in [(300, 140), (70, 200)]:
        (used,) = check(attention(f"np.where({mask}, s, -np.inf)"), *operands(rng, dtype, queries, keys, batch=()))
        assert "fused" not in used


@pytest.mark.cuda
def test_random_bands(rng):
    for _ in range(12):
        queries, keys, low, high = *rng.integers(9, 280, 2), *sorted(rng.integers(-150, 150, 2))
        slope = rng.choice([-1, 0, 1, 2])
        mask = f"(j >= {slope} * i + {low}) & (j < {slope} * i + {high})"
        check(attention(f"np.where({mask}, s, -np.inf)"), *operands(rng, "float16", queries, keys, batch=()))


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("dtype", "depth", "width", "tiles"),
    [
        ("float16", 24, 40, "TensorCores<f16>,32,0,64"),
        ("float16", 256, 256, "TensorCores<f16>,256,0,256"),
        ("float32", 17, 9, "Fma<f32>,32,0,32"),
        ("float32", 200, 136, "Fma<f32>,128,1,128"),
        ("float64", 72, 80, "Fma<f64>,64,1,64"),
    ],
)
def test_heads_are_padded_or_taken_in_pieces(dtype, depth, width, tiles, rng):
    (used,) = check(attention("s"), *operands(rng, dtype, 70, 100, depth, width))
    assert used.startswith(f"Attention<{tiles},")


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_transposed_operands(dtype, rng):
    arrays = [np.ascontiguousarray(x.mT) for x in operands(rng, dtype, 72, 104)]
    (used,) = check(lambda *arrays: attention("s")(*[x.mT for x in arrays]), *arrays)
    assert "Matrix<f{0},0>,Matrix<f{0},0>,Absent,Absent,Matrix<f{0},1>".format(dtype[-2:]) in used


@pytest.mark.cuda
def test_every_part_can_be_fused_at_once(rng):
    def layer(q, k, v, bias):
        scores = "np.where(i + 20 >= j, 4 * np.tanh(s / 4) + extra[0], -np.inf)"
        return np.maximum(attention(scores)(q * 0.5, -k, abs(v), bias) - q, 0)

    (used,) = check(layer, *operands(rng, "float16", 70, 90), rng.standard_normal((70, 90)).astype(np.float16))
    assert used.endswith(
        "fused::Query,fused::Key,Absent,Absent,fused::Value,fused::Score,Unfiltered,Normalised,fused::Epilogue>"
    )


@pytest.mark.cuda
def test_heads_that_share_keys_under_a_mask(rng):
    _, k, v = operands(rng, "float16", 70, 70, batch=(2, 1))
    check(attention("np.where(i >= j, s, -np.inf)"), operands(rng, "float16", 70, 70, batch=(2, 3))[0], k, v)


@pytest.mark.cuda
def test_scores_that_hold_no_product(rng):
    scores, _, v = operands(rng, "float16", 70, 100, depth=100)
    (used,) = check(lambda scores, v: softmax(scores) @ v, scores, v)
    assert "Absent,Absent,Absent,Absent" in used


@pytest.mark.cuda
def test_a_float32_result_keeps_float32_weights(rng):
    (used,) = check(
        lambda *arrays: attention("s")(*[x.astype(np.result_type(x, np.float32)) for x in arrays]),
        *operands(rng, "float16", 70, 90),
    )
    assert used.startswith("Attention<Fma<f32>")


@pytest.mark.cuda
def test_scores_rounded_to_halves_stay_rounded_in_float32_attention(rng):
    q, k, v = operands(rng, "float32", 70, 90)
    q, k = np.rint(q * 16) / 16, np.rint(k * 16) / 16  # So that the products are exact, and round alike.
    check(attention("s.astype('float16').astype(s.dtype)"), q, k, v)


@pytest.mark.cuda
def test_fast_math_allows_tf32(rng):
    (used,) = check(attention("s"), *operands(rng, "float32", 70, 90), fast_math=True, ulps=2**14)
    assert used.startswith("Attention<TensorCores<f32>")


ADDED_MASK = "s + np.where(i >= j, 0, -np.inf).astype(s.dtype)"


@pytest.mark.cuda
@pytest.mark.parametrize("special", [np.inf, np.nan])
def test_an_added_mask_does_not_hide_a_key_that_is_not_finite(special, rng):
    q, k, v = operands(rng, "float16", 150, 300)
    k[1, 290, 3] = special
    assert [used.partition("<")[0] for used in check(attention(ADDED_MASK), q, k, v)] == ["CheckKeys", "Attention"]


@pytest.mark.emulator
@pytest.mark.parametrize(
    ("score", "share"),
    [
        ("np.where(i >= j, s, -np.inf)", 10 / 16),
        (ADDED_MASK, 9 / 16),
        ("np.where((i >= j) & (i - j < 64), s, -np.inf)", 5.5 / 16),
        ("np.where(i // 128 == j // 128, s, -np.inf)", 4 / 16),
        ("np.where((j < 10) | (i // 128 != j // 128), s, -np.inf)", 12.5 / 16),
        ("np.where(extra[0][:, None] == extra[0], s, -np.inf)", 8 / 16),
        ("np.where(i >= j, s, -1e4)", 1),
    ],
)
def test_tiles_that_a_mask_rules_out_are_skipped(score, share, rng):
    """A tile is 64 keys by 128 queries under a band, and by 64 otherwise."""
    arrays = [*operands(rng, "float16", 512, 512, batch=()), np.arange(512) // 256]
    with launches_without_bank_conflicts() as launches:
        result = thor.jit(attention(score), device="cuda")(*arrays)
    assert_close(result, in_float64(attention(score), *arrays), ulps=2)
    assert launches[-1].matrix_instructions == share * 2 * 512 * 512 * 64 / (16 * 8 * 16)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("score", ["np.where(i >= j, s, -np.inf)", ADDED_MASK])
def test_16384_tokens_need_next_to_no_temporary_memory(target, score):
    spec = thor.spec((12, 16384, 64), "float16")
    plan = plan_for(target, attention(score), spec, spec, spec)
    assert (len(plan.kernels), plan.peak_bytes < 2**16) == (1, True)
