"""Reductions, sorting, statistics, calculus and products."""

from function_cases import FLOATS, INTEGERS, REALS, Case, cases

QUANTILE_METHODS = [
    *("lower", "higher", "nearest", "midpoint", "inverted_cdf", "averaged_inverted_cdf", "closest_observation"),
    *("interpolated_inverted_cdf", "hazen", "weibull", "median_unbiased", "normal_unbiased"),
]

REDUCTIONS = [
    *cases(
        *(f"xp.{name}(x), x.{name}(-1)" for name in ("sum", "prod", "mean", "var", "std", "any", "all")),
        "xp.count_nonzero(x, axis=0)",
        "np.cumsum(x), x.cumsum(0), xp.cumulative_sum(x, axis=-1, include_initial=True)",
        "np.cumprod(x), x.cumprod(0), xp.cumulative_prod(x, axis=-1)",
        *(f"np.nan{name}(x), np.nan{name}(x, -1, keepdims=True)" for name in ("sum", "prod", "mean", "var")),
        "np.nanstd(x, 0, ddof=2), np.nanmean(x, where=m)",
        "np.nancumsum(x), np.nancumprod(x, 0)",
    ),
    *cases(
        *(f"xp.{name}(x), x.{name}(-1)" for name in ("max", "min", "argmax", "argmin")),
        "np.ptp(x, 0)",
        *(f"np.nan{name}(x), np.nan{name}(x, 0, keepdims=True)" for name in ("max", "min", "argmax", "argmin")),
        "np.nanmax(np.where(m, x, np.nan), 0), np.nanmin(x, where=m, initial=1)",
        dtypes=REALS,
    ),
]

SORTING = [
    *cases(
        "np.sort(x), np.argsort(x, 0, stable=True), x.argsort(stable=True)",
        "z.sort(0); z",
        "xp.searchsorted(np.sort(y, None), x), np.sort(v).searchsorted(x, 'right')",
        "np.searchsorted(v, x, sorter=np.argsort(v))",
        "np.lexsort([x, y]), np.lexsort(a)",
        "xp.isin(x, v), np.isin(x, np.tile(y, 3), invert=True)",
    ),
    Case("thor.sort(x, descending=True)", reference="np.flip(np.sort(x), -1)"),
    Case("thor.argsort(x, axis=0)", reference="np.argsort(x, 0, stable=True)"),
    *cases(
        "np.partition(x, 1)[..., 1], np.take_along_axis(x, np.argpartition(x, -1, 0), 0)[-1]",
        "z.partition(1); z[..., 1], v[v.argpartition(2)[2]]",
        "np.digitize(x, w), np.digitize(x, w[::-1], right=True), np.digitize(x, [0.5])",
        dtypes=REALS,
    ),
    Case("thor.top_k(x, 2).values", reference="np.sort(x)[..., [-1, -2]]", dtypes=REALS),
    Case("thor.top_k(x, 1, axis=0)", reference="x[0]; x.max(0)[None], x.argmax(0)[None]", dtypes=REALS),
    Case("thor.top_k(x, 2, mode='smallest').indices", reference="x.argsort(stable=True)[..., [0, 1]]", dtypes=REALS),
]

STATISTICS = [
    *cases(
        "np.median(x), np.median(x, 0, keepdims=True)",
        "np.nanmedian(x), np.nanmedian(x, -1)",
        "np.quantile(x, 0.3), np.quantile(x, [0, 0.6, 1], -1)",
        "np.percentile(x, 95, 0, keepdims=True), np.percentile(x, i * 25)",
        "np.bincount(i, minlength=5), np.bincount(i, v[i], 4)",
        "np.histogram(x, 5), np.histogram(x, 3, (0, 2), weights=y * 1.0), np.histogram_bin_edges(x, 2)",
        "np.histogram(x, w, density=True), np.histogram(x, [-1, 0, 1.5])",
        "np.histogram2d(v, w, 3), np.histogram2d(v, w, [w, 2], density=True)",
        "np.histogramdd(a[:, :3], 2, [(-1, 20)] * 3, weights=w)",
        dtypes=(*FLOATS, "uint8", "int64"),
    ),
    *cases(
        "np.nanquantile(np.where(m, x, np.nan), [0.25, 1], -1), np.nanpercentile(x, 40)",
        *(f"np.quantile(x, np.linspace(0, 1, 9), -1, method='{method}')" for method in QUANTILE_METHODS),
        dtypes=("float32", "int64"),
        shapes=((1,), (5,)),
        nonfinite=False,
    ),
    *cases(
        "np.average(x), np.average(x, -1, w, returned=True), np.average(a, weights=abs(b), keepdims=True)",
        "np.cov(x), np.cov(x, y, rowvar=False, bias=True)",
        "np.cov(a, fweights=i[:4], aweights=abs(w)), np.cov(v, w, ddof=0)",
        "np.corrcoef(a), np.corrcoef(v, w), np.corrcoef(w)",
        shapes=((1,), (5,), (1, 4), (3, 1)),
    ),
]

CALCULUS = [
    *cases(
        "np.gradient(x), np.gradient(x, 0.5, axis=-1, edge_order=2)",
        "np.gradient(a, w, 2.0), np.gradient(a, w, axis=0, edge_order=2)",
        "np.trapezoid(x), np.trapezoid(x, w), np.trapezoid(x, dx=0.5, axis=0), np.trapezoid(x, y)",
        "np.ediff1d(x), np.ediff1d(v, w[:1], w)",
        "np.convolve(np.tile(w, 16), x.ravel()), np.correlate(x.ravel(), w, 'full')",
        "np.var(a, 1, mean=a.mean(1, keepdims=True)), np.std(a, mean=0.5)",
        "np.convolve(x.ravel(), v), np.convolve(w, x.ravel(), 'same'), np.convolve(x.ravel(), w[:3], 'valid')",
        "np.correlate(x.ravel(), v), np.correlate(w, x.ravel(), 'same'), np.correlate(v[:3], x.ravel(), 'full')",
        "np.polyval(v, x), np.polyval([1, 2], x)",
        "np.vander(v), np.vander(v, 3, increasing=True), np.vander(v, 0)",
        "np.polyadd(v, w[:2]), np.polysub(w[:1], v)",
        "np.polyder(v, 2), np.polyint(v), np.polyint(v, 2, [1, 2])",
    ),
    *cases(
        "np.interp(x, w, v), np.interp(x, [0, 1], v[:2], -1, 7), np.interp(x, w[:1], v[:1])",
        "np.interp(x, w, v + 1j, period=3.5), np.interp(w + 0.5, np.arange(x.size), x.ravel())",
        "np.unwrap(x * 3), np.unwrap(x, axis=0, period=4)",
        dtypes=(*FLOATS, *INTEGERS[::2]),
    ),
    Case("np.polyfit(w, v, 2), np.polyfit(w, a, 1, w=w)", dtypes=("float64", "int64"), ulps=1000),
]

PRODUCTS = cases(
    "xp.matmul(x, a), np.dot(x, v), a.dot(b), np.inner(x, v), np.vdot(x, y)",
    "xp.tensordot(x, a, axes=1), xp.vecdot(x, y)",
    "xp.einsum('ij,kj->ik', x, a)",
    "np.outer(x, v), np.matvec(a, v), np.vecmat(v, a)",
    "np.trace(x), x.trace(1)",
    "np.linalg.outer(v, w)",
)

CASES = REDUCTIONS + SORTING + STATISTICS + CALCULUS + PRODUCTS
