"""A model's weights on the host, and what inference computes from them once."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from thor._dtypes import Array
from thor._torch.programs import Program
from thor._torch.tensors import host_array

#: A write through `.data`, like batch norm's to its statistics, leaves a tensor's version as it was. So each call also
#: compares the contents: all of a small tensor, and some elements of a larger one.
_COMPARED_WHOLE = 4096
_SAMPLES = 64


class Recipe(NamedTuple):
    """How to compute one array from weights."""

    program: Program
    positions: tuple[int, ...]


class _Folded:
    """The result of a recipe, and the state of the weights that it came from."""

    latest: tuple[Any, Any] = None, None


#: All the graphs and shapes of a model share these.
_folded: weakref.WeakValueDictionary[Hashable, _Folded] = weakref.WeakValueDictionary()


class Weights:
    """The memory of some tensors. It keeps none of it alive, and calls `forget` when any is freed."""

    def __init__(self, tensors: Sequence[torch.Tensor], forget: Callable[[Any], object]) -> None:
        self.arrays = [host_array(tensor) for tensor in tensors]
        self._identities = [(tensor.data_ptr(), id(tensor.untyped_storage())) for tensor in tensors]
        self._watchers = [weakref.ref(tensor.untyped_storage(), forget) for tensor in tensors]
        self._has_version = [not tensor.is_inference() for tensor in tensors]
        self._samples = [_sample(array) for array in self.arrays]
        self._folded: dict[Recipe, _Folded] = {}

    def fold(self, recipe: Recipe, tensors: Sequence[torch.Tensor]) -> Array:
        """The result of `recipe` for the present contents of `tensors`, which are in this memory."""
        folded = self._folded.get(recipe)
        if folded is None:
            key = recipe.program, *(self._identities[k] for k in recipe.positions)
            folded = self._folded[recipe] = _folded.setdefault(key, _Folded())
        state = [(self._has_version[k] and tensors[k]._version, self._samples[k].tobytes()) for k in recipe.positions]
        array, seen = folded.latest
        if state != seen:
            (array,) = recipe.program.run([self.arrays[k] for k in recipe.positions])
            folded.latest = array, state
        return array  # type: ignore[no-any-return]


def _sample(array: Array) -> Array:
    """A view of elements from all over `array`."""
    flat = array.ravel("K")
    if not np.may_share_memory(flat, array):
        return array
    step = 1 if flat.size <= _COMPARED_WHOLE else flat.size // _SAMPLES
    while math.gcd(step, flat.size) > 1:  # Otherwise they could all be in one column.
        step -= 1
    return flat[::step]


class WeightCache:
    """Dynamo gives one graph the weights of every module with the same code, so there may be several sets."""

    def __init__(self) -> None:
        self._by_addresses: dict[tuple[int, ...], Weights] = {}

    def find(self, tensors: Sequence[torch.Tensor]) -> Weights:
        """Dynamo has checked that `tensors` have the dtypes, shapes and strides of those in earlier calls."""
        addresses = tuple(map(torch.Tensor.data_ptr, tensors))
        weights = self._by_addresses.get(addresses)
        if weights is None:
            known = self._by_addresses
            weights = known[addresses] = Weights(tensors, lambda _: known.pop(addresses, None))
        return weights
