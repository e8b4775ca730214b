"""From terms and the values of their inputs to the graph's nodes."""

from __future__ import annotations

import collections
import math
from collections.abc import Mapping, Sequence
from typing import Any

from thor._array.tensor import Tensor
from thor._dtypes import FLOAT32
from thor._graph import calls
from thor._graph import node as nodes
from thor._graph.node import Node, Shape
from thor._transforms import engine
from thor.physical._data_types import FLOATS, DataType
from thor.physical._operations.values import Value, converted, loaded
from thor.physical._terms import INPUTS, Term, unconditional_operands, walk


def differ_by_unit_axes(a: Sequence[int], b: Sequence[int]) -> bool:
    return [size for size in a if size != 1] == [size for size in b if size != 1]


class Builder:
    def __init__(self, inputs: Mapping[str, Value]) -> None:
        self._inputs = inputs
        self._built: collections.ChainMap[Term, Any] = collections.ChainMap()
        #: Of each operation that has any.
        self.flops: list[int] = []

    def build(self, roots: Sequence[Term]) -> list[Value]:
        for term in walk(roots, self._needed_first):
            if term in self._built:
                continue
            try:
                value = self._compute(term, [self._built[operand] for operand in self._needed_first(term)])
                self._built[term] = value if term.output_dtype is None else converted(value, term.output_dtype)
            except RecursionError:
                raise RuntimeError("conditional: they are nested too deeply. Choose with where instead.") from None
            except (RuntimeError, ValueError, TypeError, IndexError, ArithmeticError) as error:
                raise RuntimeError(f"{term.op}: {str(error).removeprefix(f'{term.op}: ')}") from None
        return [self._built[root] for root in roots]

    def _needed_first(self, term: Term) -> Sequence[Term]:
        """A branch's terms are built inside it, so that they run only if it does."""
        return () if term in self._built else unconditional_operands(term)

    def _compute(self, term: Term, operands: list[Any]) -> Any:
        operation = term.operation
        if operation.build is not None:
            result = operation.build(*operands, **term.attributes)
            count = operation.flops
            total = count(result, *operands, **term.attributes) if callable(count) else count * math.prod(result.shape)
            self.flops += [total] * (total > 0)
            return result
        if term.op in INPUTS:
            return self._inputs[term.attributes["name"]]
        if term.op == "constant":
            return loaded(nodes.constant(term.attributes["value"], FLOAT32, (1,)), DataType.fp32, is_weak=True)
        if term.op == "conditional":
            return self._conditional(operands[0], term.operands[1:])
        if term.op == "gradient":
            return self._gradient(operands, term.attributes["names"])
        return operands[0][term.attributes["position"]]

    def _conditional(self, predicate: Value, outputs: Sequence[Term]) -> list[Value]:
        if predicate.dtype is not DataType.bool or math.prod(predicate.shape) != 1:
            raise RuntimeError(f"the predicate must be a single bool element, not {predicate}.")
        sides: list[list[Value]] = []

        def side(terms: Sequence[Term]) -> list[Node]:
            self._built = self._built.new_child()
            sides.append(self.build(terms))
            self._built = self._built.parents
            first, last = (", ".join(map(str, values)) for values in (sides[0], sides[-1]))
            if first != last:
                raise RuntimeError(f"the branches must agree in dtypes and dimensions, but give {first} and {last}.")
            return [value.node for value in sides[-1]]

        half = len(outputs) // 2
        results = calls.branch(nodes.reshape(predicate.node, ()), lambda: (side(outputs[:half]), side(outputs[half:])))
        return [Value(Tensor(node), model.dtype) for node, model in zip(results, sides[0], strict=True)]

    def _gradient(self, operands: list[Value], names: Sequence[str]) -> list[Value]:
        half = len(operands) // 2
        outputs, variables = operands[:half], [self._inputs[name] for name in names]
        seeds = [_seed(upstream, output.shape) for output, upstream in zip(outputs, operands[half:], strict=True)]
        gradients = engine.reverse([x.node for x in outputs], seeds, [x.node for x in variables])
        return [x.holding(node or nodes.constant_like(0, x.node)) for x, node in zip(variables, gradients, strict=True)]


def _seed(upstream: Value, shape: Shape) -> Node:
    if upstream.is_weak:
        return nodes.broadcast(upstream.node, shape)
    if upstream.dtype not in FLOATS or not differ_by_unit_axes(upstream.shape, shape):
        raise RuntimeError(
            f"the upstream gradient must be floats with its output's dimensions, {list(shape)}, not {upstream}."
        )
    return nodes.reshape(upstream.node, shape)
