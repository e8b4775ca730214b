"""The table of operations. Expressions, their JSON, stamping and differentiation all read it."""

from __future__ import annotations

import dataclasses
import enum
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from thor._errors import Function
from thor.physical._arguments import Check


class Slope(enum.Enum):
    """What an operation's gradient is computed from, besides the upstream gradient."""

    constant = enum.auto()
    other_operands = enum.auto()
    operands = enum.auto()
    result = enum.auto()
    undefined = enum.auto()


@dataclasses.dataclass(frozen=True)
class Operation:
    #: Takes a `Value` for each operand, and the attributes by keyword. Leaves and calls have none.
    build: Callable[..., Any] | None
    arity: range
    attributes: Mapping[str, Check[Any]] = dataclasses.field(default_factory=dict)
    slope: Slope = Slope.operands
    #: How many of the first operands are conditions or indices, which get no gradient.
    selectors: int = 0
    #: For each element of the result, or a function of the result, the operands and the attributes for the total.
    flops: int | Callable[..., int] = 0
    #: Whether it is more than elementwise, so that an equation must be stamped to run.
    is_staged: bool = False


OPERATIONS: dict[str, Operation] = {}


def operation(
    name: str, attributes: Mapping[str, Check[Any]] | None = None, **traits: Any
) -> Callable[[Function], Function]:
    """Makes a function the meaning of an operation. Its positional parameters are the operands."""

    def register(build: Function) -> Function:
        operands = [p for p in inspect.signature(build).parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD]
        required = sum(p.default is p.empty for p in operands)
        OPERATIONS[name] = Operation(build, range(required, len(operands) + 1), attributes or {}, **traits)
        return build

    return register
