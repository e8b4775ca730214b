"""Measures the special functions against the interpreter, which computes them in long double.

`python -m support.special SAMPLES`, in tests/python, prints the errors that docs/numerics.md lists.
"""

import sys

import numpy as np
import scipy.special

import thor
from support import ulp
from thor._testing import interpreted

NAMES = ["cbrt", "erfc", "erfcx", "erfinv", "erfcinv", "gamma", "gammaln", "digamma"]


def operands(rng, dtype, count):
    centres = rng.choice([*range(-9, 4), 1.4616321449683623], count // 5)
    beside = centres + rng.choice([-1, 1], centres.size) * 2 ** rng.uniform(-np.finfo(dtype).nmant, 0, centres.size)
    shares = [beside, rng.uniform(-8, 8, count // 5), rng.uniform(-190, 180, count // 10)]
    return np.concatenate([ulp.samples(rng, dtype, count // 2), *shares, ulp.edges(dtype)[::3]]).astype(dtype)


def all_of(x):
    return [getattr(scipy.special, name)(x) for name in NAMES]


def errors(x, device="cpu"):
    """For each function. On the negative axis two of them are differences, and have the error of their larger term."""
    actual, wide = thor.jit(all_of, device=device)(x), x.astype(np.float64)
    terms = {"gammaln": 1, "digamma": 2 * np.log(2 + np.abs(wide))}
    return {
        name: ulp.ulp_error(result, expected, np.where((x < 0) & np.isfinite(x), terms.get(name, 0), 0))
        for name, result, expected in zip(NAMES, actual, interpreted(all_of)(wide), strict=True)
    }


if __name__ == "__main__":
    measured = [errors(operands(np.random.default_rng(0), d, int(sys.argv[1]))) for d in ("float32", "float64")]
    for function in NAMES:
        print(f"{function:10}", *(f"{by_name[function].max():5.2f}" for by_name in measured))
