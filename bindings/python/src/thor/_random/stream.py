"""Keys, and the words that each one stands for."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from thor import _dtypes
from thor._array import operands as convert
from thor._array.context import context
from thor._array.tensor import Tensor
from thor._errors import describe, entry_point
from thor._graph import node as nodes
from thor._graph import strides as layout
from thor._graph.evaluation import evaluate
from thor._graph.lowering import Output
from thor._graph.node import Node, Shape

WORD = _dtypes.require(np.uint64, "random")
# Numbers use the counters from zero up, so no key that is derived from another is also one of its numbers.
_FIRST_SPLIT = 2**63
_FOLD = 2**64 - 1


@entry_point
def key(seed: Any) -> Any:
    """The key for an integer: a NumPy uint64, or a tensor if `seed` is one."""
    return _derived(_as_word(seed, "key", "seed"), seed)


@entry_point
def split(key: Any, num: int | tuple[int, ...] = 2) -> Any:
    """An array of independent keys. `num` is its length or its shape."""
    return _derived(_words(as_key(key, "split"), convert.as_shape(num, "split"), _FIRST_SPLIT), key)


@entry_point
def fold_in(key: Any, data: Any) -> Any:
    """An independent key for each integer `data`, such as the number of a step."""
    folded = nodes.elementwise("threefry", as_key(key, "fold_in"), nodes.constant(_FOLD, WORD))
    return _derived(nodes.elementwise("threefry", folded, _as_word(data, "fold_in", "data")), key, data)


@entry_point
def bits(key: Any, shape: Any = (), dtype: Any = np.uint64) -> Tensor:
    """Unsigned integers, all of whose bits are random."""
    dtype = _dtypes.require(dtype, "bits")
    if dtype.kind != "u":
        raise TypeError(f"bits: the dtype must be an unsigned integer, not {dtype}.")
    return leading_bits(key, convert.as_shape(shape, "bits"), 8 * dtype.itemsize, "bits").astype(dtype)


def leading_bits(key: Any, shape: Shape, count: int, operation: str) -> Tensor:
    """The `count` highest bits of a word for each element, as uint64."""
    words = convert.result(_words(as_key(key, operation), shape, 0))
    return words if count == 64 else words >> (64 - count)


def as_key(value: Any, operation: str) -> Node:
    if not hasattr(value, "dtype") or (x := convert.as_tensor(value, operation)).dtype != WORD:
        raise TypeError(f"{operation}: needs a key, not {describe(value)}. Make one with thor.random.key(seed).")
    if x.shape:
        raise ValueError(f"{operation}: needs one key, not an array of shape {x.shape}. Index it, or use thor.vmap.")
    if context.trace is None and type(value) is not Tensor and x._read().op == "constant":
        x = convert.holding(np.array(value, WORD), operation)  # As an input, so that every key shares a program.
    return x._read()


def _as_word(value: Any, operation: str, name: str) -> Node:
    """An integer, modulo 2**64."""
    if type(value) is int:
        if not -(2**63) <= value < 2**64:
            raise OverflowError(f"{operation}: {name} must fit in 64 bits, but it is {value}.")
        return nodes.constant(value % 2**64, WORD)
    if not hasattr(value, "dtype") or (x := convert.as_tensor(value, operation)).shape or x.dtype.kind not in "iu":
        raise TypeError(f"{operation}: {name} must be one integer, not {describe(value)}.")
    return nodes.cast(x._read(), WORD)


def _words(key: Node, shape: Shape, first: int) -> Node:
    """Each counter is a sum of one term for each axis, since a reshape would cost its readers divisions."""
    counters = nodes.constant(first, WORD, shape)
    for axis, extent in enumerate(shape):
        term = nodes.cast(nodes.iota(extent), WORD)
        if axis < len(shape) - 1:
            term = nodes.elementwise("multiply", term, nodes.constant_like(math.prod(shape[axis + 1 :]), term))
        counters = nodes.elementwise("add", counters, nodes.spread(term, shape, [axis]))
    return nodes.elementwise("threefry", nodes.broadcast(key, shape), counters)


def _derived(keys: Node, *sources: Any) -> Any:
    """Keys stay NumPy's where they can, so that passing one to a jitted function does not make its results tensors."""
    if context.trace is not None or keys.gpu or any(type(source) is Tensor for source in sources):
        return convert.result(keys)
    return np.asarray(evaluate([Output(keys, layout.dense(keys.shape, WORD.itemsize))], once=True)[0])[()]
