"""The arguments that a stored program takes, and the check of a call against them."""

from __future__ import annotations

from typing import Any

from thor import _nest
from thor._array import operands as convert
from thor._array.stand_in import resolve
from thor._array.tensor import Tensor
from thor._dtypes import FLOAT64
from thor._errors import describe
from thor._export import nests, schema
from thor._export.schema import Json, Sizes
from thor._graph.extent import Size
from thor._spec import Spec, spec
from thor._tracing.trace import is_array, is_numpy_number


class Number:
    """Stands for a Python float that each call supplies."""

    def __repr__(self) -> str:
        return "float"


class Signature:
    def __init__(self, name: str, stored: Json) -> None:
        self._name = name
        #: With a `Spec` or a `Number` for each input.
        self.arguments = nests.decode({"tuple": stored}, {"array": _decode_spec, "number": lambda _: Number()})
        shapes = [leaf.shape for leaf in _nest.leaves(self.arguments) if type(leaf) is Spec]
        self.dimensions = list(dict.fromkeys(entry for shape in shapes for entry in shape if type(entry) is str))

    def __str__(self) -> str:
        return f"{self._name}({', '.join(map(repr, self.arguments))})"

    def example(self, sizes: Sizes) -> list[Any]:
        """Arguments to plan with."""

        def stand_in(leaf: Any) -> Any:
            if type(leaf) is Spec:
                return Spec(tuple(sizes[entry] if type(entry) is str else entry for entry in leaf.shape), leaf.dtype)
            return 1.0 if type(leaf) is Number else leaf

        return list(_nest.map_leaves(stand_in, self.arguments))

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[list[Tensor], Sizes]:
        """The inputs of a call in their stored order, and the sizes that they give the dimensions."""
        if kwargs or len(args) != len(self.arguments):
            given = f"{len(args)}" + (f" and the keyword {next(iter(kwargs))!r}" if kwargs else "")
            raise TypeError(f"{self._name}: takes {len(self.arguments)} arguments by position, but was given {given}.")
        match = _Match(self._name)
        for position, (wanted, value) in enumerate(zip(self.arguments, args, strict=True)):
            match.add(wanted, value, f"argument {position}")
        return match.inputs, match.sizes


def _decode_spec(stored: Json) -> Spec:
    shape, dtype = schema.fields(stored, "shape", "dtype")
    return spec(
        [x if type(x) is str else schema.size(schema.integer(x), {}) for x in schema.each_axis(shape)],
        schema.dtype(dtype),
    )


class _Match:
    def __init__(self, name: str) -> None:
        self.inputs: list[Tensor] = []
        self.sizes: dict[str, Size] = {}
        self._name = name
        self._sized_by: dict[str, str] = {}

    def add(self, wanted: Any, value: Any, place: str) -> None:
        value = resolve(value)
        if type(wanted) is Spec:
            self._add_array(wanted, value, place)
        elif type(wanted) is Number:
            if value.__class__ is not float:  # Which a real `WeakFloat` says that it is.
                raise self._mismatch(TypeError, place, describe(value), "a Python float")
            self.inputs.append(Tensor(convert.as_node(value, FLOAT64, (), self._name)))
        elif isinstance(wanted, dict):
            if not isinstance(value, dict) or value.keys() != wanted.keys():
                given = f"a dict of {list(value)}" if isinstance(value, dict) else describe(value)
                raise self._mismatch(TypeError, place, given, f"a dict of {list(wanted)}")
            for key in wanted:
                self.add(wanted[key], value[key], f"{place}[{key!r}]")
        elif isinstance(wanted, (tuple, list)):
            if not isinstance(value, (tuple, list)) or len(value) != len(wanted):
                given = f"a sequence of {len(value)}" if isinstance(value, (tuple, list)) else describe(value)
                raise self._mismatch(TypeError, place, given, f"a tuple or list of {len(wanted)}")
            for position, item in enumerate(wanted):
                self.add(item, value[position], f"{place}[{position}]")
        elif value.__class__ is not type(wanted) or repr(value) != repr(wanted):  # Unlike ==, this tells 0.0 from -0.0.
            raise self._mismatch(ValueError, place, repr(value), f"the fixed value {wanted!r}")

    def _add_array(self, wanted: Spec, value: Any, place: str) -> None:
        if not (type(value) is Tensor or is_array(value) or is_numpy_number(value)):
            raise self._mismatch(TypeError, place, describe(value), f"an array, {describe(wanted)}")
        tensor = convert.as_tensor(value, self._name)
        if tensor.dtype != wanted.dtype:
            raise self._mismatch(TypeError, place, describe(tensor), describe(wanted))
        pairs = list(zip(wanted.shape, tensor.shape, strict=False))
        if tensor.ndim != len(wanted.shape) or any(type(entry) is int and entry != size for entry, size in pairs):
            raise self._mismatch(ValueError, place, describe(tensor), describe(wanted))
        for entry, size in pairs:
            if type(entry) is str:
                self._add_size(entry, size, f"{place} is {describe(tensor)}")
        self.inputs.append(tensor)

    def _add_size(self, dimension: str, size: Size, fact: str) -> None:
        if size == 0:
            raise ValueError(f"{self._name}: {fact}, but the dimension {dimension!r} must be 1 or more.")
        first = self._sized_by.setdefault(dimension, fact)
        if self.sizes.setdefault(dimension, size) != size:
            raise ValueError(f"{self._name}: {first} and {fact}, which differ in the dimension {dimension!r}.")

    def _mismatch(self, kind: type[Exception], place: str, given: str, wanted: str) -> Exception:
        return kind(f"{self._name}: {place} is {given}, but the program was exported for {wanted}.")
