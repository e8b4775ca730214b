"""Loaded programs, shared by all graphs of one structure: those of a model's layers, and of its shapes."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Hashable, Sequence

from thor._graph import node as nodes
from thor._graph.evaluation import structure
from thor._graph.lowering import Lowered, Output
from thor._graph.node import Memory, Node, Source


class Operand(Source):
    """An input of a program, whose `array` only shows the layout."""

    __slots__ = ("by_value", "position")
    varying = True

    def __init__(self, array: Memory, position: int, by_value: bool = False) -> None:
        super().__init__(array)
        self.position = position  #: Among the arrays that each call has.
        self.by_value = by_value


class Program:
    def __init__(self, lowered: Lowered, device: str, fast_math: bool, outputs: int) -> None:
        self.run = lowered.load(device, fast_math, [True] * outputs).run


_programs: weakref.WeakValueDictionary[Hashable, Program] = weakref.WeakValueDictionary()


def load(
    outputs: Sequence[Output], overwrites: Sequence[tuple[Node, Node]], device: str, fast_math: bool
) -> tuple[Program, tuple[int, ...]]:
    """A program, and the position of each of its inputs."""
    every = nodes.reachable([*(output.node for output in outputs), *itertools.chain(*overwrites)])
    key = fast_math, structure(every, outputs, overwrites, None if device == "cpu" else device)
    program = _programs.get(key)
    if program is None:
        lowered = Lowered(every, outputs, overwrites, device == "cpu")
        program = _programs[key] = Program(lowered, device, fast_math, len(outputs))
    return program, tuple(node.attributes.position for node in every if node.op == "input")
