"""Immutable, explicitly typed values, mirroring the library's graph. Callers check shapes and insert casts.

A complex node is an input, or a `pair` of real nodes. Only `parts` reads one, so all that is computed is real.
Whatever mixes the two parts is in `complex`, which builds on this module and is imported when first needed.
"""

from __future__ import annotations

import functools
import itertools
import math
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeAlias

import numpy as np

from thor import _dtypes, _origins
from thor._dtypes import BOOL, COMPLEX64, COMPLEX128, FLOAT32, INT64, Array, DType, is_complex
from thor._graph.budget import spend_node
from thor._graph.extent import Extent, refuse
from thor._limits import MOST_INNER_AXES
from thor._thor import GpuArray, Op

Shape: TypeAlias = tuple[int, ...]
Memory: TypeAlias = "Array | GpuArray"
#: For each axis of a view's source: an offset, the result axis that runs along it (or `FIXED`), and the step.
Coordinates: TypeAlias = tuple[tuple[int, int, int], ...]
Options = ParamSpec("Options")
FIXED = -1
#: In a gather, marks a source axis that an index array selects from.
INDEXED = -1

#: The library lists them last, from the cast on.
ELEMENTWISE = frozenset(name for name, op in Op.__members__.items() if op.value >= Op["astype"].value)
_PREDICATES = frozenset({"equal", "not_equal", "less", "less_equal", "isnan", "isinf", "isfinite", "signbit"})
serials = itertools.count()
#: `Node.settle` changes nodes that threads may share, so whoever needs one view of a whole graph holds this.
settling = threading.RLock()
os.register_at_fork(before=settling.acquire, after_in_parent=settling.release, after_in_child=settling.release)


class Source:
    """The memory behind an input node."""

    __slots__ = ("array",)

    #: Whether it is a scalar that is copied into the kernels' parameters.
    by_value = False
    #: Whether each call of a jitted function brings other contents, which Python therefore may not read.
    varying = False
    #: Whether it is only a shape and dtype, for planning.
    abstract = False
    #: Whether a run must work on a private copy.
    isolated = False
    #: Whether kernels must see it row-major, so that one with other strides on the host is copied.
    row_major = False

    def __init__(self, array: Memory) -> None:
        self.array = array

    def read(self) -> Memory:
        """The contents, for a computation that happens now."""
        return self.array


class SizeSource(Source):
    """A number that depends on named dimensions, which a loaded program works out for each call."""

    __slots__ = ("size",)
    by_value = varying = True

    def __init__(self, size: Extent) -> None:
        super().__init__(np.empty(()))
        self.size = size

    def read(self) -> Memory:
        refuse("A Python float", self.size)


class Node:
    __slots__ = ("attributes", "dtype", "gpu", "op", "operands", "origin", "serial", "shape", "varying")

    def __init__(
        self,
        op: str,
        operands: tuple[Node, ...],
        attributes: Any,
        shape: Shape,
        dtype: DType,
        origin: int | None = None,
    ) -> None:
        spend_node()
        if len(shape) > MOST_INNER_AXES:
            raise ValueError(f"A value has {len(shape)} axes, past the limit of {MOST_INNER_AXES}. Reshape to fewer.")
        self.op = op
        self.operands = operands
        self.attributes = attributes
        self.shape = shape
        self.dtype = dtype
        self.serial = next(serials)
        if origin is None:
            origin = _origins.current() if operands else _origins.UNKNOWN
        self.origin = origin  #: The user's line, which is only ever shown.
        self.varying = False
        self.gpu: str | None = None  #: Where its value is computed and kept, unless that is the host.
        for operand in operands:
            if operand.varying:
                self.varying = True
            if operand.gpu:
                self.gpu = common_gpu((self.gpu, operand.gpu))
        if not self.varying and Extent in map(type, shape):
            self.varying = True

    def settle(self, source: Source) -> None:
        """Replaces the expression by its computed value, which frees everything behind it."""
        with settling:
            self.op, self.attributes, self.operands = "input", source, ()


def common_gpu(gpus: Iterable[str | None]) -> str | None:
    """Where a computation on values in these places runs: those on the host go to join the others."""
    names = {name for name in gpus if name}
    if len(names) > 1:
        raise ValueError(f"The operands are on {' and '.join(sorted(names))}. Move them to one GPU with .to(device).")
    return names.pop() if names else None


def reachable(roots: Iterable[Node], limit: float = math.inf) -> list[Node]:
    """`roots` and all that they read, operands first. It stops once it has more than `limit`."""
    pending = list(roots)
    seen = set(pending)
    while pending and len(seen) <= limit:
        for operand in pending.pop().operands:
            if operand not in seen:
                seen.add(operand)
                pending.append(operand)
    return sorted(seen, key=lambda node: node.serial)


def read(source: Source, dtype: DType) -> Node:
    node = Node("input", (), source, source.array.shape, dtype)
    node.varying = source.varying
    if isinstance(source.array, GpuArray):
        node.gpu = source.array.device
    return node


def pair(real: Node, imaginary: Node) -> Node:
    """The complex value with these parts, which are both float32 or both float64."""
    return Node("complex", (real, imaginary), None, real.shape, COMPLEX64 if real.dtype is FLOAT32 else COMPLEX128)


def parts(node: Node) -> tuple[Node, ...]:
    """The real and imaginary parts of a complex node; a real one is its own only part."""
    if not is_complex(node.dtype):
        return (node,)
    if node.op == "complex":
        return node.operands
    return tuple(Node("part", (node,), which, node.shape, _dtypes.part_of(node.dtype)) for which in (0, 1))


def from_parts(reals: Sequence[Node]) -> Node:
    """The reverse of `parts`."""
    return reals[0] if len(reals) == 1 else pair(*reals)


def _partwise(make: Callable[Concatenate[Node, Options], Node]) -> Callable[Concatenate[Node, Options], Node]:
    """Extends to complex values what only moves the elements of its first argument."""

    @functools.wraps(make)
    def extended(node: Node, /, *args: Options.args, **kwargs: Options.kwargs) -> Node:
        if is_complex(node.dtype):
            return pair(*(make(part, *args, **kwargs) for part in parts(node)))
        return make(node, *args, **kwargs)

    return extended


def _zipped(values: Iterable[Node]) -> Iterable[tuple[Node, ...]]:
    """The real parts of complex `values`, then their imaginary parts."""
    return zip(*map(parts, values), strict=True)


@_partwise
def on_gpu(node: Node, gpu: str) -> Node:
    """The same value, to be computed on `gpu`."""
    if node.gpu == gpu:
        return node
    moved = Node("on_gpu", (node,), None, node.shape, node.dtype)
    moved.gpu = common_gpu((node.gpu, gpu))
    return moved


def beside(node: Node, operand: Node) -> Node:
    """`node`, on the GPU of an operand that it need not read, as `isnan` of integers does not."""
    return on_gpu(node, operand.gpu) if operand.gpu and not operand.varying else node


def constant(value: complex | Extent, dtype: DType, shape: Shape = (), operation: str = "constant") -> Node:
    if isinstance(value, Extent):
        return broadcast(cast(read(SizeSource(value), _dtypes.part_of(dtype)), dtype), shape)
    if is_complex(dtype):
        return pair(*(constant(part, _dtypes.part_of(dtype), shape) for part in (value.real, value.imag)))
    if isinstance(value, complex) and dtype is not BOOL:
        raise TypeError(f"{operation}: cannot convert the complex number {value} to {dtype}. Take its real part.")
    return Node("constant", (), _dtypes.to_bits(value, dtype, operation), shape, dtype)


def constant_like(value: complex, model: Node) -> Node:
    return constant(value, model.dtype, model.shape)


def constant_from(element: Array, dtype: DType, shape: Shape) -> Node:
    """`element` has one item."""
    if is_complex(dtype):
        return pair(*(constant_from(part, _dtypes.part_of(dtype), shape) for part in (element.real, element.imag)))
    with np.errstate(all="ignore"):
        return Node("constant", (), int.from_bytes(element.astype(dtype).tobytes(), "little"), shape, dtype)


def iota(length: int) -> Node:
    return Node("iota", (), None, (length,), INT64)


def elementwise(op: str, *operands: Node) -> Node:
    last = operands[-1]
    if is_complex(last.dtype):
        from thor._graph.complex import arithmetic

        return arithmetic.elementwise(op, *operands)
    return Node(op, operands, None, last.shape, BOOL if op in _PREDICATES else last.dtype)


def cast(node: Node, dtype: DType) -> Node:
    if node.dtype is dtype:
        return node
    if is_complex(dtype):
        real, *imaginary = (cast(part, _dtypes.part_of(dtype)) for part in parts(node))
        return pair(real, imaginary[0] if imaginary else constant_like(0, real))
    if is_complex(node.dtype):  # As in NumPy, a cast to a real number drops the imaginary part.
        real, *imaginary = (cast(part, dtype) for part in parts(node))
        return elementwise("bitwise_or", real, *imaginary) if dtype is BOOL else real
    if node.op == "constant":
        return constant_from(_dtypes.from_bits(node.attributes, node.dtype), dtype, node.shape)
    return Node("astype", (node,), None, node.shape, dtype)


def bitcast(node: Node, dtype: DType) -> Node:
    """The same bits, as another dtype of their size."""
    return node if node.dtype is dtype else Node("bitcast", (node,), None, node.shape, dtype)


@_partwise
def view(node: Node, shape: Shape, coordinates: Coordinates) -> Node:
    if node.op == "constant":
        return Node("constant", (), node.attributes, shape, node.dtype)
    if shape == node.shape and all(entry == (0, axis, 1) for axis, entry in enumerate(coordinates)):
        return node
    return Node("view", (node,), coordinates, shape, node.dtype)


@_partwise
def affine_view(node: Node, shape: Shape, offsets: Sequence[int], steps: Sequence[dict[int, int]]) -> Node:
    """A view in which several axes may run along one of `node`. Each of `steps` maps such axes to their steps."""
    maps = [
        (offset, tuple(own.get(axis, 0) for axis in range(len(shape))))
        for offset, own in zip(offsets, steps, strict=True)
    ]
    return Node("affine_view", (node,), tuple(maps), shape, node.dtype)


def broadcasting(source: Shape, shape: Shape) -> Coordinates:
    first = len(shape) - len(source)
    return tuple((0, axis, 1) if extent == shape[axis] else (0, FIXED, 0) for axis, extent in enumerate(source, first))


def broadcast(node: Node, shape: Shape) -> Node:
    return node if node.shape == shape else view(node, shape, broadcasting(node.shape, shape))


def spread(node: Node, shape: Shape, axes: Sequence[int]) -> Node:
    """Broadcasts to `shape`, with axis `k` of `node` along `axes[k]`."""
    pairs = zip(node.shape, axes, strict=True)
    return view(node, shape, tuple((0, axis, 1) if extent == shape[axis] else (0, FIXED, 0) for extent, axis in pairs))


def permuted(node: Node, order: Sequence[int]) -> Node:
    """Axis `k` of the result is axis `order[k]` of `node`."""
    shape = tuple(node.shape[axis] for axis in order)
    return spread(node, shape, [order.index(axis) for axis in range(len(order))])


def sliced(node: Node, axis: int, start: int, length: int, step: int = 1) -> Node:
    coordinates = tuple((start, k, step) if k == axis else (0, k, 1) for k in range(len(node.shape)))
    return view(node, with_extent(node.shape, axis, length), coordinates)


def regrouping(source: Shape, shape: Shape) -> Coordinates | None:
    """A reshape as a view, if it only adds and drops axes of extent one."""
    kept = [axis for axis, extent in enumerate(shape) if extent != 1]
    if [shape[axis] for axis in kept] != [extent for extent in source if extent != 1]:
        return None
    axes = iter(kept)
    return tuple((0, FIXED, 0) if extent == 1 else (0, next(axes), 1) for extent in source)


@_partwise
def reshape(node: Node, shape: Shape) -> Node:
    if node.shape == shape:
        return node
    coordinates = regrouping(node.shape, shape)
    if coordinates is not None or node.op == "constant":
        return view(node, shape, coordinates or ())
    return Node("reshape", (node,), None, shape, node.dtype)


def flatten(node: Node) -> Node:
    return reshape(node, (math.prod(node.shape),))


def concat(pieces: Sequence[Node], axis: int) -> Node:
    pieces = [piece for piece in pieces if piece.shape[axis] != 0] or pieces[:1]
    first = pieces[0]
    if len(pieces) == 1:
        return first
    if is_complex(first.dtype):
        return pair(*(concat(same, axis) for same in _zipped(pieces)))
    shape = with_extent(first.shape, axis, sum(piece.shape[axis] for piece in pieces))
    return Node("concat", tuple(pieces), axis, shape, first.dtype)


def update(base: Node, values: Node, starts: Shape, steps: Shape) -> Node:
    if values.shape == base.shape and not any(starts):
        return values
    if is_complex(base.dtype):
        return pair(*(update(old, new, starts, steps) for old, new in _zipped((base, values))))
    return Node("update", (base, values), (starts, steps), base.shape, base.dtype)


@_partwise
def gather(source: Node, indices: Sequence[Node], result_axes: Sequence[int]) -> Node:
    return Node("gather", (source, *indices), tuple(result_axes), indices[0].shape, source.dtype)


def scatter(base: Node, values: Node, indices: Sequence[Node], value_axes: Sequence[int], combine: str | None) -> Node:
    """The reverse of `gather`. `combine` is "sum", "prod", "max" or "min"; with none, the last value stays."""
    if is_complex(base.dtype):
        if combine not in (None, "sum"):
            raise TypeError(f"scatter: {base.dtype} values can be stored or added, but not combined by {combine}.")
        return pair(*(scatter(old, new, indices, value_axes, combine) for old, new in _zipped((base, values))))
    return Node("scatter", (base, values, *indices), (tuple(value_axes), combine), base.shape, base.dtype)


def reduce(node: Node, kind: str, axes: tuple[int, ...]) -> Node:
    if not axes:
        return node
    if is_complex(node.dtype):
        from thor._graph.complex import reductions

        return reductions.reduce(node, kind, axes)
    shape = tuple(extent for axis, extent in enumerate(node.shape) if axis not in axes)
    return Node("reduce", (node,), (kind, axes), shape, INT64 if kind.startswith("arg") else node.dtype)


def scan(node: Node, kind: str, axis: int) -> Node:
    if is_complex(node.dtype):
        from thor._graph.complex import reductions

        return reductions.scan(node, kind, axis)
    return Node("scan", (node,), (kind, axis), node.shape, node.dtype)


def sort(node: Node, axis: int, descending: bool, positions: bool) -> Node:
    if is_complex(node.dtype):
        from thor._graph.complex import reductions

        return reductions.sort(node, axis, descending, positions)
    return Node("sort", (node,), (axis, descending, positions), node.shape, INT64 if positions else node.dtype)


def contract(left: Node, right: Node, left_axes: Sequence[int], right_axes: Sequence[int], shape: Shape) -> Node:
    """Each operand axis names the result axis that runs along it, or is `~k` if it is the `k`th summed axis."""
    if is_complex(left.dtype):
        from thor._graph.complex import reductions

        return reductions.bilinear(lambda a, b: contract(a, b, left_axes, right_axes, shape), left, right)
    return Node("contract", (left, right), (tuple(left_axes), tuple(right_axes)), shape, left.dtype)


def convolve(x: Node, weight: Node, options: tuple[Shape, ...], groups: int, shape: Shape) -> Node:
    """`options` are the strides, the padding before and after, and the dilations."""
    if is_complex(x.dtype):
        from thor._graph.complex import reductions

        return reductions.bilinear(lambda a, b: convolve(a, b, options, groups, shape), x, weight)
    return Node("convolve", (x, weight), (*options, groups), shape, x.dtype)


def with_extent(shape: Shape, axis: int, extent: int) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])
