"""`PhysicalTensor.Descriptor`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from thor import _dtypes
from thor._graph.node import Shape
from thor.physical._arguments import instance, integer, natural, naturals
from thor.physical._data_types import DataType, storage_of


def _dimensions(name: str, value: Any) -> Shape:
    shape = naturals(name, value)
    if not shape:
        raise ValueError(f"{name} cannot be empty. A scalar has the dimensions [1].")
    if 0 in shape:
        raise RuntimeError(f"{name} is {list(shape)}, but every size must be at least 1.")
    return shape


def _storage(data_type: DataType) -> _dtypes.DType:
    return storage_of(instance(DataType)("data_type", data_type))


class Descriptor:
    """The dtype and dimensions of a dense row-major tensor."""

    __slots__ = ("_shape", "_type")
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, data_type: DataType, dimensions: Sequence[int]) -> None:
        _storage(data_type)
        self._type = data_type
        self._shape = _dimensions("dimensions", dimensions)

    def get_data_type(self) -> DataType:
        """The type of the elements."""
        return self._type

    def get_dimensions(self) -> list[int]:
        """The size of each axis."""
        return list(self._shape)

    def get_num_dimensions(self) -> int:
        """The rank."""
        return len(self._shape)

    def get_total_num_elements(self) -> int:
        """The product of the dimensions."""
        return math.prod(self._shape)

    def get_array_size_in_bytes(self) -> int:
        """The size of all the elements."""
        return self.array_size_in_bytes(self.get_total_num_elements(), self._type)

    def get_element_type_name(self) -> str:
        """Such as `"fp16"`."""
        return self._type.name

    def is_integral_type(self) -> bool:
        """Whether the elements are integers or bools."""
        return self.is_integral_data_type(self._type)

    def is_boolean_type(self) -> bool:
        """Whether the elements are bools."""
        return self.is_boolean_data_type(self._type)

    def is_signed_type(self) -> bool:
        """Whether the elements can be negative."""
        return self.is_signed_data_type(self._type)

    def flat_index(self, element: Sequence[int]) -> int:
        """The position in storage of the element that has this index on each axis."""
        index = naturals("element", element)
        if len(index) != len(self._shape) or any(k >= size for k, size in zip(index, self._shape, strict=True)):
            raise RuntimeError(f"flat_index: {list(index)} is not an element of {self}.")
        return sum(k * self.dimension_stride(axis) for axis, k in enumerate(index))

    def dimensional_index(self, flat_index: int) -> list[int]:
        """The inverse of `flat_index`."""
        if natural("flat_index", flat_index) >= self.get_total_num_elements():
            raise RuntimeError(f"dimensional_index: {flat_index} is past the end of {self}.")
        return [int(flat_index) // self.dimension_stride(axis) % size for axis, size in enumerate(self._shape)]

    def dimension_stride(self, axis: int) -> int:
        """How many elements lie between neighbours along `axis`."""
        if natural("axis", axis) >= len(self._shape):
            raise RuntimeError(f"dimension_stride: {self} has no axis {axis}.")
        return math.prod(self._shape[axis + 1 :])

    def reshape(self, new_dimensions: Sequence[int]) -> None:
        """Changes its dimensions to others with as many elements."""
        shape = _dimensions("new_dimensions", new_dimensions)
        if math.prod(shape) != math.prod(self._shape):
            raise RuntimeError(f"reshape: {list(shape)} and {self} have different numbers of elements.")
        self._shape = shape

    @staticmethod
    def element_size_in_bytes(data_type: DataType) -> int:
        """The size of one element."""
        return _storage(data_type).itemsize

    @staticmethod
    def array_size_in_bytes(num_elements: int, data_type: DataType) -> int:
        """The size of that many elements."""
        if integer("num_elements", num_elements) < 0:
            raise ValueError(f"num_elements must be >= 0, not {num_elements}.")
        return int(num_elements) * _storage(data_type).itemsize

    @staticmethod
    def element_type_name(data_type: DataType) -> str:
        """Such as `"fp16"`."""
        return instance(DataType)("data_type", data_type).name

    @staticmethod
    def is_integral_data_type(data_type: DataType) -> bool:
        """Whether it is an integer type or bool."""
        return data_type is not DataType.tf32 and not _dtypes.is_float(_storage(data_type))

    @staticmethod
    def is_boolean_data_type(data_type: DataType) -> bool:
        """Whether it is bool."""
        return instance(DataType)("data_type", data_type) is DataType.bool

    @staticmethod
    def is_signed_data_type(data_type: DataType) -> bool:
        """Whether it has negative values."""
        return data_type is DataType.tf32 or _storage(data_type).kind not in "bu"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Descriptor) and (self._type, self._shape) == (other._type, other._shape)

    def __repr__(self) -> str:
        return f"TensorDescriptor({self._type.name}, {list(self._shape)})"
