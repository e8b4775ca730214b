"""Complex numbers: at the edges of a program, in arithmetic, and in the elementary functions."""

import itertools

import numpy as np
import pytest

import thor
from support.compare import assert_same
from thor._testing import interpreted

DTYPES = ["complex64", "complex128"]
ELEMENTARY = [
    "exp",
    "exp2",
    "expm1",
    "log",
    "log2",
    "log10",
    "log1p",
    "sqrt",
    "sin",
    "cos",
    "tan",
    "sinh",
    "cosh",
    "tanh",
    "arcsin",
    "arccos",
    "arctan",
    "arcsinh",
    "arccosh",
    "arctanh",
]


def draw(rng, shape, dtype="complex64"):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)).astype(dtype)


def grid(values, dtype):
    """Every pair of `values`. Arithmetic would not keep their infinities and signed zeros."""
    pairs = np.array(list(itertools.product(values, values)), np.finfo(dtype).dtype)
    return pairs.view(dtype).ravel()


def assert_same_parts(actual, expected, label=""):
    assert np.asarray(actual).dtype == np.asarray(expected).dtype, label
    assert_same(np.real(actual), np.real(expected), label=label)
    assert_same(np.imag(actual), np.imag(expected), label=label)


def assert_near(actual, expected, ulps=16, label=""):
    """Within `ulps` of the largest expected value."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
    bound = ulps * np.finfo(expected.dtype).eps * np.abs(expected).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound, err_msg=label)


@pytest.mark.parametrize("dtype", DTYPES)
def test_arguments_of_any_strides_and_scalars_give_complex_results(device, rng, dtype):
    def function(z, w, x, scale, shift):
        return (z - w.T) * 2 + x + shift, z.conj() + scale, scale

    arguments = draw(rng, (5, 14), dtype)[::-1, ::2], draw(rng, (7, 5), dtype), rng.random(7, np.float32)
    jitted = thor.jit(function, device=device)
    for scale in np.array([1 + 2j, -3j], dtype):
        for actual, expected in zip(jitted(*arguments, scale, 4j), function(*arguments, scale, 4j), strict=True):
            assert type(actual) is type(expected)
            assert_same_parts(actual, expected)


def test_a_formula_is_one_kernel_that_moves_each_byte_once():
    z = thor.spec((100, 300), "complex64")
    (kernel,) = thor.jit(lambda z, w: np.exp(z * w) + z).plan(z, z).kernels
    assert kernel.bytes_moved == 3 * 100 * 300 * 8


def test_an_argument_is_updated_in_place_and_through_its_parts(device, rng):
    def function(z):
        imaginary = z.imag
        z[1:] += z[:-1].conj()
        z.real *= 2
        z.imag[::2] = 7
        return imaginary

    actual = draw(rng, 11)
    expected = actual.copy()
    view = thor.jit(function, device=device)(actual)
    assert_same(view, function(expected))
    assert_same_parts(actual, expected)
    assert np.shares_memory(view, actual)


def test_strides_that_are_no_whole_elements(rng):
    records = np.zeros(5, [("weight", "f8"), ("z", "c16")])
    records["z"] = draw(rng, 5)
    assert_same_parts(interpreted(np.negative)(records["z"]), -records["z"])


def test_the_two_zeros_of_a_python_complex_differ():
    jitted, x = interpreted(lambda x, z: np.full_like(x, z)), np.zeros(1, complex)
    assert [np.signbit(jitted(x, complex(1, zero)).imag[0]) for zero in (0.0, -0.0)] == [False, True]


def test_a_python_float_stays_a_run_time_value_in_a_complex_product():
    def function(x, t):
        phase = -2j * t / 3 + 1
        return x * phase, phase, isinstance(phase, complex)

    jitted, x, traces = interpreted(function), np.ones(2, "float32"), thor.stats()["traces"]
    for t in (0.5, 1.25):
        (actual, *rest), (expected, *others) = jitted(x, t), function(x, t)
        assert_same_parts(actual, expected)
        assert rest == others and type(rest[0]) is complex
    assert thor.stats()["traces"] == traces + 1
    assert interpreted(lambda t: (1 / (t * 1j), abs(t + 4j), (t * 1j).imag))(3.0) == (1 / 3j, 5, 3)


def test_lazy_tensors_and_dlpack(device, rng):
    array = draw(rng, (3, 4))
    z = thor.eval(thor.asarray(array, device=device) + 1j)
    assert_same_parts(thor.from_dlpack(z).numpy(), array + 1j)
    assert_same_parts(np.from_dlpack(z.to("cpu")), array + 1j)
    assert_same(thor.jit(np.negative)(z.imag).numpy(), -(array + 1j).imag)
    assert complex(z[1, 2]) == array[1, 2] + 1j


@pytest.mark.parametrize("dtype", DTYPES)
def test_exact_operations_give_numpys_bits_for_special_values(dtype):
    values = grid([0.0, -0.0, 1.5, -2.0, np.inf, -np.inf, np.nan], dtype)
    z, w = values[:, None], values[None, :]
    binary = [
        "add",
        "subtract",
        "multiply",
        "divide",
        "equal",
        "not_equal",
        "less",
        "less_equal",
        "greater",
        "maximum",
        "minimum",
    ]
    unary = ["negative", "conj", "isnan", "isinf", "isfinite", "rint", "logical_not", "square", "iscomplex"]
    for names, operands in ((binary, (z, w)), (unary, (values,))):
        for name in names:
            function = getattr(np, name)
            with np.errstate(all="ignore"):
                assert_same_parts(interpreted(function)(*operands), function(*operands), name)


@pytest.mark.parametrize("dtype", DTYPES)
def test_elementary_functions_are_accurate_from_tiny_to_huge(rng, dtype):
    limits = np.finfo(dtype)
    sizes = [limits.smallest_subnormal * 8, 1e-20, 1e-4, 0.3, 0.99999, 1, 1.001, 3, 30, np.log(limits.max) + 0.2, 1e12]
    sizes += [limits.max / 1.5]
    z = np.concatenate([grid([0.0, -0.0, *sizes, *np.negative(sizes)], dtype), draw(rng, 200, dtype)])
    for name in ELEMENTARY:
        values = z[np.abs(z.imag) < 4] if name == "exp2" else z
        with np.errstate(all="ignore"):
            exact = getattr(np, name)(values.astype(np.clongdouble))
            if name == "log1p":  # NumPy's loses the digits of a small argument.
                wide = values.astype(np.clongdouble)
                exact = np.where(
                    np.abs(wide) < 2e-4,
                    wide * (1 - wide * (1 / 2 - wide * (np.longdouble(1) / 3 - wide * (1 / 4 - wide / 5)))),
                    exact,
                )
            actual, fits = interpreted(getattr(np, name))(values), np.isfinite(exact.astype(dtype))
            wrong = fits & ~(np.abs(actual - exact) <= 4 * limits.eps * np.abs(exact) + limits.smallest_normal)
        assert not wrong.any(), (name, values[wrong][:3], actual[wrong][:3], exact[wrong][:3])


def test_elementary_functions_have_numpys_infinities_and_nans():
    z = grid([0.0, -0.0, 0.5, -2.0, 1.0, 3e3, -3e3, np.inf, -np.inf, np.nan], "complex128")
    for name in sorted(set(ELEMENTARY) - {"expm1"}):  # NumPy's expm1 does not follow the standard.
        with np.errstate(all="ignore"):
            actual, expected = interpreted(getattr(np, name))(z), getattr(np, name)(z)
        actual, expected = (values.view("f8").reshape(-1, 2) for values in (actual, expected))
        signs = np.where(np.isfinite(z)[:, None], np.signbit(actual) == np.signbit(expected), True)
        close = np.isclose(np.abs(actual), np.abs(expected), rtol=1e-12, atol=0, equal_nan=True)
        wrong = ~(close & (signs | np.isnan(expected))).all(axis=1)
        assert not wrong.any(), (name, z[wrong][:3], actual[wrong][:3], expected[wrong][:3])


def test_derivatives_hold_on_the_axes_and_at_zero():
    z = np.array([0, 0.5, -0.5j, 1e-9 + 1e-9j, 0.3 + 0.4j, -2 + 3j])
    functions = {name: getattr(np, name) for name in ELEMENTARY}
    functions |= {"divide": lambda z: (z + 1) / (z + 2j), "power": lambda z: (z + 1) ** (z - 1j)}
    for name, function in functions.items():
        points = z[1:] if name in ("log", "log2", "log10", "sqrt") else z[4:] if name == "arccosh" else z
        step = 1e-14 if name in ("log", "log2", "log10", "sqrt") else 1e-6
        wide = points.astype(np.clongdouble)
        slope = ((function(wide + step) - function(wide - step)) / (2 * step)).astype(complex)
        gradient = thor.grad(lambda x, y, f=function: f(x + 1j * y).real.sum(), (0, 1))
        along, across = interpreted(gradient)(points.real, points.imag)
        np.testing.assert_allclose(along - 1j * across, slope, rtol=1e-4, atol=1e-8, err_msg=name)


def test_kernels_agree_with_numpy(device, rng):
    def function(z, w):
        return np.exp(z) / w, np.sqrt(z) * np.log(w), np.abs(z) ** 2, (z * w.conj()).sum(axis=1), z @ w.T

    z, w = draw(rng, (2, 9, 37))
    for actual, expected in zip(thor.jit(function, device=device)(z, w), function(z, w), strict=True):
        assert_near(actual, expected)


@pytest.mark.parametrize(
    "expression",
    [
        "z.prod(), z.prod(axis=1), z[:0].prod(axis=0), z.cumprod(axis=1), z.cumsum(0)",
        "z.mean(0), z.var(), z.std(axis=1, ddof=1), z.round().max(1), z.round().min()",
        "np.vdot(z, z * 1j), np.vecdot(z, z[0]), z @ z.real.T, np.einsum('ij,kj->ik', z, z)",
        "z**2, z**-3, z**0, z**0.5, z**z, 2**z, z**1.5, np.reciprocal(z), np.sign(z), np.angle(z), z.round(1)",
        "np.concatenate([z, z.real]), z[[2, 0]], np.where(z.real > 0, z, 1j), np.pad(z, 1), np.linspace(1j, 2, 4)",
    ],
)
def test_reductions_products_and_powers(rng, expression):
    function, z = eval(f"lambda z: ({expression})"), draw(rng, (3, 7))
    for position, (actual, expected) in enumerate(zip(interpreted(function)(z), function(z), strict=True)):
        assert_near(actual, expected, label=str(position))


def test_values_are_ordered_by_real_part_and_then_imaginary(rng):
    z = rng.permutation(grid([0.0, 1.0, -1.0, np.nan, -np.inf], "complex64"))
    numbers = z[~np.isnan(z)]
    order, values, positions = interpreted(lambda z, n: (z.argsort(), np.sort(z), (z.argmax(), n.argmin())))(z, numbers)
    assert_same(order, z.argsort(stable=True))
    assert_same_parts(values, z[order])
    assert positions == (z.argmax(), numbers.argmin())


def test_a_complex_number_does_not_fit_a_real_array():
    with pytest.raises(TypeError, match="complex"):
        thor.zeros(3)[0] = 1j
    with pytest.raises(TypeError, match="complex128"):
        thor.erf(thor.asarray([1j]))
