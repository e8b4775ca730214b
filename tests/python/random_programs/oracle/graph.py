"""Traces a function, and evaluates its graph on bounds."""

import json
import math

import numpy as np

from random_programs.oracle import reductions
from random_programs.oracle.bounds import (
    Bounds,
    blurred,
    each_end,
    exactly,
    is_float,
    limits,
    rounded,
    unknown,
    working,
)
from random_programs.oracle.elementwise import elementwise
from random_programs.stand_ins import convolve
from thor._array.operands import as_tensor
from thor._graph import calls
from thor._graph import node as nodes
from thor._graph.marks import MARKS
from thor._jit import Tracer
from thor._tracing.recording import Recording

SMALLEST_NORMAL_BFLOAT16 = 2.0**-126
ATTENTION_ULPS = 64  # What rescaling a softmax from one tile to the next may add to the error of the formula.


class _Observation(Recording):
    is_trace = False

    def invoke(self, args, kwargs):
        results = super().invoke(args, kwargs)
        self.observed = [nodes.parts(as_tensor(x, "oracle")._read()) for x in (*results, *args)]
        return results


class Oracle(Tracer):
    """Runs a function in the reference interpreter, and takes bounds from the same trace.

    `bounds` has, for each result and then each argument as it is left, those of its real and imaginary parts.
    """

    recording = _Observation

    def interpret(self, *arguments):
        return self.wrap()(*arguments)

    def trace(self, *arguments):
        """Finds the bounds, and runs nothing."""
        with self.recording(self._call(list(arguments), {}, allows_specs=False)) as recording:
            recording.run(self.device)
            self._find_bounds(recording.observed)

    def load(self, lowered, *_):
        return lowered.load(None)

    def _compile(self, recording):
        self._find_bounds(recording.observed)
        return super()._compile(recording)

    def _find_bounds(self, observed):
        values = _evaluate(nodes.reachable(part for parts in observed for part in parts), {})
        self.bounds = [[values[part] for part in parts] for parts in observed]


def _evaluate(graph, values):
    after_exponential = set()
    for node in graph:
        operands = [values[operand] for operand in node.operands]
        if node.op == "exp" or not after_exponential.isdisjoint(node.operands):
            after_exponential.add(node)
        if node.op in nodes.ELEMENTWISE:
            values[node] = elementwise(node.op, operands, node.dtype)
        elif node.op == "contract" and node in after_exponential and is_float(node.dtype):  # Perhaps attention.
            values[node] = _weighted(node, *operands)
        elif node.op in MARKS:
            values[node] = operands[0]
        elif node.op != "parameter":
            values[node] = RULES[node.op](node, *operands)
    return values


def _run(body, arguments):
    values = _evaluate(body.nodes, dict(zip(body.parameters, arguments, strict=True)))
    return [values[node] for node in body.results]


# Operations that move elements.


def _coordinate(shape, axis):
    return np.arange(shape[axis]).reshape(-1, *[1] * (len(shape) - axis - 1))


def _strided(x, shape, maps):
    """`maps` has, for each axis of `x`, an offset and the step along each axis of the result."""

    def view(end):
        if 0 in shape:
            return np.empty(shape, end.dtype)
        end = np.asarray(end, order="C")
        start = sum(offset * stride for (offset, _), stride in zip(maps, end.strides, strict=True))
        strides = [
            sum(m[1][k] * stride for m, stride in zip(maps, end.strides, strict=True)) for k in range(len(shape))
        ]
        return np.ndarray(shape, end.dtype, end.reshape(-1).view(np.uint8), start, strides)

    return x.map(view)


def _view(node, x):
    axes = range(len(node.shape))
    return _strided(
        x, node.shape, [(start, [step * (k == axis) for k in axes]) for start, axis, step in node.attributes]
    )


def _update(node, base, values):
    ranges = zip(*node.attributes, values.low.shape, strict=True)
    index = np.ix_(*(start + step * np.arange(count) for start, step, count in ranges))
    return each_end(lambda old, new: _assigned(old, index, new), base, values)


def _assigned(old, index, new):
    result = old.copy()
    result[index] = new
    return result


def _index(axes, indices, shape):
    """NumPy's index for a gather or scatter, and where it is unknown."""
    known = iter([np.where(x.is_unknown(), 0, x.low) for x in indices])
    index = [
        next(known) if axis == nodes.INDEXED else np.broadcast_to(_coordinate(shape, axis), shape) for axis in axes
    ]
    return tuple(index), np.asarray(sum(x.is_unknown() for x in indices) > 0)


def _gather(node, x, *indices):
    index, doubtful = _index(node.attributes, indices, node.shape)
    return x.map(lambda end: end[index]).forgetting(doubtful)


def _scatter(node, base, values, *indices):
    axes, kind = node.attributes
    index, doubtful = _index(axes, indices, values.low.shape)
    if kind is None:
        return each_end(lambda old, new: _assigned(old, index, new.copy()), base, values).forgetting(doubtful.any())
    size = base.low.size
    places = np.arange(size).reshape(node.shape)[index].ravel()

    def fold(ufunc, terms):
        result = terms[:size].copy()
        ufunc.at(result, places, terms[size:])
        return result.reshape(node.shape)

    terms = each_end(lambda old, new: np.concatenate([old.ravel(), new.ravel()]), base, values)
    return reductions.combined(kind, terms, fold, 1 + np.bincount(places).max(initial=0)).forgetting(doubtful.any())


# Operations that combine elements.


def _over_axes(kind, x, axes, keepdims=False):
    def fold(ufunc, terms):
        start = (
            {"initial": kind == "min"} if ufunc is not np.logical_or and x.dtype == np.bool else {}
        )  # `any` and `all` take empty arrays.
        return np.asarray(ufunc.reduce(terms, axes, terms.dtype, keepdims=keepdims, **start))

    return reductions.combined(kind, x, fold, math.prod(x.low.shape[axis] for axis in axes))


def _reduce(node, x):
    kind, axes = node.attributes
    return reductions.position(kind, x, *axes) if kind.startswith("arg") else _over_axes(kind, x, axes)


def _scan(node, x):
    kind, axis = node.attributes
    return reductions.combined(
        kind, x, lambda ufunc, terms: ufunc.accumulate(terms, axis, terms.dtype), node.shape[axis]
    )


def _contract(node, left, right, **options):
    rank = len(node.shape)
    first, second = ([axis if axis >= 0 else rank + ~axis for axis in axes] for axes in node.attributes[:2])
    count = math.prod(extent for extent, axis in zip(left.low.shape, first, strict=True) if axis >= rank)
    is_large = math.prod(node.shape) * count > 2**16

    def product(a, b):
        uses_blas = is_large and a.dtype.kind == "f" and np.isfinite(a).all() and np.isfinite(b).all()
        return np.asarray(np.einsum(a, first, b, second, list(range(rank)), optimize=bool(uses_blas)))

    if "bfloat16" in (left.dtype.name, right.dtype.name) and any(_has_tiny_values(x) for x in (left, right)):
        result = reductions.contracted(product, _perhaps_flushed(left), _perhaps_flushed(right), count, **options)
        return _with_margin(result, 2 * count * SMALLEST_NORMAL_BFLOAT16)
    return reductions.contracted(product, left, right, count, **options)


def _has_tiny_values(x):
    """Whether an element, or its product with another such, could be subnormal."""
    return any(((end != 0) & (abs(end) < 2.0**-50)).any() for end in x.widened())


def _perhaps_flushed(x):
    """A processor's dot product of bfloat16 takes subnormals for zeros."""
    low, high = x.widened()
    is_low, is_high = (abs(end) < SMALLEST_NORMAL_BFLOAT16 for end in (low, high))
    return Bounds(np.where(is_low & (low > 0), 0, low), np.where(is_high & (high < 0), 0, high)).astype(x.dtype)


def _weighted(node, left, right):
    """Attention need not round its weights to halves, and takes subnormal ones for zeros."""
    epsilon, smallest, _ = limits(working(node.dtype))
    ulps = ATTENTION_ULPS + 2 * limits(node.dtype)[0] / epsilon
    result = _contract(node, left, right, may_skip=True, extra_ulps=ulps)
    sizes = sum(np.nan_to_num(abs(x.astype(np.float64).high), posinf=0).sum() for x in (left, right))
    return _with_margin(result, sizes * max(2 * smallest / epsilon, limits(node.dtype)[1]))


def _with_margin(x, margin):
    low, high = x.astype(np.float64)
    return rounded(Bounds(np.asarray(low - margin), np.asarray(high + margin)), x.dtype)


def _convolve(node, x, weight):
    strides, before, after, *rest = node.attributes
    # The padding is among the terms: it makes a NaN of an infinite weight.
    x = x.map(lambda end: np.pad(end, [(0, 0), (0, 0), *zip(before, after, strict=True)]))
    none, count = [0] * len(before), math.prod(weight.low.shape[1:])
    return reductions.contracted(
        lambda a, b: convolve(a, b, strides, none, none, *rest), x, weight, count, may_skip=True
    )


def _softmax_terms(node, scores):
    """Each row's peak, the exponentials, and their sum."""
    scores, axes = scores.widened(), (node.attributes[0].index(~0),)
    peak = _over_axes("max", scores, axes, keepdims=True)
    exponentials = elementwise("exp", [elementwise("subtract", [scores, peak], scores.dtype)], scores.dtype)
    return peak, exponentials, _over_axes("sum", exponentials, axes, keepdims=True)


def _attention(node, scores, values):
    _, exponentials, total = _softmax_terms(node, scores)
    weights = elementwise("divide", [exponentials, total], total.dtype)
    weights = blurred(weights.astype(np.float64), total.dtype, ATTENTION_ULPS)
    return _weighted(node, rounded(weights, values.dtype), values)


def _log_sum_exp(node, scores, _):
    peak, _, total = _softmax_terms(node, scores)
    rest = _with_margin(elementwise("log", [total], total.dtype), ATTENTION_ULPS * limits(total.dtype)[0])
    term = _finite_only((peak, rest)[node.attributes[2]].astype(node.dtype))
    return term.map(lambda end: end.transpose(np.argsort(node.attributes[0])).reshape(node.shape))


def _finite_only(x):
    return x.forgetting(~np.isfinite(x.low) | ~np.isfinite(x.high))


# Calls, each of which gives a list.


def _all_unknown(node):
    return [unknown(*kind) for kind in calls.result_types(node)]


def _branch(node, predicate, *arguments):
    if predicate.is_unknown():
        return _all_unknown(node)
    return _run(node.attributes.if_true if predicate.low else node.attributes.if_false, arguments)


def _loop(node, *operands):
    body, carried, trips, sliced, reverse = node.attributes
    carries, arrays, invariants = operands[:carried], operands[carried:][:sliced], operands[carried + sliced :]
    if trips is None:
        trip = 0
        while not carries[0].is_unknown():
            if not carries[0].low:
                return carries
            carries, trip = _run(body, [exactly(trip), *carries, *invariants]), trip + 1
        return _all_unknown(node)
    rows = [None] * trips
    for trip in reversed(range(trips)) if reverse else range(trips):
        slices = [array.map(lambda end, trip=trip: end[trip]) for array in arrays]
        results = _run(body, [exactly(trip), *carries, *slices, *invariants])
        carries, rows[trip] = results[:carried], results[carried:]
    return [*carries, *(each_end(lambda *ends: np.stack(ends), *stack) for stack in zip(*rows, strict=True))]


def _host(node, *operands):
    """The step is NumPy's own, but its last digits may depend on how its operands lie in memory."""
    if any(x.is_wide().any() or not np.isfinite(x.low).all() for x in operands):
        return _all_unknown(node)
    name, options, types = node.attributes
    results = calls._host_functions[name](*(x.low for x in operands), **json.loads(options))
    results = [np.asarray(result, dtype) for result, (_, dtype) in zip(results, types, strict=True)]
    return [_finite_only(_with_margin(exactly(x), 64 * limits(x.dtype)[0] * abs(x).max(initial=0))) for x in results]


def _constant(node):
    element = np.frombuffer(node.attributes.to_bytes(node.dtype.itemsize, "little"), node.dtype)
    return exactly(np.full(node.shape, element.reshape(())))


RULES = {
    "input": lambda node: exactly(np.array(node.attributes.array, node.dtype, order="C")),
    "constant": _constant,
    "iota": lambda node: exactly(np.arange(node.shape[0])),
    "part": lambda node, z: z.map(np.imag if node.attributes else np.real),
    "view": _view,
    "affine_view": lambda node, x: _strided(x, node.shape, node.attributes),
    "reshape": lambda node, x: x.map(lambda end: end.reshape(node.shape)),
    "concat": lambda node, *pieces: each_end(lambda *ends: np.concatenate(ends, node.attributes), *pieces),
    "update": _update,
    "gather": _gather,
    "scatter": _scatter,
    "reduce": _reduce,
    "scan": _scan,
    "sort": lambda node, x: reductions.in_order(x, *node.attributes),
    "contract": _contract,
    "convolve": _convolve,
    "attention": _attention,
    "log_sum_exp": _log_sum_exp,
    "transient": lambda node, x: _finite_only(x),  # Sums of it skip the keys that a mask excludes.
    "branch": _branch,
    "loop": _loop,
    "host": _host,
    "result": lambda node, results: results[node.attributes],
}
