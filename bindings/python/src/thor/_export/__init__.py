"""Programs in files. docs/export.md describes the format."""

from __future__ import annotations

import errno
import math
import os
import zlib
from collections.abc import Callable, Iterable
from typing import Any

from thor import _dtypes, _thor
from thor._errors import entry_point
from thor._export import container, schema, variants
from thor._export.capture import capture
from thor._export.loader import Binder, Loader, digest
from thor._export.program import StoredProgram
from thor._export.schema import Json, Sizes
from thor._jit import BoundJitted, Tracer, tracer_of

#: No code is stored for sizes that give any value in the graph more elements than this.
_MOST_ELEMENTS = 2**42
_EXAMPLE_SIZES = (32, 1024, 1)
#: What a graph raises at a size that it cannot run at, such as one that leaves `max` no elements.
_SIZE_ERRORS = (ValueError, IndexError, OverflowError)


@entry_point
def export(f: Callable[..., Any], *specs: Any, path: str | os.PathLike[str], targets: Iterable[str] = ("cpu",)) -> None:
    """Writes `f` to one file, with its constants and its machine code for each target. It needs no GPU.

    Args:
        f: A function that `jit` can trace, or a jitted one. The arrays that it captures become constants.
        specs: Its arguments, with a `thor.spec` or an example for each array. A spec may name dimensions.
        path: The file, which is replaced whole or not at all.
        targets: `"cpu"` for this machine's level, others such as `"x86-64-v3"`, and GPUs such as `"sm_89"`.
    """
    if not callable(f):
        raise TypeError(f"export: needs a function, not a {type(f).__name__}.")
    path = os.fsdecode(path)
    names = dict.fromkeys(map(_thor.target_name, [targets] if isinstance(targets, str) else targets))
    if not os.path.isdir(os.path.dirname(path) or os.curdir):  # Before the work, not after it.
        raise FileNotFoundError(errno.ENOENT, "export: there is no such directory", os.path.dirname(path))

    data = container.Data()
    manifest = capture(_tracer_for(f), getattr(f, "__name__", type(f).__name__), specs, data)
    manifest |= {"example": {}, "code": {}}
    binder = Binder(StoredProgram(manifest, data.joined()))
    manifest["example"] = _example(binder)
    for target in names:
        sources = sorted(_sources(binder, target))
        binaries = zip(sources, _thor.compile_sources(target, sources), strict=True)
        manifest["code"][target] = {digest(source): data.add(zlib.compress(binary)) for source, binary in binaries}
    container.write(path, manifest, data)


@entry_point
def load(path: str | os.PathLike[str], *, recompile: bool = False, device: Any = None) -> _thor.Jitted:
    """The program that `export` wrote, as a function that needs no tracing and no compilation.

    The file's machine code is trusted as a shared library is: load only files that you would run.

    Args:
        path: The file.
        recompile: Ignores the stored machine code, and compiles from the graph.
        device: Where to run, as for `jit`. By default, where the inputs are.
    """
    return read(path, None if device is None else str(device), bool(recompile)).wrap()


def read(path: str | os.PathLike[str], device: str | None = None, recompile: bool = False) -> Loader:
    with open(os.fspath(path), "rb") as file:
        return Loader(container.aligned(file.read()), os.fsdecode(path), device, recompile)


def _tracer_for(function: Any) -> Tracer:
    if type(function) is _thor.Jitted:
        return tracer_of(function)
    return Tracer(function, fast_math=type(function) is BoundJitted and tracer_of(function.func).fast_math)


def _example(binder: Binder) -> Sizes:
    """Sizes at which the program runs."""
    errors = []
    for size in _EXAMPLE_SIZES:
        sizes = dict.fromkeys(binder.program.signature.dimensions, size)
        try:
            binder.graph(sizes, "cpu")
        except _SIZE_ERRORS as error:
            errors.append(error)
        else:
            return sizes
    raise errors[0]


def _sources(binder: Binder, target: str) -> set[str]:
    dimensions = binder.program.signature.dimensions
    entries = list(_entries(binder.program.manifest))
    shapes = list({str(entry["shape"]): entry["shape"] for entry in entries if "shape" in entry}.values())
    landmarks = {size for shape in shapes for size in shape if type(size) is int}
    landmarks.update(filter(None, map(_whole_constant, entries)))

    def probe(point: variants.Point) -> frozenset[str] | None:
        sizes = dict(zip(dimensions, point, strict=True))
        try:
            if sizes and any(math.prod(schema.shape(shape, sizes)) > _MOST_ELEMENTS for shape in shapes):
                return None
            graph = binder.graph(sizes, target)
        except (*_SIZE_ERRORS, ZeroDivisionError):
            return None
        return frozenset(_thor.kernel_sources(graph, target, binder.fast_math))

    return variants.find_sources(len(dimensions), probe, landmarks)


def _whole_constant(entry: Json) -> int | None:
    if entry["op"] != "constant":
        return None
    value = float(_dtypes.from_bits(int(entry["bits"], 16), schema.dtype(entry["dtype"])))
    return int(value) if 0 < value < _MOST_ELEMENTS and value.is_integer() else None


def _entries(graph: Json) -> Iterable[Json]:
    """Its nodes, and those of its bodies."""
    for entry in graph["nodes"]:
        yield entry
        for member in entry.values():
            if isinstance(member, dict) and "nodes" in member:
                yield from _entries(member)
