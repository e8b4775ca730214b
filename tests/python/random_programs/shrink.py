"""Cuts a failing program down to the few lines that matter."""

import re
from dataclasses import replace

from random_programs.program import REFUSALS, Program


def report(program, find_fault):
    """None if `find_fault(program)` is; otherwise the smallest program found with a fault of that kind, as text."""
    fault = find_fault(program)
    if fault is None:
        return None
    while smaller := _first_failing(_simplifications(program), find_fault, _kind(fault)):
        program, fault = smaller
    return f"{program}\n{fault}"


def _kind(fault):
    return fault.partition(":")[0]


def _first_failing(candidates, find_fault, kind):
    for candidate in candidates:
        try:
            fault = find_fault(candidate)
        except REFUSALS:
            continue
        if fault is not None and _kind(fault) == kind:
            return candidate, fault
    return None


def _simplifications(program):
    statements, outputs = program.statements, program.outputs
    defined = {match[1]: k for k, line in enumerate(statements) if (match := re.match(r"(\w+) = ", line))}

    for name, line in defined.items():  # Stop early.
        if line + 1 < len(statements) or len(outputs) > 1:
            yield replace(program, statements=statements[: line + 1], outputs=[name])
    for name in outputs:
        yield replace(program, outputs=[other for other in outputs if other != name])
    for line in reversed(range(len(statements))):
        yield replace(program, statements=statements[:line] + statements[line + 1 :])
    for name, line in defined.items():  # Pass a value in, and do not compute it.
        (value,), _ = replace(program, statements=statements[: line + 1], outputs=[name]).run_in_numpy()
        inputs = program.inputs | {name: f"sample({value.shape}, {value.dtype.name!r}, {line})"}
        yield Program(inputs, statements[:line] + statements[line + 1 :], outputs)
    for name, expression in program.inputs.items():
        yield replace(program, inputs={other: text for other, text in program.inputs.items() if other != name})
        if (plain := re.sub(r", (layout|special)=[^,)]+", "", expression, count=1)) != expression:
            yield replace(program, inputs=program.inputs | {name: plain})
