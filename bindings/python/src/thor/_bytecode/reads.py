"""What a piece of code may read from outside itself."""

from __future__ import annotations

import bisect
import collections
import dataclasses
import dis
import functools
from collections.abc import Sequence
from types import CodeType
from typing import Any, TypeAlias

from thor._bytecode.instructions import ATTRIBUTE_LOADS, CELL_LOADS, GLOBAL_LOADS, begins_item_update, is_subscript
from thor._thor import Fetch

#: Attributes and constant keys, taken one after another. Anything may be done with the value at the end.
Chain: TypeAlias = tuple[tuple[Fetch, Any], ...]
#: Ends a chain whose value is only stored into.
STORE: Any = (None, None)

_CONSTANT_LOADS = ("LOAD_CONST", "LOAD_SMALL_INT")
_NAMED_STORES = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
#: What may lie between the load and the store of `count = count + step`, and keeps no copy of a value.
_COMPUTING = ("LOAD_", "BINARY_", "INPLACE_", "UNARY_", "CALL", "PRECALL", "PUSH_NULL", "KW_NAMES", "SWAP", "ROT_")
#: These reach attributes whose names need not be in the code.
_REFLECTION = frozenset({"getattr", "hasattr", "vars", "__dict__", "attrgetter", "asdict", "astuple", "replace"})


def _chains() -> Any:
    return dataclasses.field(default_factory=lambda: collections.defaultdict(dict))


@dataclasses.dataclass(eq=False, repr=False)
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


def _scan(instructions: Sequence[dis.Instruction], reads: Reads) -> None:
    tables = {
        **dict.fromkeys(GLOBAL_LOADS, reads.globals),
        **dict.fromkeys(CELL_LOADS, reads.cells),
        **dict.fromkeys(ATTRIBUTE_LOADS, reads.attributes),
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
            reads.loads[argument] += is_subscript(instructions[position + 1])
            reads.stores[argument] += instructions[position + 1].opname == "STORE_SUBSCR"
            if is_subscript(instructions[position + 1]) and not is_for_update(position):
                reads.used.add(argument)


def _updates(instructions: Sequence[dis.Instruction], end: int, name: Any) -> bool:
    """Whether the computation that stops at `end` is stored to `name`, or to an item of it."""
    last = instructions[end]
    if last.opname == "STORE_SUBSCR":
        return any(item.argval == name for item in instructions[end - 2 : end])
    return begins_item_update(last) or (last.opname in _NAMED_STORES and last.argval == name)


def _chain_at(instructions: Sequence[dis.Instruction], position: int) -> Chain:
    steps: list[tuple[Fetch, Any]] = []
    while True:
        instruction = instructions[position]
        is_key = instruction.opname in _CONSTANT_LOADS and isinstance(instruction.argval, (int, str))
        if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            steps.append((Fetch.attribute, instruction.argval))
            position += 1
        elif is_key and is_subscript(instructions[position + 1]):
            steps.append((Fetch.item, instruction.argval))
            position += 2
        elif instruction.opname == "STORE_ATTR" or (is_key and instructions[position + 1].opname == "STORE_SUBSCR"):
            return (*steps, STORE)
        else:
            return tuple(steps)
