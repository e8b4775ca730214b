"""A branch's derivative is a branch between its sides' derivatives. Reverse mode computes the taken side again."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from thor._graph import calls, marks
from thor._graph import node as nodes
from thor._graph.calls import Body
from thor._graph.node import Node
from thor._transforms import engine, lanes
from thor._transforms.batches import is_batched, stacked
from thor._transforms.registry import batch_rule, forward_rule, reverse_rule
from thor._transforms.terms import or_zeros

Derivatives = Sequence["Node | None"]


def _derivatives(node: Node, derive: Callable[[list[Node], list[Node]], Derivatives]) -> list[Node | None]:
    """`derive` takes a side's results and its arguments. What is zero on both sides stays `None`."""
    present: list[bool] = []

    def of_side(body: Body) -> Derivatives:
        arguments = list(map(marks.variable, node.operands[1:]))
        return derive(body.apply(arguments), arguments)

    def sides() -> tuple[list[Node], list[Node]]:
        pairs = list(zip(*map(of_side, node.attributes), strict=True))
        present.extend(any(pair) for pair in pairs)
        known = [(pair, model) for pair in pairs if (model := pair[0] or pair[1])]
        return [or_zeros(pair[0], model) for pair, model in known], [or_zeros(pair[1], model) for pair, model in known]

    results = iter(calls.branch(node.operands[0], sides))
    return [next(results) if is_present else None for is_present in present]


@forward_rule("branch")
def _forward(node: Node, tangents: Derivatives) -> list[Node | None]:
    return _derivatives(node, lambda results, arguments: engine.forward(results, arguments, tangents[1:]))


@reverse_rule("branch")
def _reverse(node: Node, cotangents: dict[int, Node], wanted: Sequence[bool]) -> list[Node | None]:
    def derive(results: list[Node], arguments: list[Node]) -> Derivatives:
        inputs = [x for x, is_wanted in zip(arguments, wanted[1:], strict=True) if is_wanted]
        gradients = iter(engine.reverse(results, [cotangents.get(k) for k in range(len(results))], inputs))
        return [next(gradients) if is_wanted else None for is_wanted in wanted[1:]]

    return [None, *_derivatives(node, derive)]


@batch_rule("branch")
def _batch(node: Node, operands: Sequence[Node], size: int) -> list[Node]:
    predicate, *arguments = operands
    if_true, if_false = node.attributes
    if is_batched(predicate, node.operands[0]):
        taken = _for_lanes(predicate, if_true, arguments)
        others = _for_lanes(nodes.elementwise("bitwise_invert", predicate), if_false, arguments)
        return [lanes.select(predicate, *pair) for pair in zip(taken, others, strict=True)]

    def sides() -> tuple[list[Node], list[Node]]:
        first, second = (lanes.batched(body, arguments, size) for body in node.attributes)
        for k, model in enumerate(if_true.results):
            if first[k].shape != second[k].shape:
                first[k], second[k] = stacked(first[k], model, size), stacked(second[k], model, size)
        return first, second

    return calls.branch(predicate, sides)


def _for_lanes(active: Node, body: Body, arguments: Sequence[Node]) -> list[Node]:
    """The results of `body` for a batch, which mean something only where it is `active`."""
    (size,) = active.shape

    def sides() -> tuple[list[Node], list[Node]]:
        results = lanes.batched(body, lanes.confined(active, body, arguments), size)
        results = [stacked(new, old, size) for new, old in zip(results, body.results, strict=True)]
        return results, [nodes.constant_like(0, result) for result in results]

    return calls.branch(lanes.any_of(active), sides)
