"""The workloads that are mostly elementwise formulas, for numexpr. It has no ``erf``, float16, gathers or scans.

Reductions are left to NumPy, whose own are faster than numexpr's.
"""

import functools
import re
from collections.abc import Callable

import numexpr
import numpy as np

FORMULAS: dict[str, Callable] = {}


def version(function):
    """Enters `function` for the workload of its name."""
    FORMULAS[function.__name__] = function
    return function


@functools.cache
def _with_float32_constants(formula):
    """numexpr reads a literal as float64, which would widen the whole formula."""
    literal = re.compile(r"\d+\.\d+")
    names = {text: "c" + text.replace(".", "_") for text in literal.findall(formula)}
    return literal.sub(lambda match: names[match[0]], formula), {name: np.float32(text) for text, name in names.items()}


def single(formula, out=None, **arrays):
    formula, constants = _with_float32_constants(formula)
    return numexpr.evaluate(formula, arrays | constants, out=out)


def double(formula, **arrays):
    return numexpr.evaluate(formula, arrays)


@version
def polynomial(a, b, c, d):
    return double("2 * a + 3 * b * c - d * d", a=a, b=b, c=c, d=d)


@version
def bias_gelu(x, bias):
    return single("0.5 * (x + b) * (1.0 + tanh(0.79788456 * (x + b + 0.044715 * (x + b) ** 3)))", x=x, b=bias)


@version
def swiglu(x):
    return single("gate / (1.0 + exp(-gate)) * up", gate=x[:, :4096], up=x[:, 4096:])


@version
def haversine(lat1, lon1, lat2, lon2):
    h = "sin((lat2 - lat1) / 2) ** 2 + cos(lat1) * cos(lat2) * sin((lon2 - lon1) / 2) ** 2"
    return double(f"2 * 6371.0 * arcsin(sqrt({h}))", lat1=lat1, lon1=lon1, lat2=lat2, lon2=lon2)


@version
def adamw(weight, grad, mean, square):
    mean = single("0.9 * mean + 0.1 * grad", mean=mean, grad=grad)
    square = single("0.999 * square + 0.001 * grad * grad", square=square, grad=grad)
    return single("w * 0.99999 - 0.001 * m / (sqrt(s) + 0.00000001)", w=weight, m=mean, s=square), mean, square


@version
def normalize_images(images, mean, std):
    planes = images.transpose(0, 3, 1, 2).astype(np.float32, order="C")
    return single("(x / 255.0 - mean) / std", planes, x=planes, mean=mean[:, None, None], std=std[:, None, None])


@version
def rotary(x, cos, sin):
    out, arrays = np.empty_like(x), {"low": x[..., :64], "high": x[..., 64:], "c": cos, "s": sin}
    single("low * c - high * s", out[..., :64], **arrays)
    single("high * c + low * s", out[..., 64:], **arrays)
    return out


@version
def heat_step(u):
    sides = {"n": u[:-2, 1:-1], "s": u[2:, 1:-1], "w": u[1:-1, :-2], "e": u[1:-1, 2:]}
    return double("c + 0.2 * (n + s + w + e - 4 * c)", c=u[1:-1, 1:-1], **sides)


@version
def symmetrize(a):
    return single("0.5 * (a + b)", a=a, b=a.T)


@version
def softmax(x):
    e = single("exp(x - largest)", x=x, largest=x.max(axis=-1, keepdims=True))
    return single("e / total", e, e=e, total=e.sum(axis=-1, keepdims=True))


@version
def residual_layer_norm(x, residual, gain, bias):
    x = single("x + residual", x=x, residual=residual)
    mean = x.mean(axis=-1, keepdims=True)
    squares = single("(x - mean) ** 2", x=x, mean=mean)
    scale = 1 / np.sqrt(squares.mean(axis=-1, keepdims=True) + 1e-5)
    return x, single("(x - mean) * scale * gain + bias", squares, x=x, mean=mean, scale=scale, gain=gain, bias=bias)


@version
def huber_loss(predicted, actual):
    return single("where(abs(p - a) < 1.0, 0.5 * (p - a) ** 2, abs(p - a) - 0.5)", p=predicted, a=actual).mean()


@version
def fir_filter(signal, taps):
    count = signal.size - taps.size + 1
    arrays = {f"x{k}": signal[k : k + count] for k in range(taps.size)} | {f"t{k}": tap for k, tap in enumerate(taps)}
    return single(" + ".join(f"t{k} * x{k}" for k in range(taps.size)), **arrays)


@version
def fm_demodulate(samples):
    i, q = samples.T.astype(np.float32, order="C") + 0.5
    return single("arctan2(q1 * i0 - i1 * q0, i1 * i0 + q1 * q0)", i0=i[:-1], q0=q[:-1], i1=i[1:], q1=q[1:])


@version
def grayscale(image):
    channels = {"r": image[..., 0], "g": image[..., 1], "b": image[..., 2]}
    return double("(77 * r + 150 * g + 29 * b + 128) >> 8", **channels).astype(np.uint8)


@version
def sobel(image):
    height, width = image.shape
    shifted = {f"p{i}{j}": image[i : height - 2 + i, j : width - 2 + j] for i, j in np.ndindex(3, 3)}
    dx, dy = "p02 + 2.0 * (p12 - p10) + p22 - p00 - p20", "p20 + 2.0 * (p21 - p01) + p22 - p00 - p02"
    return single(f"sqrt(({dx}) ** 2 + ({dy}) ** 2)", **shifted)


@version
def wave_step(u, previous, courant):
    inner = (slice(1, -1),) * 3
    arrays = {"a": u[:-2, 1:-1, 1:-1], "b": u[2:, 1:-1, 1:-1], "c": u[1:-1, :-2, 1:-1], "d": u[1:-1, 2:, 1:-1]}
    arrays |= {"e": u[1:-1, 1:-1, :-2], "f": u[1:-1, 1:-1, 2:], "u": u[inner], "p": previous[inner]}
    return single("2.0 * u - p + k * k * (a + b + c + d + e + f - 6.0 * u)", k=courant[inner], **arrays)


@version
def hash_buckets(keys):
    keys = double(f"(k ^ ((k >> 30) & {2**34 - 1})) * {0xBF58476D1CE4E5B9 - 2**64}", k=keys)
    keys = double(f"(k ^ ((k >> 27) & {2**37 - 1})) * {0x94D049BB133111EB - 2**64}", k=keys)
    return double(f"(k ^ ((k >> 31) & {2**33 - 1})) % 1000003", k=keys).astype(np.int32)
