"""The entry point that `torch.compile` finds under the name "thor"."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition

from thor._torch.aten.decompositions import decompositions
from thor._torch.options import parse
from thor._torch.partition import partition


def compile_graph(
    module: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """Compiles a graph that Dynamo captured. Every `mode` gives the same code."""
    settings = parse(options or {})

    def for_training(graph: torch.fx.GraphModule, _: Sequence[Any]) -> Callable[..., Any]:
        return partition(graph, (), settings)

    def for_inference(graph: torch.fx.GraphModule, _: Sequence[Any]) -> Callable[..., Any]:
        return partition(graph, _weight_positions(), settings)

    backend = aot_autograd(
        fw_compiler=for_training,
        inference_compiler=for_inference,
        partition_fn=min_cut_rematerialization_partition,
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
    )
    return backend(module, example_inputs)  # type: ignore[no-any-return]


def _weight_positions() -> Sequence[int]:
    """Which inputs of the graph that is being compiled are parameters and buffers."""
    context = torch._guards.TracingContext.try_get()
    return context.fw_metadata.static_input_indices if context and context.fw_metadata else ()
