"""Runs a program in NumPy, in the reference interpreter and compiled, and holds all three to the oracle's bounds."""

import functools
import re

import numpy as np
import scipy.special

import thor
from random_programs.oracle.graph import Oracle
from random_programs.program import APPROXIMATE, REFUSALS, quietly
from support.compare import memory_order
from thor._testing import guarded

PLANNED_TARGETS = ["cpu", "sm_120"]
MOST_INTERPRETED = 20_000  # Elements of an argument. The interpreter takes them one at a time.
# NumPy lacks the function, or orders the axes in a way that differs from function to function: they overlap in memory.
NO_NUMPY_LAYOUT = rf"thor\.(?!jit)|{APPROXIMATE}|broadcast|sliding_window_view"


class MismatchError(Exception):
    pass


def function_of(program):
    return program.function({"np": np, "thor": thor, "special": scipy.special})


def find_fault(program, device, tally=None, compiled=None):
    """Says what is wrong, or returns None. With the device "none", kernels are planned but not compiled.

    It raises one of `REFUSALS` if NumPy refuses the first call. `tally` counts the kinds of bound that results had.
    """
    function = function_of(program)
    if device == "guarded":
        compiled = guarded(function)
    compiled = compiled or thor.jit(function, device=None if device == "none" else device)
    for call in range(len(program.calls)):
        try:
            reference = program.run_in_numpy(call)
        except REFUSALS:
            if call == 0:
                raise
            continue  # The program does not fit the new shapes.
        oracle, route = Oracle(function), "interpreted"
        try:
            arguments = program.arguments(call)
            if any(np.size(x) > MOST_INTERPRETED for x in arguments):
                quietly(oracle.trace, *arguments)
            else:
                _compare(program, (quietly(oracle.interpret, *arguments), arguments), reference, oracle.bounds)
            route = "NumPy"
            if not program.mentions(APPROXIMATE):
                _compare(program, reference, reference, oracle.bounds)
            arguments = program.arguments(call)
            if device == "none":
                for route in PLANNED_TARGETS:
                    quietly(functools.partial(compiled.plan, target=route), *arguments)
            else:
                route = "compiled"
                _compare(program, (quietly(compiled, *arguments), arguments), reference, oracle.bounds)
        except Exception as error:
            return f"{type(error).__name__} ({route}): {error}"
        if tally is not None:
            quietly(_count, oracle.bounds[: len(program.outputs)], tally)
    return None


def _count(bounds, tally):
    """Each result counts as one, shared between the kinds of bound that its elements have."""
    for part in (part for parts in bounds for part in parts if part.low.size):
        unknown, wide = (0, 0) if part.is_exact else (float(part.is_unknown().mean()), float(part.is_wide().mean()))
        tally.update({"exact": 1 - wide, "bounded": wide - unknown, "unknown": unknown})


def _compare(program, outcome, reference, bounds):
    names = [*program.outputs, *program.calls[0]]
    values, answers = ([*results, *arguments] for results, arguments in (outcome, reference))
    has_numpys_layout = not re.search(NO_NUMPY_LAYOUT, str(program))
    for name, value, answer, parts in zip(names, values, answers, bounds, strict=True):
        value, answer = np.asarray(value), np.asarray(answer)
        if (value.dtype.newbyteorder("="), value.shape) != (answer.dtype.newbyteorder("="), answer.shape):
            raise MismatchError(f"{name} is {value.dtype}{value.shape}, not {answer.dtype}{answer.shape}")
        if has_numpys_layout and _has_defined_order(answer) and memory_order(value) != memory_order(answer):
            raise MismatchError(f"{name} has strides {value.strides}, not in the order of {answer.strides}")
        for actual, part in zip((value.real, value.imag) if len(parts) == 2 else (value,), parts, strict=True):
            _require_within(name, actual, part)
    if outcome is not reference:
        for name, argument, answer in zip(program.calls[0], outcome[1], reference[1], strict=True):
            if _between_elements(argument, outcome[1]) != _between_elements(answer, reference[1]):
                raise MismatchError(f"the memory between the elements of {name} has changed")


def _require_within(name, actual, bounds):
    if (actual.dtype.newbyteorder("="), actual.shape) != (bounds.dtype, bounds.low.shape):
        raise MismatchError(f"{name} is {actual.dtype}{actual.shape}, not {bounds.dtype}{bounds.low.shape}")
    with np.errstate(all="ignore"):
        wrong = bounds.excludes(actual)
    if wrong.any():
        lines = [f"{name} is wrong in {np.count_nonzero(wrong)} of {actual.size} elements"]
        for place in map(tuple, np.argwhere(wrong)[:3].tolist()):
            low, high = (str(end[place]) for end in bounds)
            lines.append(f"  at {place}: {actual[place]!s}, not {low if low == high else f'in [{low}, {high}]'}")
        raise MismatchError("\n".join(lines))


def _has_defined_order(array):
    """NumPy reuses a large temporary for a result, and with it the temporary's layout."""
    return 0 not in array.strides and array.size < 2**15


def _between_elements(view, arguments):
    """The bytes of the array that `view` is part of, with zeros for the elements of every argument."""
    base = getattr(view, "base", None)
    if not isinstance(base, np.ndarray) or base.nbytes <= view.nbytes or not base.flags.c_contiguous:
        return None
    memory = base.reshape(-1).view(np.uint8).copy()
    for x in arguments:
        if getattr(x, "base", None) is base and x.size:
            np.ndarray(x.shape, x.dtype, memory, x.ctypes.data - base.ctypes.data, x.strides)[...] = 0
        elif x is base:
            return None
    return memory.tobytes()
