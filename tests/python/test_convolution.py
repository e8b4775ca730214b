"""Convolution and pooling against their definitions. tests/frameworks compares them with PyTorch's."""

import itertools

import numpy as np
import pytest

import thor
from support.compare import assert_same, assert_within, memory_order, product_bound
from support.data import small_integers
from support.windows import random_convolution, random_pooling
from thor._testing import interpreted


def taps(sizes, extents, stride, dilation):
    """For each place in the window, its index and the slices that it runs over."""
    for tap in itertools.product(*map(range, sizes)):
        steps = zip(tap, extents, stride, dilation, strict=True)
        yield (..., *tap), (..., *[slice(k * gap, k * gap + (n - 1) * step + 1, step) for k, n, step, gap in steps])


def convolve(x, weight, bias, stride, padding, dilation, groups, output_padding=None):
    """Transposed if there is an `output_padding`."""
    sizes, margins = weight.shape[2:], np.array(padding).reshape(len(stride), -1) * [1, 1]
    spans = (np.array(sizes) - 1) * dilation + 1
    x, weight = x.reshape(len(x), groups, -1, *x.shape[2:]), weight.reshape(groups, -1, *weight.shape[1:])
    if output_padding is None:
        x = np.pad(x, [(0, 0)] * 3 + margins.tolist())
        places = taps(sizes, (x.shape[3:] - spans) // stride + 1, stride, dilation)
        result = sum(np.einsum("ngc...,goc->ngo...", x[part], weight[tap]) for tap, part in places)
    else:
        extents = (np.array(x.shape[3:]) - 1) * stride + spans + output_padding
        result = np.zeros((len(x), groups, weight.shape[2], *extents), x.dtype)
        for tap, part in taps(sizes, x.shape[3:], stride, dilation):
            result[part] += np.einsum("ngc...,gco->ngo...", x, weight[tap])
        result = result[(..., *map(slice, margins[:, 0], extents - margins[:, 1]))]
    return result.reshape(len(x), -1, *result.shape[3:]) + bias.reshape(-1, *[1] * len(sizes))


def pool(reduce, x, kernel_size, stride, padding, ceil_mode, dilation=None):
    """`reduce` gets the places in the window along axis 0, with NaN for padding."""
    dilation = dilation or (1,) * len(stride)
    room = np.array(x.shape[2:]) + 2 * np.array(padding) - (np.array(kernel_size) - 1) * dilation - 1
    extents = (-(-room // stride) if ceil_mode else room // stride) + 1
    extents -= (extents - 1) * stride >= np.array(x.shape[2:]) + padding
    x = np.pad(
        x, [(0, 0)] * 2 + [(p, p + step) for p, step in zip(padding, stride, strict=True)], constant_values=np.nan
    )
    return reduce([x[part] for _, part in taps(kernel_size, extents, stride, dilation)], axis=0)


def check_convolution(wrap, rng, transposed):
    arrays, options = random_convolution(rng, transposed)
    result = wrap(lambda *arrays: thor.nn.conv(*arrays, transposed=transposed, **options))(*arrays)
    assert_same(result, convolve(*arrays, **options), signed_zeros=False, label=f"{arrays[1].shape} {options}")


@pytest.mark.parametrize("transposed", [False, True])
def test_random_convolutions_in_the_interpreter(transposed, rng):
    for _ in range(60):
        check_convolution(interpreted, rng, transposed)


@pytest.mark.parametrize(("transposed", "count"), [(False, 12), (True, 4)])
def test_random_convolutions_compiled(device, transposed, count, rng):
    for _ in range(count if device == "cpu" else count // 2):  # CUDA compiles slowly.
        check_convolution(lambda function: thor.jit(function, device=device), rng, transposed)


@pytest.mark.parametrize("dtype", ["float16", "float64", "int32"])
def test_convolution_in_other_dtypes(device, dtype, rng):
    x, weight = (3 * rng.standard_normal(shape) for shape in [(2, 9, 7, 11), (10, 9, 3, 3)])
    x, weight = x.astype(dtype), weight.astype(dtype)
    result = thor.jit(lambda x, weight: thor.nn.conv(x, weight, padding=1), device=device)(x, weight)
    x, weight, rest = x.astype(np.float64), weight.astype(np.float64), (np.zeros(10), (1, 1), (1, 1), (1, 1), 1)
    bound = 0 if dtype == "int32" else product_bound(convolve(abs(x), abs(weight), *rest), 81, dtype)
    assert result.dtype == dtype
    assert_within(result, convolve(x, weight, *rest), bound)


@pytest.mark.parametrize(
    ("padding", "stride", "pairs"),
    [
        ("valid", 1, [(0, 0), (0, 0)]),
        ("same", 1, [(1, 1), (1, 2)]),
        ("same", 2, [(0, 1), (1, 2)]),
        ([(2, 0), 1], 1, [(2, 0), (1, 1)]),
    ],
)
def test_named_and_uneven_padding(padding, stride, pairs, rng):
    x, weight = small_integers(rng, (1, 2, 6, 7), "float32"), small_integers(rng, (3, 2, 3, 4), "float32")
    expected = convolve(x, weight, np.zeros(3, np.float32), (stride,) * 2, pairs, (1, 1), 1)
    function = interpreted(lambda x, weight: thor.nn.conv(x, weight, None, stride, padding))
    assert_same(function(x, weight), expected, signed_zeros=False)
    assert_same(function(x[0], weight), expected[0], signed_zeros=False)


def test_channels_stay_last_in_memory(device, rng):
    x = small_integers(rng, (2, 7, 9, 6), "float32").transpose(0, 3, 1, 2)
    weight, bias = small_integers(rng, (8, 6, 3, 3), "float32"), small_integers(rng, 8, "float32")
    function = thor.jit(lambda x: (thor.nn.conv(x, weight, bias, padding=1), thor.nn.max_pool(x, 2)), device=device)
    convolved, pooled = function(x)
    assert_same(convolved, convolve(x, weight, bias, (1, 1), (1, 1), (1, 1), 1), signed_zeros=False)
    assert memory_order(convolved) == memory_order(pooled) == [0, 2, 3, 1]


@pytest.mark.parametrize("transposed", [False, True])
def test_an_empty_batch_or_no_channels(transposed):
    def conv(x, weight):
        return thor.nn.conv(np.ones(x), np.ones(weight), np.full(2, 7.0), transposed=transposed).numpy()

    length = 7 if transposed else 3
    assert conv((0, 2, 5), (2, 2, 3)).shape == (0, 2, length)
    assert_same(conv((1, 0, 5), (0, 2, 3) if transposed else (2, 0, 3)), np.full((1, 2, length), 7.0))


def test_a_transposed_convolution_multiplies_no_stuffed_zeros():
    function = thor.jit(lambda x, weight: thor.nn.conv(x, weight, stride=4, transposed=True))
    plan = function.plan(thor.spec((1, 64, 8, 8), "float32"), thor.spec((64, 16, 4, 4), "float32"))
    assert [kernel.kind for kernel in plan.kernels].count("contract") == 1
    assert sum(kernel.flops for kernel in plan.kernels) < 1.1 * 2 * 64 * 8 * 8 * 16 * 4 * 4


def check_pooling(wrap, rng):
    x, options = random_pooling(rng, dilated=True)
    largest, places = wrap(lambda x: thor.nn.max_pool(x, return_indices=True, **options))(x)
    assert_same(largest, pool(np.nanmax, x, **options), label=str(options))
    assert_same(np.take_along_axis(x.reshape(2, 3, -1), places.reshape(2, 3, -1), 2), largest.reshape(2, 3, -1))
    x, others = random_pooling(rng, dilated=False)
    means = wrap(lambda x: thor.nn.avg_pool(x, count_include_pad=False, **others))(x)
    assert_same(means, pool(np.nanmean, x, **others), signed_zeros=False, label=str(others))


def test_random_pooling_in_the_interpreter(rng):
    for _ in range(40):
        check_pooling(interpreted, rng)


def test_random_pooling_compiled(device, rng):
    for _ in range(4):
        check_pooling(lambda function: thor.jit(function, device=device), rng)


def test_pooling_pads_with_what_changes_nothing():
    for dtype in ("int8", "float8_e4m3fn", "float32"):
        x = np.array([[[-8, -7, -6]]], dtype)
        assert_same(thor.nn.max_pool(x, 2, padding=1).numpy(), np.array([[[-8, -6]]], dtype))
    assert_same(thor.nn.avg_pool(np.array([4, 6, 9]), (2,), padding=1).numpy(), np.array([2, 7.5]))


def test_pooling_fuses_with_its_neighbours():
    function = thor.jit(lambda x: thor.nn.max_pool(np.maximum(x, 0), 3, 2, 1) * 2)
    plan = function.plan(thor.spec((8, 64, 112, 112), "float32"))
    assert (len(plan.kernels), plan.peak_bytes) == (1, 0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("conv(x, w[0, 0])", ValueError, "1 to 3 axes of space"),
        ("conv(x[:, :3], w)", ValueError, "takes 4 channels, but the input has 3"),
        ("conv(x, w, groups=4)", ValueError, "must divide"),
        ("conv(x, w, x[0, 0, 0])", ValueError, "6 output channels"),
        ("conv(x, w, stride=0)", ValueError, "stride must be"),
        ("conv(x, w, stride=1.5)", TypeError, "stride must be"),
        ("conv(x, w, dilation=(1, 1, 1))", ValueError, "one integer or 2"),
        ("conv(x, w, dilation=3)", ValueError, "does not fit"),
        ("conv(x, w, padding=-1)", ValueError, "0 or more"),
        ("conv(x, w, padding='full')", ValueError, "'same'"),
        ("conv(x, w, output_padding=1)", ValueError, "only for transposed"),
        ("conv(x, w[:4], output_padding=1, transposed=True)", ValueError, "less than the stride"),
        ("conv(x, w[:4], padding=4, transposed=True)", ValueError, "leaves nothing"),
        ("conv(x > 0, w > 0)", TypeError, "astype"),
        ("max_pool(x, 6)", ValueError, "does not fit"),
        ("max_pool(x, 2, padding=2)", ValueError, "at most half"),
        ("max_pool(x[0, 0], 2)", ValueError, "a tuple"),
        ("avg_pool(x, 2, divisor_override=0)", ValueError, "zero"),
    ],
)
def test_bad_arguments_are_explained(call, error, message):
    with pytest.raises(error, match=message):
        eval(call, {**vars(thor.nn), "x": thor.ones((1, 4, 5, 5)), "w": thor.ones((6, 4, 3, 3))})
