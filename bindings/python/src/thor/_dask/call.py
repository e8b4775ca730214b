"""From the trace of a call with Dask arrays to its lazy results."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from thor._dask.splitter import Splitter
from thor._dtypes import Array
from thor._errors import describe
from thor._graph import transfer
from thor._graph.evaluation import evaluate
from thor._graph.node import Source
from thor._thor import ResultKind as Kind
from thor._tracing.recording import Recording
from thor._tracing.results import Recipe


def lazy_results(recording: Recording, device: str, fast_math: bool) -> Any:
    trace, recipe = recording.trace, recording.results.recipe
    if recording.written:
        raise TypeError(
            f"jit: the function writes to an argument, {describe(recording.written[0].node)}, but with Dask arrays "
            "it runs later, and only for its results. Return the new array instead."
        )
    if recording.needs_gradient:
        raise TypeError("jit: a PyTorch tensor's gradient cannot pass through Dask arrays. Use .detach().")

    @functools.cache
    def contents(source: Source) -> Array:
        """A copy, so that the results do not change if the array is written later. A mapped file is not copied."""
        array = transfer.to_host(source.array if source in trace.arguments else source.read())
        return np.asarray(array) if isinstance(array, np.memmap) else np.array(array)

    splitter = Splitter(device, fast_math, contents)
    inputs = [
        splitter.bind(x.node, x.origin, f"the Dask array {describe(x.origin)}") for x in trace.dask_inputs.values()
    ]
    models = {node.shape: splitter.splits[node] for node in reversed(inputs) if any(splitter.splits[node])}
    resolved = {value: splitter.resolve(value) for value in _values(recipe)}
    # What is like an argument but does not read it, such as `zeros_like(x)`, is chunked like it too.
    wanted = [
        (node, splits if any(splits := splitter.splits[node]) else models.get(node.shape, splits))
        for node in resolved.values()
    ]
    arrays = dict(zip(resolved, splitter.arrays(wanted), strict=True))

    def build(recipe: Recipe) -> Any:
        if recipe.value is not None:
            return arrays[recipe.value].copy()  # Assignment changes a Dask array in place. This copies no chunk.
        if recipe.kind is Kind.constant:
            return recipe.object
        if recipe.kind is Kind.operand:
            return next(float(x.origin) for x in trace.arguments if x.operand == recipe.operand)
        if recipe.kind is Kind.float:
            return float(transfer.to_host(evaluate([recording.results.outputs[recipe.operand]], once=True)[0]))
        parts = list(map(build, recipe.children))
        if recipe.kind is Kind.apply:
            return recipe.object(*parts)
        if recipe.kind is Kind.dict:
            return dict(zip(parts[::2], parts[1::2], strict=True))
        return tuple(parts) if recipe.kind is Kind.tuple else parts

    return build(recipe)


def _values(recipe: Recipe) -> Iterator[Any]:
    if recipe.value is not None:
        yield recipe.value
    else:
        for child in recipe.children:
            yield from _values(child)
