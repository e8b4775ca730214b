"""`thor.Tensor`: Python's and NumPy's protocols, each handed to the operation that implements it."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from thor import _dtypes, _exchange, _host_dlpack, _standard, _thor
from thor._array import memory
from thor._array.dispatch import IMPLEMENTATIONS
from thor._array.storage import Storage
from thor._dtypes import Array
from thor._errors import describe, entry_point
from thor._graph import strides as layout

Method: TypeAlias = "Callable[..., Tensor]"


def _call(key: Any, *operands: Any) -> Tensor:
    return IMPLEMENTATIONS[key](*operands)  # type: ignore[no-any-return]


def _delegate(key: Any, summary: str | None = None) -> Callable[..., Any]:
    def method(*args: Any, **kwargs: Any) -> Any:
        return IMPLEMENTATIONS[key](*args, **kwargs)

    method.__name__, method.__qualname__ = key.__name__, f"Tensor.{key.__name__}"
    method.__doc__ = summary and f"{summary}\n\nIt takes the arguments of `numpy.ndarray.{key.__name__}`."
    return entry_point(method)


def _method(key: Any, summary: str | None = None) -> Method:
    """A `_delegate` that gives a tensor."""
    return _delegate(key, summary)


def _defers(other: Any) -> bool:
    """NumPy's protocol for an operand that would rather run the operator itself."""
    return getattr(other, "__array_ufunc__", True) is None


def _comparison(ufunc: Any) -> Method:
    def compare(self: Tensor, other: Any) -> Any:
        is_never_equal = other is None or isinstance(other, str)
        if is_never_equal and self.shape and ufunc in (np.equal, np.not_equal):
            return IMPLEMENTATIONS[np.full_like](self, ufunc is np.not_equal, bool)
        if is_never_equal or _defers(other):
            return NotImplemented
        return IMPLEMENTATIONS[ufunc](self, other)

    return entry_point(compare)


def _operators(ufunc: Any) -> tuple[Method, Method, Method]:
    def forward(self: Tensor, other: Any) -> Any:
        return NotImplemented if _defers(other) else IMPLEMENTATIONS[ufunc](self, other)

    def reflected(self: Tensor, other: Any) -> Any:
        return IMPLEMENTATIONS[ufunc](other, self)

    def in_place(self: Tensor, other: Any) -> Any:
        return IMPLEMENTATIONS[ufunc](self, other, out=None if self._is_scalar else self)

    return entry_point(forward), entry_point(reflected), entry_point(in_place)


class Flags(NamedTuple):
    c_contiguous: bool
    f_contiguous: bool
    writeable: bool

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return tuple(self)[key]
        return getattr(self, {"C": "c_contiguous", "F": "f_contiguous", "W": "writeable"}.get(key, key.lower()))


class Tensor(Storage):
    """An array whose value is an expression. It behaves as a NumPy array does.

    Inside `jit` it stands for an argument or for something computed from one. Outside, it is lazy: it runs, fused,
    when its value is needed. Make one with `thor.asarray`.
    """

    __slots__ = ()
    __module__ = "thor"
    __hash__ = None  # type: ignore[assignment]

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(operator.pow)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __divmod__: ClassVar[Callable[..., Any]] = _operators(np.divmod)[0]
    __rdivmod__: ClassVar[Callable[..., Any]] = _operators(np.divmod)[1]

    __eq__ = _comparison(np.equal)  # type: ignore[assignment]
    __ne__ = _comparison(np.not_equal)  # type: ignore[assignment]
    __lt__ = _comparison(np.less)
    __le__ = _comparison(np.less_equal)
    __gt__ = _comparison(np.greater)
    __ge__ = _comparison(np.greater_equal)

    __neg__ = _method(np.negative)
    __pos__ = _method(np.positive)
    __abs__ = _method(np.absolute)
    __invert__ = _method(np.invert)
    __getitem__ = _method(operator.getitem)
    __setitem__ = _delegate(operator.setitem)
    __copy__ = _method(np.copy)

    __array_ufunc__ = _delegate(np.ndarray.__array_ufunc__)
    __array_function__ = _delegate(np.ndarray.__array_function__)

    all = _method(np.all, "Whether every element over `axis` is true.")
    any = _method(np.any, "Whether any element over `axis` is true.")
    argmax = _method(np.argmax, "The position of the first NaN, or else of the first largest element.")
    argmin = _method(np.argmin, "The position of the first NaN, or else of the first smallest element.")
    argpartition = _method(np.argpartition, "Positions that partition it around `kth`: those that sort it.")
    argsort = _method(np.argsort, "The positions along `axis` that sort it, stably.")
    astype = _method(np.ndarray.astype, "Its elements converted to `dtype`.")
    choose = _method(np.ndarray.choose, "For each element `k`, the element of `choices[k]` in that place.")
    clip = _method(np.clip, "Its elements limited to the range from `min` to `max`.")
    compress = _method(np.ndarray.compress, "The slices along `axis` where `condition` is true.")
    conj = conjugate = _method(np.ndarray.conj, "The complex conjugate of each element.")
    copy = _method(np.ndarray.copy, "A tensor that later writes to this one do not change.")
    cumprod = _method(np.cumprod, "Running products along `axis`; by default, of the flattened tensor.")
    cumsum = _method(np.cumsum, "Running sums along `axis`; by default, of the flattened tensor.")
    diagonal = _method(np.diagonal, "A read-only view of a diagonal of `axis1` and `axis2`.")
    dot = _method(np.dot, "Sums of products over its last axis and the second last of `b`, or the only one.")
    fill: ClassVar[Callable[..., None]] = _delegate(np.ndarray.fill, "Sets every element to `value`.")
    flatten = _method(np.ndarray.flatten, "A copy with one axis.")
    max = _method(np.max, "The largest element over `axis`, or NaN if there is one.")
    mean = _method(np.mean, "The arithmetic mean over `axis`.")
    min = _method(np.min, "The smallest element over `axis`, or NaN if there is one.")
    nonzero: ClassVar[Callable[..., tuple[Tensor, ...]]] = _delegate(np.nonzero, "For each axis, where it is not 0.")
    partition: ClassVar[Callable[..., None]] = _delegate(np.ndarray.partition, "Partitions it in place, by sorting.")
    prod = _method(np.prod, "The product of the elements over `axis`.")
    put: ClassVar[Callable[..., None]] = _delegate(np.put, "Stores `values` at the flat positions `indices`.")
    ravel = _method(np.ravel, "Its elements along one axis: a view if they are contiguous.")
    repeat = _method(np.repeat, "Each element repeated along `axis`.")
    reshape = _method(np.ndarray.reshape, "The same elements in a new shape: a view where NumPy's would be.")
    round = _method(np.round, "Rounded to `decimals` places; ties go to the even neighbour.")
    searchsorted = _method(np.searchsorted, "Where each of `v` would go in this sorted vector.")
    sort: ClassVar[Callable[..., None]] = _delegate(np.ndarray.sort, "Sorts it in place along `axis`, stably.")
    squeeze = _method(np.squeeze, "A view without the axes in `axis`; by default, without any of extent one.")
    std = _method(np.std, "The standard deviation over `axis`.")
    sum = _method(np.sum, "The sum over `axis`. Small integers are summed as 64-bit ones.")
    swapaxes = _method(np.swapaxes, "A view with `axis1` and `axis2` exchanged.")
    take = _method(np.take, "The elements at `indices` along `axis`; by default, of the flattened tensor.")
    trace = _method(np.trace, "The sum of a diagonal of `axis1` and `axis2`.")
    transpose = _method(np.ndarray.transpose, "A view with its axes in the given order; by default, reversed.")
    var = _method(np.var, "The variance over `axis`.")
    view = _method(np.ndarray.view, "A view of it. With another dtype, a read-only copy of the same bytes.")

    @property
    @entry_point
    def T(self) -> Tensor:
        """A view with the axes reversed."""
        return self.transpose()

    @property
    @entry_point
    def mT(self) -> Tensor:
        """A view with the last two axes swapped."""
        return _call(np.matrix_transpose, self)

    @property
    def real(self) -> Tensor:
        """A view of the real parts; itself if it is real."""
        return _call(np.real, self)

    @real.setter
    @entry_point
    def real(self, values: Any) -> None:
        self.real[...] = values

    @property
    def imag(self) -> Tensor:
        """A view of the imaginary parts; read-only zeros if it is real."""
        return _call(np.imag, self)

    @imag.setter
    @entry_point
    def imag(self, values: Any) -> None:
        self.imag[...] = values

    @property
    def flat(self) -> Any:
        """Indexes its elements as if they lay along one axis, in row-major order."""
        return IMPLEMENTATIONS[np.flatiter](self)

    @flat.setter
    def flat(self, values: Any) -> None:
        self.flat[:] = values

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'Tensor' object has no attribute '{name}'")
        return IMPLEMENTATIONS[getattr](self, name)

    @property
    def flags(self) -> Flags:
        """Whether it is `c_contiguous`, `f_contiguous` and `writeable`, as NumPy's array would be."""
        layout_of = (self.shape, self.strides, self.itemsize)
        column_major = layout.column_major(self.ndim)
        return Flags(layout.is_dense(*layout_of), layout.is_dense(*layout_of, column_major), self._writeable)

    @property
    def device(self) -> _thor.Device:
        """Where its value is, or will be computed."""
        return _thor.find_device(self._read().gpu or "cpu")

    @entry_point
    def to(self, device: Any, /, *, stream: Any = None, pinned: bool = False) -> Tensor:
        """This tensor on `device`: itself if it is there already, or else a copy.

        Args:
            device: `"cpu"`, `"cuda"` or `"cuda:N"`.
            stream: Where to queue the copy, instead of the current stream.
            pinned: With `"cpu"`, puts it in page-locked memory. Copies to and from that never make the host wait.
        """
        return IMPLEMENTATIONS[Tensor.to](self, device, stream, pinned)  # type: ignore[no-any-return]

    def to_device(self, device: Any, /, *, stream: Any = None) -> Tensor:
        """The array API's name for `to`."""
        return self.to(device, stream=stream)

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        _standard.check_version(api_version)
        return sys.modules["thor"]

    @entry_point
    def numpy(self) -> Array:
        """The value, as a read-only array."""
        return memory.value_of(self, "numpy()")

    @entry_point
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        advice = (
            "If it indexes a NumPy array or is stored in one, pass that array in or make it with np.zeros or the like. "
            "Join a list of traced arrays with np.stack. Call other libraries outside jit."
        )
        if copy is False and self._read().gpu and not self._read().varying:
            raise ValueError(f"A tensor on {self.device} cannot become a NumPy array without a copy. Use copy=None.")
        value = memory.value_of(self, "Conversion to a NumPy array", advice)
        return np.array(value, dtype=dtype, copy=copy)

    @entry_point
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        versioned = max_version is not None and max_version >= (1, 0)
        own = self.__dlpack_device__()
        wanted = own if dl_device is None else tuple(dl_device)
        if wanted != own and (copy is False or wanted != _exchange.DLPACK_CPU):
            raise BufferError(f"__dlpack__: the tensor is on {self.device}, not on {dl_device}. Move it with .to().")
        if wanted != _exchange.DLPACK_CPU:
            return _exchange.to_capsule(self._gpu_memory("__dlpack__"), stream, versioned, copy)
        value: Any = memory.value_of(self, "__dlpack__")
        options = {} if copy is None else {"copy": copy}
        if stream is not None and wanted == own:
            raise ValueError(f"__dlpack__: a tensor on the CPU takes stream=None, not {stream!r}.")
        if not versioned and _exchange.must_copy(copy, can_share=False):
            return _host_dlpack.to_capsule(value.copy())
        return _host_dlpack.to_capsule(value, max_version=max_version, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _exchange.dlpack_device(self._read().gpu or "cpu")

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        node = self._read()
        if not node.gpu or node.varying or self.dtype.name in _dtypes.EXTENDED:  # It has no name for those dtypes.
            raise AttributeError("__cuda_array_interface__")
        interface = _exchange.to_interface(self._gpu_memory("__cuda_array_interface__"))
        self._root._on_write = memory.write_through  # The consumer holds only this object, so its memory must stay.
        return interface

    def _gpu_memory(self, purpose: str) -> _thor.GpuArray:
        memory.contents_of(self._root, purpose)
        array = memory.memory_of(self)
        assert isinstance(array, _thor.GpuArray)
        return array

    @entry_point
    def item(self, *index: Any) -> Any:
        """Its only element, or the one at `index`, as a Python number."""
        return memory.value_of(self, "item()").item(*index)

    @entry_point
    def tolist(self) -> Any:
        """Its value as nested lists of Python numbers."""
        return memory.value_of(self, "tolist()").tolist()

    @entry_point
    def __bool__(self) -> bool:
        advice = (
            "To choose between values use np.where(condition, a, b); to combine conditions use &, | and ~. "
            "To skip or repeat work use thor.cond or thor.while_loop."
        )
        return bool(memory.value_of(self, "A branch (if, while, and, or, not)", advice))

    @entry_point
    def __int__(self) -> int:
        return int(memory.value_of(self, "int()", "Use astype to convert it, or pass a Python int."))

    @entry_point
    def __index__(self) -> int:
        advice = "Pass a Python int. For n elements from a traced position, write x[i + np.arange(n)]."
        return operator.index(memory.value_of(self, "A size, axis or slice bound", advice))

    @entry_point
    def __float__(self) -> float:
        return float(memory.value_of(self, "float()", "Use astype to convert it, and NumPy's functions, not math's."))

    @entry_point
    def __complex__(self) -> complex:
        return complex(memory.value_of(self, "complex()"))

    @entry_point
    def __round__(self, digits: int | None = None) -> Any:
        return round(memory.value_of(self, "round()", "Use np.round.").item()) if digits is None else self.round(digits)

    @entry_point
    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a 0-d array")
        return self.shape[0]

    @entry_point
    def __iter__(self) -> Iterator[Tensor]:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        return (self[position] for position in range(self.shape[0]))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __deepcopy__(self, memo: Any) -> Any:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        restore, gpu = sys.modules["thor"].asarray, self._read().gpu
        return functools.partial(restore, device=gpu) if gpu else restore, (memory.value_of(self, "Pickling"),)

    def __repr__(self) -> str:
        if self._read().varying:
            return f"Tensor(traced, {describe(self)})"
        elements = np.array2string(self.numpy(), separator=", ", prefix="Tensor(")
        where = f", device='{self.device}'" if self._read().gpu else ""
        return f"Tensor({elements}, dtype={self.dtype}{where})"

    def __str__(self) -> str:
        return repr(self) if self._read().varying else str(self.numpy())

    def __format__(self, specification: str) -> str:
        return format(memory.value_of(self, "Formatting")[()], specification) if specification else str(self)
