"""One run of a function on tensors."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from types import CodeType
from typing import Any

import numpy as np

from thor import _dtypes, _foreign, _thor
from thor._array import operands as convert
from thor._array.context import context
from thor._array.stand_in import original
from thor._array.storage import Storage
from thor._array.tensor import Tensor
from thor._array.weak_float import WeakFloat
from thor._dtypes import FLOAT64, Array
from thor._graph import budget
from thor._graph.node import Memory, Node
from thor._spec import Spec
from thor._tracing import aliasing, numpy_patch
from thor._tracing.argument import Argument
from thor._tracing.dask_input import DaskInput


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or _foreign.is_foreign_array(type(value))


def is_numpy_number(value: Any) -> bool:
    """Agrees with the native module on which scalars are operands."""
    return (
        isinstance(value, np.generic)
        and value.real.itemsize <= 8
        and (value.dtype.kind in "biufc" or value.dtype.isbuiltin == 2)
    )


class Trace:
    """The inputs of the function being traced."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self.arguments: list[Argument] = []
        self.dask_inputs: dict[int, DaskInput] = {}  #: By the id of the array.
        #: Whether the function drew random numbers, so that the trace is right for this call only.
        self.is_random = False
        #: The code of functions that cache their results, which must be NumPy's arrays, since they outlive the trace.
        self.memoized: set[CodeType] = set()
        self.operand_count = 0
        self._captured: dict[int, Tensor | None] = {}
        self._constants: dict[int, tuple[Array, Tensor]] = {}
        self._aliases = aliasing.Aliases(self.arguments)

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        with numpy_patch.installed(), budget.limited():
            outer, context.trace = context.trace, self
            _thor.set_tracing(True)
            try:
                yield
            finally:
                context.trace = outer
                _thor.set_tracing(outer is not None)

    def add_float(self, value: float) -> WeakFloat:
        return WeakFloat(self._add(np.array(value), FLOAT64, by_value=True, varying=False).node, value)

    def add_scalar(self, value: np.generic) -> Tensor:
        dtype = _dtypes.require(value.dtype, "jit", ())
        if _dtypes.is_complex(dtype):  # Only a real is passed by value, so the native module gives a 0-d array.
            return Tensor(self._add(np.array(value), dtype).node, is_scalar=True)
        return self._add(np.array(value), dtype, by_value=True).tensor

    def add_spec(self, spec: Spec) -> Tensor:
        return self._add(spec.outline(), spec.dtype, abstract=True).tensor

    def add_array(self, value: Any) -> Tensor:
        convert.check_array_type(value, "jit")
        array = _foreign.borrow_argument(value)
        argument = self._add(array, _dtypes.require(array.dtype, "jit", array.shape))
        argument.origin = value
        argument.tensor._is_scalar = type(value) is Tensor and value._is_scalar
        return argument.tensor

    def add_dask_array(self, value: Any) -> Tensor:
        if id(value) not in self.dask_inputs:
            self.dask_inputs[id(value)] = DaskInput(value)
        return self.dask_inputs[id(value)].tensor

    def add_captured(self, value: Any) -> None:
        """An array that Thor cannot take is an error only if the function uses it."""
        try:
            self._captured[id(value)] = self.add_array(value)
        except TypeError:
            self._captured[id(value)] = None
            self.operand_count += 1

    def captured(self, value: Any) -> Any:
        """What a stand-in for `value` means in this trace."""
        if _foreign.is_dask_array(value):
            return self.add_dask_array(value)
        if id(value) not in self._captured:
            return numpy_patch.replacement(value)
        tensor = self._captured[id(value)]
        return self.add_array(value) if tensor is None else tensor

    def constant(self, array: Array, operation: str) -> Tensor:
        """A copy of an array that the function met; one for all uses, unless it changes between them."""
        if self._captured.get(id(original(array))) is not None:
            return self.captured(array)  # type: ignore[no-any-return]
        _, tensor = self._constants.get(id(array), (None, None))
        if tensor is None or not _holds(tensor, array):
            tensor = convert.copy_of(array, operation)
            self._constants[id(array)] = array, tensor
        return Tensor(tensor._node, tensor._order())

    def _add(self, array: Memory, dtype: _dtypes.DType, **traits: bool) -> Argument:
        argument = Argument(self.operand_count, array, dtype, **traits)
        argument.tensor._on_write = functools.partial(self._show_write, argument)
        self.arguments.append(argument)
        self.operand_count += 1
        return argument

    def _show_write(self, written: Argument, root: Storage, previous: Node) -> None:
        aliases = self._aliases.of(written)
        written.is_written = True
        for alias in aliases:
            aliasing.show_write(written, alias)


def _holds(tensor: Tensor, array: Array) -> bool:
    copy = tensor._memory
    return isinstance(copy, np.ndarray) and (copy.shape, copy.dtype, copy.tobytes()) == (
        array.shape,
        array.dtype,
        array.tobytes(),
    )
