"""Finding every place outside a function that it, or the user's code that it calls, may read.

The search is static and errs towards too much. Chains such as `cfg["dt"]` are followed exactly. Where a value goes
somewhere that is not followed, such as into a local variable, it *escapes*: then every item of a container counts as
read, and every attribute of an object whose name occurs in any code found so far.
"""

from __future__ import annotations

import array
import collections
import contextlib
import dataclasses
import enum
import functools
import sys
from collections.abc import Iterable, Mapping
from types import BuiltinMethodType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from thor import _thor
from thor._array.stand_in import original
from thor._bytecode.reads import STORE, Chain, Reads, reads_of
from thor._foreign import is_dask_array
from thor._thor import Fetch
from thor._tracing import numpy_patch
from thor._tracing.swaps import MISSING, read_attribute, read_item
from thor._tracing.trace import is_array
from thor._tracing.user_code import is_user_code, is_user_module

_ATOMS = (int, float, complex, str, bytes, type(None), np.generic, np.dtype, range, slice)
_SEQUENCES = (tuple, list, collections.deque, collections.UserList)
_COLLECTIONS = (*_SEQUENCES, set, frozenset, bytearray, array.array, np.void)
_ONLY_STORE = frozenset({"append", "appendleft", "extend", "add", "update", "clear", "insert"})
#: A use of an instance may call any special method but these.
_CONSTRUCTORS = ("__init__", "__new__", "__post_init__", "__init_subclass__")
_FIXED_MODULES = ("numpy", "thor", "math", "scipy")


@dataclasses.dataclass(eq=False, repr=False)
class Place:
    """An attribute or item, and what it held when the trace began. A root has no `fetch`."""

    value: Any
    fetch: Fetch | None = None
    holder: Any = None  #: A `Place`, or an object that cannot be rebound, such as a module's globals.
    key: Any = None
    #: The class that defines it, if it is read through an instance or a subclass.
    defined_in: type | None = None
    #: The first place that was seen to hold the same object. The search continues only from there.
    same_as: Place | None = None
    #: A container's keys, or its items if they are all atoms; or else its length. `None` unless it escapes.
    contents: tuple[Any, ...] | int | None = None

    @property
    def source(self) -> Any:
        """The object that it is read from."""
        return self.holder.value if type(self.holder) is Place else self.holder

    @property
    def owner(self) -> Any:
        """The object that stores it."""
        return self.source if self.defined_in is None else self.defined_in


def is_atom(value: Any) -> bool:
    """Whether it leads to nothing else, and cannot change. A record can, as can a subclass that has attributes."""
    kind = type(value)
    if kind is frozenset:
        return all(map(is_atom, value))
    return value is MISSING or (issubclass(kind, _ATOMS) and kind is not np.void and not kind.__dictoffset__)


def is_swapped(value: Any) -> bool:
    """Whether a trace must see something else in its place."""
    return is_array(value) or is_dask_array(value) or numpy_patch.replacement(value) is not value


def _leads_to_swap(module: ModuleType, name: str) -> bool:
    if (module.__name__, name) == ("scipy", "special"):
        return hasattr(module, name)  # Which imports it.
    return module.__name__ == "scipy.special" and name in numpy_patch.SCIPY_FUNCTIONS


class Reach:
    def __init__(self, function: Any, statics: Iterable[Any]) -> None:
        self.places: list[Place] = []  #: Holders come first. Roots are not among them.
        self.reads = Reads()  #: Of all the code that was found.
        self.names: dict[Place, str] = {}  #: Those of closure variables.
        self._function = function
        self._children: dict[tuple[int, Fetch, Any], Place] = {}
        self._first: dict[int, Place] = {}
        self._followed: set[tuple[Place, Chain]] = set()
        self._pending: collections.deque[tuple[Place, Chain]] = collections.deque()
        self._escaped: list[tuple[Place, set[str]]] = []
        self._scanned: set[int] = set()

        self.statics = [self._root(value) for value in statics]
        self.function = self._root(function, rebindable=False)
        while self._pending:
            while self._pending:
                self._step(*self._pending.popleft())
            for place, names in self._escaped:
                self._follow_attributes(place, names)

    def _root(self, value: Any, rebindable: bool = True) -> Place:
        place = Place(value)
        if rebindable and not is_atom(value):
            self._first.setdefault(id(value), place)
        self._follow(place, ())
        return place

    def _child(self, holder: Any, fetch: Fetch, key: Any, defined_in: type | None = None) -> Place:
        place = self._children.get((id(holder), fetch, key))
        if place is None:
            read = read_item if fetch is Fetch.item else read_attribute
            value = original(read(holder.value if type(holder) is Place else holder, key))
            place = self._children[id(holder), fetch, key] = Place(value, fetch, holder, key, defined_in)
            if not is_atom(value) and self._first.setdefault(id(value), place) is not place:
                place.same_as = self._first[id(value)]
            self.places.append(place)
        return place

    def _follow(self, place: Place, chain: Chain) -> None:
        task = (place.same_as or place, chain)
        if not is_atom(place.value) and task not in self._followed and not is_swapped(place.value):
            self._followed.add(task)
            self._pending.append(task)

    def _step(self, place: Place, chain: Chain) -> None:
        if not chain:
            return self._escape(place)
        (fetch, key), rest = chain[0], chain[1:]
        if fetch is Fetch.attribute:
            self._attribute(place, key, rest)
        elif fetch is Fetch.item and _has_plain_item(place.value, key):
            self._follow(self._child(place, fetch, key), rest)
        elif chain[0] is not STORE:
            self._follow(place, ())

    def _attribute(self, place: Place, name: str, rest: Chain) -> None:
        value = place.value
        if isinstance(value, ModuleType):
            if value.__name__.partition(".")[0] not in _FIXED_MODULES or _leads_to_swap(value, name):
                self._follow(self._child(vars(value), Fetch.item, name), rest)
            return
        if name == "value" and isinstance(value, enum.Enum):
            name = "_value_"
        if name in getattr(type(value), "_fields", ()) and isinstance(value, tuple):
            return self._follow(self._child(place, Fetch.item, type(value)._fields.index(name)), rest)  # type: ignore[attr-defined]

        classes = [kind for kind in (value if isinstance(value, type) else type(value)).__mro__ if name in vars(kind)]
        definition = original(vars(classes[0])[name]) if classes else MISSING
        if isinstance(definition, functools.cached_property) and not isinstance(value, type):
            with contextlib.suppress(Exception):
                getattr(value, name)  # Now, so that what it keeps is not a traced array.
        is_own = not isinstance(value, type) and name in _instance_attributes(value)
        if isinstance(definition, MemberDescriptorType) or (is_own and not isinstance(definition, property)):
            self._follow(self._child(place, Fetch.attribute, name), rest)
        elif classes and not hasattr(type(definition), "__get__"):
            self._follow(self._child(place, Fetch.attribute, name, classes[0]), rest)
        elif classes:
            self._method(place, name, classes)
        elif (table := _module_members(value).get(name)) is not None:
            self._follow(place, ((Fetch.attribute, table), (Fetch.item, name), *rest))
        elif name == "__dict__" or hasattr(type(value), "__getattr__"):
            self._follow(place, ())
        else:
            self._child(place, Fetch.attribute, name)

    def _method(self, place: Place, name: str, classes: list[type]) -> None:
        """Any of `classes` may run its own, through `super`."""
        definitions = [(kind, vars(kind)[name]) for kind in classes if self._is_user_class(kind)]
        for kind, definition in definitions:
            if kind is classes[0] and isinstance(definition, FunctionType):  # The instance could come to hide it.
                self._follow(self._child(place, Fetch.attribute, name), ())
            else:
                self._follow(self._child(vars(kind), Fetch.item, name), ())
        if definitions or name not in _ONLY_STORE:
            self._follow(place, ())

    def _escape(self, place: Place) -> None:
        value = place.value
        if isinstance(value, FunctionType) and is_user_code(value.__code__, self._function):
            self._scan(value)
        for name in _parts_of_callable(value):
            self._follow(self._child(place, Fetch.attribute, name), ())
        if isinstance(value, (Mapping, *_COLLECTIONS)):
            self._escape_items(place)
        if type(value) in (dict, *_COLLECTIONS, MethodType, functools.partial, _thor.Jitted):
            return
        if isinstance(value, ModuleType):
            if is_user_module(value, self._function):
                self._escaped.append((place, set(vars(value))))
            return
        mro = (value if isinstance(value, type) else type(value)).__mro__
        names = {name for kind in mro if self._is_user_class(kind) for name in vars(kind)}
        own = set() if isinstance(value, type) else {*_instance_attributes(value), *_module_members(value)}
        self._escaped.append((place, names | own | ({"value"} if isinstance(value, enum.Enum) else set())))
        for kind in filter(self._is_user_class, mro):
            for name, definition in list(vars(kind).items()):
                is_special = name.startswith("__") and isinstance(definition, (FunctionType, _thor.Jitted))
                if is_special and (isinstance(value, type) or name not in _CONSTRUCTORS):
                    self._root(definition, rebindable=False)

    def _escape_items(self, place: Place) -> None:
        value = place.value
        keys: Iterable[Any] = ()
        if isinstance(value, Mapping):
            keys = place.contents = tuple(value)
        elif not isinstance(value, _SEQUENCES) or all(map(is_atom, value)):
            place.contents = tuple(value)
        else:
            keys, place.contents = range(len(value)), len(value)
        for key in keys:
            self._follow(self._child(place, Fetch.item, key), ())
        if isinstance(value, (Mapping, set, frozenset)):
            for member in value:
                if not is_atom(member) and not isinstance(member, type):
                    self._root(member, rebindable=False)

    def _follow_attributes(self, place: Place, names: set[str]) -> None:
        for name, chains in self.reads.attributes.items():
            if name in names:
                for chain in chains:
                    self._follow(place, ((Fetch.attribute, name), *chain))
        if self.reads.reflected_names is not None and not isinstance(place.value, (FunctionType, ModuleType)):
            for name in (*sorted(names), *self.reads.reflected_names):
                if not name.startswith("__"):
                    self._follow(place, ((Fetch.attribute, name),))

    def _scan(self, function: FunctionType) -> None:
        if id(function) in self._scanned:
            return
        self._scanned.add(id(function))
        code = function.__code__
        reads = reads_of(code)
        # A notebook's autoreload gives a named helper new code in place. Watching a lambda would keep it alive.
        if function is not self._function and "<" not in function.__qualname__:
            self._child(function, Fetch.attribute, "__code__")
        for name, chains in reads.globals.items():
            for chain in chains:
                self._follow(self._child(function.__globals__, Fetch.item, name), chain)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            for chain in reads.cells.get(name, ()):
                place = self._child(cell, Fetch.attribute, "cell_contents")
                self.names[place] = name
                self._follow(place, chain)
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                self._follow(self._child(function, Fetch.attribute, name), ())
        for name in reads.imports:
            if name in sys.modules:
                self._root(sys.modules[name], rebindable=False)

        for name, chains in reads.attributes.items():
            self.reads.attributes[name].update(chains)
        if reads.reflected_names is not None:
            self.reads.reflected_names = [*(self.reads.reflected_names or ()), *reads.reflected_names]
        self.reads.loads.update(reads.loads)
        self.reads.stores.update(reads.stores)
        self.reads.used.update(reads.used)

    def _is_user_class(self, kind: type) -> bool:
        module = sys.modules.get(kind.__module__)
        return module is None or is_user_module(module, self._function)


def _instance_attributes(value: Any) -> Mapping[str, Any]:
    try:
        return object.__getattribute__(value, "__dict__")  # type: ignore[no-any-return]
    except AttributeError:
        return {}


def _module_members(value: Any) -> dict[str, str]:
    """For a `torch.nn.Module`, the dict in which its `__getattr__` finds each name."""
    if "torch" not in sys.modules or not issubclass(type(value), sys.modules["torch"].nn.Module):
        return {}
    attributes = _instance_attributes(value)
    return {name: table for table in ("_parameters", "_buffers", "_modules") for name in attributes.get(table, ())}


def _has_plain_item(container: Any, key: Any) -> bool:
    """Whether `container[key]` is a stored item that a guard can fetch."""
    if isinstance(container, dict):
        return type(container).__getitem__ is dict.__getitem__ and key in container
    return type(container) in _SEQUENCES and isinstance(key, int) and key >= 0


def _parts_of_callable(value: Any) -> tuple[str, ...]:
    """The attributes through which calling `value` reaches other code and data."""
    if isinstance(value, MethodType):
        return "__func__", "__self__"
    if isinstance(value, BuiltinMethodType):
        is_data = isinstance(value.__self__, (np.ndarray, Mapping, *_COLLECTIONS))
        return ("__self__",) if is_data and value.__name__ not in _ONLY_STORE else ()
    if isinstance(value, (functools.partial, functools.partialmethod)):
        return "func", "args", "keywords"
    if isinstance(value, np.vectorize):
        return ("pyfunc",)
    if isinstance(value, functools.singledispatchmethod):
        return ("dispatcher",)
    if isinstance(value, FunctionType) and {"registry", "dispatch", "__wrapped__"} <= vars(value).keys():
        return ("registry",)  # As `functools.singledispatch` makes.
    if isinstance(value, property):
        return ("fget",)
    if isinstance(value, (staticmethod, classmethod)):
        return ("__func__",)
    if parts := getattr(type(value), "_thor_parts", ()):
        return tuple(parts)
    return ("__wrapped__",) if "__wrapped__" in _instance_attributes(value) else ()
