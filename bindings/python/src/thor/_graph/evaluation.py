"""Computing nodes now: lazy tensors, and the values that Python reads while tracing."""

from __future__ import annotations

import collections
import contextlib
import math
from collections.abc import Hashable, Iterable, Sequence

from thor import _thor
from thor._dtypes import Array
from thor._graph.lowering import Lowered, Output, place
from thor._graph.node import Node, reachable

_CACHED_PROGRAMS = 256
#: Up to this many elements in all, the interpreter finishes before a kernel would have compiled.
_INTERPRETED_ELEMENTS = 100_000

# Each use is one atomic step, so threads need no lock and a fork cannot inherit one.
_programs: collections.OrderedDict[Hashable, _thor.Program] = collections.OrderedDict()


def device_of(nodes: Iterable[Node]) -> str:
    return common_device(node.attributes.device for node in nodes if node.op == "input")


def common_device(devices: Iterable[str]) -> str:
    """Where a computation on arrays in `devices` runs: host arrays go to join the others."""
    others = sorted(set(devices) - {"cpu"})
    if len(others) > 1:
        raise ValueError(f"The operands are on {' and '.join(others)}. Move them to one with thor.asarray(x, device=).")
    return others[0] if others else "cpu"


def evaluate(outputs: Sequence[Output], once: bool = False) -> tuple[list[Array], str]:
    """The values of `outputs`, and their device. `once` says that nothing like them will be asked for again."""
    nodes = reachable(output.node for output in outputs)
    arrays = [node.attributes.read() for node in nodes if node.op == "input"]
    device = device_of(nodes)
    if once and sum(math.prod(node.shape) for node in nodes) <= _INTERPRETED_ELEMENTS:
        return Lowered(nodes, outputs, (), True).load(None).run(arrays), device

    key = _structure(nodes, outputs, device)
    program = _programs.pop(key, None) or Lowered(nodes, outputs, (), device == "cpu").load(device)
    _programs[key] = program
    if len(_programs) > _CACHED_PROGRAMS:
        with contextlib.suppress(KeyError):
            _programs.popitem(last=False)
    return program.run(arrays), device


def _structure(nodes: list[Node], outputs: Sequence[Output], device: str) -> Hashable:
    """All that decides the program."""
    numbers = {node: number for number, node in enumerate(nodes)}
    body = tuple(
        (
            node.op,
            node.shape,
            node.dtype,
            place(node.attributes, device == "cpu") if node.op == "input" else node.attributes,
            *[numbers[operand] for operand in node.operands],
        )
        for node in nodes
    )
    return device, body, tuple((numbers[node], strides) for node, strides in outputs)
