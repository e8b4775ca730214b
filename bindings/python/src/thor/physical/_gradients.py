"""What can be known about a gradient before there are shapes."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from thor.physical._operations.table import Slope
from thor.physical._terms import TENSOR, Term, term, walk


def gradient_terms(outputs: Sequence[Term], upstreams: Sequence[str | None], names: Sequence[str]) -> list[Term]:
    """An output with no upstream input is seeded with ones. A gradient has its input's output dtype."""
    seeds = [term("constant", value=1) if name is None else term(TENSOR, name=name) for name in upstreams]
    call = term("gradient", *outputs, *seeds, names=names)
    dtypes = {t.attributes["name"]: t.output_dtype for t in walk(outputs) if t.op == TENSOR and t.output_dtype}
    return [term("result", call, position=k, output_dtype=dtypes.get(name)) for k, name in enumerate(names)]


def reads_computed_values(outputs: Sequence[Term], names: Collection[str]) -> bool:
    """Whether the gradient needs more than inputs. It raises an error if the gradient is undefined."""
    varying: set[Term] = set()
    for current in walk(outputs):
        if (current.op == TENSOR and current.attributes["name"] in names) or not varying.isdisjoint(current.operands):
            varying.add(current)

    def differentiated(current: Term) -> list[Term]:
        return [operand for operand in current.operands[current.operation.selectors :] if operand in varying]

    path = [t for t in walk([output for output in outputs if output in varying], differentiated) if t.operands]
    needed = [value for t in path if (active := differentiated(t)) for value in _read_by(t, active)]
    return any(value.operands for value in needed)


def _read_by(current: Term, active: Sequence[Term]) -> Sequence[Term]:
    slope = _slope(current.attributes) if current.op.endswith("scan") else current.operation.slope
    if slope is Slope.undefined:
        raise RuntimeError(f"compile_backward: {current.attributes.get('op', current.op)} has no gradient.")
    if current.attributes.get("transpose_c"):
        raise RuntimeError("compile_backward: transpose_c is not supported. Pass c.T instead.")
    if slope is Slope.result:
        return [current]
    if slope is Slope.constant:
        return current.operands[: current.operation.selectors]
    is_linear = slope is Slope.other_operands and len(active) == 1
    return [operand for operand in current.operands if not (is_linear and operand in active)]


def _slope(scan: Mapping[str, object]) -> Slope:
    return {"sum": Slope.constant, "min": Slope.result, "max": Slope.result}.get(str(scan["op"]), Slope.undefined)
