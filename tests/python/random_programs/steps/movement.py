"""Steps that view, join, pick and overwrite elements."""

import math

import numpy as np


def subscript(draft, x):
    draft.let(f"{x}[{draft.index(draft.shape(x))}]")


def transpose(draft, x):
    rank = len(draft.shape(x))
    draft.let(f"np.transpose({x}, {draft.random.sample(range(rank), rank)})")


def reshape(draft, x):
    rest, shape = draft.values[x].size, []
    for _ in range(draft.random.randint(0, 3)):
        shape.append(draft.choose(*(n for n in (*range(1, 20), *draft.shape(x)) if n and rest % n == 0)))
        rest //= shape[-1]
    shape.insert(draft.random.randint(0, len(shape)), -1 if rest else 0)
    draft.let(f"{x}.reshape({draft.text(tuple(shape))})")


def broadcast(draft, x):
    shape = draft.shape(x)
    axis = draft.random.randint(0, len(shape))
    shape = (*shape[:axis], draft.extent(*shape), *shape[axis:])
    draft.let(f"np.broadcast_to(np.expand_dims({x}, {axis}), {draft.text(shape)})")


def rearrange(draft, x):
    axis, count = draft.axis(x), draft.choose(2, 3)
    draft.check_size((count, draft.values[x].size))
    forms = [f"roll({x}, {draft.choose(1, -2, 5)}, {axis})", f"repeat({x}, {count}, {axis})", f"tile({x}, {count})"]
    forms += [f"diagonal({x}, {draft.choose(0, 1, -1)})", f"tril({x})", f"triu({x}, 1)", f"flip({x}, {axis})"]
    form = draft.choose(*forms, f"lib.stride_tricks.sliding_window_view({x}, {count}, {axis})")
    if form.startswith(("tri", "diag(")) and len(draft.shape(x)) == 1:
        draft.check_size(draft.shape(x) * 2)  # They make a square of a vector, which could fill memory.
    draft.let(f"np.{form}")


def concatenate(draft, x):
    axis, pieces = draft.axis(x), [x]
    for _ in range(draft.choose(1, 1, 2, 3)):
        shape = list(draft.shape(x))
        shape[axis] = draft.choose(shape[axis], shape[axis], 0, 1, 5)
        pieces.append(draft.partner(tuple(shape), exact=True))
    draft.random.shuffle(pieces)
    draft.let(f"np.concatenate([{', '.join(pieces)}], axis={axis})")


def stack(draft, x):
    pieces = [x] + [draft.partner(draft.shape(x), exact=True) for _ in range(draft.random.randint(1, 2))]
    draft.let(f"np.stack([{', '.join(pieces)}], axis={draft.random.randint(0, len(draft.shape(x)))})")


def fields(draft, x):
    """Takes the last axis for a record, and makes another record of some of its fields."""
    count = draft.shape(x)[-1]
    read = [f"{x}[..., {draft.random.randrange(min(count, 24))}]" for _ in range(2 * draft.choose(1, 2, 3, 5))]
    made = [draft.choose(a, f"{a} + {b}", f"{a} - {b}") for a, b in zip(read[::2], read[1::2], strict=True)]
    draft.let(f"np.stack([{', '.join(made)}], axis={draft.choose(-1, -1, 0)})")


def pad(draft, x):
    widths = [tuple(draft.random.choices([0, 0, 1, 1, 3], k=2)) for _ in draft.shape(x)]
    mode = draft.choose("constant_values=0", "constant_values=1", "mode='edge'", "mode='reflect'", "mode='wrap'")
    draft.let(f"np.pad({x}, {widths}, {mode})")


def stencil(draft, x):
    before = ":, " * draft.axis(x)
    first, second = draft.choose(("1:", ":-1"), ("2:", ":-2"), (":-1:2", "1::2"), (":", "::-1"))
    draft.let(f"{x}[{before}{first}] {draft.choose(*'+-')} {x}[{before}{second}]")


def _advanced_index(draft, x):
    """An index with arrays along one axis or two."""
    shape, axis = draft.shape(x), draft.axis(x)
    count = draft.extent(shape[axis])
    draft.check_size((*shape[:axis], count, *shape[axis + 1 :]))
    parts = [":"] * len(shape)
    for indexed in {axis, draft.axis(x) if draft.chance(0.3) else axis}:
        parts[indexed] = draft.indices((count,), shape[indexed])
    return ", ".join(parts)


def gather(draft, x):
    if draft.chance(0.7):
        draft.let(f"{x}[{_advanced_index(draft, x)}]")
        return
    axis, shape = draft.axis(x), draft.shape(x)
    indices = draft.indices((*shape[:axis], draft.extent(shape[axis]), *shape[axis + 1 :]), shape[axis])
    draft.let(f"np.take_along_axis({x}, {indices}, axis={axis})")


def _writable(draft, x):
    """A body may write only to what is its own."""
    if not draft.shape(x) or draft.chance(0.1):
        return draft.let(f"np.zeros({x}.shape, {x}.dtype)")
    if draft.depth and x not in draft.writable:
        return draft.let(f"{x}.copy()")
    return x


def _like(draft, x, source):
    return source if draft.evaluate(source).dtype == draft.dtype(x) else f"np.astype({source}, {x}.dtype)"


def _untangled(draft, target, source):
    """NumPy overlooks the overlap of two vectors whose steps differ, and so reads what it has just written."""
    to, of = (np.asarray(draft.evaluate(text)) for text in (target, source))
    is_tangled = to.ndim == of.ndim == 1 and np.may_share_memory(to, of) and abs(to.strides[0]) != abs(of.strides[0])
    return f"np.copy({source})" if is_tangled else source


def _assign(draft, x, statement):
    is_rounded_once = ".at(" in statement and draft.dtype(x) in ("float16", "bfloat16")  # NumPy rounds at each step.
    draft.do(statement, approximate=is_rounded_once or (draft.has_complex(statement) and "*" in statement))
    draft.visible.remove(x)
    draft.visible.append(x)
    if x not in draft.inputs:
        draft.unread.append(x)


def update(draft, x):
    """Writes to a value, an argument or a view of either."""
    x = _writable(draft, x)
    target = f"{x}[{draft.index(draft.shape(x))}]"
    shape = draft.evaluate(target).shape
    shifted = f"{x}[{', '.join(f':{draft.text(extent)}' for extent in shape) or '...'}]"
    source = "1" if draft.chance(0.15) else _like(draft, x, shifted if draft.chance(0.3) else draft.partner(shape))
    operator = draft.choose("=", "=", "+=", "-=", "=" if draft.is_linear else "*=")
    _assign(draft, x, f"{target} {operator} {_untangled(draft, target, source) if operator == '=' else source}")


def masked_update(draft, x):
    x = _writable(draft, x)
    _assign(draft, x, f"{x}[{draft.partner(draft.shape(x), exact=True)} > 0] {draft.choose('=', '+=')} 1")


def scatter(draft, x):
    x = _writable(draft, x)
    index = _advanced_index(draft, x)
    source = _like(draft, x, draft.partner(draft.evaluate(f"{x}[{index}]").shape))
    name = "add" if draft.is_linear or draft.has_complex(x) else draft.choose("add", "multiply", "maximum", "minimum")
    at = f"np.{name}.at({x}, np.s_[{index}], {source})"
    _assign(draft, x, draft.choose(f"{x}[{index}] = {source}", f"{x}[{index}] += {source}", at, at))


def overwrite(draft, x):
    """Writes over a whole argument, which a kernel may do in place."""
    name = draft.choose(*(name for name in draft.inputs if name in draft.visible))
    source = _untangled(draft, name, _like(draft, name, x))
    forms = [f"{name}[...] = {source}", f"{name} += {source}", f"np.subtract({source}, {name}, out={name})"]
    _assign(draft, name, draft.choose(*forms))


def alias(draft, _):
    """Passes a view of an argument as another, and writes to one of the two."""
    name = draft.choose(*(name for name in draft.inputs if name in draft.visible))
    view = draft.choose(name, f"{name}.T", f"{name}[::-1]", f"{name}[1:]", f"{name}[{draft.index(draft.shape(name))}]")
    if not math.prod(draft.evaluate(view).shape) > 1:
        raise ValueError("it may be a scalar")
    pair = [name, draft.receive(view)]
    draft.random.shuffle(pair)
    update(draft, pair[0])
    draft.let(f"{pair[1]} + {pair[1]}")
