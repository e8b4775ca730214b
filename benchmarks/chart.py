"""The speed-ups at the standard size as an SVG chart. It has no background, and its colours suit light and dark."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Mapping
from xml.sax.saxutils import escape

from benchmarks.fields import FIELDS
from benchmarks.results import Results, speedups
from benchmarks.runners import RUNNERS
from benchmarks.workloads import WORKLOADS

PANELS = {"Machine learning and numerics": WORKLOADS, "Other fields, awkward sizes": FIELDS}
PANEL_WIDTH, NAME_WIDTH, FIGURE_WIDTH = 400, 150, 50
TOP, ROW_HEIGHT = 66, 14
TEXT, WIN, LOSS = "#768390", "#3b82f6", "#e8710a"


def _text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{attributes}>{escape(content)}</text>'


def _panel(title: str, ratios: Mapping[str, float], left: float, low: float, high: float) -> Iterator[str]:
    """Bars on a logarithmic scale from `low` to `high`, which start at a speed-up of one."""

    def place(ratio: float) -> float:
        span = PANEL_WIDTH - NAME_WIDTH - FIGURE_WIDTH
        return left + NAME_WIDTH + span * math.log(ratio / low) / math.log(high / low)

    mean = statistics.geometric_mean(ratios.values())
    yield _text(left + 8, TOP - 10, f"{title}: geometric mean {mean:.2f}×", ' font-weight="600" font-size="12"')
    for row, (name, ratio) in enumerate(sorted(ratios.items(), key=lambda item: -item[1])):
        y, (start, end) = TOP + row * ROW_HEIGHT, sorted([place(1), place(ratio)])
        yield _text(left + NAME_WIDTH - 8, y + 10, name, ' text-anchor="end"')
        colour = WIN if ratio >= 1 else LOSS
        yield f'<rect x="{start:.1f}" y="{y + 1}" width="{end - start:.1f}" height="10" rx="1" fill="{colour}"/>'
        yield _text(end + 5, y + 10, f"{ratio:.2f}×" if ratio < 10 else f"{ratio:.1f}×")
    yield f'<path d="M{place(1):.1f} {TOP - 2}v{len(ratios) * ROW_HEIGHT + 2}" stroke="{TEXT}"/>'


def chart(results: Results) -> str:
    table = results["throughput"].get("standard", {})
    if not (ratios := speedups(table)):
        raise ValueError("a chart needs the times of Thor and a peer at the standard size")
    groups = {title: {name: ratios[name] for name in names if name in ratios} for title, names in PANELS.items()}
    panels = {title: group for title, group in groups.items() if group}
    peers = [runner for runner in RUNNERS if runner != "thor" and any(runner in row for row in table.values())]
    title = "Thor's speed-up over the fastest peer on each workload"
    parts = [
        _text(8, 16, title, ' font-weight="600" font-size="14"'),
        _text(8, 33, f"{', '.join(peers)}. {results['machine']['name']}. Logarithmic scale."),
    ]
    low, high = min(1, *ratios.values()), max(2, *ratios.values())
    for column, (name, group) in enumerate(panels.items()):
        parts += _panel(name, group, column * PANEL_WIDTH, low, high)
    width, height = PANEL_WIDTH * len(PANELS), TOP + max(map(len, panels.values())) * ROW_HEIGHT + 6
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'role="img" font-family="system-ui, Helvetica, Arial, sans-serif" font-size="11" fill="{TEXT}">'
    )
    return "\n".join([opening, f"<title>{title}</title>", *parts, "</svg>\n"])
