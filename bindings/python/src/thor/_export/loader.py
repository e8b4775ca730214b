"""The Python side of a loaded program: a `Tracer` that binds sizes where another would trace."""

from __future__ import annotations

import functools
import hashlib
import zlib
from collections.abc import Callable, Iterable
from typing import Any

from thor import _thor
from thor._dtypes import Array
from thor._errors import USER_ERRORS
from thor._export import container, schema
from thor._export.program import StoredProgram
from thor._export.schema import Sizes
from thor._graph.lowering import Lowered
from thor._graph.node import Memory, Source
from thor._jit import Tracer
from thor._tracing.recording import Recording


def digest(source: str) -> str:
    return hashlib.sha256(source.encode()).hexdigest()


class _Binding(Recording):
    is_trace = False

    def lower(self, on_host: bool) -> Lowered:
        for argument in self.trace.arguments:
            argument.row_major = argument.varying  # A Python float is not varying, and is always passed by value.
        return super().lower(on_host)


class Binder(Tracer):
    """Runs a stored graph with code from the compiler."""

    recording = _Binding

    def __init__(self, program: StoredProgram, device: str | None = None) -> None:
        super().__init__(program, device, schema.flag(program.manifest["fast_math"]))
        self.program = program

    def like(self, function: Callable[..., Any], static_argnames: Iterable[str]) -> Tracer:
        return Tracer(function, self.device, self.fast_math)

    def graph(self, sizes: Sizes, target: str) -> _thor.Graph:
        with self.recording(self._call(self.program.signature.example(sizes), {}, allows_specs=True)) as binding:
            binding.run(None)
            return binding.lower(on_host=not target.startswith("sm_")).graph


class Loader(Binder):
    """Runs a file."""

    def __init__(self, contents: Array, label: str, device: str | None = None, recompile: bool = False) -> None:
        """`label` names the file in errors."""
        label = schema.printable(label)
        try:
            manifest, data = container.parse(contents)
        except ValueError as error:
            raise ValueError(f"{label} {error}") from None
        try:
            super().__init__(StoredProgram(manifest, data), device)
            self._validate()
        except RecursionError:
            raise ValueError(f"{label} is not a valid program: it is nested too deeply.") from None
        except (*USER_ERRORS, ZeroDivisionError) as error:
            raise ValueError(f"{label} is not a valid program: {str(error).rstrip('.')}.") from None
        self._contents, self._label, self._recompile = contents, label, recompile
        self._uploads: dict[tuple[Source, str], Memory] = {}

    def _validate(self) -> None:
        """Reads every part once. The library checks the graph's shapes and dtypes."""
        manifest, dimensions = self.program.manifest, self.program.signature.dimensions
        self.example = dict(
            zip(dimensions, map(schema.positive, schema.fields(manifest["example"], *dimensions)), strict=True)
        )
        self.graph(self.example, "cpu")
        self.writer = schema.printable(manifest["thor"])
        self.code = {
            schema.printable(target): {
                key: container.block(self.program.data, span) for key, span in schema.table(kernels).items()
            }
            for target, kernels in schema.table(manifest["code"]).items()
        }

    def load(self, lowered: Lowered, device: str, stays: list[bool]) -> _thor.Program:
        load = functools.partial(super().load, lowered, device, stays)
        # Another version may call the same source differently.
        return load() if self._recompile or self.writer != _thor.version else _thor.with_stored_code(self._find, load)

    def _find(self, target: str, source: str) -> bytes | None:
        packed = self.code.get(target, {}).get(digest(source))
        try:
            return None if packed is None else zlib.decompress(packed.data)
        except zlib.error:
            raise ValueError(f"{self._label} has {target} code that cannot be read. Use recompile=True.") from None

    def constant(self, source: Source, device: str) -> Memory:
        if source.by_value:
            return source.array
        if (source, device) not in self._uploads:
            self._uploads[source, device] = super().constant(source, device)
        return self._uploads[source, device]

    def describe(self, jitted: _thor.Jitted) -> str:
        return f"<loaded program {self.program.signature}>"

    def reduce(self, jitted: _thor.Jitted) -> Any:
        return from_bytes, (self._contents.tobytes(), self._label, self.device, self._recompile)


def from_bytes(contents: bytes, label: str, device: str | None, recompile: bool) -> _thor.Jitted:
    return Loader(container.aligned(contents), label, device, recompile).wrap()
