"""From what a traced function returned to the outputs of its graph, and a recipe for the caller's result."""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Sequence
from types import GeneratorType
from typing import Any

import numpy as np

from thor import _nest
from thor._array import holders
from thor._array import operands as convert
from thor._array.stand_in import resolve
from thor._array.storage import Storage
from thor._array.tensor import Tensor
from thor._array.weak_float import WeakFloat
from thor._errors import TracingError
from thor._foreign import Converter
from thor._graph import node as nodes
from thor._graph import strides as layout
from thor._graph.lowering import Output
from thor._graph.node import Node, Shape
from thor._thor import ResultKind as Kind
from thor._tracing.argument import Argument


@dataclasses.dataclass(eq=False, repr=False)
class Recipe:
    """The native module follows it after each run."""

    kind: Kind
    object: Any = None
    operand: int = 0
    children: Sequence[Recipe] = ()
    offset: int = 0
    shape: Shape = ()
    strides: layout.Strides = ()
    writeable: bool = True
    of_parts: bool = False
    value: Node | None = None  #: If it makes one array, the contents.


class Results:
    def __init__(self, returned: Any, arguments: Sequence[Argument], wrap: Converter | None) -> None:
        _nest.check_size([returned], "jit: the result")
        self.outputs: list[Output] = []
        self.is_array: list[bool] = []  #: For each output, whether it is more than a Python float.
        self._wrap = wrap
        self._arguments = {id(argument.tensor): argument for argument in arguments}
        self._output_numbers: dict[int, int] = {}
        self._output_readers: list[Recipe] = []
        self._alive: list[Storage] = []  # So that no id is used twice.
        distinct = {id(leaf): leaf for leaf in _nest.leaves(returned) if type(leaf) is Tensor}
        self._views_of = collections.Counter(id(tensor._root) for tensor in distinct.values())
        self.recipe = self._recipe(returned)

    def number_outputs_from(self, first_operand: int) -> None:
        for recipe in self._output_readers:
            recipe.operand += first_operand

    def add(self, tensor: Tensor) -> Recipe:
        recipe = self._array(tensor)
        recipe.value = tensor._read()
        return recipe

    def _recipe(self, value: Any) -> Recipe:
        value = resolve(value)
        if type(value) is Tensor:
            return self.add(value)
        if type(value) is WeakFloat:
            return self._float(value)
        if isinstance(value, (tuple, list, dict)):
            return self._container(value)
        if isinstance(value, np.ndarray):  # A constant, of which each call gets its own copy.
            copy = Recipe(Kind.apply, np.copy, children=[Recipe(Kind.constant, value.copy(order="K"))])
            return self._wrapped(copy)
        is_traced = holders.holds_traced(value)
        if holders.is_record(value) and (is_traced or convert.holds_symbolic(holders.attributes(value))):
            attributes = self._recipe(holders.attributes(value))
            return Recipe(Kind.apply, functools.partial(_make_object, type(value)), children=[attributes])
        if is_traced:
            raise TracingError(
                f"jit: cannot return a {type(value).__name__} that holds traced arrays or floats. "
                "Return them in a tuple, list, dict or dataclass."
            )
        if isinstance(value, (GeneratorType, map, zip, filter, enumerate)):
            raise TracingError(f"jit: cannot return a {type(value).__name__}, which runs later. Make a list of it.")
        return Recipe(Kind.constant, value)

    def _container(self, container: Any) -> Recipe:
        if isinstance(container, dict):
            kind, items = Kind.dict, [part for entry in container.items() for part in entry]
        else:
            kind, items = Kind.tuple if isinstance(container, tuple) else Kind.list, container
        plain = Recipe(kind, children=[self._recipe(item) for item in items])
        if type(container) in (tuple, list, dict):
            return plain
        return Recipe(Kind.apply, _nest.constructor(container), children=[plain])

    def _float(self, number: WeakFloat) -> Recipe:
        if number._node.op == "constant":
            return Recipe(Kind.constant, number._value)
        if isinstance(number._node.attributes, Argument):
            return Recipe(Kind.operand, operand=number._node.attributes.operand)
        parts = [self._output(Kind.float, Tensor(part)) for part in nodes.parts(number._node)]
        return parts[0] if len(parts) == 1 else Recipe(Kind.apply, complex, children=parts)

    def _array(self, tensor: Tensor) -> Recipe:
        if tensor._picks:  # Where such a view starts is not known when the result is made.
            tensor = Tensor(tensor._read(), tensor._order())
        root = tensor._root
        argument = self._arguments.get(id(root))
        if argument is not None and tensor is root:
            return Recipe(Kind.operand, operand=argument.operand)
        if argument is not None and type(argument.origin) is Tensor:
            return _same_view_of(Recipe(Kind.operand, operand=argument.operand), tensor)
        if argument is not None:
            return self._wrapped(_viewing(Recipe(Kind.view, operand=argument.operand), tensor))
        if tensor is not root and self._views_of[id(root)] > 1:  # Results that alias each other still do.
            return self._wrapped(_viewing(self._output(Kind.view, root), tensor))
        is_scalar = tensor._is_scalar and self._wrap is None
        return self._wrapped(self._output(Kind.scalar if is_scalar else Kind.operand, tensor))

    def _output(self, kind: Kind, tensor: Storage) -> Recipe:
        if id(tensor) not in self._output_numbers:
            self._output_numbers[id(tensor)] = len(self.outputs)
            self._alive.append(tensor)
            self.is_array.append(kind is not Kind.float)
            order = None if 0 in tensor.strides else tensor._order()
            self.outputs.append(Output(tensor._read(), layout.dense(tensor.shape, tensor.itemsize, order)))
        self._output_readers.append(Recipe(kind, operand=self._output_numbers[id(tensor)]))
        return self._output_readers[-1]

    def _wrapped(self, recipe: Recipe) -> Recipe:
        if self._wrap is None:
            return recipe
        is_whole = recipe.kind is Kind.operand
        wrap = self._wrap.for_output(self.outputs[recipe.operand].node.dtype) if is_whole else self._wrap.convert
        return Recipe(Kind.apply, wrap, children=[recipe])


def _viewing(recipe: Recipe, view: Tensor) -> Recipe:
    recipe.offset = view._offset if view.size else 0
    recipe.shape, recipe.strides, recipe.writeable = view.shape, view.strides, view._writeable
    recipe.of_parts = view._is_of_parts
    return recipe


def _same_view_of(base: Recipe, view: Storage) -> Recipe:
    """Takes the steps that made `view`, from a lazy tensor."""
    steps, writeable = [], view._writeable
    while view._base is not None:
        steps.append((view.shape, view._step, view.strides, view._offset))
        view = view._parent
    return Recipe(Kind.apply, functools.partial(_replay, steps[::-1], writeable), children=[base])


def _replay(steps: list[Any], writeable: bool, tensor: Tensor) -> Tensor:
    start = tensor._offset
    for shape, step, strides, offset in steps:
        tensor = tensor._derive(shape, step, strides, start + offset)
    tensor._writeable = writeable
    return tensor


def _make_object(kind: type, attributes: dict[str, Any]) -> Any:
    instance: Any = object.__new__(kind)
    for name, value in attributes.items():
        object.__setattr__(instance, name, value)
    return instance
