"""The operations of a stored graph, and how each maps to a node.

Files last for ever and nodes do not: when a node's attributes change, its entry here changes and the stored form
stays. A new stored name or member needs a new format version.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from thor._dtypes import BOOL
from thor._errors import unsupported
from thor._export import checks, schema
from thor._export.schema import Json, Sizes
from thor._graph import calls
from thor._graph.calls import Body, Branch, Host, Loop
from thor._graph.extent import formula, is_named
from thor._graph.labelled import Factor, sum_of_products
from thor._graph.node import FIXED, INDEXED, Node
from thor._limits import MOST_INNER_AXES

# fmt: off
ELEMENTWISE = frozenset({
    "abs", "acos", "acosh", "add", "asin", "asinh", "atan", "atan2", "atanh", "bitwise_and", "bitwise_invert",
    "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "cbrt", "ceil", "copysign", "cos", "cosh",
    "digamma", "divide", "equal", "erf", "erfc", "erfcinv", "erfcx", "erfinv", "exp", "exp2", "expm1", "floor",
    "floor_divide", "fmod", "gamma", "gammaln", "hypot", "isfinite", "isinf", "isnan", "less", "less_equal", "log",
    "log10", "log1p", "log2", "logaddexp", "maximum", "minimum", "multiply", "negative", "nextafter", "not_equal",
    "pow", "remainder", "round", "rsqrt", "sigmoid", "sign", "signbit", "sin", "sinh", "sqrt", "subtract", "tan",
    "tanh", "threefry", "trunc", "where",
})
# fmt: on
#: Nodes that are their first operand, as far as a stored program goes.
TRANSPARENT = frozenset({"on_gpu", "variable", "custom_call", "holomorphic", "custom_result"})


class Codec(NamedTuple):
    """For one member of a stored node."""

    encode: Callable[[Any], Json]
    decode: Callable[[Json, Sizes], Any]


def _plain(read: Callable[[Json], Any]) -> Codec:
    return Codec(read, lambda value, _: read(value))


def _one_of(*names: str) -> Codec:
    def read(value: Json) -> Any:
        if value not in names:
            raise schema.unexpected(value, f"one of {names}")
        return value

    return _plain(read)


def _list_of(item: Codec) -> Codec:
    return Codec(
        lambda values: list(map(item.encode, values)),
        lambda values, sizes: tuple([item.decode(value, sizes) for value in schema.items(values)]),
    )


def _record(**members: Codec) -> Codec:
    """A tuple, stored with a name for each of its items."""

    def encode(values: Sequence[Any]) -> Json:
        return {name: codec.encode(value) for (name, codec), value in zip(members.items(), values, strict=True)}

    def decode(stored: Json, sizes: Sizes) -> Any:
        values = zip(members.values(), schema.fields(stored, *members), strict=True)
        return tuple([codec.decode(value, sizes) for codec, value in values])

    return Codec(encode, decode)


def _or_null(codec: Codec, null: Any = None) -> Codec:
    return Codec(
        lambda value: None if value == null else codec.encode(value),
        lambda value, sizes: null if value is None else codec.decode(value, sizes),
    )


def _encode_body(body: Body) -> Json:
    stored = NodeList()
    for node in body.nodes:
        stored.add(node, leaf={"op": "parameter"} if node.op == "parameter" else None)
    return {"nodes": stored.entries, "results": [stored.numbers[node] for node in body.results]}


def _decode_body(value: Json, sizes: Sizes) -> Body:
    entries, results = schema.fields(value, "nodes", "results")
    parameters: list[Node] = []

    def parameter(shape: Any, dtype: Any) -> Node:
        parameters.append(calls.parameter(shape, dtype))
        return parameters[-1]

    made = decode_nodes(entries, sizes, {"parameter": Leaf((), parameter)})
    return Body(
        parameters, [checks.require_real_value(schema.earlier(k, made), "a body") for k in schema.items(results)]
    )


def _decode_options(value: Json, sizes: Sizes) -> str:
    def bound(member: Json) -> Any:
        return schema.size(member["formula"], sizes) if member.keys() == {"formula"} else member

    return calls.options_text(json.loads(json.dumps(schema.table(value)), object_hook=bound))


def _decode_bits(value: Json, _: Sizes) -> int:
    if not re.fullmatch("0x[0-9a-f]{1,16}", schema.text(value)):
        raise schema.unexpected(value, "a constant in hexadecimal")
    return int(value, 16)


def _integer(allowed: range, wanted: str) -> Codec:
    read = schema.within(allowed, wanted)
    return Codec(int, lambda value, _: read(value))


def _host_name(value: Json) -> str:
    calls.find_host_function(schema.text(value))
    return schema.text(value)


_AXIS = _integer(range(-MOST_INNER_AXES, MOST_INNER_AXES), "an axis")
_COUNT = _integer(range(2**31), "a count")
_FLAG = Codec(bool, lambda value, _: schema.flag(value))
_SIZE = Codec(formula, schema.size)
_SIZES = Codec(schema.encode_shape, schema.shape)
_AXES = _list_of(_AXIS)
_PICKED_AXES = _list_of(_or_null(_AXIS, INDEXED))
_BITS = Codec(hex, _decode_bits)
_BODY = Codec(_encode_body, _decode_body)
_TYPE = _record(shape=_SIZES, dtype=Codec(lambda dtype: dtype.name, lambda value, _: schema.dtype(value)))
_OPTIONS = Codec(json.loads, _decode_options)
_COMBINERS = ("sum", "prod", "max", "min")


class Operation(NamedTuple):
    op: str  #: The node's.
    members: dict[str, Codec]
    #: Makes the node's attributes from several members. One member is the attributes itself.
    pack: Callable[[list[Any]], Any] = tuple


#: By stored name.
OPERATIONS = {
    **{name: Operation(name, {}) for name in (*ELEMENTWISE, "iota", "astype", "bitcast", "reshape", "complex")},
    **{name: Operation(name, {}) for name in ("stop_gradient", "differentiate_as", "transient")},
    "constant": Operation("constant", {"bits": _BITS}),
    "part": Operation("part", {"imaginary": Codec(bool, lambda value, _: int(schema.flag(value)))}),
    "view": Operation("affine_view", {"axes": _list_of(_record(offset=_SIZE, steps=_SIZES))}),
    "concat": Operation("concat", {"axis": _AXIS}),
    "update": Operation("update", {"starts": _SIZES, "steps": _SIZES}),
    "gather": Operation("gather", {"axes": _PICKED_AXES}),
    "scatter": Operation("scatter", {"axes": _PICKED_AXES, "combine": _or_null(_one_of(*_COMBINERS))}),
    "reduce": Operation("reduce", {"kind": _one_of(*_COMBINERS, "argmax", "argmin"), "axes": _AXES}),
    "cumulate": Operation("scan", {"kind": _one_of(*_COMBINERS), "axis": _AXIS}),
    "sort": Operation("sort", {"axis": _AXIS, "descending": _FLAG, "positions": _FLAG}),
    "contract": Operation("contract", {"left_axes": _AXES, "right_axes": _AXES}),
    "attention": Operation("attention", {"left_axes": _AXES, "right_axes": _AXES}),
    "log_sum_exp": Operation("log_sum_exp", {"left_axes": _AXES, "right_axes": _AXES, "term": _COUNT}),
    "convolve": Operation(
        "convolve", {"strides": _SIZES, "before": _SIZES, "after": _SIZES, "dilations": _SIZES, "groups": _SIZE}
    ),
    "branch": Operation("branch", {"if_true": _BODY, "if_false": _BODY}, Branch._make),
    "loop": Operation(
        "loop",
        {"body": _BODY, "carried": _COUNT, "trips": _or_null(_SIZE), "sliced": _COUNT, "reverse": _FLAG},
        Loop._make,
    ),
    "host": Operation(
        "host", {"name": _plain(_host_name), "options": _OPTIONS, "results": _list_of(_TYPE)}, Host._make
    ),
    "result": Operation("result", {"position": _COUNT}),
}
#: The stored name of each node's op.
NAMES = {operation.op: name for name, operation in OPERATIONS.items()} | {"view": "view"}


class NodeList:
    """Nodes in their stored form. Add operands first."""

    def __init__(self) -> None:
        self.entries: list[Json] = []
        self.numbers: dict[Node, int] = {}

    def add(self, node: Node, leaf: Json = None) -> None:
        """`leaf` has the op and members of a node whose value comes from outside the graph."""
        operands = [self.numbers[operand] for operand in node.operands]
        if node.op in TRANSPARENT:
            self.numbers[node] = operands[0]
            return
        entry = leaf or {**_encode_operation(node), "operands": operands}
        if node.op not in calls.CALLS:
            entry |= {"shape": schema.encode_shape(node.shape), "dtype": node.dtype.name}
        self.numbers[node] = len(self.entries)
        self.entries.append(entry)


def _encode_operation(node: Node) -> dict[str, Json]:
    if node.op not in NAMES:
        raise unsupported(f"export of {node.op}", advice="Compute it outside the exported function.")
    name, attributes = NAMES[node.op], node.attributes
    if node.op == "view":
        axes = range(len(node.shape))
        attributes = [(offset, [step if k == axis else 0 for k in axes]) for offset, axis, step in attributes]
    members = OPERATIONS[name].members
    values = attributes if len(members) > 1 else [attributes] * len(members)
    return {"op": name} | {key: codec.encode(x) for (key, codec), x in zip(members.items(), values, strict=True)}


class Leaf(NamedTuple):
    members: tuple[str, ...]
    #: Takes the shape, the dtype and then the members.
    make: Callable[..., Node]


def decode_nodes(entries: Json, sizes: Sizes, leaves: dict[str, Leaf]) -> list[Node]:
    # Sizes are still named inside a function that is being exported. The file that it becomes is checked in its turn.
    is_checked = not any(map(is_named, sizes.values()))
    made: list[Node] = []
    for entry in schema.items(entries):
        name = schema.text(schema.table(entry).get("op"))
        if name in leaves:
            _, shape, dtype, *members = schema.fields(entry, "op", "shape", "dtype", *leaves[name].members)
            made.append(leaves[name].make(schema.shape(shape, sizes), schema.dtype(dtype), *members))
        elif name in OPERATIONS:
            made.append(_decode_operation(OPERATIONS[name], entry, sizes, made, is_checked))
        else:
            raise schema.unexpected(name, "an operation")
    return made


def _decode_operation(operation: Operation, entry: Json, sizes: Sizes, made: list[Node], is_checked: bool) -> Node:
    op, members, pack = operation
    typed = () if op in calls.CALLS else ("shape", "dtype")
    schema.fields(entry, "op", "operands", *typed, *members)
    operands = tuple([schema.earlier(number, made) for number in schema.items(entry["operands"])])
    values = [codec.decode(entry[name], sizes) for name, codec in members.items()]
    attributes = pack(values) if len(values) > 1 else values[0] if values else None
    shape, dtype = (schema.shape(entry["shape"], sizes), schema.dtype(entry["dtype"])) if typed else ((), BOOL)
    node = Node(op, operands, attributes, shape, dtype)
    if is_checked:
        checks.check_operation(node, op in ELEMENTWISE)
    if op == "affine_view" and (coordinates := _as_coordinates(attributes)) is not None:
        return Node("view", operands, coordinates, shape, dtype)
    if op == "contract" and any(1 in operand.shape for operand in operands):
        # A trace leaves out such axes. The same graph gives the same kernels, and so the same bits.
        factors = [Factor(*pair) for pair in zip(operands, values, strict=True)]
        return sum_of_products(factors, range(len(shape)), shape, dtype)
    return node


def _as_coordinates(maps: Any) -> Any:
    """The attributes of a plain view, if at most one axis runs along each of its source's."""
    moving = [[(axis, step) for axis, step in enumerate(steps) if step] or [(FIXED, 0)] for _, steps in maps]
    if any(len(own) > 1 for own in moving):
        return None
    return tuple((offset, *own[0]) for (offset, _), own in zip(maps, moving, strict=True))
