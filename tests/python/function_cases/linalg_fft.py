"""Linear algebra, Fourier transforms and the parts of complex numbers."""

from function_cases import COMPLEX, FLOATS, Case, cases

#: Those that LAPACK takes.
SOLVABLE = (*FLOATS, *COMPLEX, "int64")

CASES = [
    *cases("xp.real(x), xp.imag(x), x.real, x.imag", "np.angle(x), np.angle(x, deg=True)"),
    *cases("np.iscomplex(x), np.isreal(x), np.iscomplexobj(x), np.isrealobj(x)"),
    Case("z.real = y.imag; z.imag[...] = 2; z", dtypes=COMPLEX),
    Case("xp.broadcast_shapes(x.shape, (1, 1))"),
    *cases(
        "np.trace(x), np.trace(x, 1, -1, -2), x.trace()",
        "xp.linalg.trace(x, offset=-1), xp.linalg.diagonal(x, offset=1), xp.linalg.matrix_transpose(x)",
        "np.cross(a[:, :3], v[1:]), np.cross(a[:3], b[1:], axisa=0, axisb=0), xp.linalg.cross(a[1:], b[:3], axis=0)",
        "xp.linalg.outer(v, w), xp.linalg.matmul(a, b), xp.linalg.vecdot(a, v), xp.linalg.tensordot(a, b)",
        "xp.linalg.matrix_power(a, 0), xp.linalg.matrix_power(a, 3)",
        "np.linalg.multi_dot([v, a, b[:, :2], a[:2]])",
        "np.linalg.norm(x), np.linalg.norm(x, keepdims=True)",
        "[np.linalg.norm(x, order, axis=-1) for order in (None, 0, 1, 3, np.inf)]",
        "[xp.linalg.vector_norm(x, ord=order, keepdims=True) for order in (2, -1, -np.inf)]",
        "[xp.linalg.matrix_norm(x, ord=order) for order in ('fro', 1, -np.inf)], np.linalg.norm(x, 1, (-1, 0), True)",
    ),
    *cases(
        "[xp.linalg.matrix_norm(x, ord=order) for order in ('nuc', 2, -2)]",
        "xp.linalg.svdvals(x), np.linalg.svd(x, compute_uv=False)",
        "xp.linalg.svd(x), xp.linalg.svd(x, full_matrices=False)",
        "xp.linalg.qr(x), xp.linalg.qr(x, mode='complete'), np.linalg.qr(x, 'r')",
        "xp.linalg.pinv(x, rtol=1e-4)",
        "xp.linalg.matrix_rank(x)",
        "xp.linalg.inv(a), xp.linalg.det(a), xp.linalg.slogdet(a), xp.linalg.matrix_power(a, -2)",
        "xp.linalg.solve(a, b), xp.linalg.solve(np.stack([a, b]), v), np.linalg.lstsq(a[:, :3], v)",
        "xp.linalg.cholesky(a.real + a.real.T), xp.linalg.cholesky(a + a.T.conj(), upper=True)",
        "xp.linalg.eigh(a), xp.linalg.eigvalsh(a), np.linalg.eigvalsh(a, 'U')",
        "[part + 0j for part in (*xp.linalg.eig(a), xp.linalg.eigvals(a))]",
        "np.linalg.cond(a), np.linalg.cond(a, 1), np.linalg.cond(a * 0, 'fro')",
        "np.linalg.tensorinv(a.reshape(2, 2, 4)), np.linalg.tensorsolve(a.reshape(4, 2, 2), v)",
        dtypes=SOLVABLE,
        nonfinite=False,
    ),
    *cases(
        "xp.fft.fft(x), xp.fft.ifft(x, n=3, axis=0, norm='ortho')",
        "xp.fft.rfft(x, n=6), xp.fft.ihfft(x)",
        "xp.fft.irfft(x, n=5, norm='forward'), xp.fft.hfft(x)",
        "xp.fft.fftn(x), xp.fft.ifftn(x[None], s=(2, 5), axes=(-1, 0)), xp.fft.irfftn(x)",
        "np.fft.fft2(x), np.fft.ifft2(x), np.fft.irfft2(x, (3, 3))",
        "xp.fft.rfftn(x), np.fft.rfft2(x)",
        dtypes=SOLVABLE,
        nonfinite=False,
    ),
    *cases("xp.fft.fftshift(x), xp.fft.ifftshift(x, axes=-1)"),
    Case("xp.fft.fftfreq(5, d=0.1) * w[0], xp.fft.rfftfreq(4) * w[0]", dtypes=FLOATS),
]
