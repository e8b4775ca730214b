"""How each operation is differentiated and batched. The modules of `rules` fill these tables.

Everywhere, `None` is a derivative that is known to be zero. A call has several results, so its rules take and give one
entry for each.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from thor._errors import unsupported
from thor._graph.node import Node

Rule = TypeVar("Rule", bound=Callable[..., Any])
#: Takes outputs and inputs, and gives outputs with the same values that are better to differentiate.
Rewrite = Callable[[Sequence[Node], Sequence[Node]], Sequence[Node]]


class Rules:
    def __init__(self, purpose: str, advice: str) -> None:
        self.by_op: dict[str, Callable[..., Any]] = {}
        self._purpose, self._advice = purpose, advice

    def __call__(self, *ops: str) -> Callable[[Rule], Rule]:
        """A decorator that makes a function the rule for `ops`."""

        def register(rule: Rule) -> Rule:
            self.by_op.update(dict.fromkeys(ops, rule))
            return rule

        return register

    def find(self, node: Node) -> Callable[..., Any]:
        if node.op not in self.by_op:
            raise unsupported(f"{self._purpose} {getattr(node.attributes, 'name', node.op)}", advice=self._advice)
        return self.by_op[node.op]


_NO_DERIVATIVE = "Give it a derivative with thor.custom_vjp, or keep it out with thor.stop_gradient."

#: `rule(node, tangents)` gives the node's tangent from one for each operand. A call's rule gives a list.
forward_rule = Rules("The derivative of", _NO_DERIVATIVE)
#: `rule(node, cotangent, wanted)` gives a `cotangents.Part` for each operand that is `wanted`, and anything for the
#: others. A call's rule takes a dict, from the positions of its results to their cotangents.
reverse_rule = Rules("The derivative of", _NO_DERIVATIVE)
#: `rule(node, operands, size)` gives the node for a batch. An operand that varies over the batch has a new first axis,
#: and so has the result. A call's rule gives a list, in which the results that do not vary may lack that axis.
batch_rule = Rules("vmap of", "Use a Python loop for that part.")

#: These run, in order, before reverse mode.
REWRITES: list[Rewrite] = []
