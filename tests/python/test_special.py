"""The functions of scipy.special. test_function_table.py has their dtypes and shapes."""

import mpmath
import numpy as np
import pytest
import scipy.special
from scipy.special import logsumexp

import thor
from support import special
from support.compare import assert_same
from thor._testing import interpreted

REALS = ["float32", "float64"]
EDGES = np.array([0.0, -0.0, 1, -1, 2, -2, 0.5, -0.5, 2.5, -2.5, 3, -3, 1e-30, 200.5, -200.5, np.inf, -np.inf, np.nan])
UNARY = [
    *("ndtr", "log_ndtr", "ndtri", "logit", "log_expit", "gammasgn", "rgamma", "entr", "exp10", "exprel", "cosm1"),
    *("i0", "i0e", "i1", "i1e"),
]
BINARY = ["xlogy", "xlog1py", "rel_entr", "kl_div", "huber", "pseudo_huber"]
BETAS = ["beta", "betaln"]
POWERS = ["boxcox", "boxcox1p", "inv_boxcox", "inv_boxcox1p"]


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("dtype", REALS)
def test_kernels_are_within_four_ulp(device, rng, dtype):
    x = np.concatenate([special.operands(rng, dtype, 20_000), EDGES.astype(dtype)])
    worst = {name: (e.max(), x[e.argmax()]) for name, e in special.errors(x, device).items() if not e.max() <= 4}
    assert not worst


def inverse_erfc(x):
    return mpmath.findroot(lambda y: mpmath.log(mpmath.erfc(y) / x), float(scipy.special.erfcinv(float(x))))


@pytest.mark.parametrize(
    ("name", "exact", "points"),
    [
        ("erfcx", lambda x: mpmath.exp(x * x) * mpmath.erfc(x), [-26.1, -1.3, 1e-9, 0.7, 12.3, 49.9, 50.1, 1e5]),
        ("erfinv", mpmath.erfinv, [-1 + 2**-53, -0.51, -0.49, 1e-300, 0.3, 0.999]),
        ("erfcinv", inverse_erfc, [1e-310, 1e-20, 0.001, 0.49, 0.51, 1.001, 1.999]),
        ("digamma", mpmath.digamma, [-100.3, -1.2, -1e-9, 1e-9, 0.9, 1.4616321449683622, 1.47, 9.1, 1e200]),
    ],
)
def test_the_interpreter_rounds_what_mpmath_gives(name, exact, points):
    with mpmath.workprec(120):
        expected = [float(exact(mpmath.mpf(point))) for point in points]
    actual = interpreted(lambda x: getattr(scipy.special, name)(x))(np.array(points))
    np.testing.assert_array_max_ulp(actual, np.array(expected), 1)


@pytest.mark.parametrize("dtype", REALS)
def test_answers_that_everyone_knows_are_exact(dtype):
    count = 23 if dtype == "float64" else 14
    roots, factorials = thor.jit(lambda n: (np.cbrt(-n * n * n), scipy.special.gamma(n)))(
        np.arange(1, 200, dtype=dtype)
    )
    assert roots.tolist() == list(range(-1, -200, -1))
    assert factorials[:count].tolist() == [scipy.special.factorial(n, exact=True) for n in range(count)]


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("name", special.NAMES + UNARY + BINARY + BETAS + POWERS)
def test_values_and_special_values_are_scipys(rng, name, dtype):
    function = getattr(scipy.special, name)
    edges = EDGES[EDGES != 1e-30] if name in BETAS + POWERS else EDGES  # SciPy takes that for zero there.
    edges = edges[np.isfinite(edges)] if name in POWERS else edges
    spread = [np.concatenate([rng.uniform(0, 1, 100), rng.uniform(-9, 30, 200)]) for _ in range(function.nin)]
    grids = np.meshgrid(*[edges] * function.nin)
    operands = [np.concatenate([grid.ravel(), x]).astype(dtype) for grid, x in zip(grids, spread, strict=True)]
    actual, limits = interpreted(lambda *xs: function(*xs))(*operands), np.finfo(dtype)
    bound = 256 if dtype == "float32" else 2048  # SciPy's own beta and log_ndtr lose a few digits.
    floor = 64 * limits.eps if name == "kl_div" else limits.tiny  # Its terms cancel where the operands are close.
    np.testing.assert_allclose(actual, function(*operands), rtol=bound * limits.eps, atol=floor, strict=True)


def test_betaln_keeps_its_digits_when_one_operand_is_huge():
    a, b = np.array([25, 1e4, 1e9, 1e15]), np.array([0.5, 3, 0.01, 7])
    with mpmath.workprec(200):
        expected = [float(mpmath.log(mpmath.beta(*pair))) for pair in zip(a, b, strict=True)]
    np.testing.assert_allclose(interpreted(lambda a, b: scipy.special.betaln(a, b))(a, b), expected, rtol=4e-15)


@pytest.mark.parametrize("name", ["log_ndtr", "logit", "log_expit", "rgamma", "exprel", "entr", "i0", "i1e"])
def test_the_side_of_a_formula_that_is_not_chosen_spoils_no_gradient(name):
    function = getattr(scipy.special, name)
    x = np.array([0.01, 0.5, 0.9] if name in ("logit", "entr") else [-60.5, -1, 0, 0.5, 60])
    slopes = interpreted(lambda x: thor.grad(lambda x: function(x).sum())(x))(x)
    np.testing.assert_allclose(slopes, (function(x + 1e-6) - function(x - 1e-6)) / 2e-6, rtol=1e-5, atol=1e-9)


def test_softmax_and_its_relatives_trace_however_they_were_imported(rng):
    def function(x):
        return scipy.special.softmax(x, axis=1), logsumexp(x, axis=1)

    x = rng.standard_normal((4, 9))
    for actual, expected in zip(interpreted(function)(x), function(x), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-14)
    assert scipy.special.logsumexp is logsumexp
    assert len(thor.jit(lambda x: scipy.special.softmax(x, axis=1)).plan(x).kernels) == 1


def test_halves_of_cbrt_round_as_numpys():
    x = np.arange(-100, 100, dtype=np.float16)
    assert_same(interpreted(lambda x: np.cbrt(x))(x), np.cbrt(x))


def test_complex_operands_are_refused_by_name():
    with pytest.raises(NotImplementedError, match=r"scipy\.special\.gamma of complex"):
        thor.jit(lambda z: scipy.special.gamma(z))(np.ones(2, complex))
