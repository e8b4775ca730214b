"""Finds what makes a function retrace again and again."""

from __future__ import annotations

import collections
import contextlib
import weakref
from collections.abc import Hashable, Iterator
from types import MethodType
from typing import Any, NamedTuple

from thor._inspect.arguments import captured_parts, has_shape, parts_of
from thor._inspect.words import printable
from thor._tracing.argument import Argument
from thor._tracing.reach import is_atom
from thor._tracing.recording import Call, Recording

#: As many as a function keeps. By then, whatever has changed most often is named.
_MOST_TRACES = 512


class _Cause(NamedTuple):
    patience: int  #: How many values it may take while it is watched.
    complaint: str


_SHAPE = _Cause(28, "keeps changing its shape, strides or dtype. Pad it to a few sizes.")
_LENGTH = _Cause(28, "keeps changing its length or keys. Stack its items into one array.")
_INTEGER = _Cause(12, "is a Python int, and each new value is a new trace. Unless it sets a shape, pass an np.int64.")
_READ = _Cause(
    12,
    "is a float whose value Python reads (in `if`, `int()` or `math`), so each new value is a new trace. "
    "Use np.where and NumPy's functions on it.",
)
_STATIC = _Cause(12, "is in static_argnames, so each new value is a new trace. Take it out.")
_VALUE = _Cause(12, "is static, so each new value is a new trace. Pass what varies as arrays or floats.")
_OBJECT = _Cause(12, "is a new object each time. Make it once, or pass its arrays in a tuple or a dict.")
_CAPTURED = _Cause(12, "keeps changing. Pass it as an argument: an array, a float or an np.int64.")
_REBOUND = _Cause(12, "is a new object each time. Make it once, and update its arrays in place.")


class _Feature(NamedTuple):
    """Something that a trace depends on."""

    subject: str
    cause: _Cause
    #: A change at a lower rank explains those above: a size beside its array, or the attributes of another `self`.
    rank: int


class Watch:
    """It keeps only hashes and weak references, so it keeps no argument alive."""

    def __init__(self) -> None:
        self._traces = 0
        self._signatures: set[int] = set()
        self._seen: dict[_Feature, set[int]] = collections.defaultdict(set)
        self._blame: collections.Counter[_Feature] = collections.Counter()
        self._objects: dict[int, weakref.ref[Any]] = {}

    def diagnose(self, call: Call, recording: Recording) -> str | None:
        """Takes note of one more trace. Gives the cause and its fix, once there is one."""
        self._traces += 1
        states: dict[_Feature, int] = {}
        for feature, state in self._features(call, recording):  # Captured values may share a name.
            states[feature] = hash((states.get(feature), state))
        signatures = [hash(tuple(item for item in states.items() if item[0].rank <= rank)) for rank in range(3)]
        rank = next((rank for rank, signature in enumerate(signatures) if signature not in self._signatures), None)
        culprits = [x for x, state in states.items() if x.rank == rank and state not in self._seen[x]]
        self._signatures.update(signatures)
        for feature, state in states.items():
            self._seen[feature].add(state)
        self._blame.update(culprits if self._traces > 1 else states.keys())

        guilty = list(filter(self._is_guilty, culprits))
        if not guilty and self._traces >= _MOST_TRACES:
            guilty = [feature for feature, count in self._blame.most_common(1) if count > 1]
        return f"{printable(guilty[0].subject)} {guilty[0].cause.complaint}" if guilty else None

    def _is_guilty(self, feature: _Feature) -> bool:
        count = self._blame[feature]
        if feature.cause is _OBJECT:  # Those that live on, such as a model's layers, will be passed again.
            count = min(count, 1 + sum(reference() is None for reference in self._objects.values()))
        return count >= feature.cause.patience

    def _features(self, call: Call, recording: Recording) -> Iterator[tuple[_Feature, Hashable]]:
        for name, value, argument in parts_of(call, recording):
            subject = f"its argument `{name}`"
            if argument is None:
                cause, state = self._static(value)
                yield _Feature(subject, cause, 0 if cause in (_SHAPE, _LENGTH) else 1), state
            elif argument.is_pinned:
                yield _Feature(subject, _READ, 1), _fingerprint(value)
            else:
                yield _Feature(subject, _SHAPE, 0), _layout(argument)
        for name, place, argument in captured_parts(call, recording):
            subject, value = f"the captured value `{name}`", place.value
            if argument is not None:
                yield _Feature(subject, _SHAPE, 2), _layout(argument)
            elif is_atom(value) or place.contents is not None:
                yield _Feature(subject, _CAPTURED, 2), _fingerprint(value if is_atom(value) else place.contents)
            elif not isinstance(value, (tuple, list, dict, MethodType)):  # Of those, only the parts count.
                yield _Feature(subject, _REBOUND, 2), id(value)

    def _static(self, value: Any) -> tuple[_Cause, Hashable]:
        if has_shape(value):
            return _SHAPE, value.shape
        if isinstance(value, (tuple, list, dict)):
            return _LENGTH, tuple(value) if isinstance(value, dict) else len(value)
        if is_atom(value):
            is_number = isinstance(value, float) or hasattr(type(value), "itemsize")
            return _INTEGER if type(value) is int else _STATIC if is_number else _VALUE, _fingerprint(value)
        if type(value).__hash__ is not object.__hash__:  # type: ignore[comparison-overlap]
            with contextlib.suppress(Exception):  # As in the native module, it is then known by its identity.
                return _VALUE, hash(value)
        try:
            reference = weakref.ref(value)
        except TypeError:  # Its trace keeps it alive, and so its address is not used again.
            return _VALUE, id(value)
        self._objects[id(reference)] = reference
        return _OBJECT, id(reference)


def _fingerprint(value: Any) -> tuple[type, int] | str:
    try:
        return type(value), hash(value)
    except TypeError:  # A slice, before Python 3.12.
        return repr(value)


def _layout(argument: Argument) -> Hashable:
    return argument.node.shape, argument.node.dtype, argument.array.strides
