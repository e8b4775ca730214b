"""What a function captures: arrays become hidden arguments, and everything becomes a guard that each call checks."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from types import BuiltinMethodType, MappingProxyType, MethodType
from typing import Any, NamedTuple

from thor import _nest
from thor._array import memory
from thor._array.stand_in import StandIn, original
from thor._array.tensor import Tensor
from thor._array.weak_float import WeakFloat
from thor._bytecode.reads import STORE
from thor._errors import TracingError, describe
from thor._thor import Fetch, Test
from thor._tracing import swaps
from thor._tracing.randomness import RandomWatch
from thor._tracing.reach import Place, Reach, is_atom, is_swapped
from thor._tracing.trace import Trace, is_array

_IMMUTABLE_HOLDERS = (tuple, functools.partial, MappingProxyType, MethodType, BuiltinMethodType)


class Guard(NamedTuple):
    """See `native/guards.h`."""

    fetch: Fetch | None
    holder: Any  #: An object, or the number of an earlier value.
    key: Any
    test: Test
    expected: Any


class Captures:
    """Inside this context, stand-ins take the place of captured arrays, so that `W * 2` is traced too."""

    def __init__(self, trace: Trace, function: Any, statics: list[Any]) -> None:
        self._trace = trace
        self._reach = reach = Reach(function, statics)
        self.places = reach.places
        self._swaps = swaps.Swaps()
        self.arrays = [place.value for place in reach.places if place.same_as is None and is_array(place.value)]
        for array in self.arrays:
            trace.add_captured(array)
        for place in reach.places:
            if place.key == "__wrapped__" and hasattr(place.source, "cache_info") and hasattr(place.value, "__code__"):
                trace.memoized.add(place.value.__code__)
        self._replacements = self._find_replacements()
        #: What to call, and what to pass, instead of the originals.
        self.function = self._replacements.get(id(function), function)
        self.statics = [self._replacements.get(id(value), value) for value in statics]
        self._random = RandomWatch([*statics, *(place.value for place in reach.places)], "random" in reach.reads.loads)

    def __enter__(self) -> Captures:
        try:
            self._random.start(self._swaps)
            for place in self.places:
                if id(place.value) in self._replacements and not isinstance(place.owner, _IMMUTABLE_HOLDERS):
                    swap = self._swaps.item if place.fetch is Fetch.item else self._swaps.attribute
                    swap(place.owner, place.key, self._replacements[id(place.value)])
        except BaseException:
            self._swaps.__exit__()
            raise
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._swaps.__exit__()
        self._trace.is_random |= self._random.has_drawn()
        rebound = [
            (place, now) for place in (*self.places, *self._new_entries()) if (now := _read(place)) is not place.value
        ]
        counters = {place for place, now in rebound if self._is_counter(place, now)}
        self.places = [place for place in self.places if place not in counters]
        leaks = [(place, now) for place, now in rebound if not self._settle(place, now)]
        leaks = [(place, now) for place, now in leaks if place in self.places]
        if leaks and error_type is None:
            place, now = leaks[0]
            raise TracingError(
                f"jit: the function stores a traced array, {describe(now)}, in `{self.name(place)}`, which it also "
                "reads. Only the first call would do so. Return the array, or update it in place: `x[...] = new`."
            )

    @property
    def guards(self) -> list[Guard]:
        numbers = {place: number for number, place in enumerate((*self._reach.statics, *self.places))}
        guards = []
        for place in self.places:
            holder = numbers.get(place.holder, place.holder.value) if type(place.holder) is Place else place.holder
            test = _test(place) if place.same_as is None else (Test.repeat, numbers[place.same_as])
            guards.append(Guard(place.fetch, holder, place.key, *test))
        for root in (*self._reach.statics, self._reach.function):
            if root.contents is not None:  # The signature knows a set or a deque only by its identity.
                guards.append(Guard(Fetch.itself, numbers.get(root, root.value), None, *_test(root)))
        return guards

    def _find_replacements(self) -> dict[int, Any]:
        """By the id of what they replace. A holder that cannot be changed is replaced by a changed copy."""
        replacements: dict[int, Any] = {}
        for value in (place.value for place in (*self._reach.statics, *self.places)):
            if is_swapped(value):
                replacements[id(value)] = StandIn(value)
        frozen = [place for place in self.places if isinstance(place.owner, _IMMUTABLE_HOLDERS)]
        applied: dict[Place, Any] = {}
        while stale := [place for place in frozen if replacements.get(id(place.value)) is not applied.get(place)]:
            for place in reversed(stale):
                applied[place] = replacements[id(place.value)]
                holder = replacements.get(id(place.owner), place.owner)
                replacements[id(place.owner)] = _with_part(holder, place.key, applied[place])
        return replacements

    def _new_entries(self) -> list[Place]:
        """Those that the function added to the dicts that it reads, as to a cache."""
        entries = []
        for place in self.places:
            if isinstance(place.value, dict) and isinstance(place.contents, tuple):
                added = place.value.keys() - place.contents
                entries += [Place(swaps.MISSING, Fetch.item, place, key) for key in added]
        return entries

    def name(self, place: Place) -> Any:
        return self._reach.names.get(place, place.key)

    def _is_counter(self, place: Place, now: Any) -> bool:
        """Whether the function reads this number only to update it, which is a side effect and needs no guard."""
        reads, name = self._reach.reads, self.name(place)
        is_stored = reads.stores[name] or (place.fetch is Fetch.item and reads.stores[STORE])
        are_numbers = type(now) in (int, float) and type(place.value) in (int, float)
        is_item = place.fetch is Fetch.item and type(place.holder) is Place
        is_used = name in reads.used or (is_item and self.name(place.holder) in reads.used)
        return are_numbers and bool(is_stored) and not is_used and reads.loads[name] <= reads.stores[name]

    def _settle(self, place: Place, now: Any) -> bool:
        """Leaves nothing of the trace in a place that the function stored to. Returns whether that lost nothing."""
        if type(now) is WeakFloat:
            _write(place, now.pin())
        elif type(now) is Tensor and now._read().varying:
            if place.value is not swaps.MISSING:
                _write(place, place.value)
            return is_array(place.value) and now is self._trace.captured(place.value)  # As after `W += x`.
        elif type(now) is Tensor and type(place.value) is not Tensor:
            value = memory.value_of(now, "jit").copy(order="K")
            _write(place, value[()] if now._is_scalar else value)
        return True


def _read(place: Place) -> Any:
    if isinstance(place.owner, _IMMUTABLE_HOLDERS):
        return place.value
    return original((swaps.read_item if place.fetch is Fetch.item else swaps.read_attribute)(place.source, place.key))


def _write(place: Place, value: Any) -> None:
    (swaps.write_item if place.fetch is Fetch.item else swaps.write_attribute)(place.source, place.key, value)


def _test(place: Place) -> tuple[Test, Any]:
    value = place.value
    if value is swaps.MISSING:
        return Test.missing, None
    if is_atom(value):
        return Test.equal, value
    if is_array(value):
        return Test.array, value
    if place.contents is not None:
        return Test.length if isinstance(place.contents, int) else Test.keys, (type(value), place.contents)
    if type(value) in (dict, list) or isinstance(value, (tuple, MethodType)):  # Its parts have guards of their own.
        return Test.type, type(value)
    return Test.identical, value


def _with_part(holder: Any, key: Any, part: Any) -> Any:
    if isinstance(holder, tuple):
        return _nest.constructor(holder)([part if position == key else item for position, item in enumerate(holder)])
    if isinstance(holder, Mapping):
        return MappingProxyType({**holder, key: part})
    if isinstance(holder, MethodType):
        return MethodType(*(part if name == key else getattr(holder, name) for name in ("__func__", "__self__")))
    if isinstance(holder, BuiltinMethodType):
        return lambda *args, **named: getattr(part, holder.__name__)(*args, **named)
    function, args, keywords = (part if name == key else getattr(holder, name) for name in ("func", "args", "keywords"))
    return lambda *more, **named: function(*args, *more, **{**keywords, **named})
