"""`thor.cond` and the loops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from thor._array import operands as convert
from thor._array.context import context
from thor._array.tensor import Tensor
from thor._control import values
from thor._control.carry import Carry, unknown_like
from thor._dtypes import INT64
from thor._errors import describe, entry_point, listing
from thor._graph import calls
from thor._graph import node as nodes
from thor._graph.extent import Extent, as_size, maximum
from thor._graph.node import Node
from thor._jit import jit

Function = Callable[..., Any]


@entry_point
def cond(pred: Any, true_fun: Function, false_fun: Function, *operands: Any) -> Any:
    """`true_fun(*operands) if pred else false_fun(*operands)`, for a `pred` that is not known until the function runs.

    Both functions are traced, and must return the same structure, shapes and dtypes. Only one of them runs.
    """
    return _traced("cond", _cond, (true_fun, false_fun), pred, operands)


@entry_point
def while_loop(cond_fun: Function, body_fun: Function, init_val: Any) -> Any:
    """Starts from `init_val`, and replaces the value by `body_fun(value)` for as long as `cond_fun(value)` is true.

    The value may be any nest of arrays, and keeps its structure, shapes and dtypes. `grad` cannot pass through this.
    """
    return _traced("while_loop", _while_loop, (body_fun, cond_fun), init_val)


@entry_point
def fori_loop(lower: Any, upper: Any, body_fun: Function, init_val: Any, *, unroll: int | None = None) -> Any:
    """Starts from `init_val`, and replaces the value by `body_fun(i, value)` for each `i` in `range(lower, upper)`.

    The bounds may be traced, though `grad` then cannot pass through it. `unroll` is JAX's hint, and changes nothing.
    """
    return _traced("fori_loop", _fori_loop, (body_fun,), lower, upper, init_val)


@entry_point
def scan(
    f: Function, init: Any, xs: Any = None, length: int | None = None, reverse: bool = False, unroll: int = 1
) -> tuple[Any, Any]:
    """Runs `carry, y = f(carry, x)` for each `x` along the first axis of `xs`. Gives the last carry and each `y`.

    Args:
        f: Its carry keeps its structure, shapes and dtypes.
        init: The first carry. Like `xs` and `y`, it may be any nest of arrays, or `None`.
        xs: Arrays of one length.
        length: The number of trips, which is needed only if `xs` holds no array.
        reverse: Starts from the end of `xs`. Each `y` still lies where its `x` does.
        unroll: JAX's hint, which changes nothing.
    """
    length = None if length is None else as_size(length)
    return _traced("scan", _scan, (f,), init, xs, length, bool(reverse))  # type: ignore[no-any-return]


def _traced(operation: str, implementation: Function, functions: tuple[Function, ...], *arguments: Any) -> Any:
    """Outside a trace this starts one, so that a body means the same everywhere."""
    for function in functions:
        if not callable(function):
            raise TypeError(f"{operation}: needs a function, not {describe(function)}. Check the arguments' order.")
    if context.trace is not None:
        return implementation(*functions, *arguments)

    def whole(*args: Any) -> Any:
        return implementation(*args)

    whole.__qualname__ = operation
    whole.__module__ = getattr(functions[0], "__module__", __name__)  # Which says whose code the trace follows.
    return jit(whole)(*functions, *arguments)


def _cond(true_fun: Function, false_fun: Function, pred: Any, operands: tuple[Any, ...]) -> Any:
    predicate = values.as_predicate(pred, "cond", "the predicate")
    operands = values.as_operands(operands, "cond")
    nest: Any = None
    models: list[Tensor] = []

    def mismatch(path: str, if_true: str, if_false: str) -> Exception:
        return TypeError(
            f"cond: result{path} is {if_true} if the predicate is true, but {if_false} if it is false. "
            "Make both functions return the same structure, shapes and dtypes."
        )

    def run(function: Function) -> Any:
        with values.in_body():
            return values.as_operands(function(*values.as_operands(operands, "cond")), "cond")

    def sides() -> tuple[list[Node], list[Node]]:
        nonlocal nest
        nest, others = run(true_fun), []
        for leaf, (path, other) in zip(
            values.leaves(nest), values.matched(nest, run(false_fun), mismatch), strict=True
        ):
            dtype = next((x.dtype for x in (leaf, other) if type(x) is Tensor), None)
            dtype = (
                values.as_tensor(other, "cond", values.as_tensor(leaf, "cond").dtype).dtype if dtype is None else dtype
            )
            first, second = (values.as_tensor(x, "cond", dtype) for x in (leaf, other))
            if (first.shape, first.dtype) != (second.shape, second.dtype):
                raise mismatch(path, describe(first), describe(second))
            models.append(first)
            others.append(second)
        return values.to_nodes(models), values.to_nodes(others)

    results = calls.branch(predicate, sides)
    return values.with_leaves(nest, values.from_nodes(models, iter(results)))


def _while_loop(body_fun: Function, cond_fun: Function, init_val: Any) -> Any:
    carry = Carry("while_loop", init_val, body_fun)

    def goes_on(current: list[Node]) -> Node:
        with values.in_body():
            return values.as_predicate(cond_fun(carry.of(current)), "while_loop", "the result of cond_fun")

    def step(trip: Node, current: list[Node], rows: list[Node]) -> list[Node]:
        with values.in_body():
            following = carry.next(body_fun(carry.of(current[1:])))
        return [goes_on(following), *following]

    first = carry.first()
    return carry.of(calls.loop(step, [goes_on(first), *first], None)[1:])


def _fori_loop(body_fun: Function, lower: Any, upper: Any, init_val: Any) -> Any:
    start, stop = _as_bound(lower), _as_bound(upper)
    carry = Carry("fori_loop", init_val, lambda value: body_fun(1, value))

    def step(trip: Node, current: list[Node], rows: list[Node]) -> list[Node]:
        with values.in_body():
            return carry.next(body_fun(convert.result(nodes.elementwise("add", start, trip)), carry.of(current)))

    if all(type(bound) is Extent or not node.varying for bound, node in ((lower, start), (upper, stop))):
        return carry.of(calls.loop(step, carry.first(), maximum(as_size(upper) - as_size(lower), 0)))

    def tested_step(trip: Node, current: list[Node], rows: list[Node]) -> list[Node]:
        following = nodes.elementwise("add", nodes.elementwise("add", start, trip), nodes.constant(1, INT64))
        return [nodes.elementwise("less", following, stop), *step(trip, current[1:], rows)]

    return carry.of(calls.loop(tested_step, [nodes.elementwise("less", start, stop), *carry.first()], None)[1:])


def _as_bound(value: Any) -> Node:
    bound = convert.as_tensor(value, "fori_loop")
    if bound.shape or bound.dtype.kind not in "iu":
        raise TypeError(f"fori_loop: a bound must be one integer, not {describe(value)}.")
    return nodes.cast(bound._read(), INT64)


def _scan(f: Function, init: Any, xs: Any, length: int | None, reverse: bool) -> tuple[Any, Any]:
    xs = values.as_operands(xs, "scan")
    arrays = [values.as_tensor(leaf, "scan") for leaf in values.leaves(xs)]
    trips = _length_of(arrays, length)
    nest: Any = None
    models: list[Tensor] = []

    def run(value: Any, rows: list[Tensor]) -> Any:
        returned = f(value, values.with_leaves(xs, rows))
        if not isinstance(returned, (tuple, list)) or len(returned) != 2:
            raise TypeError(f"scan: f must return a pair (carry, y), not {describe(returned)}. y may be None.")
        return returned

    def step(trip: Node, current: list[Node], rows: list[Node]) -> list[Node]:
        nonlocal nest
        with values.in_body():
            following, y = run(carry.of(current), values.from_nodes(arrays, iter(rows)))
        nest = values.as_operands(y, "scan")
        models.extend(values.as_tensor(leaf, "scan") for leaf in values.leaves(nest))
        return [*carry.next(following), *values.to_nodes(models)]

    carry = Carry("scan", init, lambda value: run(value, [unknown_like(array, 1) for array in arrays])[0])
    results = iter(calls.loop(step, carry.first(), trips, values.to_nodes(arrays), reverse))
    return carry.of(results), values.with_leaves(nest, values.from_nodes(models, results))


def _length_of(arrays: list[Tensor], length: int | None) -> int:
    if any(array.ndim == 0 for array in arrays):
        raise ValueError(f"scan: each array in xs needs a first axis to run along, but they are {listing(arrays)}.")
    lengths = {array.shape[0] for array in arrays} | (set() if length is None else {length})
    if not lengths:
        raise ValueError("scan: xs holds no array, so pass the number of trips as length.")
    if len(lengths) > 1:
        given = "" if length is None else f" and length is {length}"
        raise ValueError(f"scan: needs one length, but xs holds {listing(arrays)}{given}.")
    if min(lengths) < 0:
        raise ValueError(f"scan: length cannot be negative, but it is {length}.")
    return lengths.pop()
