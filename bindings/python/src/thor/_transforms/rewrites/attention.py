"""Finds attention in a graph that is about to be differentiated, by showing the graph to the compiler's own pass."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence

from thor import _thor
from thor._dtypes import NATIVE
from thor._graph import attention, lowering
from thor._graph import node as nodes
from thor._graph import strides as layout
from thor._graph.extent import Extent
from thor._graph.node import ELEMENTWISE, FIXED, Node, Shape
from thor._graph.replay import between, rebuilt
from thor._origins import each_as_origin

#: The pass looks through these. Anything else is shown to it as an input.
_SHOWN = frozenset({*ELEMENTWISE, "constant", "view", "affine_view", "reshape", "reduce", "contract"})
_DTYPES = {native: dtype for dtype, native in NATIVE.items()}


def recognize_attention(outputs: Sequence[Node], inputs: Sequence[Node]) -> Sequence[Node]:
    """`outputs`, with an attention node for each contraction of a softmax that depends on `inputs`."""
    dependent = between(inputs, outputs)
    if not any(node.op == "contract" for node in dependent):
        return outputs
    shown = _Shown(outputs, set(inputs))
    replacements = shown.graph.append_attention()
    if not replacements:
        return outputs
    copies: dict[Node, Node] = {}
    for node in each_as_origin(dependent):
        if shown.ids.get(node) in replacements:
            copies[node] = shown.lift(replacements[shown.ids[node]], copies)
        elif not copies.keys().isdisjoint(node.operands):
            copies[node] = rebuilt(node, [copies.get(operand, operand) for operand in node.operands])
    return [copies.get(node, node) for node in outputs]


class _Shown:
    """The library's graph of all that lies behind `outputs`, back to `inputs`, with no duplicates."""

    def __init__(self, outputs: Sequence[Node], inputs: Collection[Node]) -> None:
        self.graph = _thor.Graph()
        self.ids: dict[Node, int] = {}
        self._nodes: dict[int, Node] = {}
        self._known: dict[Hashable, int] = {}
        escaping = list(outputs)
        for node in _behind(outputs, inputs):
            if node not in inputs and _is_shown(node):
                self._show(node)
            else:
                escaping += node.operands
        for node in escaping:
            if node in self.ids:
                self.graph.add_output(self.ids[node], layout.dense(node.shape, 1))

    def _show(self, node: Node) -> None:
        for operand in node.operands:
            if operand not in self.ids:
                strides = layout.dense(operand.shape, 1)
                self._note(
                    operand, self.graph.input(NATIVE[operand.dtype], operand.shape, strides, _thor.Passing.pointer)
                )
        operands = [self.ids[operand] for operand in node.operands]
        key = node.op, node.attributes, node.shape, node.dtype, *operands
        if key not in self._known:
            same = node.op == "stop_gradient"
            self._known[key] = (
                self.graph.reshape(operands[0], node.shape) if same else lowering.append(self.graph, node, operands)
            )
        self._note(node, self._known[key])

    def _note(self, node: Node, number: int) -> None:
        self.ids[node] = number
        self._nodes.setdefault(number, node)

    def lift(self, number: int, copies: dict[Node, Node]) -> Node:
        """The node for one of the library's. Those that were shown are replaced by their `copies`."""
        if number in self._nodes:
            return copies.get(self._nodes[number], self._nodes[number])
        op, native, extents, numbers, attributes = self.graph.describe(number)
        operands, shape = [self.lift(operand, copies) for operand in numbers], tuple(extents)
        if op == "view":
            return _view(operands[0], shape, attributes)
        if op == "attention":
            return attention.attention(operands[0], operands[1], attributes[0], attributes[1], shape)
        return Node(op, tuple(operands), attributes[0] if attributes else None, shape, _DTYPES[native])


def _behind(outputs: Sequence[Node], inputs: Collection[Node]) -> list[Node]:
    pending = list(outputs)
    seen = set(pending)
    while pending:
        node = pending.pop()
        unseen = set() if node in inputs else set(node.operands) - seen
        seen |= unseen
        pending += unseen
    return sorted(seen, key=lambda node: node.serial)


def _is_shown(node: Node) -> bool:
    if any(0 in each.shape or Extent in map(type, each.shape) for each in (node, *node.operands)):
        return False
    # A row's maximum cancels, so it does not matter whether a derivative goes through it.
    return node.op in _SHOWN or (node.op == "stop_gradient" and _is_extreme(node.operands[0]))


def _is_extreme(node: Node) -> bool:
    """Whether it is a maximum or minimum along some axes, perhaps kept finite by a constant."""
    if node.op in ("view", "reshape", "astype", "maximum", "where"):
        values = [value for value in node.operands[node.op == "where" :] if value.op != "constant"]
        return len(values) == 1 and _is_extreme(values[0])
    return node.op == "reduce" and node.attributes[0] in ("max", "min")


def _view(source: Node, shape: Shape, maps: Sequence[tuple[int, Sequence[int]]]) -> Node:
    offsets = [offset for offset, _ in maps]
    steps = [{axis: step for axis, step in enumerate(own) if step} for _, own in maps]
    if any(len(own) > 1 for own in steps):
        return nodes.affine_view(source, shape, offsets, steps)
    pairs = zip(offsets, steps, strict=True)
    return nodes.view(source, shape, tuple((offset, *next(iter(own.items()), (FIXED, 0))) for offset, own in pairs))
