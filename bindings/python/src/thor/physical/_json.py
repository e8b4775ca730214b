"""The stored form of expressions. docs/physical.md defines it; every later release must read what this one writes."""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Mapping
from typing import Any

from thor.physical._arguments import instance, member_of, natural, optional, text
from thor.physical._data_types import DataType
from thor.physical._operations.table import OPERATIONS
from thor.physical._terms import CALLS, DEVICE_SCALAR, HOST_SCALAR, TENSOR, Term, inputs_of, term, walk

_TYPE = "thor.expression"
_VERSION = 1
_KINDS = {TENSOR: "tensor", HOST_SCALAR: "runtime_scalar", DEVICE_SCALAR: "tensor_runtime_scalar"}
_DTYPES = ("output_dtype", "compute_dtype")
_NODE_KEYS = {"op", "operands", "attributes", *_DTYPES}
_array, _object = instance(list), instance(dict)


def document_of(outputs: Mapping[str, Term]) -> dict[str, Any]:
    numbers = {node: number for number, node in enumerate(walk(outputs.values()))}
    inputs = inputs_of(outputs.values())
    graph = {
        "nodes": [_encode(node, numbers) for node in numbers],
        "outputs": [{"name": name, "node": numbers[node]} for name, node in outputs.items()],
    }
    return {
        "type": _TYPE,
        "schema_version": _VERSION,
        "inputs": [{"slot": k, "name": name, "kind": _KINDS[kind]} for k, (name, kind) in enumerate(inputs.items())],
        **graph,
        "expected_input_names": list(inputs),
        "expected_output_names": list(outputs),
        "canonical_hash": _hash(_canonical(graph)),
    }


def parse(payload: str) -> dict[str, Term]:
    """It takes only what `document_of` would write, however another program has spelled or ordered that JSON."""
    text("payload", payload)
    try:
        return _parse(json.loads(payload.removeprefix("\N{BYTE ORDER MARK}"), object_pairs_hook=_without_repeats))
    except KeyError as error:
        raise RuntimeError(f"from_json: not a valid Thor expression: the key {error} is missing.") from None
    except RecursionError:
        raise RuntimeError("from_json: not a valid Thor expression: it is nested too deeply.") from None
    except (RuntimeError, ValueError, TypeError, OverflowError) as error:
        raise RuntimeError(f"from_json: not a valid Thor expression: {error}") from None


def _parse(document: Any) -> dict[str, Term]:
    if _object("the payload", document).get("type") != _TYPE:
        raise ValueError(f"its type is not {_TYPE!r}.")
    if natural("schema_version", document["schema_version"]) != _VERSION:
        raise ValueError(f"its schema_version is {document['schema_version']}, not {_VERSION}. Upgrade Thor.")
    nodes: list[Term] = []
    for record in _array("nodes", document["nodes"]):
        nodes.append(_decode(_object("a node", record), nodes))
    outputs = {}
    for record in _array("outputs", document["outputs"]):
        outputs[text("an output's name", _object("an output", record)["name"])] = _earlier(record["node"], nodes)
    if not outputs or "" in outputs or any(node.op in CALLS for node in outputs.values()):
        raise ValueError("it needs outputs, each with a name and a value.")
    expected = json.loads(_canonical(document_of(outputs)))
    for key in expected | document:
        if key not in expected:
            raise ValueError(f"it has the unknown key {key!r}.")
        if document[key] != expected[key]:
            raise ValueError(f"the key {key!r} does not match its graph, so it has been altered or damaged.")
    return outputs


def _encode(node: Term, numbers: Mapping[Term, int]) -> dict[str, Any]:
    attributes = {name: _spelled(value) for name, value in node.attributes.items()}
    dtypes = {key: getattr(node, key) and getattr(node, key).name for key in _DTYPES}
    return {
        "op": node.op,
        "operands": [numbers[operand] for operand in node.operands],
        "attributes": attributes,
        **dtypes,
    }


def _spelled(value: Any) -> Any:
    """JSON has no infinity or NaN."""
    return {"float": repr(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _read(value: Any) -> Any:
    return float(text("a float", value["float"])) if isinstance(value, dict) else value


def _decode(record: dict[str, Any], earlier: list[Term]) -> Term:
    if set(record) != _NODE_KEYS:
        raise ValueError(
            f"node {len(earlier)} does not have the keys {sorted(_NODE_KEYS)}. A file that thor-cuda 0.0.x saved "
            "cannot be read: build its expression again and save that."
        )
    op = text("op", record["op"])
    if op not in OPERATIONS or op == "gradient":
        raise ValueError(f"it has the unknown operation {op!r}.")
    operands = [_earlier(number, earlier) for number in _array("operands", record["operands"])]
    attributes = _object("attributes", record["attributes"])
    if set(attributes) != set(OPERATIONS[op].attributes) or len(operands) not in OPERATIONS[op].arity:
        raise ValueError(f"node {len(earlier)} has the wrong operands or attributes for {op}.")
    names = {key: optional(member_of(DataType))(key, record[key]) for key in _DTYPES}
    dtypes = {key: name and DataType[name] for key, name in names.items()}
    node = term(op, *operands, **dtypes, **{name: _read(value) for name, value in attributes.items()})
    if not _uses_calls_rightly(node):
        raise ValueError(f"node {len(earlier)} misuses a conditional or its results.")
    return node


def _uses_calls_rightly(node: Term) -> bool:
    if node.op == "result":
        (call,) = node.operands
        return call.op in CALLS and node.attributes["position"] < len(call.operands) // 2
    is_balanced = node.op not in CALLS or (len(node.operands) % 2 == 1 and node.output_dtype is None)
    return is_balanced and all(operand.op not in CALLS for operand in node.operands)


def _earlier(number: Any, nodes: list[Term]) -> Term:
    if natural("a node's number", number) >= len(nodes):
        raise ValueError(f"it uses node {number} before that is defined.")
    return nodes[int(number)]


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) != len(pairs):
        raise ValueError("an object has the same key twice.")
    return record


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def _hash(canonical: str) -> str:
    digest = functools.reduce(
        lambda h, byte: (h ^ byte) * 0x100000001B3 % 2**64, canonical.encode(), 0xCBF29CE484222325
    )
    return f"fnv1a64:{digest:016x}"
