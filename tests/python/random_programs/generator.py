"""Grows a program one statement at a time, running each in NumPy and dropping those that it refuses."""

import math
import random
import re
from typing import NamedTuple

import numpy as np

from random_programs.exact_numpy import exact_numpy
from random_programs.program import REFUSALS, Program, sample

DTYPES = ["float32"] * 8 + ["float64", "int32", "int64"] * 2
DTYPES += ["bool", "int8", "int16", "uint8", "uint16", "uint32", "uint64", "float16"]
LAYOUTS = ["row_major", "after_fence", "before_fence"] * 3
LAYOUTS += ["column_major", "rotated", "reversed", "strided", "padded", "broadcast"]
EXTENTS = [1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 16, 17, 33, 64, 70]
SCALE = 1.5  # A Python float, passed as the argument `k`.

UNARY = ["-{}", "abs({})", "{} + 1", "{} * 2", "3 - {}", "{} / 2", "{} // 3", "{} % 5", "{} > 0", "~{}", "{} ** 2"]
UNARY += ["np.sign({})", "np.floor({})", "np.sqrt(abs({}))", "np.clip({}, 0, 4)", "np.isnan({})", "{} >> 1"]
UNARY += ["np.rint(8 * np.tanh({}))", "np.rint(np.exp({} / 4))", "np.rint(4 * np.sin({}))", "{}.copy()"]
UNARY += ["np.astype(np.astype({}, 'bfloat16'), 'float32')"]
BINARY = ["{} + {}", "{} - {}", "{} * {}"] * 4 + ["{} < {}", "{} == {}", "{} ^ {}", "{} & {}", "{} / (abs({}) + 1.5)"]
BINARY += ["np.maximum({}, {})", "np.minimum({}, {})", "{} % (abs({}) + 1)", "np.where({0} > 1, {0}, {1})"]
COSTLY = ["{0} // 3 * ({0} % 5)", "{0} % 7 // 2 - {0} % 3", "np.rint(3 * np.sin({0}) + 2 * np.tanh({0}))"]
REDUCTIONS = ["sum"] * 5 + ["max", "min"] * 2 + ["mean", "prod", "any", "all", "argmax", "argmin"]


class Kind(NamedTuple):
    elements: tuple[int, int]  # Of the first argument.
    statements: tuple[int, int]
    square: bool = False


KINDS = {
    "small": Kind((0, 20_000), (2, 14)),
    "square": Kind((4, 20_000), (4, 16), square=True),  # Where every axis fits every other, loops are easily confused.
    "long": Kind((0, 2_000), (40, 120)),  # Reaches the caps on a kernel's size.
    "large": Kind((2**14, 2**20), (2, 8)),  # Reaches tiles, split reductions and threads.
    "huge": Kind((2**21, 2**23), (2, 4)),  # Does not fit in the cache.
}


def generate(kind, seed):
    return _Generator(KINDS[kind], random.Random(f"{kind} {seed}")).program()


class _Generator:
    def __init__(self, kind, random):
        self.kind = kind
        self.random = random
        self.inputs = {}
        self.statements = []
        self.values = {}
        self.unread = []

    def program(self):
        steps = [self.unary, self.binary, self.reduce] * 3 + [self.normalize] * 2
        steps += [self.transpose, self.scan, self.pairwise, self.overwrite, self.cast, self.scale]
        steps += [self.matmul, self.contract]
        views = [self.slice, self.update] * 2 + [self.reshape, self.broadcast, self.stencil, self.gather]
        views += [self.concat, self.stack, self.pad]
        steps += self.random.sample(views, 2) if self.kind.square else views
        # A program that draws on only some of the steps combines those more often.
        steps = [self.binary, *self.random.sample(steps, self.random.randint(4, len(steps)))]
        length = self.random.randint(*self.kind.statements)
        self.argument(self.first_shape())
        while len(self.statements) < length:
            try:
                self.random.choice(steps)(self.pick())
            except REFUSALS:
                continue
        computed = [name for name in self.values if name not in self.inputs]
        outputs = [name for name in computed if name in self.unread or self.chance(0.1)]
        return Program(self.inputs, self.statements, outputs)

    # Choices.

    def chance(self, probability):
        return self.random.random() < probability

    def first_shape(self):
        least, most = self.kind.elements
        while True:
            shape = self.large_shape() if least > max(EXTENTS) else self.small_shape()
            if least <= math.prod(shape) <= most:
                return shape

    def small_shape(self):
        extents = self.random.choices(EXTENTS, k=3) + [0] * self.chance(0.1)  # Few, so that axes match by chance.
        rank = self.random.choice([0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4])
        return (extents[0],) * max(rank, 2) if self.kind.square else tuple(self.random.choices(extents, k=rank))

    def large_shape(self):
        size = int(2 ** self.random.uniform(*map(math.log2, self.kind.elements)))
        if self.chance(0.15):
            return (math.isqrt(size),) * 2
        shape = []
        for _ in range(self.random.choice([0, 1, 1, 1, 1, 2, 2])):
            room = size // math.prod(shape)
            short = [2, 3, 4, 16, self.random.randint(5, 140), 64 * self.random.randint(1, 5)]
            extent = self.random.choice([*short, math.isqrt(room), int(room ** self.random.random())])
            shape.append(min(extent, room))
        shape.append(size // math.prod(shape))
        self.random.shuffle(shape)
        return tuple(shape)

    def pick(self):
        """Mostly the newest value, so that programs are deep."""
        names = list(self.values)
        return names[-1] if self.chance(0.6) else self.random.choice(names)

    def shape(self, name):
        return self.values[name].shape

    def axis(self, name):
        return self.random.randrange(len(self.shape(name)))

    def axes(self, name):
        rank = len(self.shape(name))
        return tuple(self.random.sample(range(rank), self.random.randint(1, rank)))

    def partner(self, shape, exact=False):
        """An expression, of an old value if one fits, that has `shape` or else broadcasts to it."""
        fitting = []
        for name, value in self.values.items():
            if value.shape == shape or (not exact and _broadcasts_to(value.shape, shape)):
                fitting += [name, name, f"np.flip({name})"] if value.ndim else [name]
            if value.ndim > 1 and value.shape[::-1] == shape:
                fitting.append(f"{name}.T")
            if not exact and value.ndim and _broadcasts_to((*value.shape, 1), shape):
                fitting.append(f"{name}[..., None]")
            if not exact and value.ndim > 1 and _broadcasts_to((value.shape[0], 1, *value.shape[1:]), shape):
                fitting.append(f"{name}[:, None]")
            if value.ndim > 0 and value.shape != shape and value.size == math.prod(shape):
                fitting.append(f"{name}.reshape({shape})")
        if fitting and self.chance(0.75):
            return self.random.choice(fitting)
        if not exact and self.chance(0.5):
            shape = tuple(1 if self.chance(0.4) else extent for extent in shape[self.random.randint(0, 1) :])
        if self.chance(0.1):
            return f"np.arange({math.prod(shape)}).reshape({shape})"
        return self.argument(shape)

    def index(self, shape):
        """A basic index, as text."""
        parts = []
        for extent in shape:
            low, high = sorted(self.random.randint(0, extent) for _ in range(2))
            step = self.random.choice([2, 3, -1, -2])
            choices = [":", ":", "1:", ":-1", f"{low}:{high + 1}", f"::{step}", f"{low}::{step}", "::-1"]
            parts.append(self.random.choice([*choices, str(low - 1), "None, :"]))
        return ", ".join(parts) or "..."

    def indices(self, shape, extent):
        """An expression for indices, of either sign, into an axis of `extent`."""
        scrambled = f"np.arange({math.prod(shape)}).reshape({shape}) * 7"
        return f"(np.astype({self.partner(shape, exact=True)}, 'int64') + {scrambled}) % {2 * extent} - {extent}"

    # Growth.

    def argument(self, shape):
        self.check_size(shape)
        dtype = self.random.choice(DTYPES)
        options = f", layout={layout!r}" if (layout := self.random.choice(LAYOUTS)) != "row_major" else ""
        if dtype.startswith("float") and self.chance(0.1):
            options += ", special=True"
        name = f"a{len(self.inputs)}"
        self.inputs[name] = f"sample({shape}, {dtype!r}, {self.random.randrange(1000)}{options})"
        self.values = {name: eval(self.inputs[name], {"sample": sample}), **self.values}
        return name

    def check_size(self, shape):
        if math.prod(shape) > 1.2 * self.kind.elements[1] or len(shape) > 5:
            raise ValueError("too large")

    def evaluate(self, text, run=eval):
        with np.errstate(all="ignore"):
            return run(text, {"np": exact_numpy, "k": SCALE, **self.values})

    def record(self, statement):
        self.unread = [name for name in self.unread if name not in re.findall(r"\w+", statement)]
        self.statements.append(statement)

    def let(self, expression):
        value = self.evaluate(expression)
        self.check_size(value.shape)
        name = f"v{len(self.statements)}"
        self.record(f"{name} = {expression}")
        self.values[name] = value
        self.unread.append(name)
        return name

    def assign(self, target, source):
        statement = f"{target} {self.random.choice(['=', '=', '+=', '-=', '*='])} {source}"
        self.evaluate(statement, exec)
        self.record(statement)

    # Steps. Each starts from the value called `x`.

    def unary(self, x):
        self.let(self.random.choice(UNARY).format(x))

    def binary(self, x):
        operands = [x, self.partner(self.shape(x))]
        self.random.shuffle(operands)
        self.let(self.random.choice(BINARY).format(*operands))

    def scale(self, x):
        self.inputs["k"] = str(SCALE)
        self.let(f"{x} * k")

    def cast(self, x):
        self.let(f"np.astype({x}, {self.random.choice(DTYPES)!r})")

    def slice(self, x):
        self.let(f"{x}[{self.index(self.shape(x))}]")

    def transpose(self, x):
        rank = len(self.shape(x))
        self.let(f"np.transpose({x}, {self.random.sample(range(rank), rank)})")

    def reshape(self, x):
        rest, shape = self.values[x].size, []
        for _ in range(self.random.randint(0, 3)):
            divisors = [n for n in (*range(1, 20), *self.shape(x)) if n and rest % n == 0]
            shape.append(self.random.choice(divisors))
            rest //= shape[-1]
        shape.insert(self.random.randint(0, len(shape)), rest)
        self.let(f"{x}.reshape({tuple(shape)})")

    def broadcast(self, x):
        axis = self.random.randint(0, len(self.shape(x)))
        shape = (*self.shape(x)[:axis], self.random.choice(EXTENTS), *self.shape(x)[axis:])
        self.let(f"np.broadcast_to(np.expand_dims({x}, {axis}), {shape})")

    def concat(self, x):
        axis, pieces = self.axis(x), [x]
        for _ in range(self.random.randint(1, 3)):
            shape = list(self.shape(x))
            shape[axis] = self.random.choice([shape[axis], shape[axis], 0, 1, 5])
            pieces.append(self.partner(tuple(shape), exact=True))
        self.random.shuffle(pieces)
        self.let(f"np.concatenate([{', '.join(pieces)}], axis={axis})")

    def stack(self, x):
        pieces = [x] + [self.partner(self.shape(x), exact=True) for _ in range(self.random.randint(1, 2))]
        self.let(f"np.stack([{', '.join(pieces)}], axis={self.random.randint(0, len(self.shape(x)))})")

    def pad(self, x):
        widths = [tuple(self.random.choices([0, 0, 1, 1, 3], k=2)) for _ in self.shape(x)]
        self.let(f"np.pad({x}, {widths}, constant_values={self.random.randint(0, 1)})")

    def stencil(self, x):
        before = ":, " * self.axis(x)
        first, second = self.random.choice([("1:", ":-1"), ("2:", ":-2"), (":-1:2", "1::2"), (":", "::-1")])
        self.let(self.random.choice(BINARY).format(f"{x}[{before}{first}]", f"{x}[{before}{second}]"))

    def gather(self, x):
        axis, shape = self.axis(x), self.shape(x)
        count = self.random.choice([shape[axis], *EXTENTS])
        form = self.random.choice(["take", "along", "pair"])
        if form == "along":
            indices = self.let(self.indices((*shape[:axis], count, *shape[axis + 1 :]), shape[axis]))
            self.let(f"np.take_along_axis({x}, {indices}, axis={axis})")
            return
        self.check_size((*shape[:axis], count, *shape[axis + 1 :]))
        parts = [":"] * len(shape)
        for indexed in {axis, self.axis(x) if form == "pair" else axis}:
            parts[indexed] = self.let(self.indices((count,), shape[indexed]))
        self.let(f"{x}[{', '.join(parts)}]")

    def reduction(self, x, axes, keepdims):
        name = self.random.choice(REDUCTIONS)
        if self.chance(0.4):  # Schedules depend on how much arithmetic there is.
            x = self.let(self.random.choice(COSTLY).format(x))
        axis = axes[0] if len(axes) == 1 else axes
        if name.startswith("arg") and len(axes) > 1:
            axis = None if len(axes) == len(self.shape(x)) else axes[0]
        return self.let(f"np.{name}({x}, axis={axis}{', keepdims=True' * keepdims})")

    def reduce(self, x):
        self.reduction(x, self.axes(x) if self.chance(0.4) else (self.axis(x),), self.chance(0.3))

    def normalize(self, x):
        """Feeds reductions back into their own rows, as softmax does."""
        axes = self.axes(x) if self.chance(0.3) else (self.axis(x),)
        for _ in range(self.random.randint(1, 2)):
            x = self.let(self.random.choice(BINARY).format(x, self.reduction(x, axes, keepdims=True)))

    def pairwise(self, x):
        """Every row against every other: reductions inside reductions."""
        shape = self.shape(x)
        rows = shape[0] if self.kind.square else self.random.choice([shape[0], *EXTENTS])
        self.check_size((rows, *shape))
        other = self.partner((rows, *shape[1:]), exact=True)
        pairs = self.let(self.random.choice(BINARY).format(f"{x}[:, None]", f"{other}[None]"))
        inner = self.reduction(pairs, (-1,), keepdims=True)
        self.reduce(self.let(f"{pairs} * {inner}") if self.chance(0.5) else inner)

    def matmul(self, x):
        *stack, terms = self.shape(x)
        width = self.random.choice([terms if self.kind.square else 1, *EXTENTS])
        self.check_size((*stack, width))
        batch = [extent if self.chance(0.7) else 1 for extent in stack[self.random.randint(0, 2) : -1]]
        self.let(f"np.matmul({x}, {self.partner((*batch, terms, width), exact=True)})")

    def contract(self, x):
        """Each axis is summed, shared with the other operand, or neither."""
        own = "abcde"[: len(self.shape(x))]
        extents = dict(zip(own, self.shape(x), strict=True))
        extents["z"] = self.shape(x)[0] if self.kind.square else self.random.choice(EXTENTS)
        shared = self.random.sample(own, self.random.randint(1, len(own)))
        summed = shared[: self.random.choice([1, 1, 2])]
        other, result = [*shared, "z"], [label for label in extents if label not in summed]
        for labels in (other, result):
            self.random.shuffle(labels)
            self.check_size([extents[label] for label in labels])
        partner = self.partner(tuple(extents[label] for label in other), exact=True)
        self.let(f"np.einsum('{own},{''.join(other)}->{''.join(result)}', {x}, {partner}, order='C')")

    def scan(self, x):
        self.let(f"np.{self.random.choice(['cumsum', 'cumsum', 'cumprod'])}({x}, axis={self.axis(x)})")

    def update(self, x):
        """Writes to a value, an argument or a view of either."""
        if not isinstance(self.values[x], np.ndarray) or self.chance(0.15):
            x = self.let(f"np.zeros({self.shape(x)}, {self.values[x].dtype.name!r})")
        target = f"{x}[{self.index(self.shape(x))}]"
        shape = self.evaluate(target).shape
        shifted = f"{x}[{', '.join(f':{extent}' for extent in shape) or '...'}]"
        source = self.random.choice([self.partner(shape), self.partner(shape), shifted])
        source = self.random.choice([f"np.astype({source}, {x}.dtype)"] * 5 + ["1"])
        self.assign(target, source)
        self.unread.append(x)

    def overwrite(self, x):
        """Writes over a whole argument, which a kernel may do in place."""
        name = self.random.choice([name for name in self.inputs if name in self.values])
        self.assign(f"{name}[...]", f"np.astype({x}, {name}.dtype)")


def _broadcasts_to(shape, target):
    return len(shape) <= len(target) and all(a in (1, b) for a, b in zip(shape[::-1], target[::-1], strict=False))
