"""A program being written. Each statement is run in NumPy as it is added, and dropped if NumPy refuses it."""

import contextlib
import itertools
import math
import re
from typing import NamedTuple

import numpy as np

from random_programs.program import APPROXIMATE, REFUSALS, Program, numpy_names

FLOATS = ["float32"] * 6 + ["float64"] * 2 + ["float16", "bfloat16"]
DTYPES = FLOATS * 3 + ["int32", "int64"] * 3 + ["complex64", "complex128"]
DTYPES += ["bool", "int8", "int16", "uint8", "uint16", "uint32", "uint64"]
LAYOUTS = ["row_major"] * 14 + ["after_fence", "before_fence", "before_fence"]
LAYOUTS += ["column_major", "rotated", "reversed", "strided", "padded", "broadcast"] * 2 + ["misaligned"]
EXTENTS = [1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 16, 17, 33, 64, 70]


class Sample(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    seed: int
    values: str
    layout: str

    def __str__(self):
        options = f", values={self.values!r}" * (self.values != "whole")
        options += f", layout={self.layout!r}" * (self.layout != "row_major")
        return f"sample({self.shape}, {self.dtype!r}, {self.seed}{options})"


class Draft:
    def __init__(self, random, most_elements, is_square, is_resizable):
        self.random = random
        self.most_elements = most_elements
        self.is_square = is_square  # Where every axis fits every other, loops are easily confused.
        self.is_resizable = is_resizable  # Whether the text reads its extents from the arguments.
        self.is_linear = False  # Whether the steps must keep to constants for their other operands.
        self.flavour = random.choice(["whole"] * 3 + ["real", "special", "special"])
        self.usual_dtype = random.choice(DTYPES)
        self.inputs = {}
        self.lines = []
        self.values = numpy_names()
        self.visible = []  # The names that the present scope can read, the newest last.
        self.unread = []
        self.depth = 0  # Of nested functions, which may write only to new arrays and to `writable`.
        self.writable = []
        self._numbers = itertools.count()

    def program(self, resizings):
        outputs = [name for name in self.visible if name in self.unread or self.chance(0.08)]
        calls = [self.inputs, *(self._varied(resizes) for resizes in resizings)]
        return Program(self.lines, outputs, [{name: str(made) for name, made in call.items()} for call in calls])

    def _varied(self, resizes):
        """The arguments of a later call: new values and, if it `resizes`, new shapes or strides."""
        samples = {name: x for name, x in self.inputs.items() if isinstance(x, Sample)}
        extents = {n: n for x in samples.values() for n in x.shape}
        if resizes and self.chance(0.8):
            extents = {n: n if n < 2 else max(1, n + self.random.choice([-1, 0, 1, 3, n // 2])) for n in extents}
        call = dict(self.inputs)
        for name, x in samples.items():
            layout = self.random.choice(LAYOUTS) if resizes and self.chance(0.3) else x.layout
            call[name] = x._replace(shape=tuple(map(extents.get, x.shape)), seed=x.seed + 1, layout=layout)
        return call

    # Choices.

    def chance(self, probability):
        return self.random.random() < probability

    def choose(self, *options):
        return self.random.choice(options)

    def extent(self, *likely):
        return self.random.choice(likely if likely and (self.is_square or self.chance(0.3)) else EXTENTS)

    def pick(self):
        """Mostly the newest value, so that programs are deep."""
        return self.visible[-1] if self.chance(0.65) else self.random.choice(self.visible)

    def shape(self, name):
        return self.values[name].shape

    def dtype(self, name):
        return self.values[name].dtype.name

    def axis(self, name):
        return self.random.randrange(len(self.shape(name)))

    def axes(self, name):
        rank = len(self.shape(name))
        return tuple(self.random.sample(range(rank), self.random.randint(1, rank)))

    def text(self, size):
        """An extent or a shape, as text."""
        if isinstance(size, tuple):
            return f"({', '.join(map(self.text, size))}{',' * (len(size) == 1)})"
        for name, x in self.inputs.items() if self.is_resizable and size > 1 else ():
            if isinstance(x, Sample) and size in x.shape:
                return f"{name}.shape[{x.shape.index(size)}]"
        return str(size)

    def counting(self, shape):
        self.check_size(shape)
        return f"np.arange({' * '.join(map(self.text, shape)) or 1}).reshape({self.text(shape)})"

    def partner(self, shape, exact=False, dtype=None):
        """An expression, of an old value if one fits, that has `shape` or else broadcasts to it."""
        if self.is_linear or self.chance(0.05):
            constant = f"({self.counting(shape)} % {self.choose(3, 5, 7)} - 1)"
            return f"np.astype({constant}, {dtype!r})" if dtype else constant
        fitting = [text for name in self.visible for text in self._fitting(name, shape, exact, dtype)]
        if fitting and self.chance(0.6):
            return self.random.choice(fitting)
        if not exact and self.chance(0.4):
            shape = tuple(1 if self.chance(0.4) else extent for extent in shape[self.random.randint(0, 1) :])
        return self.argument(shape, dtype)

    def _fitting(self, name, shape, exact, dtype):
        value = self.values[name]
        if dtype and value.dtype != dtype:
            return
        if value.shape == shape or (not exact and _broadcasts_to(value.shape, shape)):
            yield from [name, name, f"np.flip({name})"] if value.ndim else [name]
        if value.ndim > 1 and value.shape[::-1] == shape:
            yield f"{name}.T"
        if not exact and value.ndim and _broadcasts_to((*value.shape, 1), shape):
            yield f"{name}[..., None]"
        if not exact and value.ndim > 1 and _broadcasts_to((value.shape[0], 1, *value.shape[1:]), shape):
            yield f"{name}[:, None]"
        if value.ndim > 0 and value.shape != shape and value.size == math.prod(shape):
            yield f"{name}.reshape({self.text(shape)})"

    def index(self, shape):
        """A basic index, as text."""
        parts = []
        for extent in shape:
            low, high = sorted(self.random.randint(0, extent) for _ in range(2))
            step = self.choose(2, 3, -1, -2)
            slices = [":", ":", "1:", ":-1", f"{low}:{high + 1}", f"::{step}", f"{low}::{step}", "::-1"]
            parts.append(self.choose(*slices, str(low - 1), "None, :"))
        return ", ".join(parts) or "..."

    def indices(self, shape, extent):
        """The name of indices, of either sign, into an axis of `extent`."""
        scrambled = f"{self.counting(shape)} * 7"
        if not self.is_linear and self.chance(0.7):
            scrambled += f" + {self.partner(shape, exact=True, dtype=self.choose('int64', 'int32', 'uint8'))}"
        name = self.let(f"({scrambled}) % (2 * {self.text(extent)}) - {self.text(extent)}")
        self.visible.remove(name)
        return name

    # Growth.

    def check_size(self, shape):
        if math.prod(shape) > self.most_elements or len(shape) > 5:
            raise ValueError("too large")

    def name(self, prefix="v"):
        return f"{prefix}{next(self._numbers)}"

    def argument(self, shape, dtype=None):
        self.check_size(shape)
        dtype = dtype or (self.usual_dtype if self.chance(0.7) else self.random.choice(DTYPES))
        values = self.flavour if self.chance(0.7) else "whole"
        return self.receive(Sample(shape, dtype, self.random.randrange(1000), values, self.random.choice(LAYOUTS)))

    def receive(self, made):
        """A new parameter, for which callers pass `made`."""
        name = self.name("a")
        self.values[name] = self.evaluate(str(made))
        self.inputs[name] = made
        if isinstance(self.values[name], np.ndarray):
            self.visible.insert(0, name)
        return name

    def evaluate(self, expression):
        return eval(expression, self.values)

    def write(self, line):
        read = re.findall(r"\w+", line)
        self.unread = [name for name in self.unread if name not in read]
        self.lines.append("    " * self.depth + line)

    def do(self, statement, approximate=False):
        exec(statement, self.values)
        self.write(statement + APPROXIMATE * approximate)

    def let(self, expression, approximate=False):
        value = self.evaluate(expression)
        self.check_size(value.shape)
        name = self.name()
        self.write(f"{name} = {expression}{APPROXIMATE * approximate}")
        self.unread.append(name)
        return self.bind(name, value)

    def bind(self, name, value):
        self.values[name] = value
        self.visible.append(name)
        return name

    def has_complex(self, expression):
        return any(np.iscomplexobj(self.values.get(name)) for name in re.findall(r"\b[avp]\d+", expression))

    def compute(self, expression, approximate=False):
        """`let`, for arithmetic. NumPy rounds that of complex numbers in ways of its own."""
        return self.let(expression, approximate or self.has_complex(expression))

    def attempt(self, step):
        """Takes a step from some value, or leaves no trace of it."""
        before = dict(self.inputs), self.lines[:], self.visible[:], self.unread[:], self.depth, self.is_linear
        try:
            step(self, self.pick())
        except REFUSALS:
            self.inputs, self.lines, self.visible, self.unread, self.depth, self.is_linear = before
            return False
        return True

    def grow(self, steps, count):
        for _ in range(10 * count):
            count -= self.attempt(self.random.choice(steps))
            if count == 0:
                return

    @contextlib.contextmanager
    def function(self, *examples, may_write=True):
        """Yields the names of a nested function and of its parameters, which hold `examples` while it is written."""
        start, visible, unread = len(self.lines), self.visible[:], self.unread
        name, parameters = self.name("f"), [self.name("p") for _ in examples]
        self.write(f"def {name}({', '.join(parameters)}):")
        if self.is_linear:
            self.visible = []
        for parameter, example in zip(parameters, examples, strict=True):
            self.bind(parameter, np.array(example, order="C"))
        self.depth += 1
        self.writable = parameters * may_write
        yield name, *parameters
        self.depth -= 1
        self.writable = []
        self.visible = [x for x in self.visible if x in self.inputs and x not in visible] + visible
        self.unread = [x for x in self.unread if x in unread]
        exec("\n".join(line[4 * self.depth :] for line in self.lines[start:]), self.values)


def _broadcasts_to(shape, target):
    return len(shape) <= len(target) and all(a in (1, b) for a, b in zip(shape[::-1], target[::-1], strict=False))
