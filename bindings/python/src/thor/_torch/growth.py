"""Keeps a size that only attention depends on, such as a key-value cache's length, from replanning a whole model."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from torch.fx import Node

from thor._torch.aten.table import overloads
from thor._torch.metadata import symbols_of

_LAYERS = frozenset(overloads("mm addmm convolution"))


def split_by_symbols(operations: Sequence[Node]) -> list[list[Node]]:
    """Cuts out each run that holds a linear layer and depends on no more symbols than such layers do.

    Those runs are planned once. The runs between them are short, and all the layers of a model share one plan for them.
    """
    symbols = {node: symbols_of(node) for node in operations}
    steady = set().union(*(symbols[node] for node in operations if node.target in _LAYERS))
    runs = [list(run) for _, run in itertools.groupby(operations, lambda node: symbols[node] <= steady)]
    joined = itertools.groupby(runs, lambda run: any(node.target in _LAYERS for node in run))
    return [list(itertools.chain(*group)) for _, group in joined]
