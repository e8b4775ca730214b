"""Steps that write a nested function, and hand it to a branch, a loop or a transformation."""

import math
import re

import numpy as np

from random_programs.steps import arithmetic, movement, reductions

MOVES = [movement.subscript, movement.transpose, movement.reshape, movement.broadcast, movement.rearrange]
MOVES += [movement.concatenate, movement.pad, movement.stencil, movement.gather, movement.update, movement.scatter]
LINEAR = [*MOVES, reductions.reduce, reductions.scan, reductions.matmul, reductions.contract, reductions.convolve]
BODY = [arithmetic.unary, arithmetic.binary, arithmetic.binary, arithmetic.elementary, reductions.normalize] * 2
BODY += [*LINEAR, movement.update, arithmetic.select, reductions.sort, reductions.norm]


def _body(draft, steps=BODY):
    """Adds a few steps, and gives the last value."""
    draft.grow([*steps, *NESTED] if steps is BODY and draft.depth < 2 else steps, draft.choose(1, 1, 2, 3))
    return draft.visible[-1]


def _carry(draft, x):
    """Adds a few steps, and gives an expression with the shape and dtype of `x`."""
    result = _body(draft)
    if draft.shape(result) != draft.shape(x):
        result = draft.compute(f"{x} + np.max({result})")
    return result if draft.dtype(result) == draft.dtype(x) else f"np.astype({result}, {x}.dtype)"


def branch(draft, x):
    sides = []
    for _ in range(2):
        with draft.function(draft.values[x]) as (name, parameter):
            draft.write(f"return {parameter if draft.chance(0.3) else _carry(draft, parameter)}")
        sides.append(name)
    draft.let(f"thor.cond({draft.partner((), exact=True)} > 0, {', '.join(sides)}, {x})")


def loop(draft, x):
    trips = draft.choose(0, 1, 2, 3, 3) if draft.chance(0.7) else f"{draft.argument((), 'int64')} % 4"
    if draft.depth and isinstance(trips, str):
        raise ValueError("reverse mode needs fixed bounds")
    with draft.function(np.int64(0), draft.values[x]) as (name, trip, carry):
        if draft.chance(0.4):
            draft.do(f"{carry}[{trip} % len({carry})] += 1")
        draft.write(f"return {_carry(draft, carry)}")
    draft.let(f"thor.fori_loop(0, {trips}, {name}, {x})")


def recur(draft, x):
    if not 0 < len(draft.values[x]) < 10:
        raise ValueError("the oracle takes a trip at a time")
    with draft.function(draft.values[x][0], draft.values[x][0]) as (name, carry, row):
        draft.compute(f"{carry} {draft.choose(*'+-')} {row}")
        draft.write(f"return {_carry(draft, carry)}, {draft.pick()}")
    draft.let(f"thor.scan({name}, {x}[0], {x}, reverse={draft.chance(0.3)})[{draft.choose(0, 1)}]")


def vectorize(draft, x):
    axis = draft.axis(x)
    if not 0 < draft.shape(x)[axis] < 20:
        raise ValueError("NumPy takes a member at a time")
    start = len(draft.lines)
    aliases = [y for y in draft.visible if np.may_share_memory(draft.values[x], draft.values[y])]
    with draft.function(np.take(draft.values[x], 0, axis), may_write=not draft.depth) as (name, _):
        draft.write(f"return {_body(draft)}")
    if {x, *aliases} & set(re.findall(r"\w+", "\n".join(draft.lines[start:]))):
        x = f"np.copy({x})"  # Members run in no order, so none may read what another writes.
    draft.let(f"thor.vmap({name}, {axis})({x})")


def differentiate(draft, x, steps=BODY):
    x = arithmetic.as_float(draft, x)
    with draft.function(draft.values[x]) as (name, _):
        result = arithmetic.as_float(draft, _body(draft, steps))
        is_forward = draft.chance(0.25)
        weights = draft.choose(result, draft.partner(draft.shape(result), dtype=draft.dtype(result)))
        draft.write(f"return {result}" if is_forward else f"return np.sum({result} * {weights})")
    if is_forward:
        tangent = draft.partner(draft.shape(x), exact=True, dtype=draft.dtype(x))
        draft.let(f"thor.jvp({name}, ({x},), ({tangent},))[1]", approximate=True)
    else:
        draft.let(f"thor.grad({name})({x})", approximate=True)


def differentiate_attention(draft, x):
    differentiate(draft, x, [reductions.attend])


def differentiate_linear(draft, x):
    """NumPy finds this gradient too, from the function's values at the unit vectors."""
    if math.prod(draft.shape(x)) > 24:
        raise ValueError("too many unit vectors")
    x = draft.let(f"np.zeros({draft.shape(x)})")
    draft.is_linear = True
    with draft.function(draft.values[x]) as (name, _):
        result = _body(draft, LINEAR)
        draft.write(f"return np.sum({result} * {draft.partner(draft.shape(result))})")
    draft.is_linear = False
    draft.let(f"thor.grad({name})({x}) + 0")  # The sum settles the signs of its zeros.


NESTED = [branch, loop, recur, vectorize, differentiate]
