"""What Thor lacks is an error, except on the constants of a trace, which any library may read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from thor import _dtypes, _nest
from thor._array import memory
from thor._array import operands as convert
from thor._array.context import context
from thor._array.stand_in import resolve
from thor._array.tensor import Tensor
from thor._array.weak_float import WeakFloat
from thor._dtypes import Array
from thor._errors import entry_point, unsupported


def are_constants(nest: Any) -> bool:
    tensors = [leaf for leaf in map(resolve, _nest.leaves(nest)) if type(leaf) is Tensor]
    return not tensors or (context.trace is not None and not any(tensor._read().varying for tensor in tensors))


@entry_point
def on_constants(name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Lets NumPy compute, while tracing, a constant from constants. On any other array it is an error."""
    args, kwargs = _nest.map_leaves(resolve, (args, kwargs))
    tensors = [leaf for leaf in _nest.leaves((args, kwargs)) if type(leaf) is Tensor]
    if not are_constants(tensors):
        raise unsupported(name, tensors)
    copies: dict[int, Array] = {id(tensor): memory.value_of(tensor, name).copy(order="K") for tensor in tensors}

    def to_numpy(leaf: Any) -> Any:
        return leaf.pin() if type(leaf) is WeakFloat else copies.get(id(leaf), leaf)

    result = function(*_nest.map_leaves(to_numpy, args), **_nest.map_leaves(to_numpy, kwargs))

    for tensor in tensors:
        if copies[id(tensor)].tobytes() != memory.value_of(tensor, name).tobytes():  # As by `np.fill_diagonal`.
            tensor._write(convert.copy_of(copies[id(tensor)], name)._read(), name)

    def to_tensor(leaf: Any) -> Any:
        if type(leaf) is not np.ndarray or context.trace is None or _dtypes.find(leaf.dtype) is None:
            return leaf
        for tensor in tensors:
            if leaf is copies[id(tensor)]:
                return tensor
        constant = convert.copy_of(leaf, name)
        # It cannot be the view that NumPy's is, so a write to it must not seem to succeed.
        constant._writeable = not any(np.may_share_memory(leaf, copy) for copy in copies.values())
        return constant

    return _nest.map_leaves(to_tensor, result)
