"""Every path through the GEMM template. Operands are small whole numbers wherever they can be, so sums are exact."""

import ml_dtypes
import numpy as np
import pytest

import thor
from support.compare import assert_close, assert_same
from support.gpu import TARGETS, plan_for
from support.templates import (
    check_exact,
    in_float64,
    instances,
    launches_without_bank_conflicts,
    operands,
    product,
    run,
    whole,
)

MATH = {"float16": "TensorCores<f16>", "bfloat16": "TensorCores<bf16>", "float32": "Fma<f32>", "float64": "Fma<f64>"}


# Ragged every way. The large case has a tile for each multiprocessor, in one whole band of rows and part of another.
SMALL, LARGE = (72, 88, 328), (1288, 1928, 24)


@pytest.mark.cuda
@pytest.mark.parametrize("transposes", [(False, False), (False, True), (True, False), (True, True)], ids=str)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_each_orientation_is_copied_as_it_lies(dtype, transposes, rng):
    (used,) = check_exact(product(*transposes), *operands(rng, dtype, *SMALL, *transposes, batch=(2,)))
    short = f"f{dtype[-2:]}"
    assert used.startswith(f"Gemm<{MATH[dtype]},0,Matrix<{short},{1 - transposes[0]}>,Matrix<{short},{+transposes[1]}>")


@pytest.mark.cuda
@pytest.mark.parametrize(("dtype", "transposed"), [("float16", True), ("float64", False), ("float64", True)])
def test_large_tiles_beyond_the_precompiled_ones(dtype, transposed, rng):
    (used,) = check_exact(product(transposed, transposed), *operands(rng, dtype, *LARGE, transposed, transposed))
    assert used.startswith(f"Gemm<{MATH[dtype]},1,")


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("sizes", [(67, 35, 77), (66, 70, 38)], ids=["odd", "even"])
def test_rows_that_are_not_aligned(dtype, sizes, rng):
    (used,) = check_exact(product(False, False), *operands(rng, dtype, *sizes))
    assert used.endswith("fused::Left,fused::Right,fused::Epilogue>")


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "int64"])
def test_integers_wrap_as_in_numpy(dtype, rng):
    limits = np.iinfo(dtype)
    a, b = (rng.integers(limits.min, limits.max, shape, dtype, endpoint=True) for shape in [(40, 56), (56, 72)])
    result, (used,) = run(lambda a, b: a @ b, a, b)
    assert_same(result, a @ b)
    assert used.startswith("Gemm<Fma<u")


@pytest.mark.cuda
def test_float8_is_converted_as_it_loads(rng):
    a = rng.standard_normal((40, 64)).astype(ml_dtypes.float8_e4m3fn)
    b = rng.standard_normal((64, 48)).astype(ml_dtypes.float8_e5m2)
    result, (used,) = run(lambda a, b: a.astype(np.float32) @ b.astype(np.float32), a, b)
    assert_close(result, a.astype(np.float64) @ b.astype(np.float64), ulps=2)
    assert used.startswith("Gemm<TensorCores<f16>")


@pytest.mark.cuda
def test_halves_are_summed_in_float32():
    a = np.ones((16, 4104), np.float16)  # A float16 total would stop growing at 2048.
    check_exact(lambda a: a @ a.mT, a)


@pytest.mark.cuda
@pytest.mark.parametrize("transposed", [False, True])
def test_tf32_needs_fast_math(transposed, rng):
    function = product(transposed, transposed)
    a, b = (x + np.float32(2**-12) * x for x in operands(rng, "float32", 72, 88, 100, transposed, transposed))
    result, (used,) = run(function, a, b)
    assert_close(result, in_float64(function, a, b), ulps=4)
    assert used.startswith("Gemm<Fma<f32>")
    result, (used,) = run(function, a, b, fast_math=True)
    assert_same(result, function(np.rint(a), np.rint(b)), signed_zeros=False)  # TF32 has ten bits of fraction.
    assert used.startswith("Gemm<TensorCores<f32>")


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_prologue_and_an_epilogue_are_fused(dtype, rng):
    def layer(x, scale, w, bias, residual):
        return np.maximum((x * scale + 1) @ w.astype(x.dtype) + bias, 0) - residual

    shapes = [(70, 40), (40,), (40, 72), (72,), (70, 72)]  # The prologue is not zero beyond the last term.
    arrays = [whole(rng, "int8" if shape == (40, 72) else dtype, *shape) for shape in shapes]
    (used,) = check_exact(layer, *arrays)
    assert used == f"Gemm<{MATH[dtype]},0,fused::Left,fused::Right,fused::Epilogue>"


@pytest.mark.cuda
def test_gathered_rows_are_copied_and_their_indices_checked(rng):
    def embed(table, tokens, w):
        return table[tokens] @ w

    table, w = operands(rng, "float16", 50, 40, 64)
    assert len(check_exact(embed, table, rng.integers(-50, 50, 37), w)) == 1
    with pytest.raises(IndexError, match="50"):
        thor.jit(embed, device="cuda")(table, np.arange(14, 51), w)


@pytest.mark.cuda
def test_axes_that_do_not_merge_count_as_one(rng):
    def contract(a, b):
        return np.einsum("hikbl,bjlhkm->bimhj", a, b)

    check_exact(contract, whole(rng, "float32", 2, 9, 5, 3, 8), whole(rng, "float32", 3, 7, 8, 2, 5, 6))


@pytest.mark.cuda
@pytest.mark.parametrize("columns", [40, 41])
def test_a_long_sum_with_few_tiles_is_split_within_its_kernel(columns, rng):
    def biased(a, b, bias):
        return a @ b + bias

    arrays = [*operands(rng, "float32", 24, columns, 1800, batch=(2,)), whole(rng, "float32", columns)]
    multiply, combine = check_exact(biased, *arrays)
    assert (multiply.endswith("Result<f32>>"), combine) == (columns == 40, "CombineSplits<f32,fused::Epilogue>")
    assert len(plan_for("sm_90", biased, *arrays).kernels) == 1


@pytest.mark.cuda
def test_split_sums_give_the_same_bits_each_time(rng):
    a = rng.standard_normal((24, 4096), np.float32)
    first, second = (run(lambda a: a @ a.mT, a)[0] for _ in range(2))
    assert_same(first, second)
    assert_close(first, in_float64(lambda a: a @ a.mT, a), ulps=8)


def convolve(x, w, stride, padding):
    padded = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, w.shape[2:], (2, 3))[:, :, ::stride, ::stride]
    return np.einsum("nchwij,fcij->nfhw", windows, w)


@pytest.mark.cuda
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_convolution_is_one_implicit_gemm(dtype, channels_last, rng):
    def arranged(array):
        return array.transpose(0, 3, 1, 2) if channels_last else array

    def ours(x, w):
        return np.maximum(thor.nn.conv(arranged(x), arranged(w), stride=2, padding=1), 0)

    def plain(x, w):
        return np.maximum(convolve(arranged(x), arranged(w), 2, 1), 0)

    shapes = [(2, 13, 11, 16), (24, 3, 3, 16)] if channels_last else [(2, 16, 13, 11), (24, 16, 3, 3)]
    arrays = [whole(rng, dtype, *shape) for shape in shapes]
    assert len(check_exact(ours, *arrays, reference=plain)) == 1
    plan = plan_for("sm_90", ours, *arrays)
    assert plan.peak_bytes == 0
    assert ("kCopied = 0" in plan.kernels[0].source) == (dtype == "float16" and not channels_last)


@pytest.mark.emulator
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_accesses_use_every_byte_of_their_sectors(dtype, rng):
    a, b = operands(rng, dtype, 128, 128, 128)
    with launches_without_bank_conflicts() as launches:
        thor.jit(lambda a, b: a @ b, device="cuda")(a, b)
    (launch,) = launches
    assert launch.bytes == 32 * launch.sectors == (2 + 2 + 1) * a.nbytes  # Each operand is read by two tiles.


def test_shapes_and_strides_share_a_fused_kernel():
    def source(rows, columns, depth):
        shapes = [(rows, depth), (depth, columns), (columns,)]
        specs = [thor.spec(shape, "float16") for shape in shapes]
        return plan_for("sm_89", lambda a, b, bias: np.tanh((a * 2) @ b + bias), *specs).kernels[0].source

    assert source(100, 200, 72) == source(333, 64, 256)


@pytest.mark.parametrize("target", [*TARGETS, "sm_80", "sm_75"])
def test_only_gpus_from_sm_80_get_tensor_cores(target):
    spec = thor.spec((256, 256), "float16")
    (used,) = instances(plan_for(target, lambda a, b: a @ b, spec, spec))
    assert used.startswith("Gemm<Fma<f32>" if target == "sm_75" else "Gemm<TensorCores<f16>")
