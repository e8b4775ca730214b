"""What a piece of code may read from outside itself."""

from __future__ import annotations

import bisect
import collections
import dataclasses
import dis
import functools
import itertools
import sys
from collections.abc import Iterable, Sequence
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

from thor._thor import Fetch

#: Attributes and constant keys, taken one after another. Anything may be done with the value at the end.
Chain: TypeAlias = tuple[tuple[Fetch, Any], ...]
#: Ends a chain whose value is only stored into.
STORE: Any = (None, None)

_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_CELL_LOADS = ("LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
_CONSTANT_LOADS = ("LOAD_CONST", "LOAD_SMALL_INT")
_NAMED_STORES = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
#: What may lie between the load and the store of `count = count + step`, and keeps no copy of a value.
_COMPUTING = ("LOAD_", "BINARY_", "INPLACE_", "UNARY_", "CALL", "PRECALL", "PUSH_NULL", "KW_NAMES", "SWAP", "ROT_")
#: These reach attributes whose names need not be in the code.
_REFLECTION = frozenset({"getattr", "hasattr", "vars", "__dict__", "attrgetter", "asdict", "astuple", "replace"})


def _chains() -> Any:
    return dataclasses.field(default_factory=lambda: collections.defaultdict(dict))


@dataclasses.dataclass
class Reads:
    """Each name maps to the chains that start at it, as the keys of a dict, which keeps their order."""

    globals: dict[str, dict[Chain, None]] = _chains()  # noqa: RUF009
    cells: dict[str, dict[Chain, None]] = _chains()  # noqa: RUF009
    #: Of any object at all, since it is not known which object a local variable holds.
    attributes: dict[str, dict[Chain, None]] = _chains()  # noqa: RUF009
    imports: list[str] = dataclasses.field(default_factory=list)
    #: The strings that code which uses reflection may take for names.
    reflected_names: list[str] | None = None
    #: How often each name or constant key is loaded, and stored. `STORE` counts the stores to any key.
    loads: collections.Counter[Any] = dataclasses.field(default_factory=collections.Counter)
    stores: collections.Counter[Any] = dataclasses.field(default_factory=collections.Counter)
    #: The names and constant keys that are loaded other than to update them, or to take one constant key from them.
    used: set[Any] = dataclasses.field(default_factory=set)


@functools.lru_cache(maxsize=1024)
def reads_of(code: CodeType) -> Reads:
    """Includes the lambdas, comprehensions and functions that `code` defines."""
    reads = Reads()
    pending = [code]
    while pending:
        current = pending.pop()
        pending += [constant for constant in current.co_consts if isinstance(constant, CodeType)]
        instructions = [item for item in dis.get_instructions(current) if item.opname != "EXTENDED_ARG"]
        _scan(instructions, reads)
        # A class pattern reads the attributes that it lists, or that the class does.
        if _REFLECTION.intersection(current.co_names) or any(item.opname == "MATCH_CLASS" for item in instructions):
            strings = [constant for constant in current.co_consts if isinstance(constant, str)]
            reads.reflected_names = [*(reads.reflected_names or ()), *filter(str.isidentifier, strings)]
    return reads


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
        if instruction.opname in _ATTRIBUTE_LOADS:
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
        if _is_subscript(read) and _begins_item_update(earlier):
            offsets.update(range(read.offset, following.offset))
    return frozenset(offsets)


def _begins_item_update(instruction: dis.Instruction) -> bool:
    """`x[key] += value` duplicates the array and the key, since the store needs them too."""
    return instruction.opname == "DUP_TOP_TWO" or (instruction.opname, instruction.arg) == ("COPY", 2)


def _ends_two_arguments(instructions: Sequence[dis.Instruction], position: int) -> bool:
    """Whether only other names, and a tuple of them, come between this load and a call with two arguments."""
    skipped = (*_GLOBAL_LOADS, *_CELL_LOADS, "LOAD_ATTR", "BUILD_TUPLE", "PRECALL")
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
    return has_null and following.opname not in _ATTRIBUTE_LOADS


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


def _scan(instructions: Sequence[dis.Instruction], reads: Reads) -> None:
    tables = {
        **dict.fromkeys(_GLOBAL_LOADS, reads.globals),
        **dict.fromkeys(_CELL_LOADS, reads.cells),
        **dict.fromkeys(_ATTRIBUTE_LOADS, reads.attributes),
    }
    ends = [position for position, item in enumerate(instructions) if not item.opname.startswith(_COMPUTING)]

    def is_for_update(position: int) -> bool:
        return _updates(instructions, ends[bisect.bisect(ends, position)], instructions[position].argval)

    for position, instruction in enumerate(instructions):
        name, argument = instruction.opname, instruction.argval
        if name in tables:
            chain = _chain_at(instructions, position + 1)
            tables[name][argument][chain] = None
            reads.loads[argument] += 1
            if not (chain and chain[0][0] is Fetch.item) and not is_for_update(position):
                reads.used.add(argument)
        elif name in _NAMED_STORES:
            reads.stores[argument] += 1
        elif name == "IMPORT_NAME":
            reads.imports.append(argument)
        elif name == "STORE_SUBSCR":
            reads.stores[STORE] += 1
        elif name in _CONSTANT_LOADS and isinstance(argument, (int, str)):
            reads.loads[argument] += _is_subscript(instructions[position + 1])
            reads.stores[argument] += instructions[position + 1].opname == "STORE_SUBSCR"
            if _is_subscript(instructions[position + 1]) and not is_for_update(position):
                reads.used.add(argument)


def _updates(instructions: Sequence[dis.Instruction], end: int, name: Any) -> bool:
    """Whether the computation that stops at `end` is stored to `name`, or to an item of it."""
    last = instructions[end]
    if last.opname == "STORE_SUBSCR":
        return any(item.argval == name for item in instructions[end - 2 : end])
    return _begins_item_update(last) or (last.opname in _NAMED_STORES and last.argval == name)


def _is_subscript(instruction: dis.Instruction) -> bool:
    return instruction.opname == "BINARY_SUBSCR" or (instruction.opname, instruction.argrepr) == ("BINARY_OP", "[]")


def _chain_at(instructions: Sequence[dis.Instruction], position: int) -> Chain:
    steps: list[tuple[Fetch, Any]] = []
    while True:
        instruction = instructions[position]
        is_key = instruction.opname in _CONSTANT_LOADS and isinstance(instruction.argval, (int, str))
        if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            steps.append((Fetch.attribute, instruction.argval))
            position += 1
        elif is_key and _is_subscript(instructions[position + 1]):
            steps.append((Fetch.item, instruction.argval))
            position += 2
        elif instruction.opname == "STORE_ATTR" or (is_key and instructions[position + 1].opname == "STORE_SUBSCR"):
            return (*steps, STORE)
        else:
            return tuple(steps)
