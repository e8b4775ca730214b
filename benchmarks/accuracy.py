"""Checks a contestant's results against float64 NumPy's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Relative to an element's size plus the array's typical size, since sums and differences cancel.
TOLERANCES = {"float16": 4e-3, "float32": 2e-4, "float64": 1e-11}
NEAR_TIES = 1e-4  # The share of integer results, such as argmin's, that rounding may change.


def as_arrays(results: Any) -> list[NDArray[Any]]:
    return [np.asarray(result) for result in (results if isinstance(results, tuple) else (results,))]


def _largest_error(result: NDArray[Any], reference: NDArray[Any]) -> float:
    """Works on pieces that fit in cache, which is several times faster."""

    def pieces(*arrays: NDArray[Any]) -> Any:
        return np.nditer(arrays, ["buffered", "external_loop"], buffersize=1 << 14)

    typical = sum(np.abs(exact).sum() for exact in pieces(reference)) / reference.size
    errors = [np.max(np.abs(got - exact) / (np.abs(exact) + typical)) for got, exact in pieces(result, reference)]
    return float(np.max(errors))


def find_fault(
    results: Sequence[NDArray[Any]],
    references: Sequence[NDArray[Any]],
    dtypes: Sequence[str],
    near_ties: float = NEAR_TIES,
) -> str:
    """What is wrong with `results`, which should have `dtypes`. Empty if nothing is."""
    if len(results) != len(references):
        return f"{len(results)} results, not {len(references)}"
    for result, reference, dtype in zip(results, references, dtypes, strict=True):
        if (result.dtype.name, result.shape) != (dtype, reference.shape):
            return f"a result is {result.dtype}{list(result.shape)}, not {dtype}{list(reference.shape)}"
        if dtype in TOLERANCES:
            error, bound = _largest_error(result, reference), TOLERANCES[dtype]
        else:
            error, bound = float(np.mean(result != reference)), near_ties
        if np.isnan(error) or error > bound:
            return f"an error of {error:.1e} exceeds {bound:.0e}"
    return ""
