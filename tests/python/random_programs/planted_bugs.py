"""Mistakes that someone might make in a pass or a schedule. `plant.py` sees whether the fuzzer finds them."""

from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[3]


class Bug(NamedTuple):
    file: str  # Under src/.
    right: str
    wrong: str
    device: str = "cpu"
    kind: str | None = None  # Of programs, for code that only large arrays reach.

    @property
    def path(self):
        return ROOT / "src" / self.file

    def planted(self):
        """The text of the file, with the bug in it."""
        text = self.path.read_text()
        if text.count(self.right) != 1:
            raise ValueError(f"{self.file} should hold `{self.right}` once. Update {Path(__file__).name}.")
        return text.replace(self.right, self.wrong)


BUGS = {
    "offset-ignores-inner-step": Bug(
        "passes/fold_views.cpp",
        "map.offset += source.steps[middle] * step.offset;",
        "map.offset += source.steps[middle] != 0 ? step.offset : 0;",
    ),
    "division-by-inexact-reciprocal": Bug("passes/reduce_strength.cpp", "std::abs(k) == 2 ||", "std::abs(k) <= 3 ||"),
    "one-dilation-for-all-axes": Bug(
        "passes/expand_convolutions.cpp", "attrs.dilations[axis - 2]", "attrs.dilations[0]"
    ),
    "split-argmin-seeks-maxima": Bug(
        "passes/split_reductions.cpp",
        "stage.kind == Reduction::ArgMax ? Reduction::Max : Reduction::Min",
        "Reduction::Max",
        kind="huge",
    ),
    "unlike-paddings-merged": Bug("fusion/lower.cpp", " && inner.operands[2] == otherwise", ""),
    "overlap-updated-in-place": Bug("fusion/in_place.cpp", "may_meet(reader, load, writer, store.index)", "false"),
    "quotient-bound-off-by-one": Bug(
        "nest/expressions.cpp",
        "if (parts.highest_rest < divisor) return parts.whole;",
        "if (parts.highest_rest <= divisor) return parts.whole;",
    ),
    "reversed-tile-turned-from-wrong-end": Bug(
        "cpu/schedule/transposes.cpp", "turn.continuation > 0 ? tile[0].begin : last", "tile[0].begin"
    ),
    "column-scan-drops-carry": Bug(
        "cpu/schedule/columns.cpp",
        "builder.store(carries[k], offset, total);",
        "builder.store(carries[k], offset, next);",
        kind="huge",
    ),
    "team-scan-drops-carry": Bug(
        "cuda/schedule/rows.cpp", "combine(combine(carry, prefix.before), own)", "combine(prefix.before, own)", "cuda"
    ),
}
