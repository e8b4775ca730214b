"""NumPy, except that it refuses any call for which Thor may rightly give other bits."""

from types import SimpleNamespace

import numpy as np


class InexactError(Exception):
    """The result depends on the order of a sum, on an elementary function's last digits or on an undefined cast."""


def _require(condition):
    if not np.all(condition):
        raise InexactError


def _finite(x):
    return np.where(np.isfinite(x), x, 0).astype(np.float64)


def _digits(x):
    return np.finfo(x.dtype if x.dtype.kind == "f" else np.float64).nmant


def _check_sum(x, axis):
    terms = _finite(x)
    unit = 1 if np.all(terms == np.rint(terms)) else 1 / 16
    _require(terms / unit == np.rint(terms / unit))
    _require(np.abs(terms).sum(axis=axis) / unit <= 2 ** _digits(x))


def _check_product(x, axis):
    factors = _finite(x)
    _require(factors == np.rint(factors))
    _require(np.log2(np.maximum(np.abs(factors), 1)).sum(axis=axis) <= _digits(x))


def _in_any_order(function, check):
    def checked(x, axis=None, **options):
        if x.dtype.kind == "f":  # Integers wrap, which is exact.
            check(x, axis)
        return function(x, axis=axis, **options)

    return checked


def _contraction(function):
    """The operands are the last two arguments."""

    def checked(*arguments, **options):
        *leading, a, b = arguments
        result = function(*arguments, **options)
        if result.dtype.kind == "f":
            a, b = _finite(a), _finite(b)
            _require(a == np.rint(a))
            _require(b == np.rint(b))
            _require(function(*leading, np.abs(a), np.abs(b)) <= 2 ** _digits(result))
        return result

    return checked


def _mean(x, axis=None, **options):
    _require(x.size > 0 and x.dtype != np.float16)
    _check_sum(x, axis)
    return np.mean(x, axis=axis, **options)


def _astype(x, dtype):
    if x.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
        wide = x.astype(np.float64)
        _require((wide >= np.iinfo(dtype).min) & (wide < np.iinfo(dtype).max))
    return np.astype(x, dtype)


def _rint(x):
    """Programs round each elementary function's result, which hides its error unless it is near a tie."""
    wide = _finite(x)
    _require(x.dtype != np.float16)
    _require((np.abs(wide) < 1000) & (np.abs(wide - np.rint(wide)) < 0.499))
    return np.rint(x)


exact_numpy = SimpleNamespace(
    **vars(np)
    | {
        "sum": _in_any_order(np.sum, _check_sum),
        "cumsum": _in_any_order(np.cumsum, _check_sum),
        "prod": _in_any_order(np.prod, _check_product),
        "cumprod": _in_any_order(np.cumprod, _check_product),
        "matmul": _contraction(np.matmul),
        "einsum": _contraction(np.einsum),
        "mean": _mean,
        "astype": _astype,
        "rint": _rint,
    }
)
