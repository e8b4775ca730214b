"""The names by which users know a call's arguments."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from typing import Any, NamedTuple

from thor import _foreign
from thor._array.stand_in import original
from thor._graph.node import Source
from thor._spec import Spec
from thor._thor import Fetch
from thor._tracing.argument import Argument
from thor._tracing.reach import Place
from thor._tracing.recording import Call, Recording
from thor._tracing.trace import is_array, is_numpy_number


class Part(NamedTuple):
    """An argument, or something inside one."""

    name: str  #: Such as `params['w'][0]`.
    value: Any
    argument: Argument | None  #: The input that it became, unless it is static or a container.


def parts_of(call: Call, recording: Recording) -> Iterator[Part]:
    inputs = iter(recording.trace.arguments)

    def walk(name: str, value: Any, is_static: bool) -> Iterator[Part]:
        value = original(value)
        is_number = type(value) is float or is_numpy_number(value)
        is_input = (is_number and not is_static) or (has_shape(value) and not _foreign.is_dask_array(value))
        yield Part(name, value, next(inputs, None) if is_input else None)
        if isinstance(value, (tuple, list, dict)):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                inner = f".{value._fields[key]}" if hasattr(value, "_fields") else f"[{key!r}]"
                yield from walk(name + inner, item, is_static)

    for position, (name, value) in enumerate(zip(_positional_names(call), call.args, strict=False)):
        yield from walk(name, value, position in call.static)
    for name, value in call.kwargs.items():
        yield from walk(name, value, name in call.static)


def captured_parts(call: Call, recording: Recording) -> Iterator[tuple[str, Place, Argument | None]]:
    """What the function reads from outside, under names such as `model.layers[0].w`, and the input that it became."""
    captures = recording.captures
    inputs = {id(argument.origin): argument for argument in recording.trace.arguments}
    passed = {id(part.value): part.name for part in parts_of(call, recording)}
    names: dict[Place, str] = {}
    for place in captures.places:
        key, holder = captures.name(place), None
        if type(place.holder) is Place:
            holder = names.get(place.holder) or passed.get(id(place.holder.value))
        if holder is None:
            names[place] = str(key)
        else:
            names[place] = f"{holder}[{key!r}]" if place.fetch is Fetch.item else f"{holder}.{key}"
        yield names[place], place, inputs.get(id(place.value)) if is_array(place.value) else None


def has_shape(value: Any) -> bool:
    return is_array(value) or type(value) is Spec or _foreign.is_dask_array(value)


def input_names(call: Call, recording: Recording) -> dict[Source, str]:
    """For the arguments of a recording that is still open, the captured ones included."""
    parts = [*parts_of(call, recording), *captured_parts(call, recording)]
    return {argument: name for name, _, argument in reversed(parts) if argument is not None}


def _positional_names(call: Call) -> list[str]:
    try:
        parameters = list(inspect.signature(call.function).parameters.values())
    except (TypeError, ValueError):  # Some built-in functions have none.
        parameters = []
    names = [parameter.name for parameter in parameters if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD]
    rest = next((parameter.name for parameter in parameters if parameter.kind is parameter.VAR_POSITIONAL), "args")
    return names + [f"{rest}[{k}]" for k in range(len(call.args) - len(names))]
