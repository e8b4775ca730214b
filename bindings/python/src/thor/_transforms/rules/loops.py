"""A loop's derivative is a loop over its body's derivative.

For reverse mode the loop stacks the carries that each trip starts from. A second loop then runs the other way, and
computes each trip again from those. Operands are numbered as in `calls.Loop`: carries, sliced arrays, invariants.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence

from thor._errors import TracingError
from thor._graph import calls, marks
from thor._graph import node as nodes
from thor._graph.calls import Body, Loop
from thor._graph.node import Node
from thor._graph.replay import between, rebuilt, replay
from thor._transforms import engine, lanes
from thor._transforms.batches import is_batched, stacked
from thor._transforms.registry import REWRITES, batch_rule, forward_rule, reverse_rule
from thor._transforms.terms import moved, or_zeros


def _sections(loop: Loop, numbers: Iterable[int]) -> tuple[list[int], list[int], list[int]]:
    """Operands' numbers in order: those of carries, of sliced arrays and of invariants."""
    ordered, first_invariant = sorted(numbers), loop.carried + loop.sliced
    return (
        [k for k in ordered if k < loop.carried],
        [k for k in ordered if loop.carried <= k < first_invariant],
        [k for k in ordered if k >= first_invariant],
    )


def _spread(
    loop: Loop, sources: Iterable[int], affected: Callable[[Sequence[Node], list[Node]], list[Node]]
) -> tuple[set[int], list[int]]:
    """The operands and the results that `sources` reach after any number of trips. `affected` is what one trip does."""
    reached = set(sources)
    while True:
        parameters = [loop.body.parameters[1 + k] for k in reached]
        found = {*parameters, *affected(loop.body.results, parameters)}
        results = [k for k, result in enumerate(loop.body.results) if result in found]
        if reached.issuperset(carries := [k for k in results if k < loop.carried]):
            return reached, results
        reached.update(carries)


def _arguments(node: Node, carries: Sequence[Node], rows: Sequence[Node]) -> list[Node]:
    """A node of its own for each operand, as one trip sees it."""
    loop = node.attributes
    invariants = node.operands[loop.carried + loop.sliced :]
    return [*carries[: loop.carried], *rows[: loop.sliced], *map(marks.variable, invariants)]


def _sliced(node: Node) -> tuple[Node, ...]:
    return node.operands[node.attributes.carried :][: node.attributes.sliced]


@forward_rule("loop")
def _forward(node: Node, tangents: Sequence[Node | None]) -> list[Node | None]:
    loop = node.attributes
    given = {k: tangent for k, tangent in enumerate(tangents) if tangent is not None}
    active, varying = _spread(loop, given, engine.differentiable)
    carried, sliced, invariant = _sections(loop, active)
    wanted = [*carried, *(k for k in varying if k >= loop.carried)]

    def step(trip: Node, carries: list[Node], rows: list[Node]) -> list[Node]:
        arguments = _arguments(node, carries, rows)
        results = loop.body.apply([trip, *arguments])
        seeds = [*carries[loop.carried :], *rows[loop.sliced :], *(given[k] for k in invariant)]
        outputs = [results[k] for k in wanted]
        pushed = engine.forward(outputs, [arguments[k] for k in sorted(active)], seeds)
        return [*results[: loop.carried], *map(or_zeros, pushed, outputs)]

    first = [*node.operands[: loop.carried], *(or_zeros(given.get(k), node.operands[k]) for k in carried)]
    results = calls.loop(step, first, loop.trips, [*_sliced(node), *(given[k] for k in sliced)], loop.reverse)
    found = dict(zip(wanted, results[loop.carried :], strict=True))
    return [found.get(k) for k in range(len(loop.body.results))]


def _recording(node: Node, operands: Sequence[Node]) -> Node:
    """The same loop, which also stacks its carries. A stack that nothing reads costs nothing."""
    loop = node.attributes
    if node.op != "loop" or loop.trips is None:
        return rebuilt(node, operands)
    body = loop.body
    missing = [carry for carry in body.parameters[1 : 1 + loop.carried] if carry not in body.results[loop.carried :]]
    attributes = loop._replace(body=Body(body.parameters, [*body.results, *missing])) if missing else loop
    return Node("loop", tuple(operands), attributes, node.shape, node.dtype)


def _record_loops(outputs: Sequence[Node], inputs: Sequence[Node]) -> Sequence[Node]:
    """So that one run of a loop serves both its readers and reverse mode."""
    if all(node.op != "loop" for node in between(inputs, outputs)):
        return outputs
    return replay(outputs, {node: node for node in inputs}, _recording)


REWRITES.append(_record_loops)


def _histories(node: Node) -> list[Node]:
    """For each carry, its value at the start of each trip."""
    loop = node.attributes
    parameters, rows = loop.body.parameters[1 : 1 + loop.carried], loop.body.results[loop.carried :]
    if not set(rows).issuperset(parameters):
        return _histories(_recording(node, node.operands))
    stacks = calls.results_of(node)[loop.carried :]
    return [stacks[rows.index(parameter)] for parameter in parameters]


def _receiving(loop: Loop, active: Collection[int], seeded: Collection[int]) -> set[int]:
    """Those of the `active` operands that a cotangent reaches from the `seeded` results."""
    numbers = {loop.body.parameters[1 + k]: k for k in active}
    reached = {k for k in seeded if k < loop.carried and k in active}
    while True:
        outputs = [loop.body.results[k] for k in {*seeded, *_sections(loop, reached)[0]}]
        read = [
            *outputs,
            *(operand for node in engine.differentiable(outputs, list(numbers)) for operand in node.operands),
        ]
        if reached.issuperset(found := {numbers[node] for node in read if node in numbers}):
            return reached
        reached |= found


@reverse_rule("loop")
def _reverse(node: Node, cotangents: dict[int, Node], wanted: Sequence[bool]) -> list[Node | None]:
    loop = node.attributes
    active, varying = _spread(loop, (k for k, is_wanted in enumerate(wanted) if is_wanted), engine.differentiable)
    carried, sliced, invariant = _sections(loop, _receiving(loop, active, cotangents))
    if not (carried or sliced or invariant):
        return []
    if loop.trips is None:
        raise TracingError(
            "Reverse-mode differentiation cannot pass through while_loop, or a fori_loop whose bounds are traced, "
            "since it keeps a value for each trip. Use scan, or fori_loop with Python ints as bounds, or jvp."
        )
    stacks = [k for k in varying if k >= loop.carried and k in cotangents]

    def step(trip: Node, carries: list[Node], rows: list[Node]) -> list[Node]:
        arguments = _arguments(node, rows, rows[loop.carried :])
        results = loop.body.apply([trip, *arguments])
        # An invariant's total so far enters as a cotangent of its own, so that a gather's adds to it in place.
        outputs = [*(results[k] for k in carried), *(arguments[k] for k in invariant), *(results[k] for k in stacks)]
        inputs = [arguments[k] for k in (*carried, *invariant, *sliced)]
        gradients = engine.reverse(outputs, [*carries, *rows[loop.carried + loop.sliced :]], inputs)
        return list(map(or_zeros, gradients, inputs))

    last = [or_zeros(cotangents.get(k), node.operands[k]) for k in carried]
    totals = [nodes.constant_like(0, node.operands[k]) for k in invariant]
    arrays = [*_histories(node), *_sliced(node), *(cotangents[k] for k in stacks)]
    results = calls.loop(step, [*last, *totals], loop.trips, arrays, not loop.reverse)
    found = dict(zip((*carried, *invariant, *sliced), results, strict=True))
    return [found.get(k) for k in range(len(node.operands))]


@batch_rule("loop")
def _batch(node: Node, operands: Sequence[Node], size: int) -> list[Node]:
    loop = node.attributes
    given = [k for k, operand in enumerate(operands) if is_batched(operand, node.operands[k])]
    varying, _ = _spread(loop, given, lambda outputs, inputs: between(inputs, outputs))
    if loop.trips is None and 0 in varying:
        return _batch_with_own_lengths(node, operands, size)
    carried, sliced, invariant = _sections(loop, range(len(operands)))

    def as_carry(k: int, value: Node) -> Node:
        return stacked(value, node.operands[k], size) if k in varying else value

    def step(trip: Node, carries: list[Node], rows: list[Node]) -> list[Node]:
        results = lanes.batched(loop.body, [trip, *carries, *rows, *(operands[k] for k in invariant)], size)
        return [*map(as_carry, carried, results), *results[loop.carried :]]

    arrays = [moved(operands[k], 0, 1) if k in varying else operands[k] for k in sliced]
    results = calls.loop(step, list(map(as_carry, carried, operands)), loop.trips, arrays, loop.reverse)
    stacks = zip(results[loop.carried :], calls.results_of(node)[loop.carried :], strict=True)
    return [*results[: loop.carried], *(moved(new, 1, 0) if is_batched(new, old) else new for new, old in stacks)]


def _batch_with_own_lengths(node: Node, operands: Sequence[Node], size: int) -> list[Node]:
    """It goes on while any lane does, and a lane that has finished keeps its carries."""
    loop = node.attributes

    def all_stacked(values: Sequence[Node]) -> list[Node]:
        return [stacked(values[k], node.operands[k], size) for k in range(loop.carried)]

    def step(trip: Node, carries: list[Node], rows: list[Node]) -> list[Node]:
        current = carries[1:]
        arguments = lanes.confined(current[0], loop.body, [trip, *current, *operands[loop.carried :]])
        results = all_stacked(lanes.batched(loop.body, arguments, size))
        following = [lanes.select(current[0], new, old) for new, old in zip(results, current, strict=True)]
        return [lanes.any_of(following[0]), *following]

    first = all_stacked(operands)
    return calls.loop(step, [lanes.any_of(first[0]), *first], None)[1:]
