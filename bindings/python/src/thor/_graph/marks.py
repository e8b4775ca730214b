"""Nodes that only tell transformations something. Each has the value of its first operand."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from thor._dtypes import BOOL
from thor._graph.node import Node

MARKS = ("variable", "stop_gradient", "differentiate_as", "custom_call", "holomorphic", "custom_result")


class _Differentiations(threading.local):
    pending = 0


_differentiations = _Differentiations()


@contextlib.contextmanager
def differentiations(change: int) -> Iterator[None]:
    """Changes the count of how many times what this thread is tracing may yet be differentiated."""
    _differentiations.pending += change
    try:
        yield
    finally:
        _differentiations.pending -= change


def pending_differentiations() -> int:
    return _differentiations.pending


def is_differentiating() -> bool:
    return _differentiations.pending > 0


def variable(node: Node) -> Node:
    """What one differentiation is with respect to, as opposed to other uses of `node`. Python cannot read it."""
    marked = Node("variable", (node,), None, node.shape, node.dtype)
    marked.varying = True
    return marked


def stop_gradient(node: Node) -> Node:
    return Node("stop_gradient", (node,), None, node.shape, node.dtype)


def differentiate_as(value: Node, formula: Node) -> Node:
    """`value`, with the derivatives of `formula`, which equals it and runs only if they need it."""
    return Node("differentiate_as", (value, formula), None, value.shape, value.dtype) if is_differentiating() else value


def with_rule(op: str, operands: Sequence[Node], attributes: Any, count: int) -> list[Node]:
    """The first `count` of `operands`, to be differentiated together by the rule for `op`, as a call's results are."""
    return results_of(Node(op, tuple(operands), attributes, (), BOOL), count)


def results_of(call: Node, count: int) -> list[Node]:
    return [Node("custom_result", (x, call), k, x.shape, x.dtype) for k, x in enumerate(call.operands[:count])]
