"""`linalg` and `fft`: what is particular to steps on the host. The table of functions compares each with NumPy."""

import numpy as np
import pytest

import thor
from thor._testing import interpreted


def draw(rng, shape, dtype):
    values = rng.standard_normal(shape)
    return values + 1j * rng.standard_normal(shape) if dtype == "complex128" else values


def kinds(function, *arguments):
    return [kernel.kind for kernel in thor.jit(function).plan(*arguments).kernels]


def test_a_host_step_runs_between_kernels_and_shows_in_the_plan(device, rng):
    def function(a, b):
        spectrum = np.fft.rfft(np.linalg.solve(a + 3, b), n=8)
        return np.fft.irfft(spectrum * spectrum.conj()), np.linalg.slogdet(a)

    a, b = rng.standard_normal((2, 5, 5))
    jitted = thor.jit(function, device=device)
    (power, determinant), expected = jitted(a.T, b), function(a.T, b)
    np.testing.assert_allclose(power, expected[0], rtol=1e-9, atol=1e-9)
    assert (determinant.sign, determinant.logabsdet) == expected[1]
    assert [kernel.kind for kernel in jitted.plan(a, b).kernels].count("host") == 4
    assert "linalg.solve" in str(jitted.plan(a, b))


def test_norms_traces_and_products_need_no_host():
    a = thor.spec((64, 3), "float32")
    assert kinds(lambda a: a / np.linalg.norm(np.cross(a, a[::-1]), axis=1, keepdims=True), a).count("host") == 0
    assert kinds(lambda a: np.trace(a) + thor.linalg.matrix_norm(a, ord=1), a).count("host") == 0


def test_a_step_on_constants_runs_only_while_tracing():
    assert kinds(lambda x: x * np.fft.fft(np.arange(8.0)).real, thor.spec(8, "float64")) == ["map"]
    assert "host" in kinds(lambda x, rate: x * np.fft.fft(np.arange(8.0) * rate).real, thor.spec(8, "float64"), 0.5)


def test_a_chain_of_matrices_takes_the_cheapest_order():
    chain = [thor.spec(shape, "float32") for shape in [(400, 400), (400, 400), (400, 400), (400, 2)]]
    assert sum(kernel.flops for kernel in thor.jit(np.linalg.multi_dot).plan(chain).kernels) < 400**3 / 10


def test_a_failure_of_lapack_is_its_own_error(device):
    jitted = thor.jit(lambda a: np.linalg.inv(a * 2), device=device)
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        jitted(np.zeros((2, 2)))
    assert jitted(np.eye(2)).tolist() == [[0.5, 0], [0, 0.5]]
    with pytest.raises(thor.linalg.LinAlgError, match="positive definite"):
        thor.linalg.cholesky(-thor.eye(2, device=device)).numpy()


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda x: np.linalg.inv(x), np.linalg.LinAlgError, "square"),
        (lambda x: np.linalg.svd(x[0]), np.linalg.LinAlgError, "two-dimensional"),
        (lambda x: np.linalg.qr(x.astype("float16")), TypeError, "float32"),
        (lambda x: np.linalg.solve(x[:, :2], x.T), ValueError, "linear system"),
        (lambda x: np.linalg.norm(x, 3), ValueError, "order"),
        (lambda x: np.fft.fft(x, 0), ValueError, "data points"),
        (lambda x: np.fft.fft(x, norm="unit"), ValueError, "ortho"),
        (lambda x: np.fft.rfft(x * 1j), TypeError, "real"),
        (lambda x: thor.grad(lambda x: np.linalg.svd(x).Vh.sum())(x), NotImplementedError, "derivative"),
    ],
)
def test_misuse_is_refused_before_anything_runs(call, kind, words):
    with pytest.raises(kind, match=words):
        call(thor.ones((2, 3)))


def positive(a):
    return a @ a.mT.conj() + np.eye(a.shape[-2])


SQUARE, TALL, WIDE = (3, 3), (4, 3), (3, 4)
DIFFERENTIABLE = [
    ("np.linalg.inv(a), np.linalg.det(a), *np.linalg.slogdet(a), np.linalg.solve(a, a[0] ** 2)", SQUARE),
    ("np.linalg.cholesky(positive(a)), np.linalg.cholesky(positive(a), upper=True)", SQUARE),
    ("np.linalg.eigvalsh(positive(a)), abs(np.linalg.eigh(positive(a))[1]), np.linalg.eigvals(a) ** 2", SQUARE),
    ("np.linalg.svdvals(a), *map(abs, np.linalg.svd(a, False)), *np.linalg.qr(a), np.linalg.pinv(a)", TALL),
    ("*map(abs, np.linalg.svd(a, False)), np.linalg.pinv(a), np.linalg.lstsq(a.T, a[0] ** 2)[0]", WIDE),
    ("np.fft.fft(a, 5), np.fft.ifft2(a, norm='ortho'), np.fft.rfftn(a.real), np.fft.rfft(a.real, axis=0)", TALL),
    ("np.fft.irfft(a, 5), np.fft.irfft(a, axis=0), np.fft.irfft2(a), np.fft.hfft(a, norm='forward')", TALL),
]


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize(("expression", "shape"), DIFFERENTIABLE)
def test_derivatives_and_batches(rng, expression, shape, dtype):
    function = eval(f"lambda a: ({expression})")
    start, direction = draw(rng, (2, *shape), dtype)

    def along(t):
        values = np.concatenate([value.ravel() for value in function(start + t * direction)])
        return (np.cos(np.arange(values.size)) * (values.real + 0.7 * values.imag)).sum()

    def derivatives(t):
        return thor.grad(along)(t[0]), thor.jvp(along, (t[0],), (np.ones(()),))[1], thor.vmap(along)(t)

    steps = np.array([0, -1e-6, 1e-6])
    reverse, forward, values = interpreted(derivatives)(steps)
    np.testing.assert_allclose(values, [along(t) for t in steps], rtol=1e-10)
    np.testing.assert_allclose([reverse, forward], (values[2] - values[1]) / 2e-6, rtol=1e-5)
