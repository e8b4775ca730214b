"""Each way in which the CPU schedule walks memory, at extents on both sides of its thresholds."""

import numpy as np
import pytest

import thor
from support.compare import assert_same


def whole_numbers(rng, shape, dtype="float32"):
    """Small enough that sums are exact in any order."""
    return rng.integers(0, 8, shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "float32", "float64"])
def test_transposed_tiles_are_right_at_every_edge(rng, dtype):
    def mix(a, b):
        return np.ascontiguousarray(np.maximum(a, b.transpose(0, 2, 1)))

    compiled = thor.jit(mix)
    for rows, columns in [(5, 40), (16, 16), (17, 33), (255, 257), (256, 512), (270, 515)]:
        a, b = whole_numbers(rng, (2, rows, columns), dtype), whole_numbers(rng, (2, columns, rows), dtype)
        assert_same(compiled(a, b), mix(a, b), label=f"{rows} x {columns}")


@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64"])
@pytest.mark.parametrize("stride", [2, 3, 4, 5])
def test_short_strides_are_read_and_written_whole(rng, dtype, stride):
    def rotate(x):
        return np.stack([x[:, (k + 1) % stride] + k for k in range(stride)], axis=1), x[:, -1] * 2

    compiled = thor.jit(rotate)
    for rows in [7, 64, 1001]:
        x = whole_numbers(rng, (rows, stride), dtype)
        for actual, expected in zip(compiled(x), rotate(x), strict=True):
            assert_same(actual, expected, label=f"{rows} rows")


@pytest.mark.parametrize(("dtype", "fields"), [("int8", 2), ("int8", 3), ("uint8", 3), ("uint8", 4), ("int16", 2)])
def test_each_field_of_a_narrow_record_keeps_all_its_bits(rng, dtype, fields):
    def unpack(x):
        return sum(x[:, k].astype(np.int32) * 3**k for k in range(fields)), x[1:, -1].astype(np.float32)

    compiled = thor.jit(unpack)
    for rows in [3, 257, 1024]:
        x = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (rows, fields), dtype, endpoint=True)
        for actual, expected in zip(compiled(x), unpack(x), strict=True):
            assert_same(actual, expected, label=f"{rows} rows")


@pytest.mark.parametrize(("dtype", "width"), [("float32", 515), ("float64", 259), ("float32", 70_001)])
def test_long_rows_that_start_within_a_line_bypass_the_cache(rng, dtype, width):
    def blend(a, b, c):
        return (a + b - c)[:, 1:-1] * 2

    arrays = whole_numbers(rng, (3, 14 * 2**20 // np.dtype(dtype).itemsize // width, width + 2), dtype)
    compiled = thor.jit(blend)
    assert "nontemporal" in compiled.plan(*arrays).kernels[0].source
    assert_same(compiled(*arrays), blend(*arrays))


@pytest.mark.parametrize(("dtype", "shape"), [("float32", (2083, 3089)), ("float64", (1543, 2057))])
def test_a_transposition_that_bypasses_the_cache_is_right(rng, dtype, shape):
    a, b = rng.random(shape, dtype), rng.random(shape[::-1], dtype)
    assert_same(thor.jit(lambda a, b: a - b.T)(a, b), a - b.T)


def test_short_rows_of_interleaved_matrices_are_read_in_order(rng):
    def best_score(vectors, matrices):
        return (vectors @ matrices.swapaxes(1, 2)).max(axis=-1)

    stored, vectors, weights = (whole_numbers(rng, shape) for shape in [(1031, 7, 80), (7, 1, 80), (7, 1, 1031)])
    interleaved, apart = stored.swapaxes(0, 1), stored.swapaxes(0, 1).copy()
    for matrices in (interleaved, apart):
        score, weigh = thor.jit(best_score), thor.jit(np.matmul)
        assert_same(score(vectors, matrices), best_score(vectors, matrices))
        assert_same(weigh(weights, matrices), weights @ matrices, signed_zeros=False)
        assert ("do not stay in cache" in str(score.plan(vectors, matrices))) == (matrices is interleaved)
        assert ("contract" in str(weigh.plan(weights, matrices))) == (matrices is apart)


def test_a_map_that_fits_in_cache_prefetches_nothing():
    plan = thor.jit(lambda x: x + 1).plan
    assert "prefetch" not in plan(np.ones(10**5, np.float32)).kernels[0].source
    assert "prefetch" in plan(np.ones(10**6, np.float32)).kernels[0].source


@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64"])
def test_short_rows_are_turned_in_and_out_at_every_edge(rng, dtype):
    def spread(x):
        x[:, 1:] += x[:, 1:].max(axis=1, keepdims=True) - x[:, 1:].min(axis=1, keepdims=True)
        return x

    compiled = thor.jit(spread)
    for rows, width in [(32, 6), (79, 7), (80, 9), (129, 14), (4099, 18)]:
        x = whole_numbers(rng, (rows, width), dtype)
        assert_same(compiled(x.copy()), spread(x.copy()), label=f"{rows} x {width}")


def distances(a, b):
    return np.abs(a[:, None] - b[None]).sum(axis=-1)


TURNED = {
    "fields": (lambda x: x[:, 0] * x[:, 5] - x[:, 2] * x[:, 7], [(301, 9)]),
    "records": (lambda x: np.stack([x + k for k in range(6)], axis=1), [(301,)]),
    "blocks": (lambda x: x.reshape(9, 7, 45, 7).max(axis=(1, 3)), [(63, 315)]),
    "shared": (distances, [(70, 33), (275, 33)]),
    "rotated": (lambda x: np.ascontiguousarray(np.rot90(x)), [(270, 263)]),
}


@pytest.mark.parametrize(("function", "shapes"), TURNED.values(), ids=TURNED)
def test_strided_runs_need_no_gather(rng, function, shapes):
    arrays = [whole_numbers(rng, shape) for shape in shapes]
    compiled = thor.jit(function)
    assert_same(compiled(*arrays), function(*arrays))
    (kernel,) = compiled.plan(*arrays, target="x86-64-v4").kernels
    assert "gather" not in kernel.source and "scatter" not in kernel.source


@pytest.mark.parametrize("axis", [0, 1])
def test_passes_over_a_row_are_right_at_every_length(rng, axis):
    def rank(x):
        heavy = (x // 3) * (x % 5)  # Dear enough to be kept between the passes.
        return heavy * 2 - heavy.sum(axis=axis, keepdims=True) + heavy.argmax(axis=axis, keepdims=True)

    compiled = thor.jit(rank)
    for length in [1, 4, 5, 16, 17, 128, 129, 192, 1024, 1025, 5000, 140_000]:
        x = whole_numbers(rng, (length, 37) if axis == 0 else (37, length))
        assert_same(compiled(x), rank(x), label=f"length {length}")


def test_a_result_too_large_for_the_cache_is_right(rng):
    def blend(a, b, c):
        return a * b + c

    a, b, c = (whole_numbers(rng, (1001, 3344)) for _ in range(3))
    c = c[::-1]  # Keeps the rows apart.
    compiled = thor.jit(blend)
    assert_same(compiled(a, b, c), blend(a, b, c))
    assert "nontemporal" in compiled.plan(a, b, c, target="x86-64-v3").kernels[0].source
    # Most rows of this result start off a cache line, and they are too short to be worth aligning.
    ragged = [x.reshape(-1, 209)[:, :207] for x in (a, b, c[::-1])]
    assert_same(compiled(*ragged), blend(*ragged))
    assert "nontemporal" not in compiled.plan(*ragged, target="x86-64-v3").kernels[0].source


@pytest.mark.parametrize("in_place", [False, True])
def test_a_last_vector_that_overlaps_counts_nothing_twice(rng, in_place):
    def step(x, y):
        if in_place:
            x += y
        return x + y, (x * y).sum(axis=1), x.argmax(axis=1), np.cumsum(y, axis=1)

    compiled = thor.jit(step)
    for width in [7, 8, 9, 31, 50, 67, 1027]:
        x, y = whole_numbers(rng, (3, width)), whole_numbers(rng, (3, width + 1))[:, 1:]
        for actual, expected in zip(compiled(x.copy(), y), step(x.copy(), y), strict=True):
            assert_same(actual, expected, label=f"width {width}")


def test_rows_of_odd_length_need_no_masks_before_avx512():
    plan = thor.jit(lambda x, row: x - row).plan(
        thor.spec((999, 50), "float32"), thor.spec((50,), "float32"), target="x86-64-v3"
    )
    assert "llvm.masked" not in plan.kernels[0].source


@pytest.mark.parametrize("stride", [1, 2, 3, -1])
def test_padding_is_right_on_the_borders_and_between_them(rng, stride):
    def blur(x):
        padded = np.pad(x, ((1, 2), (3, 2)), constant_values=5)
        return (padded[:-2, :-4] + 2 * padded[1:-1, 3:-1] + 3 * padded[2:, 4:])[:, ::stride] + 1

    compiled = thor.jit(blur)
    for shape in [(1, 700), (9, 13), (12, 30), (11, 57), (10, 203), (2, 40_003)]:
        x = whole_numbers(rng, shape)
        assert_same(compiled(x), blur(x), label=f"{shape}")


@pytest.mark.parametrize("fields", [2, 3, 4])
def test_fields_that_are_treated_alike_are_not_taken_apart(rng, fields):
    def normalize(pixels, mean, deviation):
        return (pixels.astype(np.float32) / 255 - mean) / deviation

    compiled = thor.jit(normalize)
    mean, deviation = rng.random((2, fields), dtype=np.float32) + 1
    for count in [3, 256, 1001]:
        pixels = np.arange(count * fields).astype(np.uint8).reshape(count, fields)
        assert_same(compiled(pixels, mean, deviation), normalize(pixels, mean, deviation))
    source = compiled.plan(pixels, mean, deviation, target="x86-64-v3").kernels[0].source
    assert "shufflevector <8 x i8>" not in source


@pytest.mark.parametrize("divisor", [255, 127.5, 3, 0.1, -255, 1e-38, 0, np.inf, np.nan])
def test_bytes_divide_exactly(divisor):
    def scale(x):
        return x.astype(np.float32) / divisor

    every = np.arange(256, dtype=np.uint8)
    with np.errstate(all="ignore"):
        assert_same(thor.jit(scale)(every), scale(every))


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_integers_divide_exactly_by_a_shared_divisor(rng, dtype):
    limits = np.iinfo(dtype)
    edges = [0, 1, 2, 3, 7, 1_000_003, limits.max // 3, limits.max - 1, limits.max, limits.min, limits.min + 1]
    divisors = np.array(edges + ([-1, -7] if limits.min else []), dtype)[:, None]
    x = np.concatenate([divisors[:, 0], rng.integers(limits.min, limits.max, 200, dtype)])
    with np.errstate(all="ignore"):
        for actual, expected in zip(thor.jit(np.divmod)(x, divisors), np.divmod(x, divisors), strict=True):
            assert_same(actual, expected)


@pytest.mark.parametrize(("shape", "axis"), [((600_011,), 0), ((3, 530_003), 1), ((301, 2053), 0), ((2, 150, 4099), 1)])
def test_long_scans_are_right_in_chunks_and_down_columns(rng, shape, axis):
    x = whole_numbers(rng, shape)
    assert_same(thor.jit(lambda x: np.cumsum(x + 1, axis=axis) * 2)(x), np.cumsum(x + 1, axis=axis) * 2)


def test_prefetching_gathered_rows_checks_every_index(rng):
    table, rows = whole_numbers(rng, (9001, 48)), rng.integers(-9001, 9001, (203, 19))
    compiled = thor.jit(lambda table, rows: table[rows].sum(axis=1))
    assert_same(compiled(table, rows), table[rows].sum(axis=1))
    rows[-1, -1] = 2**40
    with pytest.raises(IndexError):
        compiled(table, rows)


@pytest.mark.parametrize(("target", "lanes"), [("x86-64-v2", 4), ("x86-64-v3", 8), ("x86-64-v4", 16), ("aarch64", 4)])
def test_code_is_explicit_vectors_of_the_target_s_width(target, lanes):
    plan = thor.jit(lambda x: np.exp(x) + 1).plan(thor.spec((1000,), "float32"), target=target)
    assert f"fadd <{lanes} x float>" in plan.kernels[0].source
    assert "@expf" not in plan.kernels[0].source


@pytest.mark.parametrize("target", ["x86-64-v2", "x86-64-v3", "x86-64-v4"])
def test_softmax_has_few_kernels_even_over_degenerate_shapes(target):
    def softmax(x):
        e = np.exp(x - x.max(axis=-1, keepdims=True))
        return e / e.sum(axis=-1, keepdims=True)

    compiled = thor.jit(softmax)
    extents = [1, 2, 3, 4, 5, 9, 16, 17, 40, 64, 129, 192, 1024, 3001]
    plans = (compiled.plan(thor.spec((m, n), "float32"), target=target) for m in extents for n in extents)
    assert len({kernel.source for plan in plans for kernel in plan.kernels}) <= 15
