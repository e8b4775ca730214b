"""Every ufunc has a case without anyone writing one."""

import numpy as np
import scipy.special

from function_cases import ALL, FLOATS, INTEGERS, REALS, Case, cases
from tools.function_table import entries


def _of_ufunc(names):
    for name in names:
        module = {"np": np, "scipy.special": scipy.special}.get(name.rpartition(".")[0])
        ufunc = getattr(module, name.rpartition(".")[2], None)
        if isinstance(ufunc, np.ufunc) and ufunc.signature is None:
            call = f"{name.removeprefix('scipy.')}({', '.join('xyx'[: ufunc.nin])})"
            return [Case(call, dtypes=ALL if module is np else REALS)]
    return []


CASES = [case for entry in entries() for case in _of_ufunc(entry.names)]
CASES += [
    Case("np.ldexp(x, i[:4] * 50 - 140)", dtypes=(*FLOATS, "float16"), ulps=0),
    Case("np.ldexp(x, i[:4] * 700 - 1075)", dtypes=("float64",), ulps=0),
    Case("np.frexp(x * 1e-310)", dtypes=("float64",), ulps=0),
    Case("np.gcd(w[:1] * 0 + 7540113804746346429, 4660046610375530309)", dtypes=("int64",)),
    Case("np.divmod(z, y, out=(z, z.copy()))", dtypes=(*FLOATS, *INTEGERS)),
    Case("np.round(x, 400), np.round(x, -400)", dtypes=FLOATS),
    Case("np.bitwise_count(~x)", dtypes=INTEGERS),
    Case("thor.erf(x)", dtypes=FLOATS, reference="special.erf(x)"),
    Case("thor.sigmoid(x)", dtypes=FLOATS, reference="special.expit(x)"),
    Case("thor.rsqrt(x)", dtypes=FLOATS, reference="1 / np.sqrt(x)"),
    *cases(
        "xp.where(m, x, y)",
        "xp.real(x), xp.imag(x), x.real, x.imag, x.conj(), x.conjugate()",
        "np.isclose(x, y), np.allclose(x, y, atol=1), np.array_equal(x, x), np.array_equiv(x, v)",
        "np.nan_to_num(x), np.nan_to_num(x, nan=2, posinf=3, neginf=-3)",
        "np.nan_to_num(z, copy=False); z",
        "np.sinc(x)",
        "np.angle(x), np.iscomplex(x), np.isreal(x)",
        "np.isscalar(x), np.isscalar(x.sum()), np.isscalar([x])",
        "np.add.reduce(x), np.multiply.reduce(x, -1, keepdims=True), np.add.reduce(x, None, where=m, initial=1)",
        "np.logical_and.reduce(x), np.logical_or.reduce(x, None), np.logical_xor.reduce(x, -1)",
        "np.add.accumulate(x), np.multiply.accumulate(x, -1)",
        "np.logical_and.accumulate(x), np.logical_xor.accumulate(x, -1)",
        "np.multiply.outer(v, x), np.less.outer(x, 1)",
        "np.add.at(z, i % 3, True); z",
        "np.add.at(z, (i % 3, i), v[i]); z",
        "np.add.at(z, m, 2); z",
        "np.add.at(z, (slice(None), i), y[:, :1]); z",
        "np.add.at(z, 0, y[0]); z",
        "np.subtract.at(z, i % 3, v); z",
        "np.negative.at(z, [0, 0, 0, 1, 1]); z",
        "np.add.reduceat(x, i, -1)",
        "np.add.reduceat(x.ravel(), [0, 1, 1, 7, 2, 11])",
    ),
    *cases(
        "xp.round(x), np.around(x, 1), x.round(-1)",
        "xp.clip(x, 0, 2), x.clip(y, None)",
        "np.fix(x), np.isposinf(x), np.isneginf(x)",
        "np.maximum.reduce(x), np.minimum.reduce(x, None, initial=0)",
        "np.fmax.reduce(x, -1), np.fmin.reduce(x, None)",
        "np.logaddexp.reduce(x, -1)",
        "np.hypot.reduce(x, None, where=m)",
        "np.subtract.reduce(x, -1), np.subtract.reduce(x, initial=3)",
        "np.bitwise_and.reduce(x), np.bitwise_or.reduce(x, None), np.bitwise_xor.reduce(x, -1, keepdims=True)",
        "np.maximum.accumulate(x, -1), np.minimum.accumulate(x)",
        "np.logaddexp.accumulate(x, -1), np.fmax.accumulate(x)",
        "np.subtract.accumulate(x, -1)",
        "np.maximum.reduceat(x, i % 3)",
        "np.multiply.at(z, (i % 3, i), v[i]); z",
        "np.maximum.at(z, (i % 3, i), v[i]); np.minimum.at(z, i % 2, w); z",
        "np.divide.at(z, ([0, 1, 0, 0], [2, 2, 2, 1]), w); z",
        "np.bitwise_xor.at(z, [0, 2, 0], w); z",
        dtypes=REALS,
    ),
]
