"""Nodes that run other programs: branches, loops and steps on the host.

A call's own shape and dtype mean nothing. Its values are read through `result` nodes, whose attribute is a position.
"""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from thor._dtypes import BOOL, INT64, Array, DType
from thor._graph import attention
from thor._graph import node as nodes
from thor._graph.extent import formula, typical
from thor._graph.node import Node, Shape
from thor._graph.replay import rebuilt

Type: TypeAlias = tuple[Shape, DType]
Function = TypeVar("Function", bound=Callable[..., Any])

CALLS = frozenset({"branch", "loop", "host"})
#: Of the first parameter of a loop's body, which numbers the trips.
TRIP: Type = ((), INT64)

_host_functions: dict[str, Callable[..., Any]] = {}


def type_of(node: Node) -> Type:
    return node.shape, node.dtype


def parameter(shape: Shape, dtype: DType) -> Node:
    node = Node("parameter", (), None, shape, dtype)
    node.varying = True
    return node


class Body:
    """A function that is closed over nothing: it has no input nodes. Bodies that compute alike are equal."""

    __slots__ = ("_hash", "_structure", "nodes", "parameters", "results")

    def __init__(self, parameters: Sequence[Node], results: Sequence[Node]) -> None:
        """Copies what lies between them, since a lazy node changes when it is computed. Any node can be a parameter."""
        self.parameters = tuple(parameter(*type_of(node)) for node in parameters)
        copies = dict(zip(parameters, self.parameters, strict=True))
        between = _reachable_until(results, copies.__contains__)
        _copy([node for node in between if node not in copies], copies)
        self.results = tuple(copies[node] for node in results)
        #: The parameters, then the rest with operands first.
        self.nodes = sorted({*self.parameters, *copies.values()}, key=lambda node: node.serial)
        numbers = {node: number for number, node in enumerate(self.nodes)}
        steps = [(node.op, *type_of(node), node.attributes, *map(numbers.get, node.operands)) for node in self.nodes]
        self._structure: Hashable = (*steps, tuple(numbers[node] for node in self.results))
        self._hash: int | None = None

    def apply(self, arguments: Sequence[Node]) -> list[Node]:
        """Its results for these arguments, written out in the caller's graph."""
        copies = dict(zip(self.parameters, arguments, strict=True))
        _copy(self.nodes[len(self.parameters) :], copies)
        return [copies[node] for node in self.results]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Body) and self._structure == other._structure

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(self._structure)
        return self._hash


class Branch(NamedTuple):
    """The operands are a 0-d bool, then the arguments of whichever body runs."""

    if_true: Body
    if_false: Body


class Loop(NamedTuple):
    """The operands are carries, arrays of which each trip gets one row, and invariants.

    The body takes the trip's number and then one value for each operand. It gives the next carries, and then rows,
    which are stacked. The call's results are the last carries and the stacks.
    """

    body: Body
    carried: int
    #: `None` goes on while the first carry, a 0-d bool, is true. Such a loop neither slices nor stacks.
    trips: int | None
    sliced: int = 0
    reverse: bool = False  #: Whether the trips' numbers count down.


class Host(NamedTuple):
    """A registered function of NumPy arrays. It names its code and does not hold it, so that it can be saved."""

    name: str
    options: str  #: Its keyword arguments, in JSON.
    results: tuple[Type, ...]


def result_types(call: Node) -> list[Type]:
    attributes = call.attributes
    if call.op == "host":
        return list(attributes.results)
    if call.op == "branch":
        return [type_of(node) for node in attributes.if_true.results]
    carries, rows = attributes.body.results[: attributes.carried], attributes.body.results[attributes.carried :]
    return [*map(type_of, carries), *(((attributes.trips, *row.shape), row.dtype) for row in rows)]


def results_of(call: Node) -> list[Node]:
    return [Node("result", (call,), position, *kind) for position, kind in enumerate(result_types(call))]


def call(op: str, operands: Iterable[Node], attributes: Branch | Loop | Host) -> list[Node]:
    return results_of(Node(op, tuple(operands), attributes, (), BOOL))


def branch(predicate: Node, sides: Callable[[], tuple[Sequence[Node], Sequence[Node]]]) -> list[Node]:
    """`sides` gives the results if true and if false, which may read any node. What it makes runs only if needed."""
    start = next(nodes.serials)
    if_true, if_false = sides()
    if predicate.op == "constant":
        return list(if_true if predicate.attributes else if_false)
    captured = _captured([*if_true, *if_false], (), start)
    return call("branch", (predicate, *captured), Branch(Body(captured, if_true), Body(captured, if_false)))


def loop(
    step: Callable[[Node, list[Node], list[Node]], Sequence[Node]],
    carries: Sequence[Node],
    trips: int | None,
    arrays: Sequence[Node] = (),
    reverse: bool = False,
) -> list[Node]:
    """See `Loop`. `step` takes the trip's number, the carries and a row of each array, and may read any other node."""
    trip = parameter(*TRIP)
    current = [parameter(*type_of(carry)) for carry in carries]
    rows = [parameter(array.shape[1:], array.dtype) for array in arrays]
    results = step(trip, current, rows)
    if trips == 0:
        return [*carries, *(nodes.constant(0, row.dtype, (0, *row.shape)) for row in results[len(carries) :])]
    captured = _captured(results, [trip, *current], trip.serial)
    read = {row: array for row, array in zip(rows, arrays, strict=True) if row in captured}
    invariants = [node for node in captured if node not in read]
    attributes = Loop(Body([trip, *current, *read, *invariants], results), len(carries), trips, len(read), reverse)
    return call("loop", (*carries, *read.values(), *invariants), attributes)


def host_function(name: str) -> Callable[[Function], Function]:
    """Registers a function for `host`. A name such as `linalg.solve` starts with the module of Thor that does so.

    The function returns an array, or a tuple or list of them. Each is cast to the dtype that the step declares.
    """

    def register(function: Function) -> Function:
        _host_functions[name] = function
        return function

    return register


def host(name: str, operands: Sequence[Node], results: Sequence[Type], **options: Any) -> list[Node]:
    """A step that calls a registered function on the host. `options` must suit JSON, so tuples arrive as lists."""
    types = tuple((tuple(shape), dtype) for shape, dtype in results)
    return call("host", operands, Host(name, options_text(options), types))


def options_text(options: dict[str, Any]) -> str:
    """An option that depends on a named dimension is a formula, until a loaded program gives it a value."""
    import json  # Not needed by most programs, and slow to import.

    return json.dumps(options, sort_keys=True, default=lambda size: {"formula": formula(size)})


def find_host_function(name: str) -> Callable[..., Any]:
    module = name.partition(".")[0]
    if name not in _host_functions and module in ("fft", "linalg"):
        importlib.import_module(f"thor.{module}")
    if name not in _host_functions:
        raise ValueError(f"This version of Thor has no host step named {name!r}.")
    return _host_functions[name]


def run_host_function(name: str, options: str, arguments: list[Array], shapes: list[list[int]]) -> list[Array]:
    """The native module calls this while a program runs."""
    import json

    with np.errstate(all="ignore"):
        returned = find_host_function(name)(*arguments, **json.loads(options))
    results = [np.asarray(value) for value in (returned if isinstance(returned, (tuple, list)) else [returned])]
    if (actual := [list(result.shape) for result in results]) != shapes:
        raise ValueError(f"{name}: gave arrays of shapes {actual}, but the program expects {shapes}.")
    return results


def _reachable_until(roots: Iterable[Node], is_leaf: Callable[[Node], bool]) -> list[Node]:
    pending = list(roots)
    seen = set(pending)
    while pending:
        node = pending.pop()
        fresh = set() if is_leaf(node) else set(node.operands) - seen
        seen |= fresh
        pending += fresh
    return sorted(seen, key=lambda node: node.serial)


def _captured(results: Sequence[Node], parameters: Iterable[Node], start: int) -> list[Node]:
    """What a body must be given: the memory that it reads, and values that were made before the serial `start`."""
    own = set(parameters)
    scores: set[Node] = set()

    def is_outside(node: Node) -> bool:
        if node.op == "log_sum_exp":  # It comes out of its attention's kernel.
            return all(operand.serial < start for operand in node.operands)
        is_earlier = node.serial < start and not _costs_nothing(node) and node not in scores
        return is_earlier or node.op in ("input", "part", "parameter")

    scores = attention.scores_behind(_reachable_until(results, is_outside))
    return [node for node in _reachable_until(results, is_outside) if is_outside(node) and node not in own]


def _costs_nothing(node: Node) -> bool:
    """Whether a body does better to make the node itself than to read it from memory."""
    if node.op in ("view", "affine_view"):
        return typical(math.prod(node.shape)) >= typical(math.prod(node.operands[0].shape))
    return node.op in ("constant", "iota", "on_gpu")


def _copy(originals: Iterable[Node], copies: dict[Node, Node]) -> None:
    for node in originals:
        assert node.op not in ("input", "parameter"), "a body reads a value that it is not given"
        operands = tuple(copies[operand] for operand in node.operands)
        copies[node] = operands[0] if node.op == "on_gpu" else rebuilt(node, operands)
