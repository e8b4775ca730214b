"""A Python float argument, while its function is traced."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from thor._array.context import context
from thor._array.dispatch import IMPLEMENTATIONS
from thor._dtypes import COMPLEX128, FLOAT64, Array
from thor._errors import entry_point
from thor._graph import node as nodes
from thor._graph.extent import Extent
from thor._graph.node import Node

Method = Callable[..., Any]


def _arithmetic(op: str, compute: Method) -> tuple[Method, Method]:
    def combine(first: Any, second: Any) -> Any:
        if not (type(first) in _NUMBERS and type(second) in _NUMBERS):
            return NotImplemented
        first, second = _lift(first), _lift(second)
        value = compute(first._value, second._value)
        if type(value) is float:
            return WeakFloat(nodes.elementwise(op, first._node, second._node), value)
        if op != "divide":
            return WeakFloat(nodes.elementwise(op, *(nodes.cast(x._node, COMPLEX128) for x in (first, second))), value)
        if type(second._value) is complex:  # Python rounds this quotient otherwise than NumPy does.
            return first.pin() / second.pin()
        return WeakFloat(nodes.pair(*(nodes.elementwise(op, x, second._node) for x in nodes.parts(first._node))), value)

    return entry_point(combine), entry_point(lambda self, other: combine(other, self))


def _pinning(function: Callable[..., Any], reflected: bool = False) -> Method:
    def method(self: WeakFloat, *others: Any) -> Any:
        if others and hasattr(type(others[0]), "__array_ufunc__"):
            return NotImplemented
        values = [self.pin(), *(other.pin() if type(other) is WeakFloat else other for other in others)]
        return function(*(reversed(values) if reflected else values))

    return entry_point(method)


class WeakFloat:
    """It stays a run-time value through `+ - * /` and array operations. When Python needs the value, the arguments
    behind it are pinned: the trace then holds only for them. With a complex number, as in `1j * t`, it becomes complex.

    It is no subclass of `float`, whose value C code would read unnoticed.
    """

    __slots__ = ("_is_pinned", "_node", "_value")

    def __init__(self, node: Node, value: Any) -> None:
        self._node = node
        self._value = value
        self._is_pinned = False

    def pin(self) -> Any:
        if not self._is_pinned and not context.is_rehearsal:
            for node in nodes.reachable([self._node]):
                if node.op == "input":
                    node.attributes.read()
            self._node, self._is_pinned = nodes.constant(self._value, self._node.dtype), True
        return self._value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._value)  # For `isinstance`.

    __add__, __radd__ = _arithmetic("add", operator.add)
    __sub__, __rsub__ = _arithmetic("subtract", operator.sub)
    __mul__, __rmul__ = _arithmetic("multiply", operator.mul)
    __truediv__, __rtruediv__ = _arithmetic("divide", operator.truediv)

    def __neg__(self) -> WeakFloat:
        return WeakFloat(nodes.elementwise("negative", self._node), -self._value)

    def __abs__(self) -> Any:
        if type(self._value) is complex:
            return abs(self.pin())
        return WeakFloat(nodes.elementwise("abs", self._node), abs(self._value))

    def __pos__(self) -> WeakFloat:
        return self

    __pow__, __rpow__ = _pinning(pow), _pinning(pow, reflected=True)
    __floordiv__, __rfloordiv__ = _pinning(operator.floordiv), _pinning(operator.floordiv, reflected=True)
    __mod__, __rmod__ = _pinning(operator.mod), _pinning(operator.mod, reflected=True)
    __divmod__, __rdivmod__ = _pinning(divmod), _pinning(divmod, reflected=True)
    __eq__, __ne__ = _pinning(operator.eq), _pinning(operator.ne)
    __lt__, __le__ = _pinning(operator.lt), _pinning(operator.le)
    __gt__, __ge__ = _pinning(operator.gt), _pinning(operator.ge)
    __bool__, __int__, __float__, __complex__ = _pinning(bool), _pinning(int), _pinning(float), _pinning(complex)
    __round__, __trunc__ = _pinning(round), _pinning(math.trunc)
    __floor__, __ceil__ = _pinning(math.floor), _pinning(math.ceil)
    __hash__, __repr__, __format__ = _pinning(hash), _pinning(repr), _pinning(format)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self._value, name):
            raise AttributeError(f"'{self.__class__.__name__}' object has no attribute '{name}'")
        return getattr(self.pin(), name)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return self.__class__, (self.pin(),)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.pin(), dtype=dtype)

    @entry_point
    def __array_ufunc__(self, *args: Any, **kwargs: Any) -> Any:
        return IMPLEMENTATIONS[np.ndarray.__array_ufunc__](self, *args, **kwargs)

    @entry_point
    def __array_function__(self, *args: Any, **kwargs: Any) -> Any:
        return IMPLEMENTATIONS[np.ndarray.__array_function__](self, *args, **kwargs)


_NUMBERS = (WeakFloat, float, complex, int, bool)


def _of_extent(size: Any) -> WeakFloat:
    """It has no value while tracing: `pin` refuses."""
    return WeakFloat(nodes.constant(size, FLOAT64), math.nan)


IMPLEMENTATIONS[Extent] = _of_extent


def _lift(number: Any) -> WeakFloat:
    if type(number) is complex:
        return WeakFloat(nodes.constant(number, COMPLEX128), number)
    return number if type(number) is WeakFloat else WeakFloat(nodes.constant(number, FLOAT64), float(number))
