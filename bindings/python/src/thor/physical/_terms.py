"""The shapeless graph behind expressions."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from thor._limits import MOST_CONDITIONALS
from thor.physical._arguments import each, instance, natural, number, optional, text
from thor.physical._data_types import DataType
from thor.physical._operations.table import OPERATIONS, Operation, Slope

TENSOR, HOST_SCALAR, DEVICE_SCALAR = INPUTS = ("input", "runtime_scalar", "tensor_runtime_scalar")
#: These have several values, which `result` terms read.
CALLS = ("conditional", "gradient")


def _input_name(name: str, value: Any) -> str:
    if not text(name, value) or value.startswith("__arg"):
        raise RuntimeError(
            f"An input's name cannot be empty, and those that start with '__arg' are reserved: {value!r}."
        )
    return str(value)


_NONE, _ONE, _MANY = range(1), range(1, 2), range(3, 2**31)
OPERATIONS.update(
    {kind: Operation(None, _NONE, {"name": _input_name}) for kind in INPUTS},
    constant=Operation(None, _NONE, {"value": number}),
    # The predicate, the outputs if it is true, and as many if it is false.
    conditional=Operation(None, _MANY, slope=Slope.constant, selectors=1, is_staged=True),
    # Outputs, and an upstream gradient for each.
    gradient=Operation(None, range(2, 2**31), {"names": each(_input_name)}, Slope.result),
    result=Operation(None, _ONE, {"position": natural}, Slope.constant),
)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Term:
    op: str
    operands: tuple[Term, ...]
    attributes: Mapping[str, Any]
    output_dtype: DataType | None = None
    compute_dtype: DataType | None = None

    @property
    def operation(self) -> Operation:
        return OPERATIONS[self.op]


def term(kind: str, /, *operands: Term, output_dtype: Any = None, compute_dtype: Any = None, **attributes: Any) -> Term:
    """A term whose attributes have been checked."""
    checked = {name: check(name, attributes[name]) for name, check in OPERATIONS[kind].attributes.items()}
    dtype = optional(instance(DataType))
    return Term(kind, operands, checked, dtype("output_dtype", output_dtype), dtype("compute_dtype", compute_dtype))


def results_of(call: Term, count: int) -> list[Term]:
    return [term("result", call, position=position) for position in range(count)]


def walk(roots: Iterable[Term], operands: Callable[[Term], Sequence[Term]] = lambda t: t.operands) -> Iterator[Term]:
    """Each term once, after its operands, from left to right."""
    seen: set[Term] = set()
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        current, is_ready = pending.pop()
        if is_ready:
            yield current
        elif current not in seen:
            seen.add(current)
            pending += [(current, True), *((operand, False) for operand in reversed(operands(current)))]


def merged(roots: Sequence[Term]) -> list[Term]:
    """The same graph, with one term for all that are equal."""
    unique: dict[Any, Term] = {}
    copies: dict[Term, Term] = {}
    for old in walk(roots):
        operands = tuple(copies[operand] for operand in old.operands)
        key = (old.op, operands, repr(old.attributes), old.output_dtype, old.compute_dtype)  # 0.0 is not -0.0.
        copies[old] = unique.setdefault(key, dataclasses.replace(old, operands=operands))
    return [copies[root] for root in roots]


def unconditional_operands(term: Term) -> Sequence[Term]:
    """Those that are computed whichever branch runs."""
    return term.operands[:1] if term.op == "conditional" else term.operands


def limit_conditionals(roots: Iterable[Term]) -> None:
    """One that both branches of another hold is written out in each, so their number can double at every level."""
    copies: dict[Term, int] = {}
    for conditional in (term for term in walk(roots) if term.op == "conditional"):
        half = len(conditional.operands) // 2
        sides = conditional.operands[1 : 1 + half], conditional.operands[1 + half :]
        inner = (term for side in sides for term in walk(side, unconditional_operands))
        copies[conditional] = sum(1 + copies[term] for term in inner if term in copies)
        if copies[conditional] > MOST_CONDITIONALS:
            raise ValueError(
                f"A conditional holds more than the limit of {MOST_CONDITIONALS} others, counting each as often as a "
                "branch holds it. Choose with where instead."
            )


def inputs_of(roots: Iterable[Term]) -> dict[str, str]:
    """The kind of each input, in the order of first use."""
    kinds: dict[str, str] = {}
    for leaf in walk(roots):
        if leaf.op in INPUTS and kinds.setdefault(leaf.attributes["name"], leaf.op) != leaf.op:
            name = leaf.attributes["name"]
            raise RuntimeError(f"The name {name!r} is used for inputs of two kinds, {kinds[name]} and {leaf.op}.")
    return kinds
