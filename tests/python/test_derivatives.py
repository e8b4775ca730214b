"""Every operation's rules: both modes, to second order, against finite differences, and vmap against a loop."""

import re

import numpy as np
import pytest
import scipy.special

import thor
from support.derivatives import assert_batches, assert_derivatives, random_like
from thor import _thor
from thor._array.tensor import Tensor
from thor._graph import node as nodes
from thor._testing import graph_text, interpreted

ROWS = np.array([2, 0, 2, -1, 1])
#: The arguments that a case may name. Those of `p` and `q` are from 0.2 to 0.8, and `z` and `w` are complex.
SHAPES = {
    **dict.fromkeys("xypqzw", (3, 4)),
    "s": (),
    "v": (5,),
    "m": (4, 2),
    "t": (2, 3, 4),
    "image": (2, 4, 6, 5),
    "taps": (6, 2, 3, 2),
}


def each(pattern, names):
    return [pattern.format(name) for name in names.split()]


def stored(x, index, values):
    x = x.copy()
    x[index] = values
    return x


def history(first, sources):
    rows = np.ones((6, 4))
    rows[:, -1], rows[0] = first[1], first
    for step in range(5):
        rows[step + 1, 1:-1] = np.sin(rows[step, 2:] * rows[step, 1::-1]) + sources[step % 3, :2]
        rows[step, 1] += rows[step + 1, 2]
    return rows


def scattered(base, values, combine):
    """Rows of `values` go to rows of `base`. Two of them meet, and one row gets none."""
    rows = nodes.spread(thor.asarray(np.array([2, 0, 2]))._read(), values.shape, [0])
    return Tensor(nodes.scatter(base._read(), values._read(), [rows], (nodes.INDEXED, 1), combine))


def windows(x, shape, offsets, steps):
    return Tensor(nodes.affine_view(x._read(), shape, offsets, steps))


SCOPE = {"np": np, "thor": thor, "nn": thor.nn, "special": scipy.special, "ROWS": ROWS}
SCOPE |= {function.__name__: function for function in (stored, history, scattered, windows)}

ELEMENTWISE = [
    *each("thor.{}(x)", "negative abs exp exp2 expm1 sin cos atan sinh cosh tanh asinh erf sigmoid"),
    *each("thor.{}(p)", "sqrt rsqrt log log2 log10 log1p tan asin acos atanh reciprocal"),
    *each("thor.{}(3 * x) * y", "sign floor ceil trunc round"),
    *each("thor.{}(x, y)", "add subtract multiply maximum minimum copysign hypot logaddexp"),
    *each("np.{}(3 * x, p)", "divide remainder fmod floor_divide arctan2 nextafter"),
    *each("special.{}(p)", "erfinv erfcinv gamma gammaln digamma"),
    *each("special.{}(-3 - p)", "gamma gammaln digamma cbrt"),
    *each("special.{}(p, 20 * q)", "beta betaln"),
    *("special.erfc(x)", "special.erfcx(x)", "special.erfcx(40 * p) * 100", "special.digamma(40 * p)"),
    *("thor.acosh(1 + p)", "p ** x", "x ** 3", "x ** 2", "x ** 1", "x ** 0", "p ** -1.5", "2.0 ** x", "p ** s"),
    *("np.where(x > 0, x, y)", "np.where(x > 0, 1.0, s)", "np.clip(x, -p, q)", "x.astype(np.int32) * y"),
]
VIEWS = [
    *("x.T", "x[1]", "x[::-1, 1::2]", "x[None, :, 2]", "x[1:1]", "x[:0].sum() * s", "t.transpose(2, 0, 1)[::-2]"),
    *("np.broadcast_to(x[:, :1], (2, 3, 5))", "np.einsum('ii->i', x[:, 1:])", "np.einsum('iji->j', t[:, :, ::-2])"),
    *("x.reshape(2, 6)", "x.T.ravel()", "np.concatenate([x, y[:1], x])", "np.stack([x, y], axis=1)"),
    *("np.pad(x, 2, mode='reflect')", "np.roll(x, 1, axis=1)", "np.tile(v, 2)", "np.tril(x)"),
    *("stored(x, np.s_[::2, :0:-2], y[:2, :2])", "stored(x, 1, s)", "stored(x, x > 0, s)"),
    *("v[:-2] * v[1:-1] * v[2:]", "x[0] * x[2] * x[0]", "x[1:, 1:] * x[:-1, :-1]"),
    "np.stack([image[0, 0, k % 6, k % 5] if k < 30 else image[1, 0, 0, k % 5] for k in range(33)])",
    "stored(a := stored(image, (0, 1), s), (1, 0), np.sin(a[0, 0]) * a[0, 1])",
    "history(x[0], y)",
    "windows(v, (3, 3), [2], [{0: 1, 1: -1}])",
    "windows(image.ravel(), (4, 3, 2), [0], [{0: 6, 1: 4, 2: 9}])",
    "windows(x, (2, 2, 2), [0, 1], [{0: 1, 1: 1}, {0: 2}])",
]
INDEXING = [
    *("x[ROWS]", "x[ROWS, ROWS] * v", "t[:, ROWS, 1:]", "np.take_along_axis(x, np.argsort(y), 1)", "x[y.argmax(0)]"),
    *(f"scattered(x, y, {combine!r})" for combine in (None, "sum", "prod", "max", "min")),
    *("np.sort(x)", "thor.sort(t, axis=1, descending=True)"),
]
REDUCTIONS = [
    *(f"t.{name}({axis})" for name in ("sum", "prod", "max", "min") for axis in (None, 1, (0, 2))),
    *("x.mean(0)", "x.std(1)", "np.cumsum(t, 1)", "np.cumprod(v)", "np.cumprod(x, 0)", "x[:0].prod(0) * s"),
    *("np.maximum.accumulate(v)", "np.minimum.accumulate(x, 1)"),
]
PRODUCTS = [
    *(
        "x @ m",
        "t @ m",
        "x[0] @ m",
        "np.vecdot(x, y)",
        "v @ v",
        "np.einsum('abc,bc,cd->da', t, x, m)",
        "x[:1] @ m[:, :1]",
    ),
    "nn.conv(image, taps, groups=2)",
    "nn.conv(image, taps, stride=(2, 3), padding=[(2, 0), (1, 3)], dilation=(2, 1), groups=2)",
    "nn.conv(image[:, :2], taps, stride=4)",
    "nn.conv(image[:, :3], taps[:3], stride=2, padding=1, output_padding=1, transposed=True)",
    *("nn.max_pool(image, 2)", "nn.max_pool(image, 3, 2, 1, ceil_mode=True)", "nn.max_pool(image, 2, 1, dilation=2)"),
    *("nn.avg_pool(image, 3, 2, 1, count_include_pad=False)", "nn.avg_pool(image, 2, 3)"),
    *("nn.attention(t, x, y, causal=True)", "nn.attention(x, y, p, bias=q[:, 1:])"),
]
#: Each subtracts something before `exp`. It cancels in some, and must be differentiated in the others.
SHIFTS = [
    *("(e := np.exp(x - x.max(1, keepdims=True))) / e.sum(1, keepdims=True)", "np.exp(x - x.max(1, keepdims=True))"),
    *("(e := np.exp(x - x.max(1, keepdims=True))) / e.sum(0)", "np.exp(x - x.max()).sum()"),
    *("np.log(np.exp(x - (a := x.max(0))).sum(0)) + a", "np.log(np.exp(x - (a := x.max(0))).sum(0)) - a"),
    *("np.log(np.exp((x - (a := x.max(0))) * 2).sum(0)) + a", "(e := np.exp(x - x.max(0))) / (e.sum(0) + 1)"),
    *("(e := np.exp(x[:, 1:] - x[:, 1:].max(0))) / e.T", "(e := np.exp(x - x.max(0))) / e[:, ::-1]"),
    *("(e := np.exp(x - x.max(0))) / np.where(y > 0, e, 1)", "(e := np.exp(x - x.max(0))) * e / e.sum(0)"),
    "np.log(np.exp(a := x - x.max(1)[:, None]).sum(1)) - a[np.arange(3), ROWS[:3]]",
    "np.log(np.exp(a := x - x.max(1)[:, None]).sum(1)) - a[np.arange(3)[::-1], ROWS[:3]]",
]
COMPLEX = [
    *(
        "z * w",
        "z / (w + 4)",
        "z.conj() * x",
        "abs(z)",
        "z.real * z.imag",
        "x + 1j * y",
        "z ** w",
        "z ** -2",
        "1 / z",
        "z @ w.T",
        "z.prod(0)",
    ),
    *each("thor.{}(z)", "exp log sqrt sin tanh asin atanh"),
]
LAYERS = [
    *each("nn.{}(x)", "softmax log_softmax logsumexp relu leaky_relu elu selu gelu silu softplus"),
    *each("nn.{}(3 * x)", "relu6 log_sigmoid mish softsign hardtanh hardsigmoid hardswish glu"),
    *(
        "nn.gelu(x, True)",
        "nn.layer_norm(t, x, y, axis=(1, 2))",
        "nn.rms_norm(x, y[0])",
        "nn.group_norm(image, 2, x[0])",
    ),
    *("nn.cross_entropy(x, ROWS[:3], p[0], label_smoothing=0.1)", "nn.cross_entropy(x, p)", "nn.nll_loss(x, ROWS[:3])"),
    *("nn.binary_cross_entropy(p, q)", "nn.binary_cross_entropy_with_logits(x, p)", "nn.kl_div(x, p)"),
    *(f"nn.{name}(x, y)" for name in ("mse_loss", "l1_loss", "huber_loss")),
    *("nn.embedding(ROWS, x)", "nn.rotary_embedding(t)", "nn.dropout(x, thor.random.key(1))"),
]
CALLS = [
    "thor.cond(s > 0, lambda: x * s, lambda: np.sin(y))",
    "thor.scan(lambda total, row: (np.sin(total * row), total * s), y[0], x)[1]",
    "np.linalg.solve(x[:, 1:] + 5 * np.eye(3), y)",
]
CASES = [*ELEMENTWISE, *VIEWS, *INDEXING, *REDUCTIONS, *PRODUCTS, *SHIFTS, *COMPLEX, *LAYERS, *CALLS]


def parse(case):
    """The function, and the names of its arguments."""
    names = sorted(set(re.findall(r"(?<![\w.'])\w+", case)) & set(SHAPES))
    return eval(f"lambda {', '.join(names)}: {case}", SCOPE), names


def sample(name, rng):
    if name in "pq":
        return rng.uniform(0.2, 0.8, SHAPES[name])
    return random_like(np.zeros(SHAPES[name], complex if name in "zw" else float), rng)


@pytest.mark.parametrize("case", CASES)
def test_rules(case, rng):
    function, names = parse(case)
    assert_derivatives(function, [sample(name, rng) for name in names], rng)
    assert_batches(function, [[sample(name, rng) for _ in range(2)] for name in names])


def test_every_operation_on_floats_has_a_case(rng):
    gives_no_floats = {"equal", "not_equal", "less", "less_equal", "isnan", "isinf", "isfinite", "signbit", "threefry"}
    gives_no_floats |= {name for name in _thor.Op.__members__ if name.startswith("bitwise_")} | {"bitcast"}
    made_by_the_compiler = {"attention", "log_sum_exp", "transient", "chain", "to_pairs", "from_pairs"}
    traced = [graph_text(function, *[sample(name, rng) for name in names]) for function, names in map(parse, CASES)]
    seen = set(re.findall(r"= (\w+)", "".join(traced)))
    assert set(_thor.Op.__members__) - gives_no_floats - made_by_the_compiler - seen == set()


@pytest.mark.parametrize("case", ["v.prod()", "np.cumprod(v)", "scattered(x, y, 'prod')", "v ** 3", "v ** 2.0"])
@pytest.mark.parametrize("zeros", [1, 2])
def test_products_have_derivatives_at_zeros(case, zeros, rng):
    function, names = parse(case)
    args = [sample(name, rng) for name in names]
    args[-1][: 2 * zeros : 2] = 0
    assert_derivatives(function, args, rng)


@pytest.mark.parametrize(
    "name", each("{}", "exp expm1 log log1p sqrt sin cos tan sinh cosh tanh asin acos atan asinh atanh")
)
def test_complex_functions_have_derivatives_on_the_axes(name, rng):
    points = [0.5, 0.5j, -0.5j, *([] if name in ("log", "sqrt") else [0, -0.5])]
    assert_derivatives(getattr(thor, name), [np.array(points, complex)], rng, order=1)


@pytest.mark.parametrize("name", ["boxcox", "boxcox1p", "inv_boxcox", "inv_boxcox1p"])
def test_box_cox_has_a_slope_at_a_power_of_zero(name, rng):
    assert_derivatives(getattr(scipy.special, name), [np.array([0.5, 2]), np.zeros(2)], rng, order=1)


def test_third_derivative(rng):
    assert_derivatives(lambda x: np.tanh(x).prod() / x.max(), [rng.uniform(0.5, 1.5, 3)], rng, order=3)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.float64, 1e-12)])
def test_derivatives_that_are_series_are_accurate(dtype, tolerance):
    import mpmath

    x = np.array([-20.3, -3.5, -1e-3, 1e-3, 0.5, 1, 3.9, 4.1, 11.9, 12.1, 100, 1e4], dtype)
    trigamma = interpreted(thor.vmap(thor.grad(scipy.special.digamma)))(x)
    np.testing.assert_allclose(trigamma, [float(mpmath.psi(1, float(value))) for value in x], rtol=tolerance)
    with mpmath.workdps(50):
        exact = [
            2 * v * mpmath.exp(v * v) * mpmath.erfc(v) - 2 / mpmath.sqrt(mpmath.pi)
            for v in map(mpmath.mpf, x[1:].tolist())
        ]
    slope = interpreted(thor.vmap(thor.grad(scipy.special.erfcx)))(x[1:])
    np.testing.assert_allclose(slope, np.array(exact, float), rtol=tolerance)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_narrow_floats_keep_their_dtype_and_sum_widely(dtype, rng):
    def loss(bias, table):
        rows = table[np.zeros(3000, int)] + bias
        return np.tanh(rows @ table.T).astype(np.float64).sum() + rows.max().astype(np.float64)

    narrow = [rng.uniform(0, 0.5, shape).astype(getattr(thor, dtype)) for shape in ((4,), (3, 4))]
    gradient = interpreted(thor.grad(loss, (0, 1)))
    for ours, exact in zip(gradient(*narrow), gradient(*[x.astype(np.float64) for x in narrow]), strict=True):
        assert ours.dtype == getattr(thor, dtype)
        np.testing.assert_allclose(ours.astype(np.float64), exact, rtol=8 * float(thor.finfo(ours.dtype).eps) + 1e-4)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize("x", [[0.0, 2, 0, 3, 0, 0], [0.0, 2, 0, 0, 0, 5], [4.0, 0, 0, 3, 0, 0]])
def test_derivatives_of_a_scattered_product_where_zeros_meet(x, order, rng):
    def scattered(x):
        result = x[:2].copy()
        np.multiply.at(result, [0, 0, 0, 1], x[2:])
        return result.sum()

    def derivative(function, directions):
        inner = derivative(function, directions[1:]) if len(directions) > 1 else function
        return lambda x: thor.grad(inner)(x) @ directions[0]

    directions = list(rng.standard_normal((order, 6)))
    ours, expected = (
        interpreted(derivative(function, directions))(np.array(x))
        for function in (scattered, lambda x: x[0] * x[2] * x[3] * x[4] + x[1] * x[5])
    )
    np.testing.assert_allclose(ours, expected, atol=1e-12)
