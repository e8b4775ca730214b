"""float8 is stored and converted exactly as ml_dtypes does it, and computed on in float32."""

import ml_dtypes
import numpy as np
import pytest

import thor
from support.compare import assert_same
from support.data import Forwarding, special_values
from support.expressions import check, routes

pytestmark = pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])


def every_value(dtype):
    return np.arange(256, dtype=np.uint8).view(dtype)


def around_every_rounding_boundary(dtype, source):
    """Each value, each tie (the one past the largest value too), their neighbours, and special values."""
    values = every_value(dtype).astype(np.float64)
    values = np.unique(np.abs(values[np.isfinite(values)]))
    values = np.append(values, 2 * values[-1] - values[-2])
    with np.errstate(over="ignore"):
        points = np.concatenate([values, (values[1:] + values[:-1]) / 2]).astype(source)
    points = np.concatenate([points, *[np.nextafter(points, np.array(end, source)) for end in (0, np.inf)]])
    return np.concatenate([points, -points, special_values(source)])


def test_every_value_widens_exactly(device, dtype):
    targets = ["float16", "bfloat16", "float32", "float64", "bool", "float8_e4m3fn", "float8_e5m2"]
    check(device, [f"x.astype({target!r})" for target in targets], x=every_value(dtype))


def test_narrowing_gives_the_bits_of_ml_dtypes(device, dtype):
    sources = [around_every_rounding_boundary(dtype, source) for source in ("float32", "float64")]
    sources += [np.arange(0, 2**16, 16, dtype=np.uint16).view(half) for half in ("float16", "bfloat16")]
    sources += [np.arange(-500, 500, dtype=np.int32), special_values("int64"), special_values("uint8")]
    for route, wrap in routes(device).items():
        results = wrap(lambda arrays: [x.astype(dtype) for x in arrays])(sources)
        for source, result in zip(sources, results, strict=True):
            with np.errstate(all="ignore"):
                assert_same(result, source.astype(dtype), label=f"{route} from {source.dtype}")


def test_arithmetic_rounds_after_each_operation(device, dtype, rng):
    x, y = rng.choice(every_value(dtype), (2, 1500))
    expressions = ["x + y", "x * y - x", "x / y", "x * 0.3", "-x", "abs(x)", "np.sqrt(x)", "np.sign(x)", "x < y"]
    expressions += ["np.maximum(x, y)", "np.copysign(x, y)", "np.isnan(x)", "np.isinf(x)", "np.where(x > 0, x, y)"]
    check(device, [*expressions, "np.nextafter(x, y)", "x + y.astype('float16')"], x=x, y=y)


def test_sums_accumulate_in_float32_and_extremes_need_no_infinity(device, dtype):
    lowest = np.full((3, 70), ml_dtypes.finfo(dtype).min, dtype)
    function = thor.jit(lambda ones, x: (ones.sum(), x.max(axis=1), (-x).min(axis=1), x.argmax(axis=1)), device=device)
    total, largest, smallest, position = function(np.ones(256, dtype), lowest)
    assert_same(total, np.array(256, dtype))
    assert_same(largest, lowest[:, 0])
    assert_same(smallest, -lowest[:, 0])
    assert_same(position, np.zeros(3, np.int64))


def test_it_is_moved_sorted_and_scanned(device, dtype, rng):
    x = rng.integers(-2, 3, (37, 40)).astype(dtype)
    expressions = ["x.T.copy()", "np.pad(x, 1)[::-1, ::2] * 2", "x[[3, 1, 3]]", "np.cumsum(x[:, :4], axis=1)"]
    check(device, [*expressions, "np.sort(x)", "np.argsort(x, stable=True)"], signed_zeros=False, x=x)


def test_it_passes_through_dlpack(device, dtype):
    tensor = thor.asarray(every_value(dtype), device=device)
    assert_same(thor.from_dlpack(Forwarding(tensor)).numpy(), every_value(dtype))


def test_the_namespace_knows_it(dtype):
    assert getattr(thor, dtype) == np.dtype(dtype)
    assert thor.finfo(dtype).max == ml_dtypes.finfo(dtype).max
    assert thor.isdtype(getattr(thor, dtype), "real floating")
