"""For Thor's own tests."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from thor import _thor
from thor._graph.lowering import Lowered
from thor._jit import Tracer


class _InterpretingTracer(Tracer):
    def load(self, lowered: Lowered, device: str, stays: list[bool]) -> _thor.Program:
        return lowered.load(None)


class _GuardingTracer(Tracer):
    def load(self, lowered: Lowered, device: str, stays: list[bool]) -> _thor.Program:
        return _thor.GuardedProgram(lowered.graph, lowered.staged)


def guarded(fn: Callable[..., Any], *, static_argnames: Iterable[str] = ()) -> _thor.Jitted:
    """Like `thor.jit(fn)` on the CPU, but every buffer lies against an inaccessible page, so a stray access crashes."""
    return _GuardingTracer(fn, static_argnames=static_argnames).wrap()


def interpreted(fn: Callable[..., Any], *, static_argnames: Iterable[str] = ()) -> _thor.Jitted:
    """Like `thor.jit(fn)`, but the reference interpreter runs the graph as it was traced."""
    return _InterpretingTracer(fn, static_argnames=static_argnames).wrap()


def graph_text(fn: Callable[..., Any], *args: Any, **kwargs: Any) -> str:
    """The graph that `fn` traces to, before any pass."""
    return str(Tracer(fn).lower(list(args), kwargs).graph)
