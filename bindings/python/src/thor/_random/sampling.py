"""Random picks from given things."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from thor import _dtypes
from thor._array import operands as convert
from thor._array.tensor import Tensor
from thor._dtypes import FLOAT64
from thor._errors import describe, entry_point
from thor._graph.node import Shape
from thor._random.distributions import gumbel_noise, open_fraction, randint
from thor._random.stream import as_key, leading_bits


@entry_point
def permutation(key: Any, x: Any, axis: int = 0) -> Tensor:
    """`x` shuffled along `axis`. An integer stands for `arange(x)`."""
    items, count, axis = _population(x, axis, "permutation")
    return _picked(items, _shuffled(key, count, "permutation"), axis)


@entry_point
def choice(key: Any, a: Any, shape: Any = (), replace: bool = True, p: Any = None, axis: int = 0) -> Tensor:
    """Items of `a` along `axis`, which `shape` replaces.

    Args:
        key: From `key`, `split` or `fold_in`.
        a: An array, or an integer that stands for `arange(a)`.
        shape: Of the draws.
        replace: Whether an item may be drawn more than once.
        p: A weight for each item. They need not add up to one.
        axis: Along which the items lie.
    """
    as_key(key, "choice")
    items, count, axis = _population(a, axis, "choice")
    shape = convert.as_shape(shape, "choice")
    draws = math.prod(shape)
    if draws > count and (count == 0 or not replace):
        raise ValueError(f"choice: cannot draw {draws} from {count} items" + ("." if replace else " without replace."))
    if p is not None and draws > 0:
        positions = _weighted(key, _as_weights(p, count), shape, replace)
    elif replace:
        positions = randint(key, shape, 0, count)
    else:
        positions = _shuffled(key, count, "choice")[:draws].reshape(shape)
    return _picked(items, positions, axis)


@entry_point
def categorical(key: Any, logits: Any, axis: int = -1, shape: Any = None) -> Tensor:
    """Positions along `axis`, with the probabilities `softmax(logits, axis)`.

    The other axes of `logits` are the default `shape`, and must broadcast to any that is given.
    """
    scores: Any = convert.as_tensor(logits, "categorical")
    scores = np.moveaxis(scores, convert.as_axis(axis, scores.ndim, "categorical", scores), -1)
    shape = scores.shape[:-1] if shape is None else convert.as_shape(shape, "categorical")
    if convert.broadcast_shapes([scores.shape[:-1], shape]) != shape:
        raise ValueError(
            f"categorical: the other axes of the logits, {scores.shape[:-1]}, do not broadcast to {shape}."
        )
    dtype = _dtypes.widened(scores.dtype) if _dtypes.is_float(scores.dtype) else FLOAT64
    noisy: Tensor = gumbel_noise(key, (*shape, scores.shape[-1]), dtype, "categorical") + scores.astype(dtype)
    return noisy.argmax(-1)


def _population(value: Any, axis: int, operation: str) -> tuple[Tensor | None, int, int]:
    """The items, unless they are their own positions; how many there are; and their axis."""
    items = convert.as_tensor(value, operation)
    if items.ndim > 0:
        axis = convert.as_axis(axis, items.ndim, operation, items)
        return items, items.shape[axis], axis
    if items.dtype.kind not in "iu":
        raise TypeError(f"{operation}: needs an integer, or an array with an axis, not {describe(value)}.")
    return None, convert.as_shape(operator.index(value), operation)[0], 0


def _picked(items: Tensor | None, positions: Tensor, axis: int) -> Tensor:
    return positions if items is None else items.take(positions, axis=axis)


def _shuffled(key: Any, count: int, operation: str) -> Any:
    return np.argsort(leading_bits(key, (count,), 64, operation), kind="stable")


def _as_weights(p: Any, count: int) -> Any:
    weights = convert.as_tensor(p, "choice")
    if weights.shape != (count,):
        raise ValueError(f"choice: p must have one weight for each of {count} items, but it is {describe(weights)}.")
    return weights.astype(FLOAT64)


def _weighted(key: Any, weights: Any, shape: Shape, replace: bool) -> Any:
    if replace:
        totals = np.cumsum(weights)
        return np.searchsorted(totals, open_fraction(key, shape, FLOAT64, "choice") * totals[-1])
    scores = gumbel_noise(key, weights.shape, FLOAT64, "choice") + np.log(weights)
    return np.argsort(-scores, kind="stable")[: math.prod(shape)].reshape(shape)
