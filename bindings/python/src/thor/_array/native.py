"""What lets a warm call read and make tensors without running Python. See `native/tensors.cpp`."""

from __future__ import annotations

from typing import Any

from thor import _thor
from thor._array import operands as convert
from thor._array.tensor import Tensor
from thor._graph import node as nodes


def blueprints(array: nodes.Memory) -> list[tuple[type, list[tuple[str, Any]]]]:
    """For a tensor that lives in `array`: what its source, its node and itself share with any other like it."""
    tensor = convert.holding(array, "jit")
    node = tensor._node
    return [
        _shared(node.attributes, "array"),
        _shared(node, "attributes", "serial"),
        _shared(tensor, "_node", "_memory"),
    ]


def _shared(model: object, *own_slots: str) -> tuple[type, list[tuple[str, Any]]]:
    slots = {name for kind in type(model).__mro__ for name in vars(kind).get("__slots__", ())}
    names = slots - {"__weakref__", *own_slots}
    return type(model), [(name, getattr(model, name)) for name in sorted(names) if hasattr(model, name)]


def register() -> None:
    _thor.set_tensor_types(Tensor, nodes.Source, nodes.serials)
