"""A plan as HTML: its kernels from top to bottom, and beside them the edges, as in the graph of a git log.

There is no script. Each row draws its own piece of the edges, so they follow when some code is unfolded.
"""

from __future__ import annotations

import collections
import linecache
import math
import pathlib
import uuid
from collections.abc import Iterator, Sequence

from thor import _origins, _thor
from thor._inspect.flow import Flow, Port, Value
from thor._inspect.markup import Content, Markup, render, tag
from thor._inspect.words import amount, counted, place

_KIND_COLOURS = {
    "map": "#2f74d0",
    "reduce": "#15876f",
    "scan": "#1b829e",
    "contract": "#8355d6",
    "attention": "#c2408f",
    "scatter": "#b86514",
    "sort": "#8a7712",
}
_LANE_COLOURS = ("#2f74d0", "#c25a1c", "#15876f", "#8355d6", "#c2408f", "#1b829e", "#8a7712")
_GREY = "#6f7785"
_BODY_TITLES = {"loop": ("First", "Each trip"), "branch": ("If true", "If false")}
_STEPS = ("loop", "branch", "host")

# In pixels. The stylesheet has the same height for a port.
_LANE_WIDTH, _LABEL_WIDTH, _PORT_HEIGHT = 13, 100, 26
#: Beyond these, a kernel's further source lines and arguments are folded.
_MOST_LINES, _MOST_ARGUMENTS = 24, 8
_LONGEST_LINE = 240

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>html {{ color-scheme: light dark; }} body {{ max-width: 1080px; margin: 24px auto; padding: 0 16px; }}
.thor-plan {{ margin-bottom: 32px; }}</style>
{}
</html>
"""


def fragment(plan: _thor.Plan) -> str:
    """For a notebook, whose page may hold others."""
    return render([_style(), _Picture().draw(plan, ".t-inline")])


def page(plans: Sequence[_thor.Plan], title: str) -> str:
    """A whole file."""
    return _PAGE.format(render([tag("title", title), _style(), tag("body", [_Picture().draw(x) for x in plans])]))


def _style() -> Markup:
    return tag("style", Markup(pathlib.Path(__file__).with_suffix(".css").read_text(encoding="utf-8")))


def _coloured(kind: str) -> str:
    return f"--kind:{_KIND_COLOURS.get(kind, _GREY)}"


class _Gutter:
    """The strip beside one list of kernels. It knows which edges pass the row that is being drawn."""

    def __init__(self, lanes: int) -> None:
        self.width = lanes * _LANE_WIDTH + _LABEL_WIDTH
        self._passing: dict[Value, float] = {}  # With the thickness of each.

    def row(self, cell: Content, edge: Content = None, label: Content = None) -> Markup:
        lines = [
            tag("line", x1=self._x(value), x2=self._x(value), y2="100%", stroke=_colour(value), stroke_width=thickness)
            for value, thickness in self._passing.items()
        ]
        drawing = tag("svg", lines, edge, height=_PORT_HEIGHT, aria_hidden="true") if lines or edge else None
        return tag("div.t-row", tag("div.t-gutter", drawing, label), cell)

    def read(self, port: Port, reader: int, cell: Content) -> Markup:
        value, y, tip = port.value, _PORT_HEIGHT // 2, self.width
        if value.lane is not None and value.readers[-1] == reader:
            del self._passing[value]
        x = self._x(value)
        start = f"M{x} {y}" if value.lane is None else f"M{x} 0V{y - 9}q0 9 9 9"
        marks = [tag("path", d=f"M{tip - 9} {y - 5}l9 5l-9 5z", fill=_colour(value))]
        if value.lane is None:
            marks.append(tag("circle", cx=x, cy=y, r=4, fill=_colour(value)))
        return self._port(port, cell, f"{start}H{tip - 8}", marks)

    def write(self, port: Port, cell: Content) -> Markup:
        value, y, x = port.value, _PORT_HEIGHT // 2, self._x(port.value)
        if value.lane is None:
            arrow = tag("path", d=f"M{x + 5} {y - 5}l-9 5l9 5z", fill=_colour(value))
            return self._port(port, cell, f"M{self.width} {y}H{x + 4}", arrow)
        row = self._port(port, cell, f"M{self.width} {y}H{x + 9}q-9 0 -9 9V{_PORT_HEIGHT}", None)
        self._passing[value] = _thickness(port)
        return row

    def _port(self, port: Port, cell: Content, path: str, marks: Content) -> Markup:
        colour = _colour(port.value)
        size = "in place" if port.bytes is None else amount(port.bytes, "B")
        edge = tag("path", d=path, stroke=colour, stroke_width=_thickness(port))
        return self.row(cell, [edge, marks], tag("span.t-bytes", size, style=f"background:{colour}"))

    def _x(self, value: Value) -> int:
        return self.width - _LABEL_WIDTH + 6 - (0 if value.lane is None else (value.lane + 1) * _LANE_WIDTH)


def _colour(value: Value) -> str:
    return _GREY if value.lane is None else _LANE_COLOURS[value.lane % len(_LANE_COLOURS)]


def _thickness(port: Port) -> float:
    return round(min(max(math.log10(port.bytes or 1) / 2, 1.5), 4.5), 1)


class _Picture:
    def __init__(self) -> None:
        self._prefix = f"thor-{uuid.uuid4().hex[:12]}"  # Keeps the links of several pictures apart.
        self._first_with_code: dict[str, str] = {}

    def draw(self, plan: _thor.Plan, classes: str = "") -> Markup:
        kernels = plan.kernels
        totals = [
            counted(len(kernels), "kernel"),
            f"{amount(sum(kernel.bytes_moved for kernel in kernels), 'B')} moved",
            amount(sum(kernel.flops for kernel in kernels), "FLOP"),
            f"{amount(plan.peak_bytes, 'B')} of temporaries",
        ]
        return tag(
            f"div.thor-plan.tex2jax_ignore.mathjax_ignore{classes}",
            tag("div.t-title", getattr(plan, "_title", "Plan"), tag("span.t-dim", f" for {plan._target}")),
            tag("div", " · ".join(totals)),
            self._shares(kernels) if len(kernels) > 1 else None,
            self._list(plan, "", getattr(plan, "_input_names", ())),
        )

    def _shares(self, kernels: Sequence[_thor.Kernel]) -> Content:
        """A bar of the bytes that each kernel moves, which leads to it."""
        total = sum(kernel.bytes_moved for kernel in kernels) or 1
        parts = [
            tag(
                "a",
                href=f"#{self._prefix}-{number}",
                title=f"kernel {number}: {kernel.kind}, {amount(kernel.bytes_moved, 'B')}",
                style=f"{_coloured(kernel.kind)};width:{kernel.bytes_moved / total:.4%}",
            )
            for number, kernel in enumerate(kernels)
        ]
        kinds = collections.Counter(kernel.kind for kernel in kernels).most_common()
        key = [[tag("span.t-key", f"{count} {kind}", style=_coloured(kind)), " "] for kind, count in kinds]
        return [tag("div.t-shares", parts), tag("div", key, tag("span.t-dim", "(widths are bytes moved)"))]

    def _list(self, plan: _thor.Plan, path: str, input_names: Sequence[str] = ()) -> Markup:
        """`path` starts the kernels' numbers: `2.1.` is the second body of kernel 2."""
        flow = Flow(plan, input_names)
        gutter = _Gutter(flow.lanes)
        cards = [
            tag(
                "div.t-kernel",
                self._rows(kernel, number, path, flow, gutter),
                id=f"{self._prefix}-{path}{number}",
                style=_coloured(kernel.kind),
            )
            for number, kernel in enumerate(plan.kernels)
        ]
        return tag("div.t-kernels", cards or tag("p.t-dim", "Nothing to compute."), style=f"--gutter:{gutter.width}px")

    def _rows(self, kernel: _thor.Kernel, number: int, path: str, flow: Flow, gutter: _Gutter) -> Iterator[Markup]:
        name = f"{path}{number}"
        yield gutter.row(_heading(kernel, name))
        for port in _folded(flow.reads[number]):
            writer = port.value.writer
            source = None if writer is None else [" from kernel ", self._link(f"{path}{writer}")]
            yield gutter.read(port, number, _port_cell("reads" if port.bytes is not None else "updates", port, source))
        yield gutter.row(tag("div.t-cell.t-work", _work(kernel), self._bodies(kernel, name)))
        for port in flow.writes[number]:
            yield gutter.write(port, _port_cell("writes", port, self._destination(port.value, path)))
        yield gutter.row(tag("div.t-cell.t-foot", _reasons(kernel, flow.writes[number]), self._code(kernel, name)))
        yield gutter.row(tag("div.t-gap"))

    def _link(self, name: str) -> Markup:
        return tag("a", name, href=f"#{self._prefix}-{name}")

    def _destination(self, value: Value, path: str) -> Content:
        links = [[", " * (k > 0), self._link(f"{path}{reader}")] for k, reader in enumerate(value.readers)]
        return [" as a result" * value.is_result, [f" for kernel{'s' * (len(links) > 1)} ", links] if links else None]

    def _bodies(self, kernel: _thor.Kernel, name: str) -> Iterator[Markup]:
        for number, (title, body) in enumerate(zip(_BODY_TITLES.get(kernel.kind, ()), kernel.bodies, strict=True)):
            if body.kernels:
                summary = tag("summary", tag("b", title), f": {counted(len(body.kernels), 'kernel')}")
                yield tag("details", summary, self._list(body, f"{name}.{number}."), open="")

    def _code(self, kernel: _thor.Kernel, name: str) -> Content:
        """A model's layers share their code, which stands once."""
        source = "" if kernel.bodies else kernel.source.strip()
        if not source:
            return None
        if "\n" not in source:  # It only names a routine of the library.
            return tag("span.t-dim", "Prebuilt code: ", tag("code", source.lstrip(";/ ")))
        first = self._first_with_code.setdefault(source, name)
        anchor = f"{self._prefix}-code-{first}"
        if first != name:
            return [tag("a", "Generated code", href=f"#{anchor}"), tag("span.t-dim", f" shared with kernel {first}")]
        size = tag("span.t-dim", " " + counted(source.count("\n") + 1, "line"))
        return tag("details", tag("summary", "Generated code", size), tag("pre", source.expandtabs(), id=anchor))


def _heading(kernel: _thor.Kernel, name: str) -> Markup:
    return tag(
        "div.t-cell.t-head",
        [tag("b", f"Kernel {name}"), " ", tag("span.t-kind", kernel.kind), " ", tag("span.t-dim", kernel._method), " "],
        tag("span.t-cost", f"{amount(kernel.bytes_moved, 'B')} moved · {amount(kernel.flops, 'FLOP')}"),
    )


def _folded(reads: list[Port]) -> list[Port]:
    """The arguments come last among `reads`."""
    rest = [port for port in reads if port.value.writer is None][_MOST_ARGUMENTS:]
    if len(rest) < 2:
        return reads
    others = Value(f"{len(rest)} more", ", ".join(port.value.name for port in rest))
    return [*reads[: -len(rest)], Port(others, sum(port.bytes or 0 for port in rest))]


def _port_cell(verb: str, port: Port, other_end: Content) -> Markup:
    value = [tag("code", tag("b", port.value.name), " ", port.value.type)]
    return tag("div.t-cell.t-port", tag("span.t-verb.t-dim", verb, " "), value, tag("span.t-dim", other_end))


def _work(kernel: _thor.Kernel) -> Content:
    """Its operations, beside the line that each comes from."""
    by_origin: dict[int, dict[tuple[str, bool], list[str]]] = collections.defaultdict(dict)
    for name, kind, origin, is_stored, _ in kernel._operations or [(kernel._fused, "", _origins.UNKNOWN, True, "")]:
        if name != "result":  # A call stands for its results.
            shown = kernel._fused if kernel.kind == "host" else name
            by_origin[origin].setdefault((shown, is_stored or kernel.kind in _STEPS), []).append(kind)
    lines = [_line(_origins.line_of(origin), operations) for origin, operations in by_origin.items()]
    rest = lines[_MOST_LINES:]
    return [
        lines[:_MOST_LINES],
        tag("details", tag("summary", counted(len(rest), "more line")), rest) if rest else None,
    ]


def _line(line: _origins.Line | None, operations: dict[tuple[str, bool], list[str]]) -> Markup:
    chips = [
        [
            tag(
                "span.t-operation" + ".t-stored" * is_stored,
                name + f" \N{MULTIPLICATION SIGN}{len(kinds)}" * (len(kinds) > 1),
                title=", ".join(dict.fromkeys(kinds)) + ", stored" * is_stored,
            ),
            " ",
        ]
        for (name, is_stored), kinds in operations.items()
    ]
    if line is None:
        return tag("div.t-line", tag("span.t-operations", chips))
    text = linecache.getline(line.path, line.number).strip().expandtabs() or f"in {line.function}"
    return tag(
        "div.t-line",
        [tag("span.t-place.t-dim", place(line), title=f"{line.path}, in {line.function}"), " "],
        [tag("code.t-text", text[:_LONGEST_LINE] + "…" * (len(text) > _LONGEST_LINE)), " "],
        tag("span.t-operations", chips),
    )


def _reasons(kernel: _thor.Kernel, writes: Sequence[Port]) -> Content:
    reasons = [f"{name} {kind}: {reason}" for name, kind, _, _, reason in kernel._operations if reason]
    if not reasons and kernel._boundary:
        reasons = [kernel._boundary]
    if not reasons and all(port.value.is_result for port in writes):
        reasons = ["its results"]
    reasons = reasons or [f"its results, which this {kernel.kind} leaves whole, in memory"]
    return [tag("div.t-reason", tag("b", "Ends at "), reason) for reason in reasons]
