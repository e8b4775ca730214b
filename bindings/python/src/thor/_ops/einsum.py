"""`einsum`: its two notations, and the order in which its operands are multiplied."""

from __future__ import annotations

import collections
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from thor import _dtypes
from thor._array import operands as convert
from thor._array.tensor import Tensor
from thor._dtypes import DType
from thor._errors import describe, listing
from thor._graph import strides as layout
from thor._graph.labelled import Factor, Path, sum_of_products
from thor._ops import ufunc
from thor._ops.products import or_on_constants

#: A letter, or for an axis under an ellipsis its position from the ellipsis's end, which is negative.
Label: TypeAlias = "str | int"
Extents: TypeAlias = "dict[Label, int]"

_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"  # As the sublist notation numbers them.
_ELLIPSIS = "..."


@or_on_constants(np.einsum)
def einsum(
    *operands: Any,
    out: Any = None,
    optimize: Any = False,
    dtype: Any = None,
    order: str = "K",
    casting: Any = "safe",
) -> Tensor:
    """NumPy's `einsum`. Three or more operands are always multiplied in a good order, unless `optimize` is a path."""
    subscripts, tensors = _subscripts_and_tensors(operands)
    inputs, output = _parse(subscripts, tensors)
    extents = _extents(inputs, tensors)
    shape = tuple(extents[label] for label in output)
    if len(tensors) == 1 and len(output) == len(extents) and out is None:
        return _view(tensors[0], inputs[0], output, shape)

    dtype = _working_dtype(tensors, dtype, out, casting)
    factors = [Factor(x._read(), labels) for x, labels in zip(tensors, inputs, strict=True)]
    node = sum_of_products(factors, output, shape, dtype, _path(optimize, inputs, output, tensors))
    if out is not None:
        ufunc.check_destination("einsum", out, (), dtype, casting)
    kept = Tensor(node, _memory_order(inputs, output, tensors))
    return convert.result(node, kept._order(order), out, "einsum")


def _subscripts_and_tensors(operands: Sequence[Any]) -> tuple[str, list[Tensor]]:
    if len(operands) < 2:
        raise ValueError("einsum: needs subscripts and at least one operand, or an operand and its list of subscripts.")
    first, *arrays = operands
    if isinstance(first, (str, bytes)):
        subscripts = first if isinstance(first, str) else first.decode("latin-1")
    else:
        arrays = list(operands[:-1:2])
        subscripts = ",".join(map(_spelled, operands[1::2]))
        if len(operands) % 2:
            subscripts += f"->{_spelled(operands[-1])}"
    return subscripts, [convert.as_tensor(x, "einsum") for x in arrays]


def _spelled(sublist: Any) -> str:
    if any(item is not ... and not 0 <= operator.index(item) < len(_LETTERS) for item in sublist):
        raise ValueError(f"einsum: the subscripts {sublist} are not all between 0 and {len(_LETTERS) - 1}.")
    return "".join(_ELLIPSIS if item is ... else _LETTERS[item] for item in sublist)


def _parse(subscripts: str, tensors: Sequence[Tensor]) -> tuple[list[list[Label]], list[Label]]:
    """The labels of each operand's axes, and of the result's."""
    left, arrow, right = subscripts.partition("->")
    terms = left.split(",")
    if len(terms) != len(tensors):
        raise ValueError(f"einsum: {subscripts!r} has subscripts for {len(terms)} operands, but got {len(tensors)}.")
    inputs, hidden = [], 0
    for term, x in zip(terms, tensors, strict=True):
        letters = len(_labels(term, 0, subscripts))
        inputs.append(_labels(term, x.ndim - letters, subscripts))
        if len(inputs[-1]) != x.ndim:
            raise ValueError(f"einsum: {term!r} names {letters} axes, but its operand is {describe(x)}.")
        hidden = max(hidden, x.ndim - letters)

    counts = collections.Counter(label for labels in inputs for label in labels)
    if not arrow:
        right = _ELLIPSIS + "".join(letter for letter in _LETTERS if counts[letter] == 1)
    output = _labels(right, hidden, subscripts)
    if hidden and _ELLIPSIS not in right:
        raise ValueError(f"einsum: the output of {subscripts!r} needs a '...' too, or give those axes letters.")
    for label in output:
        if output.count(label) > 1 or not counts[label]:
            problem = "more than once" if counts[label] else "but no operand does"
            raise ValueError(f"einsum: the output of {subscripts!r} has {label!r} {problem}.")
    return inputs, output


def _labels(term: str, hidden: int, subscripts: str) -> list[Label]:
    """An ellipsis in `term` stands for `hidden` axes."""
    before, ellipsis, after = (part.replace(" ", "") for part in term.partition(_ELLIPSIS))
    for character in before + after:
        if character not in _LETTERS:
            raise ValueError(
                f"einsum: {character!r} is not valid in {subscripts!r}. Each term is letters, with at most one '...'."
            )
    return [*before, *range(-hidden if ellipsis else 0, 0), *after]


def _extents(inputs: Sequence[list[Label]], tensors: Sequence[Tensor]) -> Extents:
    extents: Extents = {}
    for labels, x in zip(inputs, tensors, strict=True):
        for label, extent in zip(labels, x.shape, strict=True):
            if extent != x.shape[labels.index(label)]:
                raise ValueError(f"einsum: the axes {label!r} of {describe(x)} differ in size, so have no diagonal.")
            if extents.get(label, 1) == 1:
                extents[label] = extent
            elif extent not in (1, extents[label]):
                name = label if isinstance(label, str) else _ELLIPSIS
                raise ValueError(
                    f"einsum: {listing(tensors)} could not be broadcast together: "
                    f"{name!r} has sizes {extents[label]} and {extent}."
                )
    return extents


def _view(x: Tensor, labels: list[Label], output: list[Label], shape: tuple[int, ...]) -> Tensor:
    if not shape:
        return convert.result(x._read())
    view: Tensor = x._view(shape, tuple((0, output.index(label), 1) for label in labels))
    view._writeable &= len(labels) == len(output)  # As for `np.diagonal`.
    return view


def _working_dtype(tensors: Sequence[Tensor], dtype: Any, out: Any, casting: Any) -> DType:
    if dtype is None:
        is_array = isinstance(out, (Tensor, np.ndarray))
        dtype = np.result_type(convert.result_dtype(tensors, "einsum"), *[out.dtype] if is_array else [])
    dtype = _dtypes.require(dtype, "einsum")
    if not all(np.can_cast(x.dtype, dtype, casting) for x in tensors):
        raise TypeError(f"einsum: cannot cast {listing(tensors)} to {dtype} with casting rule '{casting}'.")
    return dtype  # type: ignore[no-any-return]


def _path(optimize: Any, inputs: Sequence[list[Label]], output: list[Label], tensors: Sequence[Tensor]) -> Path | None:
    if isinstance(optimize, (list, tuple)) and optimize and optimize[0] == "einsum_path":
        return _checked_path(optimize[1:], len(tensors))
    strategy = optimize[0] if isinstance(optimize, (list, tuple)) and len(optimize) == 2 else optimize
    if strategy not in (None, False, True, "greedy", "optimal"):
        raise TypeError(f"einsum: optimize must be a bool, 'greedy', 'optimal' or a path, not {optimize!r}.")
    if len(tensors) < 3 or any(x.size == 0 for x in tensors):
        return None
    import opt_einsum

    distinct = dict.fromkeys(label for labels in inputs for label in labels)
    symbols = {label: opt_einsum.get_symbol(number) for number, label in enumerate(distinct)}
    *terms, result = ("".join(symbols[label] for label in labels) for labels in (*inputs, output))
    shapes = [x.shape for x in tensors]
    search = "dp" if strategy == "optimal" else "auto"
    path: Path = opt_einsum.contract_path(f"{','.join(terms)}->{result}", *shapes, shapes=True, optimize=search)[0]
    return path


def _checked_path(steps: Sequence[Any], count: int) -> Path:
    path, left = [convert.as_integers(step) for step in steps], count
    for step in path:
        is_valid = 0 < len(step) == len(set(step) & set(range(left)))
        left = left - len(step) + 1 if is_valid else 0
    if left != 1:
        raise ValueError(f"einsum: the path {path} does not multiply {count} operands into one. See np.einsum_path.")
    return path


def _memory_order(inputs: Sequence[list[Label]], output: list[Label], tensors: Sequence[Tensor]) -> layout.Order:
    """NumPy's: that of a ufunc over all the labels, less those that are summed."""
    labels = [*output, *sorted({label for own in inputs for label in own} - set(output))]
    operands = []
    for own, x in zip(inputs, tensors, strict=True):
        strides = [0] * len(labels)
        for label, extent, stride in zip(own, x.shape, x.strides, strict=True):
            strides[labels.index(label)] += stride * (extent != 1)
        operands.append(((0,) * len(labels), tuple(strides)))
    return [axis for axis in layout.common_order(len(labels), operands) if axis < len(output)]
