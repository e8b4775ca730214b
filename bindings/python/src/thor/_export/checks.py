"""The check that a stored node is what it says it is.

Nodes in Python are trusted to be well formed, and views of results are made from their shapes. A file's nodes may be
anything, and their sizes are formulas, so each is shown to the library at every size before anything else reads it.
"""

from __future__ import annotations

from thor import _thor
from thor._dtypes import NATIVE, is_complex
from thor._errors import describe
from thor._export.schema import FormatError
from thor._graph import calls, lowering
from thor._graph.node import Node

_NULLARY = ("constant", "iota")
_BINARY = ("attention", "complex", "contract", "convolve", "differentiate_as", "log_sum_exp", "update")
#: The library counts the operands of these, as it does those of elementwise operations.
_FEWEST_OPERANDS = {"concat": 1, "gather": 2, "scatter": 3, "branch": 1, "loop": 0, "host": 0}


def require_real_value(node: Node, reader: str) -> Node:
    if is_complex(require_value(node, reader).dtype):
        raise FormatError(f"{reader} needs a real value, not {describe(node)}")
    return node


def require_value(node: Node, reader: str) -> Node:
    if node.op in calls.CALLS:
        raise FormatError(f"{reader} needs a value, not {_kind_of(node)}")
    return node


def check_operation(node: Node, is_elementwise: bool) -> None:
    if not is_elementwise:
        _check_count(node)
    if node.op == "result":
        _check_result(node)
        return
    if node.op == "part":
        if not is_complex(node.operands[0].dtype):
            raise FormatError(f"part needs a complex value, not {_kind_of(node.operands[0])}")
    else:
        for operand in node.operands:
            require_real_value(operand, node.op)
    _check_own_rules(node)

    graph = _thor.Graph()
    inputs = [graph.input(NATIVE[x.dtype], x.shape, [0] * len(x.shape), _thor.Passing.pointer) for x in node.operands]
    _, dtype, shape, *_ = graph.describe(lowering.append(graph, node, inputs))
    if node.op not in calls.CALLS and (dtype, tuple(shape)) != (NATIVE[node.dtype], node.shape):
        raise FormatError(f"{node.op} gives {dtype.name} {tuple(shape)}, not {describe(node)}")


def _check_count(node: Node) -> None:
    count = len(node.operands)
    wanted = _FEWEST_OPERANDS.get(node.op, 0 if node.op in _NULLARY else 2 if node.op in _BINARY else 1)
    if count < wanted or (count > wanted and node.op not in _FEWEST_OPERANDS):
        raise FormatError(f"{node.op} cannot have {count} operands")


def _check_result(node: Node) -> None:
    (call,), position = node.operands, node.attributes
    types = calls.result_types(call) if call.op in calls.CALLS else []
    if position >= len(types) or types[position] != calls.type_of(node):
        raise FormatError(f"{describe(node)} is not result {position} of {_kind_of(call)}")


def _check_own_rules(node: Node) -> None:
    """What the library does not see."""
    if is_complex(node.dtype) and node.op != "complex":
        raise FormatError(f"{node.op} cannot give complex numbers")
    if node.op == "constant" and node.attributes >> (1 if node.dtype.kind == "b" else 8 * node.dtype.itemsize):
        raise FormatError(f"the bits {node.attributes:#x} are not a {node.dtype}")
    if node.op == "iota" and len(node.shape) != 1:
        raise FormatError(f"iota has one axis, not {len(node.shape)}")
    if node.op == "differentiate_as" and len({*map(calls.type_of, node.operands)}) > 1:
        raise FormatError("the operands of differentiate_as differ in their shapes or dtypes")
    if node.op in calls.CALLS:
        types = calls.result_types(node)
        if not types or any(is_complex(dtype) for _, dtype in types):
            raise FormatError(f"{_kind_of(node)} must give one or more real values")


def _kind_of(node: Node) -> str:
    return f"a {node.op} call" if node.op in calls.CALLS else describe(node)
