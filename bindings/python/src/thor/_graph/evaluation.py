"""Computing nodes now: lazy tensors, and the values that Python reads while tracing."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Hashable, Sequence

from thor import _thor
from thor._graph.lowering import Lowered, Output, place
from thor._graph.node import Memory, Node, common_gpu, reachable, settling

_CACHED_PROGRAMS = 256
#: Up to this many elements in all, the interpreter finishes before a kernel would have compiled.
_INTERPRETED_ELEMENTS = 100_000

#: Used while holding `settling`.
_programs: collections.OrderedDict[Hashable, _thor.Program] = collections.OrderedDict()


def evaluate(
    outputs: Sequence[Output], once: bool = False, overwrites: Sequence[tuple[Node, Node]] = ()
) -> list[Memory]:
    """The values of `outputs`, on their device. `once` says that nothing like them will be asked for again."""
    roots = [*(output.node for output in outputs), *itertools.chain(*overwrites)]
    gpu = common_gpu(node.gpu for node in roots)
    with settling:
        nodes = reachable(roots)
        arrays = [node.attributes.read() for node in nodes if node.op == "input"]
        key = None if once and not gpu and _is_small(nodes) else structure(nodes, outputs, overwrites, gpu)
        found = _programs.pop(key, None) or Lowered(nodes, outputs, overwrites, not gpu)
        if not isinstance(found, Lowered):
            _programs[key] = found
    if not isinstance(found, Lowered):
        return found.run(arrays)
    if key is None:
        return found.load(None).run(arrays)

    program = found.load(gpu or "cpu", stays=[True] * len(outputs))
    with settling:
        _programs[key] = program
        if len(_programs) > _CACHED_PROGRAMS:
            _programs.popitem(last=False)
    return program.run(arrays)


def _is_small(nodes: list[Node]) -> bool:
    has_bodies = any(node.op in ("branch", "loop") for node in nodes)
    return not has_bodies and sum(math.prod(node.shape) for node in nodes) <= _INTERPRETED_ELEMENTS


def structure(
    nodes: list[Node], outputs: Sequence[Output], overwrites: Sequence[tuple[Node, Node]], gpu: str | None
) -> Hashable:
    """All that decides the program."""
    numbers = {node: number for number, node in enumerate(nodes)}
    body = tuple(
        (
            node.op,
            node.shape,
            node.dtype,
            place(node.attributes, not gpu) if node.op == "input" else node.attributes,
            *[numbers[operand] for operand in node.operands],
        )
        for node in nodes
    )
    results = tuple((numbers[node], strides) for node, strides in outputs)
    return gpu, body, results, tuple(numbers[node] for node in itertools.chain(*overwrites))
