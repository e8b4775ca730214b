"""Makes the program that a seed stands for."""

import math
import random
from typing import NamedTuple

from random_programs.draft import EXTENTS, Draft
from random_programs.program import quietly
from random_programs.steps import arithmetic, functions, movement, reductions


class Kind(NamedTuple):
    share: float  # Of all programs, in percent.
    elements: tuple[int, int]  # Of the first argument.
    steps: tuple[int, int]
    favoured: tuple = ()  # Steps whose schedules change at this size. Most programs draw on these alone.


TILED = (movement.transpose, movement.fields, movement.pad, movement.update, movement.scatter, reductions.normalize)
TILED += (reductions.matmul, reductions.contract, reductions.convolve, reductions.attend, reductions.sort)
STREAMED = (movement.gather, reductions.reduce, reductions.reduce, reductions.scan, reductions.scan)

KINDS = {
    "short": Kind(82, (0, 5_000), (1, 3)),
    "medium": Kind(9.4, (0, 10_000), (4, 9)),
    "long": Kind(0.1, (0, 2_000), (30, 90)),  # Reaches the caps on a kernel's size.
    "large": Kind(8, (2**12, 2**18), (1, 3), TILED + STREAMED),  # Reaches tiles, split reductions and threads.
    "huge": Kind(0.5, (2**19, 2**21), (1, 2), STREAMED),  # Reaches streamed columns and split scans.
}

WEIGHTS = {
    arithmetic.unary: 20,
    arithmetic.binary: 24,
    arithmetic.rare_binary: 4,
    arithmetic.bitwise: 5,
    arithmetic.elementary: 8,
    arithmetic.special_function: 2,
    arithmetic.select: 4,
    arithmetic.scale: 3,
    arithmetic.cast: 8,
    arithmetic.bitcast: 2,
    arithmetic.random_bits: 1,
    arithmetic.fourier: 1,
    movement.subscript: 14,
    movement.transpose: 8,
    movement.reshape: 8,
    movement.broadcast: 4,
    movement.rearrange: 6,
    movement.concatenate: 5,
    movement.stack: 3,
    movement.fields: 2,
    movement.pad: 4,
    movement.stencil: 4,
    movement.gather: 5,
    movement.update: 10,
    movement.masked_update: 2,
    movement.scatter: 4,
    movement.overwrite: 5,
    movement.alias: 3,
    reductions.reduce: 20,
    reductions.normalize: 6,
    reductions.norm: 2,
    reductions.pairwise: 2,
    reductions.scan: 5,
    reductions.sort: 3,
    reductions.matmul: 5,
    reductions.contract: 3,
    reductions.convolve: 2,
    reductions.attend: 2,
    functions.branch: 1,
    functions.loop: 2,
    functions.recur: 1,
    functions.vectorize: 2,
    functions.differentiate: 3,
    functions.differentiate_attention: 1,
    functions.differentiate_linear: 3,
}
STEPS = [step for step, weight in WEIGHTS.items() for _ in range(weight)]


def generate(seed, kind=None):
    rng = random.Random(seed)
    (drawn,) = rng.choices(list(KINDS), [kind.share for kind in KINDS.values()])
    _, (least, most), lengths, favoured = KINDS[kind or drawn]
    # For each later call, whether its shapes and strides are new.
    (resizings,) = rng.choices([[], [False], [True], [True, True, False]], [86, 4, 9, 1])
    is_square = rng.random() < 0.15
    shape = _shape(rng, least, most, is_square)
    draft = Draft(rng, max(4 * math.prod(shape), 10_000), is_square, any(resizings))
    draft.argument(shape)
    # A program that draws on only some of the steps combines those more often.
    steps = [arithmetic.binary, *rng.sample(STEPS, rng.choice([6, 20, len(STEPS)]))]
    if favoured and rng.random() < 0.6:
        steps = [arithmetic.binary, *favoured]
    quietly(draft.grow, steps, rng.randint(*lengths))
    if not draft.lines:
        draft.let(f"{draft.pick()} != 1")
    return draft.program(resizings)


def _shape(rng, least, most, is_square):
    while True:
        if least:
            shape = _large_shape(rng, int(2 ** rng.uniform(math.log2(least), math.log2(most))), is_square)
        else:
            extents = rng.choices(EXTENTS, k=1 if is_square else 3)  # Few, so that axes match by chance.
            extents += [0] * (rng.random() < 0.05) + [rng.randint(71, 1100)] * (rng.random() < 0.15)
            shape = tuple(rng.choices(extents, k=rng.choice([0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 4])))
        if least <= math.prod(shape) <= most:
            return shape


def _large_shape(rng, size, is_square):
    if is_square:
        return (math.isqrt(size),) * 2
    shape = []
    for _ in range(rng.choice([0, 1, 1, 1, 1, 2, 2])):
        room = size // math.prod(shape)
        short = [2, 3, 4, 16, rng.randint(5, 140), 64 * rng.randint(1, 5)]
        shape.append(min(rng.choice([*short, math.isqrt(room), int(room ** rng.random())]), room))
    shape.append(size // math.prod(shape))
    rng.shuffle(shape)
    return tuple(shape)
