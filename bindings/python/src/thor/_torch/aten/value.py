"""Nodes with operators, so that rules read as formulas. They broadcast, but never promote."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from thor import _dtypes
from thor._array.operands import broadcast_shapes
from thor._array.tensor import Tensor
from thor._dtypes import DType
from thor._graph import node as nodes
from thor._graph.labelled import Factor, Labels, sum_of_products
from thor._graph.node import FIXED, Node, Shape

Operand: TypeAlias = "Value | float"


def _operator(name: str, reflected: bool = False) -> Callable[[Value, Operand], Value]:
    return (lambda x, y: apply(name, y, x)) if reflected else (lambda x, y: apply(name, x, y))


class Value:
    """Axes may count from the end. As in PyTorch, a 0-d value has an axis 0 to reduce."""

    __slots__ = ("dtype", "node", "shape")

    def __init__(self, node: Node) -> None:
        self.node, self.shape, self.dtype = node, node.shape, node.dtype

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __mod__ = _operator("floor_divide"), _operator("remainder")
    __and__, __or__ = _operator("bitwise_and"), _operator("bitwise_or")
    __rshift__ = _operator("bitwise_right_shift")
    __lt__, __gt__ = _operator("less"), _operator("less", True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", True)
    equals, differs = _operator("equal"), _operator("not_equal")

    def __neg__(self) -> Value:
        return apply("negative", self)

    def __invert__(self) -> Value:
        return apply("bitwise_invert", self)

    def __abs__(self) -> Value:
        return apply("abs", self)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_float(self) -> bool:
        return _dtypes.is_float(self.dtype)

    def axis(self, axis: int) -> int:
        return axis % max(self.rank, 1)

    def axes(self, axes: int | Iterable[int] | None) -> tuple[int, ...]:
        """None, or an empty list, is all of them."""
        given = [axes] if isinstance(axes, int) else list(axes or range(self.rank))
        return tuple(sorted(axis % self.rank for axis in given)) if self.rank else ()

    def count(self, axes: int | Iterable[int] | None) -> int:
        return math.prod(self.shape[axis] for axis in self.axes(axes))

    def to(self, dtype: DType) -> Value:
        return self if self.dtype is dtype else Value(nodes.cast(self.node, dtype))

    def widened(self) -> Value:
        return self.to(_dtypes.widened(self.dtype))

    def broadcast(self, shape: Sequence[int]) -> Value:
        return Value(nodes.broadcast(self.node, tuple(shape)))

    def spread(self, shape: Sequence[int], axes: Sequence[int]) -> Value:
        """Broadcasts to `shape`, with its axis `k` along `axes[k]`."""
        return Value(nodes.spread(self.node, tuple(shape), axes))

    def reshape(self, shape: Sequence[int]) -> Value:
        return Value(nodes.reshape(self.node, tuple(shape)))

    def flatten(self) -> Value:
        return self.reshape((self.size,))

    def at_least_vector(self) -> Value:
        return self.reshape(self.shape or (1,))

    def unsqueeze(self, axis: int) -> Value:
        axis %= self.rank + 1
        return self.reshape((*self.shape[:axis], 1, *self.shape[axis:]))

    def permute(self, order: Sequence[int]) -> Value:
        order = [self.axis(axis) for axis in order]
        return self.spread([self.shape[axis] for axis in order], [order.index(axis) for axis in range(self.rank)])

    def transpose(self, first: int = -2, second: int = -1) -> Value:
        swaps = {self.axis(first): second, self.axis(second): first}
        return self.permute([swaps.get(axis, axis) for axis in range(self.rank)])

    def slice(self, axis: int, start: int, length: int, step: int = 1) -> Value:
        axis = self.axis(axis)
        coordinates = tuple((start, k, step) if k == axis else (0, k, 1) for k in range(self.rank))
        return Value(nodes.view(self.node, nodes.with_extent(self.shape, axis, length), coordinates))

    def select(self, axis: int, index: int) -> Value:
        axis = self.axis(axis)
        coordinates = tuple((index, FIXED, 0) if k == axis else (0, k - (k > axis), 1) for k in range(self.rank))
        return Value(nodes.view(self.node, (*self.shape[:axis], *self.shape[axis + 1 :]), coordinates))

    def reduce(self, kind: str, axes: int | Iterable[int] | None) -> Value:
        """Keeps `axes`, with an extent of one."""
        axes = self.axes(axes)
        kept = tuple(1 if axis in axes else extent for axis, extent in enumerate(self.shape))
        return Value(nodes.reshape(nodes.reduce(self.node, kind, axes), kept))

    def sum(self, axes: int | Iterable[int] | None) -> Value:
        return self.reduce("sum", axes)

    def mean(self, axes: int | Iterable[int] | None) -> Value:
        return self.sum(axes) / self.count(axes)


def full(number: float, dtype: DType, shape: Sequence[int] = ()) -> Value:
    """An integer that `dtype` cannot hold wraps round, as in PyTorch."""
    if _dtypes.is_integer(dtype):
        limits = _dtypes.integer_range(dtype)
        number = (int(number) - limits.start) % (limits.stop - limits.start) + limits.start
    return Value(nodes.constant(number, dtype, tuple(shape)))


def as_value(operand: Operand, dtype: DType) -> Value:
    return operand.to(dtype) if isinstance(operand, Value) else full(operand, dtype)


def iota(length: int) -> Value:
    return Value(nodes.iota(length))


def positions(shape: Sequence[int], axis: int) -> Value:
    """Each element's coordinate along `axis`, ready to broadcast to `shape`."""
    axis %= len(shape)
    return iota(shape[axis]).reshape((shape[axis], *[1] * (len(shape) - axis - 1)))


def common_shape(shapes: Sequence[Shape]) -> Shape:
    shape = broadcast_shapes(shapes)
    assert shape is not None, shapes
    return shape


def apply(name: str, *operands: Operand) -> Value:
    """One of the graph's elementwise operations. Numbers take the dtype of the last value."""
    values = [x for x in operands if isinstance(x, Value)]
    shape, dtype = common_shape([x.shape for x in values]), values[-1].dtype
    spread = [nodes.broadcast(x.node, shape) if isinstance(x, Value) else full(x, dtype, shape).node for x in operands]
    return Value(nodes.elementwise(name, *spread))


def where(condition: Value, chosen: Operand, otherwise: Operand) -> Value:
    """One of the two must be a value."""
    dtype = next(x.dtype for x in (chosen, otherwise) if isinstance(x, Value))
    return apply("where", condition, as_value(chosen, dtype), as_value(otherwise, dtype))


def concat(pieces: Sequence[Value], axis: int) -> Value:
    return Value(nodes.concat([piece.node for piece in pieces], pieces[0].axis(axis)))


def contract(left: Value, left_labels: Labels, right: Value, right_labels: Labels, labels: Labels) -> Value:
    """Sums products over the labels that the result lacks, as `einsum` does."""
    extents: dict[Any, int] = {}
    for label, extent in zip([*left_labels, *right_labels], left.shape + right.shape, strict=True):
        extents[label] = extent if extents.get(label, 1) == 1 else extents[label]
    factors = [Factor(left.node, left_labels), Factor(right.node, right_labels)]
    return Value(sum_of_products(factors, labels, tuple(extents[label] for label in labels), left.dtype))


def through(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Calls one of Thor's own functions, with values in the place of tensors."""
    results = function(*[Tensor(x.node) if isinstance(x, Value) else x for x in arguments], **options)
    return [Value(x._read()) for x in results] if isinstance(results, tuple) else Value(results._read())


def gradients(function: Callable[..., Value], gradient: Value, *operands: Value) -> list[Value | None]:
    """Those of `function` for each operand, given that of its result."""
    from thor._transforms.engine import reverse

    # New nodes, since the operands may be constants or computed from each other.
    inputs = [Node("reshape", (x.node,), None, x.shape, x.dtype) for x in operands]
    result = function(*map(Value, inputs))
    found = reverse([result.node], [gradient.to(result.dtype).node], inputs)
    return [None if node is None else Value(node) for node in found]
