"""What `np` and `thor` stand for while NumPy runs a program."""

import functools
from types import SimpleNamespace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from random_programs.oracle.bounds import working
from random_programs.oracle.elementwise import sigmoid


def _in_float32(function):
    """NumPy rounds halves at each step of some sums, and ml_dtypes orders NaNs in its own way. Thor does neither."""

    @functools.wraps(function)
    def widened(*arguments, **options):
        result = function(*arguments, **options)
        wide = [x.astype(working(x.dtype)) if hasattr(x, "dtype") else x for x in arguments]
        if all(getattr(x, "dtype", None) == getattr(y, "dtype", None) for x, y in zip(arguments, wide, strict=True)):
            return result
        return function(*wide, **options).astype(result.dtype)

    return widened


def _matmul(a, b):
    """ml_dtypes has no product of bfloat16, so NumPy's is float32. Thor rounds it."""
    result = _in_float32(np.matmul)(a, b)
    return result.astype(a.dtype) if a.dtype == b.dtype else result


def _einsum(subscripts, *operands, **options):
    """NumPy takes a broadcast operand out of the sum, which changes how infinities meet."""
    return _in_float32(np.einsum)(subscripts, *(x.copy() if 0 in x.strides else x for x in operands), **options)


def _norm(x, axis):
    """NumPy does not take bfloat16 for a float, and so makes its norm a float64."""
    result = np.linalg.norm(x, axis=axis)
    return result.astype(x.dtype) if x.dtype.name == "bfloat16" else result


class _Ufunc:
    def __init__(self, ufunc):
        self._ufunc, self.accumulate = ufunc, _in_float32(ufunc.accumulate)

    def __call__(self, *operands):
        return self._ufunc(*operands)

    def at(self, array, index, values):
        if not array.flags.writeable:
            raise ValueError("the array is read-only, which NumPy overlooks")
        self._ufunc.at(array, index, values)


WIDENED = ["sum", "prod", "mean", "cumsum", "cumprod", "sort", "argsort", "argmax", "argmin"]
numpy = SimpleNamespace(
    **vars(np)
    | {name: _in_float32(getattr(np, name)) for name in WIDENED}
    | {name: _Ufunc(getattr(np, name)) for name in ("add", "multiply", "maximum", "minimum")}
    | {"einsum": _einsum, "matmul": _matmul, "linalg": SimpleNamespace(norm=_norm)}
)


def convolve(x, weight, strides, before, after, dilations, groups):
    """Cross-correlates `[batch, channels, ...]` with `[filters, channels / groups, ...]`."""
    rank, space = x.ndim - 2, "xyz"[: x.ndim - 2]
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(weight.shape[2:], dilations, strict=True)]
    padded = np.pad(x, [(0, 0), (0, 0), *zip(before, after, strict=True)])
    windows = sliding_window_view(padded, spans, range(2, x.ndim))
    windows = windows[(..., *(slice(None, None, step) for step in (*strides, *dilations)))]
    windows = windows.reshape(len(x), groups, weight.shape[1], *windows.shape[2:])
    filters = weight.reshape(groups, len(weight) // groups, *weight.shape[1:])
    result = np.einsum(f"ngc{space}{'uvw'[:rank]},gfc{'uvw'[:rank]}->ngf{space}", windows, filters)
    return result.reshape(len(x), len(weight), *result.shape[3:])


def _conv(x, weight, stride, padding, dilation, groups):
    weight = weight if x.size else np.zeros_like(weight)  # Padding alone gives zeros, even with an infinite weight.
    wide = [y.astype(working(y.dtype)) for y in (x, weight)]
    return _fresh(convolve(*wide, stride, padding, padding, dilation, groups).astype(x.dtype))


def _fresh(x):
    return np.array(x, order="C")


def _cond(predicate, if_true, if_false, x):
    results = [_fresh(side(_fresh(x))) for side in (if_true, if_false)]
    _require_alike(*results)
    return results[0 if predicate else 1]


def _require_alike(first, second):
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        raise TypeError("the two must have one shape and dtype")


def _jvp(function, primals, tangents):
    _require_alike(_fresh(*primals), _fresh(*tangents))
    return [_same_type(function(_fresh(*primals)))] * 2


def _fori_loop(lower, upper, body, x):
    _require_alike(x, body(np.int64(0), _fresh(x)))
    for trip in range(lower, upper):
        x = body(np.int64(trip), _fresh(x))
    return _fresh(x)


def _scan(body, carry, xs, reverse=False):
    rows = [None] * len(xs)
    for trip in reversed(range(len(xs))) if reverse else range(len(xs)):
        following, rows[trip] = body(_fresh(carry), _fresh(xs[trip]))
        _require_alike(carry, following)
        carry = following
    return _fresh(carry), _fresh(np.stack(rows))


def _vmap(function, in_axes):
    return lambda x: _fresh(np.stack([function(member) for member in np.moveaxis(x, in_axes, 0)]))


def _grad(function):
    """Right only for a linear function, of few elements."""

    def gradient(x):
        origin = function(np.zeros(x.shape, x.dtype))
        if x.dtype != np.float64 or x.size > 64:
            return _fresh(x)
        units = np.eye(x.size).reshape(x.size, *x.shape)
        return np.array([function(_fresh(unit)) - origin for unit in units], x.dtype).reshape(x.shape)

    return gradient


def _of_floats(function):
    def through_float64(x):
        if "float" not in x.dtype.name:
            raise TypeError("takes floats")
        return function(x.astype(np.float64)).astype(x.dtype)

    return through_float64


def _same_type(x, *_, **__):
    return _of_floats(np.positive)(x)


# Those from `jvp` on give only the right shape and dtype, so the statements that call them are marked as approximate.
thor = SimpleNamespace(
    rsqrt=_of_floats(lambda x: 1 / np.sqrt(x)),
    sigmoid=_of_floats(sigmoid),
    cond=_cond,
    fori_loop=_fori_loop,
    scan=_scan,
    vmap=_vmap,
    grad=_grad,
    jvp=_jvp,
    random=SimpleNamespace(bits=lambda _, shape, dtype: np.ones(shape, dtype)),
    nn=SimpleNamespace(
        conv=_conv,
        attention=lambda q, k, v, **_: _same_type((q @ k.mT @ v).astype(q.dtype)),
        **dict.fromkeys(["softmax", "log_softmax", "layer_norm", "rms_norm", "gelu", "silu", "relu"], _same_type),
    ),
)
