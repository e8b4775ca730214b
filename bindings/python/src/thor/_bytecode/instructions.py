"""Kinds of instruction, by their names in every supported version of Python."""

import dis

GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
CELL_LOADS = ("LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")
ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")


def is_subscript(instruction: dis.Instruction) -> bool:
    return instruction.opname == "BINARY_SUBSCR" or (instruction.opname, instruction.argrepr) == ("BINARY_OP", "[]")


def begins_item_update(instruction: dis.Instruction) -> bool:
    """`x[key] += value` duplicates the array and the key, since the store needs them too."""
    return instruction.opname == "DUP_TOP_TWO" or (instruction.opname, instruction.arg) == ("COPY", 2)
