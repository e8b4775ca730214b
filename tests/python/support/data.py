"""Test arrays: every dtype, awkward values and awkward layouts."""

import ctypes
import mmap

import ml_dtypes
import numpy as np

from support.compare import is_float

SIGNED = ["int8", "int16", "int32", "int64"]
UNSIGNED = ["uint8", "uint16", "uint32", "uint64"]
INTEGERS = SIGNED + UNSIGNED
FLOATS = ["float16", "bfloat16", "float32", "float64"]
DTYPES = ["bool", *INTEGERS, *FLOATS]

# Either side of every vector width and unrolling, from two float64 lanes to several registers of bytes.
LENGTHS = [0, 1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 257, 1031]


def special_values(dtype):
    """The values at which operations change behaviour."""
    if dtype == "bool":
        return np.array([False, True])
    if not is_float(dtype):
        limits = np.iinfo(dtype)
        values = [0, 1, 2, 3, 7, 100, limits.bits - 1, limits.bits, limits.max // 2 + 1, limits.max - 1, limits.max]
        if limits.min < 0:
            values += [-1, -2, -7, -limits.bits, limits.min + 1, limits.min]
        return np.array(values, dtype)
    limits = ml_dtypes.finfo(dtype)
    ends = [limits.smallest_subnormal, limits.smallest_normal, limits.eps, 1 / limits.eps, limits.max]
    sizes = np.array([0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 41, np.inf, *map(float, ends)])
    return np.concatenate([sizes, -sizes, [np.nan]]).astype(dtype)


def random_values(rng, shape, dtype):
    """Integers of every magnitude, or floats over a few decades."""
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    if is_float(dtype):
        return np.asarray(rng.standard_normal(shape) * 10 ** rng.uniform(-2, 2, shape)).astype(dtype)
    limits = np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return np.asarray(values >> rng.integers(0, limits.bits, shape, dtype))


def small_integers(rng, shape, dtype):
    """Whole numbers so small that their sums are exact in any order."""
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    return np.asarray(rng.integers(0 if dtype in UNSIGNED else -9, 10, shape)).astype(dtype)


def operand_pairs(rng, left, right):
    """Every pair of special values, then random pairs, up to a length that leaves a partial vector."""
    grids = np.meshgrid(special_values(left), special_values(right))
    return [
        np.concatenate([grid.ravel(), random_values(rng, 1543 - grid.size, dtype)])
        for grid, dtype in zip(grids, (left, right), strict=True)
    ]


def operand_and_partners(rng, left, rights):
    """As `operand_pairs`, but one left operand serves every right one, so that their results can share a kernel."""
    lefts, period = special_values(left), max(special_values(right).size for right in rights)

    def completed(head, dtype):
        return np.concatenate([head, random_values(rng, 1543 - head.size, dtype)])

    heads = {right: np.tile(np.resize(special_values(right), period), lefts.size) for right in rights}
    return completed(np.repeat(lefts, period), left), {right: completed(head, right) for right, head in heads.items()}


def _inside(values, shape, index):
    view = np.ones(shape, values.dtype)[(*index, ...)]
    view[...] = values
    return view


def _permuted(values, order):
    return values.transpose(order).copy().transpose(np.argsort(order))


def _misaligned(values):
    view = np.ones(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    view[...] = values
    return view


def _fenced(values, at_end):
    """Between two pages that cannot be touched, and against one of them: a stray access crashes."""
    page = mmap.PAGESIZE
    room = -(-values.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for fence in (memory[:page], memory[-page:]):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence.ctypes.data), ctypes.c_size_t(page), 0) == 0
    start = page + (room - values.nbytes if at_end else 0)
    view = np.frombuffer(memory.base, values.dtype, values.size, start).reshape(values.shape)
    view[...] = values
    return view


# Each lays the elements of a row-major array out in other memory. Only "broadcast" changes them.
LAYOUTS = {
    "row_major": lambda a: a,
    "column_major": lambda a: a.copy(order="F"),
    "rotated": lambda a: _permuted(a, np.roll(np.arange(a.ndim), 1)),
    "reversed": lambda a: _inside(a, a.shape, [slice(None, None, -1)] * a.ndim),
    "strided": lambda a: _inside(a, [2 * n for n in a.shape], [slice(1, None, 2)] * a.ndim),
    "padded": lambda a: _inside(a, [n + 2 for n in a.shape], [slice(1, -1)] * a.ndim),
    "broadcast": lambda a: np.broadcast_to(a[:1] if a.ndim else a, a.shape),
    "after_fence": lambda a: _fenced(a, at_end=False),
    "before_fence": lambda a: _fenced(a, at_end=True),
    "misaligned": _misaligned,
    "big_endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
}


class Forwarding:
    """A tensor, as an array that only DLPack can read."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, **options):
        return self.tensor.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()
