"""A program as lines of Python, and the arrays that it is called with."""

import functools
import re
import warnings
from dataclasses import dataclass

import numpy as np
import scipy.special

from random_programs import stand_ins
from support.data import LAYOUTS, random_values, small_integers, special_values

# What NumPy raises for a program that makes no sense.
REFUSALS = (TypeError, ValueError, IndexError, ArithmeticError, NameError, AttributeError, SyntaxError)
# Ends a statement for which NumPy has another formula than Thor, or none.
APPROXIMATE = "  # approximate"


def sample(shape, dtype, seed, values="whole", layout="row_major"):
    """An argument. Its values are small and "whole", "real" over a few decades, or in part "special"."""
    return LAYOUTS[layout](_values(shape, dtype, seed, values).copy())


@functools.lru_cache(8)  # Each way of running a program gets its own copy.
def _values(shape, dtype, seed, values):
    if dtype.startswith("complex"):
        part = "float32" if dtype == "complex64" else "float64"
        return _values((*shape, 2), part, seed, values).view(dtype).reshape(shape)
    rng = np.random.default_rng(seed)
    array = (random_values if values == "real" else small_integers)(rng, shape, dtype)
    if values == "special" and array.size:
        count = min(array.size // 3 + 1, 24)
        array.flat[rng.integers(array.size, size=count)] = rng.choice(special_values(dtype), count)
    return array


@functools.lru_cache(32)
def _compiled(source, mode):
    return compile(source, "<program>", mode)


def quietly(function, *arguments):
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*arguments)


def numpy_names():
    return {"np": stand_ins.numpy, "thor": stand_ins.thor, "special": scipy.special, "sample": sample}


@dataclass(frozen=True)
class Program:
    lines: list[str]
    outputs: list[str]
    # For each call, the expression that makes each argument. One may be a view of an earlier one.
    calls: list[dict[str, str]]

    def source(self):
        header = f"def program({', '.join(self.calls[0])}):"
        return "\n    ".join([header, *self.lines, f"return [{', '.join(self.outputs)}]"])

    def __str__(self):
        lines = ["@thor.jit", self.source()]
        for call in self.calls:
            lines += [*(f"{name} = {expression}" for name, expression in call.items()), f"program({', '.join(call)})"]
        return "\n".join(lines)

    def mentions(self, pattern):
        return any(re.search(pattern, line) for line in self.lines)

    def function(self, names):
        exec(_compiled(self.source(), "exec"), names)
        return names["program"]

    def arguments(self, call):
        made = {}
        for name, expression in self.calls[call].items():
            made[name] = eval(_compiled(expression, "eval"), {"sample": sample, "np": np}, made)
        return list(made.values())

    def run_in_numpy(self, call):
        """The results, and the arguments as the program leaves them."""
        arguments = self.arguments(call)
        return quietly(self.function(numpy_names()), *arguments), arguments
