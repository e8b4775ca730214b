"""Reverse mode, forward mode and batching, on nodes.

Any nodes can be the `inputs`. They are taken to be independent of each other, and all else to be constant.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from thor._dtypes import is_float
from thor._graph.calls import CALLS
from thor._graph.node import Node, serials
from thor._graph.replay import between, first_serial, rebuilt
from thor._origins import each_as_origin, forced
from thor._transforms import cotangents as parts
from thor._transforms import rewrites, rules  # noqa: F401
from thor._transforms.forwarding import forward_stores
from thor._transforms.registry import REWRITES, batch_rule, forward_rule, reverse_rule

_CALLS = CALLS | {"custom_call", "holomorphic"}
#: Their derivative is zero wherever it exists.
FLAT = frozenset({"stop_gradient", "sign", "floor", "ceil", "trunc", "round", "floor_divide", "bitcast"})


def _has_derivative(node: Node) -> bool:
    return node.op in _CALLS or is_float(node.dtype)


def _differentiated(node: Node) -> Sequence[Node]:
    """The operands that its derivative comes from."""
    if node.op in ("differentiate_as", "custom_result"):
        return node.operands[1:]
    if node.op == "holomorphic":
        return node.operands[2:]
    if node.op == "custom_call":
        return node.operands[: node.attributes.values + node.attributes.arguments]
    return () if node.op in FLAT else node.operands


def differentiable(outputs: Sequence[Node], inputs: Sequence[Node]) -> list[Node]:
    """The nodes through which a derivative can flow from `inputs` to `outputs`, operands first."""
    active = {node for node in inputs if is_float(node.dtype)}
    found = []
    for node in between(inputs, outputs):
        if _has_derivative(node) and not active.isdisjoint(_differentiated(node)):
            active.add(node)
            found.append(node)
    needed = set(outputs)
    for node in reversed(found):
        if node in needed:
            needed.update(_differentiated(node))
    return [node for node in found if node in needed]


def prepare(outputs: Sequence[Node], inputs: Sequence[Node]) -> list[Node]:
    """The same values, in the form that is best for reverse mode."""
    outputs = forward_stores(outputs, first_serial(inputs), inputs)
    for rewrite in REWRITES:
        outputs = rewrite(outputs, inputs)
    return list(outputs)


def reverse(outputs: Sequence[Node], cotangents: Sequence[Node | None], inputs: Sequence[Node]) -> list[Node | None]:
    """The gradient for each of `inputs`. If the outputs are wanted too, `prepare` them and use `pull_back`."""
    return pull_back(prepare(outputs, inputs), cotangents, inputs)


def pull_back(outputs: Sequence[Node], cotangents: Sequence[Node | None], inputs: Sequence[Node]) -> list[Node | None]:
    start = next(serials)
    seeds = [(node, cotangent) for node, cotangent in zip(outputs, cotangents, strict=True) if cotangent is not None]
    path = differentiable([node for node, _ in seeds], inputs)
    received: dict[Node, list[Any]] = {node: [] for node in (*inputs, *path) if _has_derivative(node)}
    for node, cotangent in seeds:
        received.get(node, []).append(cotangent)
    for node in each_as_origin(reversed(path)):
        if not received[node]:
            continue
        total = parts.by_result(received[node]) if node.op in _CALLS else parts.total(node, received[node])
        wanted = [operand in received for operand in node.operands]
        # A rule may leave out the last operands, such as indices.
        for operand, part in zip(node.operands, reverse_rule.find(node)(node, total, wanted), strict=False):
            if part is not None and operand in received:
                received[operand].append(part)
    gradients = {}
    for node in inputs:
        if received.get(node):
            with forced(parts.origin_of(received[node][-1])):
                gradients[node] = parts.total(node, received[node])
    if any(node.op == "update" for node in path):
        gradients = dict(zip(gradients, forward_stores(list(gradients.values()), start), strict=True))
    return [gradients.get(node) for node in inputs]


def forward(outputs: Sequence[Node], inputs: Sequence[Node], tangents: Sequence[Node | None]) -> list[Node | None]:
    """The tangent of each of `outputs`."""
    known: dict[Node, Any] = {
        node: tangent for node, tangent in zip(inputs, tangents, strict=True) if is_float(node.dtype)
    }
    for node in each_as_origin(differentiable(outputs, inputs)):
        given = [known.get(operand) for operand in node.operands]
        if any(tangent is not None for tangent in given):
            known[node] = forward_rule.find(node)(node, given)
    return [known.get(node) for node in outputs]


def batch(outputs: Sequence[Node], inputs: Mapping[Node, Node], size: int) -> list[Node]:
    """`outputs` for a batch of values of the keys of `inputs`, which its values hold along a new first axis.

    Those outputs that vary over the batch gain that axis too. `batches.stacked` gives it to the others.
    """
    known: dict[Node, Any] = dict(inputs)
    for node in each_as_origin(between(inputs, outputs)):
        operands = [known.get(operand, operand) for operand in node.operands]
        varies = any(
            type(new) is list or new.shape != old.shape for new, old in zip(operands, node.operands, strict=True)
        )
        known[node] = batch_rule.find(node)(node, operands, size) if varies else rebuilt(node, operands)
    return [known.get(node, node) for node in outputs]
