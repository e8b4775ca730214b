"""From nodes to the library's graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from thor import _thor
from thor._dtypes import NATIVE
from thor._errors import TracingError, describe
from thor._graph import strides as layout
from thor._graph.calls import Body
from thor._graph.marks import MARKS
from thor._graph.node import FIXED, Node, Source, settling
from thor._graph.strides import Strides
from thor._limits import MOST_AXES, MOST_BYTES

_OPS = dict(_thor.Op.__members__)
_REDUCTIONS = dict(_thor.Reduction.__members__)


def _part(graph: _thor.Graph, node: Node, ids: list[int]) -> int:
    same = [(0, axis, 1) for axis in range(len(node.shape))]
    return graph.view(graph.to_pairs(ids[0]), node.shape, [*same, (node.attributes, FIXED, 0)])


def _complex(graph: _thor.Graph, node: Node, ids: list[int]) -> int:
    columns = [graph.reshape(part, (*node.shape, 1)) for part in ids]
    return graph.from_pairs(graph.concat(columns, len(node.shape)))


#: Everything but inputs and elementwise operations.
_RULES: dict[str, Callable[[_thor.Graph, Node, list[int]], int]] = {
    "constant": lambda graph, node, _: graph.constant(NATIVE[node.dtype], node.attributes, node.shape),
    "iota": lambda graph, node, _: graph.iota(node.shape[0]),
    **dict.fromkeys(("on_gpu", *MARKS), lambda graph, node, ids: ids[0]),
    "part": _part,
    "complex": _complex,
    "astype": lambda graph, node, ids: graph.cast(ids[0], NATIVE[node.dtype]),
    "bitcast": lambda graph, node, ids: graph.bitcast(ids[0], NATIVE[node.dtype]),
    "view": lambda graph, node, ids: graph.view(ids[0], node.shape, node.attributes),
    "affine_view": lambda graph, node, ids: graph.affine_view(ids[0], node.shape, node.attributes),
    "reshape": lambda graph, node, ids: graph.reshape(ids[0], node.shape),
    "concat": lambda graph, node, ids: graph.concat(ids, node.attributes),
    "update": lambda graph, node, ids: graph.update(ids[0], ids[1], *node.attributes),
    "gather": lambda graph, node, ids: graph.gather(ids[0], ids[1:], node.attributes),
    "scatter": lambda graph, node, ids: graph.scatter(
        ids[0], ids[1], ids[2:], node.attributes[0], _REDUCTIONS.get(node.attributes[1])
    ),
    "reduce": lambda graph, node, ids: graph.reduce(ids[0], _REDUCTIONS[node.attributes[0]], node.attributes[1]),
    "contract": lambda graph, node, ids: graph.contract(ids[0], ids[1], *node.attributes),
    "attention": lambda graph, node, ids: graph.attention(ids[0], ids[1], *node.attributes),
    "log_sum_exp": lambda graph, node, ids: graph.log_sum_exp(
        graph.attention(ids[0], ids[1], *node.attributes[:2]), node.attributes[2]
    ),
    "transient": lambda graph, node, ids: graph.transient(ids[0]),
    "convolve": lambda graph, node, ids: graph.convolve(ids[0], ids[1], *node.attributes),
    "scan": lambda graph, node, ids: graph.scan(ids[0], _REDUCTIONS[node.attributes[0]], node.attributes[1]),
    "sort": lambda graph, node, ids: graph.sort(ids[0], *node.attributes),
    # A call stands for its first result, which the others follow.
    "branch": lambda graph, node, ids: _thor.add_branch(graph, ids, *map(_lower_body, node.attributes))[0],
    "loop": lambda graph, node, ids: _thor.add_loop(
        graph, ids, _lower_body(node.attributes.body), *node.attributes[1:]
    )[0],
    "host": lambda graph, node, ids: _thor.add_host_step(
        graph,
        ids,
        node.attributes.name,
        node.attributes.options,
        [(shape, NATIVE[dtype]) for shape, dtype in node.attributes.results],
    )[0],
    "result": lambda graph, node, ids: ids[0] + node.attributes,
}


def append(graph: _thor.Graph, node: Node, operands: list[int]) -> int:
    """Adds any node but an input, given the ids of its operands."""
    rule = _RULES.get(node.op)
    return rule(graph, node, operands) if rule else graph.elementwise(_OPS[node.op], operands)


class Output(NamedTuple):
    node: Node
    strides: Strides


class Placement(NamedTuple):
    """How kernels see an input."""

    element_strides: Strides
    passing: _thor.Passing
    staged: bool  #: Whether it must first be copied to that layout.
    resident: Strides | None = None  #: Its own element strides, if it is on a GPU.


def place(source: Source, on_host: bool) -> Placement:
    array = source.array
    if source.row_major and not isinstance(array, _thor.GpuArray):
        usable = source.abstract or (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative)
        passing = _thor.Passing.pointer if on_host else _thor.Passing.aligned_pointer
        return Placement(layout.dense(array.shape, 1), passing, not usable)
    if source.by_value:
        return Placement((), _thor.Passing.by_value, False)
    if source.abstract:
        return Placement(layout.dense(array.shape, 1), _thor.Passing.aligned_pointer, False)
    if isinstance(array, _thor.GpuArray):
        return _place_resident(array, source.isolated)
    # NumPy calls a complex array aligned if its parts are, though its strides may then be no whole elements.
    aligned = array.flags.aligned and all(stride % array.itemsize == 0 for stride in array.strides)
    usable = aligned and array.dtype.isnative and not source.isolated
    if usable and on_host:
        return Placement(tuple(stride // array.itemsize for stride in array.strides), _thor.Passing.pointer, False)
    order = layout.copy_order(array.shape, array.strides, array.itemsize)
    usable = usable and layout.is_dense(array.shape, array.strides, array.itemsize, order)
    passing = _thor.Passing.pointer if on_host else _thor.Passing.aligned_pointer
    return Placement(layout.dense(array.shape, 1, order), passing, not usable)


def _place_resident(array: _thor.GpuArray, isolated: bool) -> Placement:
    strides = tuple(stride // array.itemsize for stride in array.strides)
    if isolated:
        order = layout.copy_order(array.shape, array.strides, array.itemsize)
        return Placement(layout.dense(array.shape, 1, order), _thor.Passing.aligned_pointer, True, strides)
    passing = _thor.Passing.aligned_pointer if array.is_wide_aligned else _thor.Passing.pointer
    return Placement(strides, passing, False, strides)


class Lowered:
    """A library graph, and where its inputs come from."""

    def __init__(
        self,
        nodes: list[Node],
        outputs: Sequence[Output],
        overwrites: Sequence[tuple[Node, Node]],
        on_host: bool,
        is_body: bool = False,
    ) -> None:
        """`nodes` lists operands first. Each of `overwrites` is an input and the value to store over it."""
        self.graph = graph = _thor.Graph()
        self.sources: list[Source] = []
        self._placements: list[Placement] = []
        ids: dict[Node, int] = {}
        with settling:
            for node in nodes:
                graph.set_origin(node.origin)
                if node.shape and max(node.shape) > MOST_BYTES:  # The library checks the rest, but cannot be told this.
                    raise ValueError(f"An array, {describe(node)}, is too big: its size in bytes must fit in 63 bits.")
                if node.op == "input":
                    ids[node] = self._add_input(node, on_host)
                elif node.op == "parameter":
                    ids[node] = self._add_parameter(node, is_body)
                else:
                    ids[node] = append(graph, node, [ids[operand] for operand in node.operands])
        for node, strides in outputs:
            if len(node.shape) > MOST_AXES and not is_body:
                raise ValueError(
                    f"A result has {len(node.shape)} axes, past NumPy's limit of {MOST_AXES}. Reshape to fewer."
                )
            graph.add_output(ids[node], [stride // node.dtype.itemsize for stride in strides])
        positions = {source: position for position, source in reversed(list(enumerate(self.sources)))}
        for target, node in overwrites:
            graph.overwrite_input(positions[target.attributes], ids[node])

    def _add_input(self, node: Node, on_host: bool) -> int:
        placement = place(node.attributes, on_host)
        self.sources.append(node.attributes)
        self._placements.append(placement)
        return self.graph.input(NATIVE[node.dtype], node.shape, placement.element_strides, placement.passing)

    def _add_parameter(self, node: Node, is_body: bool) -> int:
        if not is_body:
            raise TracingError(
                f"A value of a loop's body or of a function under vmap, {describe(node)}, was used outside it. "
                "Return it (from a loop, in the carry or as scan's second result) instead of storing it."
            )
        return self.graph.input(NATIVE[node.dtype], node.shape, layout.dense(node.shape, 1), _thor.Passing.pointer)

    @property
    def staged(self) -> list[bool]:
        """For each input, whether a run must first copy it."""
        return [placement.staged for placement in self._placements]

    def load(self, device: str | None, fast_math: bool = False, stays: Sequence[bool] = ()) -> _thor.Program:
        """Compiles for `device`; with none, the reference interpreter will run it.

        On a GPU, `stays` says which outputs remain there. The others come back to the host.
        """
        staged = self.staged
        resident = [placement.resident for placement in self._placements]
        if device is not None and device != "cpu":
            return _thor.GpuProgram(self.graph, staged, _thor.find_device(device), fast_math, resident, stays)
        assert all(strides is None for strides in resident), "the host cannot read a GPU's memory"
        return _thor.HostProgram(self.graph, staged, None if device is None else _thor.find_device(device), fast_math)


def _lower_body(body: Body) -> _thor.Graph:
    outputs = [Output(node, layout.dense(node.shape, node.dtype.itemsize)) for node in body.results]
    return Lowered(body.nodes, outputs, (), on_host=True, is_body=True).graph
