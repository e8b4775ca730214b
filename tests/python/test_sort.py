"""`sort` and `argsort` against NumPy's stable sort, bit for bit."""

import numpy as np
import pytest

import thor
from support.compare import assert_same, is_float, memory_order
from support.data import DTYPES, LAYOUTS, random_values, special_values

# Longer than what any GPU sorts in shared memory, and than what one CPU thread sorts alone.
LONG = {"cuda": 10_007, "cpu": 70_001}


def stable_positions(x, axis, descending):
    if is_float(x.dtype):
        with np.errstate(invalid="ignore"):
            x = x.astype(np.float64)  # The comparisons of ml_dtypes do not put NaNs last.
    if not descending:
        return np.argsort(x, axis, stable=True)
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)


def check(device, x, axis=-1, descending=False):
    options = {"axis": axis, "descending": descending}
    elements, positions = thor.jit(lambda x: (thor.sort(x, **options), thor.argsort(x, **options)), device=device)(x)
    expected = stable_positions(x, axis, descending)
    assert_same(positions, expected, label=f"{x.shape} {options}")
    assert elements.tobytes() == np.take_along_axis(x, expected, axis).astype(elements.dtype).tobytes()


def any_bits(rng, shape, dtype):
    """Every pattern, so NaNs of both signs with payloads, mixed with many repeats of the special values."""
    if dtype == "bool":
        return random_values(rng, shape, dtype)
    x = rng.integers(0, 256, (*shape, np.dtype(dtype).itemsize), np.uint8).view(dtype)[..., 0]
    repeats = rng.random(shape) < 0.3
    x[repeats] = rng.choice(special_values(dtype), repeats.sum())
    return x


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", [*DTYPES, "float8_e4m3fn", "float8_e5m2"])
def test_every_dtype_sorts_stably_and_keeps_its_bits(device, rng, dtype, descending):
    for shape in [(5, 23), (2, 700), (LONG[device],)]:
        check(device, any_bits(rng, shape, dtype), descending=descending)


@pytest.mark.parametrize("length", [1, 2, 8, 9, 10, 18, 19, 32, 33, 288, 289, 2304, 2305, 4608, 4609, 9216, 9217])
def test_lengths_either_side_of_each_limit(device, rng, length):
    rows = max(2, 700 // length)
    check(device, rng.integers(-length, length, (rows, length)).astype("float32"))
    check(device, np.full((2, length), np.iinfo("int64").max))  # These tie with the padding.


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_axis_of_any_layout(device, rng, layout):
    x = LAYOUTS[layout](rng.integers(-20, 20, (5, 37, 12)).astype("int32"))
    for axis in range(3):
        check(device, x, axis)


def test_long_strided_rows(device, rng):
    check(device, random_values(rng, (2, LONG[device], 2), "float32")[::-1, ::-1], axis=1)


def test_many_axes_that_cannot_be_joined(device, rng):
    x = random_values(rng, (2, 3, 2, 11, 3, 2, 2), "float32").transpose(6, 4, 2, 3, 0, 5, 1)
    check(device, x, axis=3)


DISTRIBUTIONS = {
    "normal": lambda rng, n: rng.standard_normal(n),
    "sorted": lambda rng, n: np.arange(n),
    "reversed": lambda rng, n: np.arange(n, 0, -1, dtype="int32"),
    "equal": lambda rng, n: np.ones(n, "float32"),
    "outliers": lambda rng, n: np.append(rng.integers(0, 1000, n), [2**62, -(2**40)]),
    "every_magnitude": lambda rng, n: random_values(rng, n, "uint64"),
}


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_skewed_keys(device, rng, distribution):
    check(device, DISTRIBUTIONS[distribution](rng, 2 * LONG[device]))


@pytest.mark.parametrize("shape", [(0,), (3, 0), (0, 3), (1, 1)])
def test_nothing_to_sort(device, shape):
    check(device, np.ones(shape, "float32"))


def sort_a_slice_in_place(x):
    y = x * 1
    y[1:, ::2].sort(axis=0, kind="stable")
    return y


SPELLINGS = [
    lambda x: np.sort(x),
    lambda x: np.sort(x, 0, "mergesort"),
    lambda x: np.sort(x, axis=None),
    lambda x: np.argsort(x, axis=None, stable=True),
    lambda x: x.argsort(0),
    lambda x: x.T.argsort(),
    lambda x: np.argsort(x.max()),
    lambda x: np.sort(-x[:, 1:], axis=0)[::-1] + 1,
    lambda x: np.take_along_axis(x, np.argsort(np.argsort(x)), -1),
    lambda x: x + np.sort(np.arange(7, 0, -1)) + np.argsort(np.ones(7), stable=True),
    sort_a_slice_in_place,
]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("function", SPELLINGS)
def test_numpys_spellings(device, rng, function, order):
    x = rng.permutation(35).reshape(5, 7).astype("float32", order=order)
    result, expected = thor.jit(function, device=device)(x), function(x)
    assert_same(result, expected)
    assert memory_order(result) == memory_order(expected)


def test_sorting_an_argument_in_place(device, rng):
    x = random_values(rng, (4, 50), "float32")
    expected = np.sort(x)
    assert thor.jit(lambda x: x.sort(), device=device)(x) is None
    assert_same(x, expected)


def test_a_lazy_tensor_sorts(device):
    x = thor.asarray([2.0, np.nan, -1.0], device=device)
    assert_same(thor.sort(x).numpy(), np.array([-1.0, 2.0, np.nan]))
    assert_same(thor.argsort(x, descending=True).numpy(), np.array([1, 0, 2]))
