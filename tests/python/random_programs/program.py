"""A program as lines of Python, and the check of it."""

from dataclasses import dataclass

import numpy as np

from random_programs.exact_numpy import InexactError, exact_numpy
from support.compare import assert_same, memory_order
from support.data import LAYOUTS, small_integers

# What NumPy raises for a program that makes no sense.
REFUSALS = (InexactError, TypeError, ValueError, IndexError, OverflowError, NameError)


def sample(shape, dtype, seed, layout="row_major", special=False):
    """An argument: small whole numbers, with a few NaNs and infinities if `special`."""
    rng = np.random.default_rng(seed)
    values = small_integers(rng, shape, dtype)
    if special and values.size:
        values.flat[rng.integers(values.size, size=3)] = [np.nan, np.inf, -np.inf]
    return LAYOUTS[layout](values)


@dataclass(frozen=True)
class Program:
    inputs: dict[str, str]  # The expression that makes each argument.
    statements: list[str]
    outputs: list[str]

    def source(self):
        lines = [f"def program({', '.join(self.inputs)}):", *self.statements, f"return [{', '.join(self.outputs)}]"]
        return "\n    ".join(lines)

    def __str__(self):
        arguments = [f"{name} = {expression}" for name, expression in self.inputs.items()]
        return "\n".join([self.source(), *arguments])

    def function(self, numpy=np):
        names = {"np": numpy}
        exec(self.source(), names)
        return names["program"]

    def arguments(self):
        return [eval(expression, {"sample": sample}) for expression in self.inputs.values()]

    def run_in_numpy(self):
        """The results, and the arguments as the program leaves them."""
        arguments = self.arguments()
        with np.errstate(all="ignore"):
            return self.function(exact_numpy)(*arguments), arguments


def find_fault(program, wrap):
    """Says how `wrap(function)` differs from NumPy, or returns None. Raises one of `REFUSALS` if NumPy does."""
    expected, expected_arguments = program.run_in_numpy()
    arguments = program.arguments()
    try:
        results = wrap(program.function())(*arguments)
        for name, result, answer in zip(program.outputs, results, expected, strict=True):
            assert_same(result, answer, signed_zeros=False, label=name)
            if _has_defined_order(answer) and memory_order(result) != memory_order(answer):
                return f"LayoutError: {name} has strides {result.strides}, not in the order of {answer.strides}"
        for name, argument, answer in zip(program.inputs, arguments, expected_arguments, strict=True):
            assert_same(_memory(argument), _memory(answer), signed_zeros=False, label=f"the memory of {name}")
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def _has_defined_order(array):
    """NumPy reuses a large temporary for a result, and with it the temporary's layout."""
    return 0 not in array.strides and array.size < 2**15


def _memory(argument):
    """The whole array that a view is part of, to catch a write between its elements."""
    base = getattr(argument, "base", None)
    return base if isinstance(base, np.ndarray) and base.dtype == argument.dtype else argument
