"""Changes to text and to JSON that keep most of the structure, and the test of a refusal's words."""

import copy
import re

INTEGERS = [
    -1,
    0,
    1,
    2,
    3,
    64,
    65,
    255,
    2**31 - 1,
    2**31,
    -(2**31),
    2**32,
    2**62,
    2**63 - 1,
    -(2**63),
    2**64 - 1,
    9**99,
]
TEXTS = ["", " ", "\x1b[2J", "\0", "\ud800", "\N{LATIN SMALL LIGATURE FI}", "__class__", "a'\"\\\n", "{}%s", "x" * 5000]
OTHERS = [None, True, False, 0.5, -0.0, 1e308, float("inf"), float("nan"), [], {}, [[]], [1] * 1000]

#: Python's and the bindings' own words, which tell a user nothing about the input.
_UNCLEAR = re.compile(
    r"(list|tuple) index out of range|values to unpack|incompatible function arguments|maximum recursion|unhashable"
    r"|object (is not|has no)|zip\(\)|_M_range_check|std::|internal error|bug in Thor|\x1b",
    re.IGNORECASE,
)


def require_clear(error):
    if not str(error) or _UNCLEAR.search(str(error)):
        raise AssertionError(f"an unclear refusal: {str(error)[:300]!r}") from error


def places(value):
    """Each container in some JSON, with each of its keys."""
    if isinstance(value, (dict, list)):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def by_member(documents):
    """The values that each member's name has anywhere: in place of another, one often passes the first checks."""
    values = {}
    for holder, key in places(documents):
        if isinstance(key, str):
            values.setdefault(key, []).append(holder[key])
    return values


def mutate_json(rng, document, likely):
    """Makes a few changes in place. `likely` is from `by_member`."""
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        holder, key = rng.choice(list(places(document)))
        value, draw = holder[key], rng.random()
        if draw < 0.45 and key in likely:
            holder[key] = copy.deepcopy(rng.choice(likely[key]))
        elif draw < 0.8:
            holder[key] = _similar(rng, value)
        elif draw < 0.88:
            del holder[key]
        else:
            holder[key] = copy.deepcopy(rng.choice(INTEGERS + TEXTS + OTHERS))


def _similar(rng, value):
    if type(value) is bool:
        return not value
    if type(value) is int:
        return rng.choice([value + 1, value - 1, value + 1, value - 1, -value, 2 * value, rng.choice(INTEGERS)])
    if type(value) is float:
        return rng.choice([0.0, -value, 1e-320, 1e308, 1.0])
    if type(value) is str:
        return rng.choice([rng.choice(TEXTS), mutate_text(rng, value), rng.choice([1, 4, 32])])
    if type(value) is list and value:
        return rng.choice([value[1:], value[::-1], [*value, copy.deepcopy(value[0])], rng.sample(value, len(value))])
    return rng.choice([None, 0, [value], [0]])


def mutate_text(rng, text, alphabet='{}[]",:\\ 0123456789-.eE\0\x1b\xe9'):
    """Takes a `str` or `bytes`. Some pieces are so long that they overflow numbers or stacks."""
    for _ in range(rng.choice([1, 1, 2, 4])):
        start = rng.randint(0, len(text))
        stop = start + rng.choice([0, 0, 1, 1, 2, 16, len(text)])
        piece = rng.choice(alphabet) * rng.choice([0, 1, 1, 1, 1, 1, 2, 3, 6000])
        piece = piece.encode("latin-1") if isinstance(text, bytes) else piece
        source = rng.randint(0, len(text))
        text = text[:start] + (text[source : source + 9] if rng.random() < 0.2 else piece) + text[stop:]
    return text
