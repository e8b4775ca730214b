"""Activations. At a kink, each has the derivative that JAX gives it."""

from __future__ import annotations

import math
from typing import Any

from thor._array import operands as convert
from thor._array.tensor import Tensor
from thor._dtypes import is_float
from thor._errors import describe, entry_point
from thor._graph import marks
from thor._ops.elementwise import abs, clip, erf, expm1, logaddexp, maximum, sigmoid, tanh, where
from thor.nn._precision import rounded, widened

#: Beyond this, the tanh form of GELU is `relu` in every dtype.
_GELU_SATURATES = 30.0


def _sloped_where(y: Any, condition: Any, x: Any) -> Tensor:
    """`y`, which is `x` where `condition` holds and flat elsewhere."""
    if not is_float(y.dtype):
        return y  # type: ignore[no-any-return]
    return convert.result(marks.differentiate_as(y._read(), where(condition, x, 0)._read()), y._order())


@entry_point
def relu(x: Any, /) -> Tensor:
    """`maximum(x, 0)`, whose derivative at 0 is 0."""
    y = maximum(x, 0)
    return _sloped_where(y, y > 0, x)  # Testing `y` spares the backward pass from keeping `x`.


@entry_point
def relu6(x: Any, /) -> Tensor:
    """`clip(x, 0, 6)`, whose derivative at both ends is 0."""
    y = clip(x, 0, 6)
    return _sloped_where(y, (y > 0) & (y < 6), x)


@entry_point
def leaky_relu(x: Any, /, negative_slope: float = 0.01) -> Tensor:
    """`x` where it is not negative, and `negative_slope * x` elsewhere."""
    dtype, (x, slope) = widened("leaky_relu", x, negative_slope)
    return rounded(where(x >= 0, x, slope * x), dtype)


def _exponential_linear(x: Any, alpha: Any) -> Tensor:
    return where(x > 0, x, alpha * expm1(where(x > 0, 0, x)))  # An overflow would make the gradient NaN.


@entry_point
def elu(x: Any, /, alpha: float = 1.0) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    dtype, (x, scale) = widened("elu", x, alpha)
    return rounded(_exponential_linear(x, scale), dtype)


@entry_point
def selu(x: Any, /) -> Tensor:
    """`elu`, with the `alpha` and the scale that keep a unit variance."""
    dtype, (x,) = widened("selu", x)
    return rounded(1.0507009873554805 * _exponential_linear(x, 1.6732632423543772), dtype)


@entry_point
def gelu(x: Any, /, approximate: bool | str = False) -> Tensor:
    """`x` times the normal distribution function. `approximate=True` or `"tanh"` gives the formula with `tanh`."""
    if approximate not in (False, True, "none", "tanh"):
        raise ValueError(f"gelu: approximate must be True, False, 'tanh' or 'none', not {approximate!r}.")
    dtype, (x,) = widened("gelu", x)
    if approximate in (False, "none"):
        return rounded(x * (0.5 + 0.5 * erf(x * math.sqrt(0.5))), dtype)
    near = clip(x, -_GELU_SATURATES, _GELU_SATURATES)  # An infinite square would make the gradient NaN.
    slope = 2 * math.sqrt(2 / math.pi)
    return rounded(x * sigmoid(near * (slope + slope * 0.044715 * (near * near))), dtype)


@entry_point
def silu(x: Any, /) -> Tensor:
    """`x * sigmoid(x)`, which is also called swish."""
    dtype, (x,) = widened("silu", x)
    return rounded(x * sigmoid(x), dtype)


@entry_point
def softplus(x: Any, /, beta: float = 1.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`."""
    dtype, (x, sharpness) = widened("softplus", x, beta)
    return rounded(logaddexp(sharpness * x, 0) / sharpness, dtype)


@entry_point
def log_sigmoid(x: Any, /) -> Tensor:
    """`log(sigmoid(x))`, which stays finite where the sigmoid underflows."""
    dtype, (x,) = widened("log_sigmoid", x)
    return rounded(-logaddexp(-x, 0), dtype)


@entry_point
def mish(x: Any, /) -> Tensor:
    """`x * tanh(softplus(x))`."""
    dtype, (x,) = widened("mish", x)
    return rounded(x * tanh(logaddexp(x, 0)), dtype)


@entry_point
def softsign(x: Any, /) -> Tensor:
    """`x / (1 + abs(x))`."""
    dtype, (x,) = widened("softsign", x)
    return rounded(x / (1 + abs(x)), dtype)


@entry_point
def hardtanh(x: Any, /, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """`clip(x, min_val, max_val)`, whose derivative at both ends is 1."""
    dtype, (x, low, high) = widened("hardtanh", x, min_val, max_val)
    return rounded(where(x > high, high, where(x < low, low, x)), dtype)


@entry_point
def hardsigmoid(x: Any, /) -> Tensor:
    """`relu6(x + 3) / 6`."""
    dtype, (x,) = widened("hardsigmoid", x)
    return rounded(relu6(x + 3) / 6, dtype)


@entry_point
def hardswish(x: Any, /) -> Tensor:
    """`x * hardsigmoid(x)`."""
    dtype, (x,) = widened("hardswish", x)
    return rounded(x * hardsigmoid(x), dtype)


@entry_point
def glu(x: Any, /, axis: int = -1) -> Tensor:
    """The first half of `x` along `axis`, times the sigmoid of the second."""
    dtype, (x,) = widened("glu", x)
    axis = convert.as_axis(axis, x.ndim, "glu", x)
    half, odd = divmod(x.shape[axis], 2)
    if odd:
        raise ValueError(f"glu: cannot halve axis {axis} of {describe(x)}.")
    first, second = (x[(*[slice(None)] * axis, part)] for part in (slice(half), slice(half, None)))
    return rounded(first * sigmoid(second), dtype)
