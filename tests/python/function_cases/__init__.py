"""The cases of test_function_table.py. Each module here has a list, `CASES`.

A case is an expression, or statements joined by `;` that end in one. `xp` is both `np` and `thor`. It may use:

| Name | Is |
|---|---|
| `x`, `y` | Arrays of each dtype and of each edge shape, with ties and zeros, and once with NaNs and infinities |
| `z` | A copy of `x`, to write to |
| `m` | A mask of their shape |
| `a`, `b` | Invertible 4 by 4 matrices, of each dtype |
| `v`, `w` | Vectors of 4 elements, of each dtype; `w` is positive and increases |
| `i` | Six positions from 0 to 3, some of which repeat |
| `k` | The position 2, as a NumPy scalar |

An input that NumPy refuses is left out.
"""

import dataclasses
import functools
import importlib
import pkgutil
import re

import numpy as np
import scipy.special

import thor

FLOATS = ("float32", "float64")
COMPLEX = ("complex64", "complex128")
INTEGERS = ("int8", "uint8", "int64")
REALS = (*FLOATS, "float16", *INTEGERS, "bool")
ALL = (*REALS, *COMPLEX)
SHAPES = ((), (0,), (1,), (5,), (0, 3), (1, 4), (2, 3, 2))


@dataclasses.dataclass(frozen=True)
class Case:
    source: str
    #: The first that NumPy takes is also used for the shapes, and on the device.
    dtypes: tuple = ALL
    #: What NumPy evaluates instead, for a function that only Thor has.
    reference: str | None = None
    #: Whether it runs on lazy tensors, because a shape depends on data.
    lazy: bool = False
    shapes: tuple = SHAPES
    nonfinite: bool = True
    #: The error allowed in floats, in units of their last place at the largest result.
    ulps: int = 32

    @functools.cached_property
    def parameters(self):
        names = set(re.findall(r"(?<![\w.'\"])[a-z](?![\w'\"=])", f"{self.source} {self.reference or ''}"))
        return [name for name in "xymabvwik" if name in names or (name == "x" and "z" in names)]

    @functools.cached_property
    def names(self):
        """What the source mentions, as tools/function_table.py names it."""
        source = re.sub(r"\bspecial\.", "scipy.special.", self.source)
        names = set()
        for spelling in ("np.", "thor."):
            names.update(re.findall(r"\b(?:np|thor|scipy)\.[\w.]+", source.replace("xp.", spelling)))
        names.update(f"ufunc.{name}" for name in re.findall(r"\bnp\.\w+\.(\w+)", source))
        return names | {f"ndarray.{name}" for name in re.findall(r"(?:\b[a-z]|[)\]])\.(\w+)", source)}

    def spellings(self):
        return (np, thor) if "xp." in self.source else (np,)

    def function(self, xp):
        return _define(self.source, tuple(self.parameters), xp)

    def oracle(self):
        return _define(self.reference or self.source, tuple(self.parameters), np)


@functools.cache
def _define(source, parameters, xp):
    *statements, result = source.split("; ")
    lines = ["z = np.copy(x)"] * bool(re.search(r"\bz\b", source)) + [*statements, f"return {result}"]
    scope = {"np": np, "xp": xp, "thor": thor, "special": scipy.special}
    exec(f"def case({', '.join(parameters)}):\n    " + "\n    ".join(lines), scope)
    return scope["case"]


def cases(*sources, **options):
    return [Case(source, **options) for source in sources]


def collect():
    modules = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    return [case for module in modules for case in module.CASES]


def _values(rng, shape, dtype):
    if dtype in COMPLEX:
        return np.asarray(_values(rng, shape, "float64") + 1j * _values(rng, shape, "float64")).astype(dtype)
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    whole = rng.integers(0 if dtype.startswith("u") else -3, 7, shape)
    return np.asarray(whole * 0.375 if "float" in dtype else whole).astype(dtype)


@functools.cache
def arguments(dtype, shape=(3, 4), nonfinite=False):
    rng = np.random.default_rng(len(shape))
    x, y = (_values(rng, shape, dtype) for _ in range(2))
    if nonfinite:
        x.flat[[1, 6, 7, 9]], y.flat[[1, 2, 7]] = [np.nan, np.nan, np.inf, -np.inf], [np.nan, np.nan, np.inf]
    a, b = ((_values(rng, (4, 4), dtype) + 16 * np.eye(4)).astype(dtype) for _ in range(2))
    v, w = _values(rng, 4, dtype), np.array([1, 2, 4, 5]).astype(dtype)
    fixed = {"i": np.array([3, 0, 3, 1, 1, 3]), "k": np.int64(2)}
    return {"x": x, "y": y, "m": _values(rng, shape, "bool"), "a": a, "b": b, "v": v, "w": w, **fixed}
