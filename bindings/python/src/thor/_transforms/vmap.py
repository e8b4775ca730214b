"""`vmap`. The function is traced on one example, and its graph is then batched."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Iterator
from typing import Any

from thor import _nest, _thor
from thor._array import operands as convert
from thor._array.tensor import Tensor
from thor._errors import describe, entry_point
from thor._graph import calls
from thor._graph import node as nodes
from thor._graph.node import Node
from thor._transforms import batches, engine, nests
from thor._transforms.terms import moved
from thor._transforms.wrapping import transformed


class _Mapped:
    """An argument, and the one slice of it that the function sees."""

    def __init__(self, whole: Tensor, axis: int) -> None:
        self.whole, self.axis = whole, axis
        self.rows: dict[Node, Node] = {}  #: For each real part of the slice.
        for part in nodes.parts(moved(whole._read(), axis, 0)):
            parameter = calls.parameter(part.shape[1:], part.dtype)
            parameter.gpu = part.gpu
            self.rows[parameter] = part
        self._given = nodes.from_parts(list(self.rows))
        self.example = Tensor(self._given, is_scalar=whole.ndim == 1)

    @property
    def is_written(self) -> bool:
        return self.example._read() is not self._given


def _with_axes(nest: Any, axes: Any, name: str) -> Iterator[tuple[Any, Any]]:
    for leaf, axis in nests.paired(nest, axes, f"vmap: {name} must follow its nest", (type(None), numbers.Integral)):
        if isinstance(axis, (tuple, list, dict)):
            raise ValueError(f"vmap: {name} has {nests.outline(axis)} for {describe(leaf)}, which is not a nest.")
        yield leaf, axis


def _batch_size(mapped: list[_Mapped], axis_size: int | None) -> int:
    sizes = {own.whole.shape[own.axis] for own in mapped} | ({axis_size} - {None})
    if not sizes:
        raise ValueError("vmap: no argument is mapped. Give one an axis in in_axes, or give axis_size.")
    if len(sizes) > 1:
        given = [f"axis {own.axis} of {describe(own.whole)}" for own in mapped]
        given += [] if axis_size is None else [f"axis_size={axis_size}"]
        raise ValueError(f"vmap: the mapped axes must have one size, but they are {', '.join(given)}.")
    return sizes.pop()  # type: ignore[return-value]


def _mapped_result(leaf: Any, axis: Any, example: Node, node: Node, size: int) -> Any:
    if axis is not None:
        node = batches.stacked(node, example, size)
        return Tensor(moved(node, 0, convert.as_axis(axis, len(node.shape), "vmap: out_axes", node)))
    if batches.is_batched(node, example):
        raise ValueError(f"vmap: out_axes is None for a result, {describe(leaf)}, that depends on a mapped argument.")
    return leaf if node is example else Tensor(node, is_scalar=not node.shape)


def _vmap(function: Callable[..., Any], args: Any, kwargs: Any, in_axes: Any, out_axes: Any, axis_size: Any) -> Any:
    _nest.check_size([*args, *kwargs.values()], "vmap: an argument")
    mapped: list[_Mapped] = []
    examples = []
    for leaf, axis in _with_axes((args, kwargs), (in_axes, 0), "in_axes"):
        if leaf is None or axis is None:
            examples.append(leaf)
            continue
        if not nests.is_numeric(leaf) or not (x := convert.as_tensor(leaf, "vmap")).ndim:
            raise ValueError(f"vmap: cannot map over {describe(leaf)}, which has no axes. Give it None in in_axes.")
        mapped.append(_Mapped(x, convert.as_axis(axis, x.ndim, "vmap: in_axes", x)))
        examples.append(mapped[-1].example)
    size = _batch_size(mapped, axis_size)
    args, kwargs = _nest.refilled((args, kwargs), examples)
    returned = function(*args, **kwargs)
    _nest.check_size([returned], "vmap: the result")

    nests.refuse_objects(returned, "vmap")
    results = list(_with_axes(returned, out_axes, "out_axes"))
    arrays = [convert.as_tensor(leaf, "vmap")._read() for leaf, _ in results if nests.is_numeric(leaf)]
    written = [own for own in mapped if own.is_written]
    outputs = [*arrays, *(own.example._read() for own in written)]
    pairs = zip(
        outputs,
        engine.batch(outputs, {row: rows for own in mapped for row, rows in own.rows.items()}, size),
        strict=True,
    )
    leaves = [_mapped_result(x, axis, *next(pairs), size) if nests.is_numeric(x) else x for x, axis in results]
    for own, (example, node) in zip(written, pairs, strict=True):
        own.whole._write(moved(batches.stacked(node, example, size), 0, own.axis), "vmap")
    return _nest.refilled(returned, leaves)


@entry_point
def vmap(fun: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, *, axis_size: int | None = None) -> _thor.Jitted:
    """A function that applies `fun` to every slice of its arguments along an axis, and stacks the results.

    Args:
        fun: The function.
        in_axes: The axis to map over, or `None` for an argument that every slice shares. A tuple has an entry for each
            positional argument, and an entry may follow its argument's nest. Keyword arguments are mapped over axis 0.
        out_axes: Likewise, where the mapped axis goes in each result.
        axis_size: The number of slices. It is needed only if no argument is mapped.
    """
    for name, axes in (("in_axes", in_axes), ("out_axes", out_axes)):
        if not all(axis is None or isinstance(axis, numbers.Integral) for axis in _nest.leaves(axes)):
            raise TypeError(f"vmap: {name} must be an integer, None, or a nest of them, not {axes!r}.")
    return transformed("vmap", _vmap, fun, in_axes, out_axes, None if axis_size is None else operator.index(axis_size))
