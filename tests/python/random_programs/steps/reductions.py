"""Steps that combine elements: reductions, scans, sorts and contractions."""

import math

from random_programs.steps.arithmetic import BINARY, as_float

REDUCTIONS = ["sum"] * 6 + ["max", "min"] * 2 + ["mean", "prod", "any", "all", "argmax", "argmin"]
SCANS = ["cumsum"] * 3 + ["cumprod", "maximum.accumulate", "minimum.accumulate"]
COSTLY = ["{0} // 3 * ({0} % 5)", "np.rint(3 * np.sin({0}))", "np.exp({0} / 8)"]
NORMS = ["softmax", "softmax", "log_softmax", "layer_norm", "rms_norm"]


def _reduction(draft, x, axes, keepdims):
    name = "sum" if draft.is_linear else draft.choose(*REDUCTIONS)
    if draft.chance(0.1) and not draft.is_linear:  # Schedules depend on how much arithmetic there is.
        x = draft.compute(draft.choose(*COSTLY).format(x))
    axis = axes[0] if len(axes) == 1 else axes
    if name.startswith("arg") and len(axes) > 1:
        axis = None if len(axes) == len(draft.shape(x)) else axes[0]
    return draft.compute(f"np.{name}({x}, axis={axis}{', keepdims=True' * keepdims})")


def reduce(draft, x):
    _reduction(draft, x, draft.axes(x) if draft.chance(0.4) else (draft.axis(x),), draft.chance(0.3))


def normalize(draft, x):
    """Feeds reductions back into their own rows, as softmax does."""
    axes = draft.axes(x) if draft.chance(0.3) else (draft.axis(x),)
    for _ in range(draft.choose(1, 1, 2)):
        x = draft.compute(draft.choose(*BINARY).format(x, _reduction(draft, x, axes, keepdims=True)))


def norm(draft, x):
    x, name = as_float(draft, x), draft.choose(*(f"thor.nn.{name}" for name in NORMS), "np.var", "np.linalg.norm")
    draft.let(f"{name}({x}, axis={draft.axis(x)})", approximate=True)


def pairwise(draft, x):
    """Every row against every other: reductions inside reductions."""
    shape = draft.shape(x)
    rows = draft.extent(shape[0])
    draft.check_size((rows, *shape))
    other = draft.partner((rows, *shape[1:]), exact=True)
    pairs = draft.compute(draft.choose(*BINARY).format(f"{x}[:, None]", f"{other}[None]"))
    inner = _reduction(draft, pairs, (-1,), keepdims=True)
    reduce(draft, draft.compute(f"{pairs} * {inner}") if draft.chance(0.5) else inner)


def scan(draft, x):
    draft.compute(f"np.{'cumsum' if draft.is_linear else draft.choose(*SCANS)}({x}, axis={draft.axis(x)})")


def sort(draft, x):
    draft.compute(f"np.{draft.choose('sort', 'argsort')}({x}, axis={draft.axis(x)}, stable=True)")


def _factor(draft, x, shape):
    return draft.partner(shape, exact=True, dtype=draft.dtype(x) if draft.chance(0.8) else None)


def _may_be_one_term(draft, terms):
    """A sum of one product is that product in Thor, even if it is -0. NumPy adds it to 0."""
    return terms == 1 or (terms == 2 and draft.is_resizable)


def matmul(draft, x):
    *stack, terms = draft.shape(x)
    width = draft.extent(terms, 1)
    draft.check_size((*stack, width))
    draft.check_size((*stack, width, terms // 64))
    batch = [extent if draft.chance(0.7) else 1 for extent in stack[draft.random.randint(0, 2) : -1]]
    draft.compute(f"np.matmul({x}, {_factor(draft, x, (*batch, terms, width))})", _may_be_one_term(draft, terms))


def contract(draft, x):
    """Each axis is summed, shared with the other operand, or neither."""
    own = "abcde"[: len(draft.shape(x))]
    extents = dict(zip(own, draft.shape(x), strict=True), z=draft.extent(*draft.shape(x)))
    shared = draft.random.sample(own, draft.random.randint(1, len(own)))
    summed = shared[: draft.choose(1, 1, 2)]
    other, result = [*shared, "z"], [label for label in extents if label not in summed]
    for labels in (other, result):
        draft.random.shuffle(labels)
        draft.check_size([extents[label] for label in labels])
    draft.check_size((draft.values[x].size, extents["z"] // 32))
    partner = _factor(draft, x, tuple(extents[label] for label in other))
    draft.compute(
        f"np.einsum('{own},{''.join(other)}->{''.join(result)}', {x}, {partner}, order='C')",
        _may_be_one_term(draft, math.prod(map(extents.get, summed))),
    )


def convolve(draft, x):
    x = as_float(draft, x)
    while len(draft.shape(x)) < 3:
        x = draft.let(f"{x}[None]")
    channels, rank = draft.shape(x)[1], len(draft.shape(x)) - 2
    groups = draft.choose(1, 1, *(n for n in (2, 3, channels) if channels % n == 0))
    sizes, stride, padding, dilation = (
        tuple(draft.random.choices(choices, k=rank)) for choices in ([1, 2, 3, 3], [1, 1, 2], [0, 1, 2], [1, 1, 1, 2])
    )
    shape = (groups * draft.choose(1, 2, 5, 17), channels // groups, *sizes)
    draft.check_size((draft.values[x].size, shape[0] // groups))
    weight = draft.partner(shape, exact=True, dtype=draft.dtype(x))
    draft.let(f"thor.nn.conv({x}, {weight}, stride={stride}, padding={padding}, dilation={dilation}, groups={groups})")


def attend(draft, x):
    """With `x` for the queries: by the library's function, or by one of the formulas that people write."""
    x = as_float(draft, x)
    *batch, queries, width = draft.shape(x)
    keys, dtype = draft.extent(queries), draft.dtype(x)
    draft.check_size((*batch, queries, max(keys, width)))
    k, v = (draft.partner((*batch, keys, n), exact=True, dtype=dtype) for n in (width, draft.extent(width)))
    if draft.values[x].itemsize < 4 or draft.chance(0.3):
        draft.let(f"thor.nn.attention({x} / 8, {k}, {v}, causal={draft.chance(0.5)})", approximate=True)
        return
    scores = f"np.matmul({x}, {k}.mT) / {draft.choose(16, 50)}"
    rows, columns = f"np.arange({draft.text(queries)})[:, None]", f"np.arange({draft.text(keys)})"
    if draft.chance(0.3):
        scores += f" + {draft.partner((queries, keys), dtype=dtype)}"
    if draft.chance(0.5):
        mask = draft.choose(f"{rows} >= {columns}", f"{rows} + 3 > {columns}", f"abs({rows} - {columns}) < 5")
        scores = f"np.where({mask}, {scores}, {draft.choose('-np.inf', '-1e9')})"
    s = draft.let(scores, _may_be_one_term(draft, min(width, keys)))
    e = draft.let(f"np.exp({s} - np.max({s}, axis=-1, keepdims=True))")
    total = f"np.sum({e}, axis=-1, keepdims=True)"
    draft.let(draft.choose(f"np.matmul({e} / {total}, {v})", f"np.matmul({e}, {v}) / {total}"))
