"""Each path through the CPU's schedules for contractions. Small integers make every order of summation exact."""

import numpy as np
import pytest

import thor


def small_integers(rng, *shape, dtype="float32"):
    return rng.integers(-3, 4, shape).astype(dtype)


def check(function, *arrays, runs_as=""):
    compiled = thor.jit(function)
    np.testing.assert_array_equal(compiled(*arrays), function(*arrays), strict=True)
    plan = compiled.plan(*arrays)
    assert [kernel.kind for kernel in plan.kernels] == ["contract"]
    assert runs_as in str(plan)


@pytest.mark.parametrize(
    ("m", "k", "n", "runs_as"),
    [
        (13, 21, 9, "packing nothing"),
        (3, 301, 531, "packing nothing"),  # The right operand streams past a few rows.
        (1, 2100, 77, "packing nothing"),
        (700, 300, 7, "8 x "),
        (151, 1100, 203, "packing one operand"),  # Sums wait between blocks of the depth.
        (1700, 70, 1100, "packing one operand"),
        (37, 9001, 45, "parts"),
    ],
)
def test_ragged_edges_of_each_kind_of_block(rng, m, k, n, runs_as):
    a, b, c = small_integers(rng, m, k), small_integers(rng, k, n), small_integers(rng, m, n)
    check(lambda a, b, c: np.maximum(a @ b, 0) + c, a, b, c, runs_as=runs_as)


@pytest.mark.parametrize("orders", ["CF", "FC", "FF"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
def test_transposed_operands(rng, orders, dtype):
    a = np.asarray(small_integers(rng, 101, 531, dtype=dtype), order=orders[0])
    b = np.asarray(small_integers(rng, 531, 150, dtype=dtype), order=orders[1])
    check(lambda a, b: a @ b, a, b)


@pytest.mark.parametrize(("batch", "m", "k"), [(2, 370, 361), (1, 102, 4100)], ids=["batched", "split"])
def test_a_large_transposed_left_operand_is_turned_once(rng, batch, m, k):
    a, b = small_integers(rng, batch, k, m), small_integers(rng, batch, k, 704)
    check(lambda a, b: a.mT @ b + 1, a, b, runs_as="after turning one")


def test_few_rows_against_a_transposed_matrix_take_the_lanes_themselves(rng):
    check(lambda x, w: x @ w.T, small_integers(rng, 4, 600), small_integers(rng, 900, 600))


def test_operands_are_converted_scaled_and_strided_as_they_are_packed(rng):
    a, b = small_integers(rng, 99, 260, dtype="int8"), small_integers(rng, 130, 231, dtype="float16")
    check(lambda a, b: (a[::-1, ::2].astype("float32") * 2) @ b[:, ::3], a, b, runs_as="packing both operands")


def test_axes_that_cannot_merge_are_walked_as_one(rng):
    a, b = small_integers(rng, 3, 11, 8, 9, 30), small_integers(rng, 3, 40, 5, 9, 21)
    check(lambda a, b: np.einsum("bijkl,blmkn->bijmn", a[:, :, 1:], b[:, 5:35, :, :, 2:]), a, b)


def test_a_split_sum_with_a_batch(rng):
    check(
        lambda a, b: a.mT @ b + 1, small_integers(rng, 3, 5000, 19), small_integers(rng, 3, 5000, 70), runs_as="parts"
    )


def test_many_small_matrices_share_tasks(rng):
    check(lambda a, b: a @ b, small_integers(rng, 3001, 7, 5), small_integers(rng, 3001, 5, 6))


def test_an_update_in_place_reads_each_old_value_once(rng):
    def accumulate(c, a, b):
        c += a @ b

    c, a, b = small_integers(rng, 40, 90), small_integers(rng, 40, 1300), small_integers(rng, 1300, 90)
    expected = c + a @ b
    thor.jit(accumulate)(c, a, b)
    np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize("stride", [1, 2])
def test_a_deep_convolution_needs_no_temporary(rng, stride):
    x, weight = small_integers(rng, 2, 70, 19, 21), small_integers(rng, 26, 70, 3, 3)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::stride, ::stride]
    compiled = thor.jit(lambda x, weight: thor.nn.conv(x, weight, None, stride, 1))
    np.testing.assert_array_equal(compiled(x, weight), np.einsum("nchwij,fcij->nfhw", windows, weight))
    assert compiled.plan(x, weight).peak_bytes == 0


def test_new_shapes_share_a_few_kernels(rng):
    compiled = thor.jit(lambda a, b: a @ b)
    sources = set()
    for m, k, n in rng.integers(200, 2000, (40, 3)).tolist():
        sources.add(compiled.plan(thor.spec((m, k), "float32"), thor.spec((k, n), "float32")).kernels[0].source)
    assert len(sources) <= 4


def attend(scores, v):
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True) @ v


def offsets(q, k):
    return np.arange(q.shape[-2])[:, None] - np.arange(k.shape[-2])


MASKS = {
    "none": lambda s, q, k, given: s,
    "causal": lambda s, q, k, given: np.where(offsets(q, k) >= 0, s, -np.inf),
    "window": lambda s, q, k, given: np.where(np.abs(offsets(q, k)) > 20, -np.inf, s),
    "stripes": lambda s, q, k, given: np.where(offsets(q, k) // 100 == 0, s, -np.inf),
    "given": lambda s, q, k, given: np.where(given, s, -np.inf),
    "added": lambda s, q, k, given: s + np.where(offsets(q, k) >= 0, 0, -np.inf).astype(s.dtype),
}


def masked_attention(mask):
    return lambda q, k, v, given: attend(MASKS[mask](q @ k.mT / 4, q, k, given), v)


def attention_arguments(rng, queries=150):
    q, k, v = (rng.standard_normal((2, *shape), np.float32) for shape in [(queries, 19), (301, 19), (301, 27)])
    given = rng.random((queries, 301)) < 0.5
    given[:, 280:] = given[5] = False
    return q, k, v, given


@pytest.mark.parametrize("queries", [9, 150])
@pytest.mark.parametrize("mask", MASKS)
def test_attention_over_several_ragged_blocks(rng, mask, queries):
    arguments = attention_arguments(rng, queries)
    compiled = thor.jit(masked_attention(mask))
    with np.errstate(invalid="ignore"):
        expected = masked_attention(mask)(*(x.astype("float64") for x in arguments[:3]), arguments[3])
    np.testing.assert_allclose(compiled(*arguments), expected, atol=3e-6)
    assert [kernel.kind for kernel in compiled.plan(*arguments).kernels] == ["attention"]


@pytest.mark.parametrize("mask", [name for name in MASKS if name != "none"])
def test_values_that_a_mask_rules_out_are_never_read(rng, mask):
    q, k, v, given = attention_arguments(rng)
    compiled = thor.jit(masked_attention(mask))
    before = compiled(q, k, v, given)
    v[:, 290] = np.nan
    np.testing.assert_array_equal(compiled(q, k, v, given), before)


@pytest.mark.parametrize(("product", "softmax"), [("float32", "float64"), ("float64", "float32"), ("int8", "float32")])
def test_attention_whose_product_has_another_dtype(rng, product, softmax):
    def function(q, k, v):
        return attend((q @ k.mT).astype(softmax) / 4, v)

    q, k = small_integers(rng, 70, 9, dtype=product), small_integers(rng, 101, 9, dtype=product)
    v = rng.standard_normal((101, 27)).astype(softmax)
    compiled = thor.jit(function)
    np.testing.assert_allclose(compiled(q, k, v), function(q, k, v), atol=3e-6)
    assert [kernel.kind for kernel in compiled.plan(q, k, v).kernels] == ["attention"]


def test_an_added_mask_does_not_hide_a_key_that_is_not_finite(rng):
    q, k, v, given = attention_arguments(rng)
    k[0, 290, 18] = np.nan
    result = thor.jit(masked_attention("added"))(q, k, v, given)
    assert np.isnan(result[0]).all()
    assert np.isfinite(result[1]).all()
