"""What a running frame is about to do with the attribute or item that it is loading."""

from __future__ import annotations

import dis
import functools
import itertools
import sys
from collections.abc import Iterable, Sequence
from types import CodeType
from typing import NamedTuple

from thor._bytecode.instructions import ATTRIBUTE_LOADS, CELL_LOADS, GLOBAL_LOADS, begins_item_update, is_subscript


class Load(NamedTuple):
    name: str
    is_called: bool  #: Whether the attribute is loaded only to be called. If that is unclear, it is not.
    is_class_info: bool  #: Whether it is, or is in, the second argument of `isinstance`.
    following: str | None  #: The attribute that is at once loaded from it, if any.


@functools.lru_cache(maxsize=1024)
def attribute_loads(code: CodeType) -> dict[int, Load]:
    """The attribute that a frame of `code` is loading, for each `f_lasti` at which it is loading one."""
    everything = list(dis.get_instructions(code))
    ends = {instruction.offset: following.offset for instruction, following in itertools.pairwise(everything)}
    instructions = [instruction for instruction in everything if instruction.opname != "EXTENDED_ARG"]
    loads: dict[int, Load] = {}
    for position, instruction in enumerate(instructions):
        if instruction.opname in ATTRIBUTE_LOADS:
            offsets = range(ends[instructions[position - 1].offset], ends[instruction.offset])
            is_class_info = "isinstance" in code.co_names and _ends_two_arguments(instructions, position)
            after = instructions[position + 1]
            following = after.argval if after.opname in ("LOAD_ATTR", "LOAD_METHOD") else None
            load = Load(instruction.argval, _is_called(instructions, position), is_class_info, following)
            loads.update(dict.fromkeys(offsets, load))
    return loads


@functools.lru_cache(maxsize=1024)
def augmented_subscripts(code: CodeType) -> frozenset[int]:
    """Each `f_lasti` at which a frame of `code` is reading the `x[key]` of `x[key] += value`, or the like."""
    instructions = list(dis.get_instructions(code))
    offsets: set[int] = set()
    for earlier, read, following in zip(instructions, instructions[1:], instructions[2:], strict=False):
        if is_subscript(read) and begins_item_update(earlier):
            offsets.update(range(read.offset, following.offset))
    return frozenset(offsets)


def _ends_two_arguments(instructions: Sequence[dis.Instruction], position: int) -> bool:
    """Whether only other names, and a tuple of them, come between this load and a call with two arguments."""
    skipped = (*GLOBAL_LOADS, *CELL_LOADS, "LOAD_ATTR", "BUILD_TUPLE", "PRECALL")
    call = next(item for item in itertools.islice(instructions, position, None) if item.opname not in skipped)
    return call.opname in ("CALL", "CALL_FUNCTION") and call.arg == 2


def _is_called(instructions: Sequence[dis.Instruction], position: int) -> bool:
    """A callee has a null beside it on the stack: below it until Python 3.12, and above it since."""
    earlier, holder, load, following = (instructions[position + step] for step in (-2, -1, 0, 1))
    if load.opname == "LOAD_METHOD" or "NULL" in load.argrepr:
        return True
    if sys.version_info < (3, 11):
        return _meets_its_call(itertools.islice(instructions, position + 1, None))
    if sys.version_info >= (3, 13):
        return following.opname == "PUSH_NULL"
    has_null = holder.argrepr.startswith("NULL + ") or earlier.opname == "PUSH_NULL"
    return has_null and following.opname not in ATTRIBUTE_LOADS


def _meets_its_call(following: Iterable[dis.Instruction]) -> bool:
    """Python 3.10 does not mark a callee that has keywords, so this follows the stack until the value leaves it."""
    above, resumes_at = 0, 0
    for instruction in following:
        if instruction.offset < resumes_at:
            continue
        effect = dis.stack_effect(instruction.opcode, instruction.arg, jump=False)
        if instruction.opname.startswith("CALL_FUNCTION") and above + effect == 0:
            return True
        is_test = "JUMP_IF" in instruction.opname  # Of a choice between arguments, which has yet to leave one.
        above += effect
        if above < (0 if is_test else 1) or instruction.opname in ("JUMP_ABSOLUTE", "RETURN_VALUE"):
            return False
        if instruction.opname == "JUMP_FORWARD":
            resumes_at = instruction.argval
    return False
