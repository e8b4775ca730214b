"""Cuts a failing program down to the few lines that matter."""

import re
import time
from dataclasses import replace

from random_programs.program import REFUSALS

NAME = r"\b[avp]\d+\b"


def shrink(program, fault, find_fault, seconds=60):
    """The smallest program found in that time with a fault of the same kind, and its fault."""
    deadline = time.monotonic() + seconds
    is_shrinking = True
    while is_shrinking:
        is_shrinking = False
        for candidate in _simplifications(program):
            if time.monotonic() > deadline:
                break
            try:
                found = find_fault(candidate)
            except REFUSALS:
                continue
            if found is not None and kind_of(found) == kind_of(fault):
                program, fault, is_shrinking = candidate, found, True
                break
    return program, fault


def kind_of(fault):
    """Enough of the message to tell one fault from another, without the names and sizes that shrinking changes."""
    error, _, message = fault.partition(":")
    return error, re.findall(r"[a-zA-Z]{2,}", message)[:2]


def _simplifications(program):
    for simplify in (
        _fewer_calls,
        _fewer_lines,
        _fewer_arguments,
        _values_passed_in,
        _plainer_arguments,
        _smaller_extents,
    ):
        yield from simplify(program)


def _definitions(program):
    return {match[1]: k for k, line in enumerate(program.lines) if (match := re.match(r"(\w+) = ", line))}


def _fewer_calls(program):
    for call in range(len(program.calls) if len(program.calls) > 1 else 0):
        yield replace(program, calls=program.calls[:call] + program.calls[call + 1 :])


def _fewer_lines(program):
    lines, outputs = program.lines, program.outputs
    for name, line in _definitions(program).items():  # Stop early.
        if line + 1 < len(lines) or len(outputs) > 1:
            yield replace(program, lines=lines[: line + 1], outputs=[name])
    for name in outputs:
        yield replace(program, outputs=[other for other in outputs if other != name])
    for start in reversed(range(len(lines))):
        stop = start + 1
        while stop < len(lines) and _indentation(lines[stop]) > _indentation(lines[start]):
            stop += 1
        rest = lines[:start] + lines[stop:]
        yield replace(program, lines=rest)
        if match := re.match(r" *(\w+) = (.*)", lines[start]):  # Use one of its operands instead.
            for operand in dict.fromkeys(re.findall(NAME, match[2])):
                renamed = [re.sub(rf"\b{match[1]}\b", operand, text) for text in (*rest, *outputs)]
                yield replace(program, lines=renamed[: len(rest)], outputs=renamed[len(rest) :])


def _indentation(line):
    return len(line) - len(line.lstrip())


def _fewer_arguments(program):
    for name in program.calls[0]:
        yield replace(
            program, calls=[{key: text for key, text in call.items() if key != name} for call in program.calls]
        )


def _values_passed_in(program):
    for name, line in _definitions(program).items() if len(program.calls) == 1 else ():
        try:
            (value,), _ = replace(program, lines=program.lines[: line + 1], outputs=[name]).run_in_numpy(0)
            call = program.calls[0] | {name: f"sample({value.shape}, {value.dtype.name!r}, {line})"}
        except REFUSALS:
            continue
        yield replace(program, lines=program.lines[:line] + program.lines[line + 1 :], calls=[call])


def _plainer_arguments(program):
    for number, call in enumerate(program.calls):
        for name, expression in call.items():
            for option in re.findall(r", (?:layout|values)=[^,)]+", expression):
                plainer = call | {name: expression.replace(option, "")}
                yield replace(program, calls=[*program.calls[:number], plainer, *program.calls[number + 1 :]])


def _smaller_extents(program):
    shapes = re.findall(r"sample\(\((.*?)\)", str(program))
    for extent in sorted({int(number) for shape in shapes for number in re.findall(r"\d+", shape)}, reverse=True):
        for smaller in sorted({n for n in (2, extent // 2) if 1 < n < extent}):

            def resized(text, extent=extent, smaller=smaller):
                return re.sub(rf"(?<![\w.]){extent}(?![\w.])", str(smaller), text)

            calls = [{name: resized(text) for name, text in call.items()} for call in program.calls]
            yield replace(program, lines=[*map(resized, program.lines)], calls=calls)
