"""Elementwise steps."""

from random_programs.draft import DTYPES, FLOATS

UNARY = ["-{}", "abs({})", "{} + 1", "{} * 2", "3 - {}", "{} / 2", "{} / 3", "{} // 3", "{} % 5", "{} > 0", "{} ** 2"]
UNARY += ["{} + 0", "{} * 1", "{} * 0", "{} - 0.0", "0 - {}", "{} // -4", "{} % 8", "{} ** 3", "1 / {}", "{} <= 2"]
UNARY += ["np.sqrt(abs({}))", "np.clip({}, 0, 4)", "np.maximum({}, 0)", "{}.copy()", "np.real({})", "np.imag({})"]
UNARY += [f"np.{name}({{}})" for name in ("sign", "isnan", "isinf", "isfinite", "signbit", "conj", "logical_not")]
UNARY += [f"np.{name}({{}} / 2)" for name in ("floor", "ceil", "trunc", "rint")]
BITWISE = ["~{0}", "{0} >> 1", "{0} << 3", "{0} & 6", "{0} ^ {1}", "{0} & {1}", "{0} | {1}", "{0} << {1}", "{0} >> {1}"]
BITWISE += ["{0} // {1}", "{0} % {1}"] * 2 + ["np.fmod({0}, {1})", "{0} ** ({1} & 3)"]
BINARY = ["{} + {}", "{} - {}", "{} * {}"] * 5 + ["{} < {}", "{} >= {}", "{} == {}", "{} != {}", "{} / {}"]
BINARY += ["np.maximum({}, {})", "np.minimum({}, {})", "np.where({0} > 1, {0}, {1})", "{} / (abs({}) + 1.5)"]
RARE_BINARY = ["{} // {}", "{} % {}", "abs({}) ** ({} / 4)", "{} ** {}"]
RARE_BINARY += [f"np.{name}({{}}, {{}})" for name in ("fmod", "copysign", "nextafter", "atan2", "hypot", "logaddexp")]

ELEMENTARY = ["np.exp({})", "np.tanh({})", "np.log(abs({}))"] * 2 + ["thor.sigmoid({})", "thor.rsqrt(abs({}))"]
ELEMENTARY += [f"np.{name}({{}})" for name in ("exp2", "expm1", "sin", "cos", "tan", "atan", "sinh", "cosh", "asinh")]
ELEMENTARY += [f"np.{name}(abs({{}}))" for name in ("log2", "log10", "log1p", "acosh")] + ["np.cbrt({})", "np.sqrt({})"]
ELEMENTARY += [f"np.{name}({{}} / 8)" for name in ("asin", "acos", "atanh")] + ["abs({}) ** 1.5", "abs({}) ** -0.5"]
SPECIAL = [f"special.{name}({{}} / 4)" for name in ("erf", "erfc", "erfcx", "gamma", "gammaln", "digamma")]
SPECIAL += ["special.erfinv({} / 8)", "special.erfcinv(abs({}) / 4)"]
ACTIVATIONS = [f"thor.nn.{name}({{}})" for name in ("gelu", "silu", "relu")]


def as_float(draft, x):
    return x if "float" in draft.dtype(x) else draft.let(f"np.astype(np.real({x}), {draft.choose(*FLOATS)!r})")


def unary(draft, x):
    draft.compute(draft.choose(*UNARY).format(x))


def binary(draft, x, forms=BINARY):
    operands = [x, draft.partner(draft.shape(x))]
    draft.random.shuffle(operands)
    draft.compute(draft.choose(*forms).format(*operands))


def rare_binary(draft, x):
    binary(draft, x, RARE_BINARY)


def bitwise(draft, x):
    if "int" not in draft.dtype(x):
        x = draft.let(f"np.astype({x}, {draft.choose('int8', 'int16', 'int32', 'int64')!r})")
    draft.let(draft.choose(*BITWISE).format(x, draft.partner(draft.shape(x), dtype=draft.dtype(x))))


def elementary(draft, x):
    draft.compute(draft.choose(*ELEMENTARY).format(x))


def special_function(draft, x):
    # SciPy's float32 functions are not within a few ULP of the true value.
    draft.let(draft.choose(*SPECIAL, *ACTIVATIONS).format(as_float(draft, x)), approximate=True)


def select(draft, x):
    shape = draft.shape(x)
    draft.let(f"np.where({draft.partner(shape)} > 0, {x}, {draft.choose(draft.partner(shape), 0)})")


def scale(draft, x):
    """By a Python float, which is a parameter of the kernel."""
    draft.compute(f"{x} {draft.choose(*'*+/')} {draft.receive(draft.choose(1.5, -2.0, 0.1))}")


def cast(draft, x):
    cast = f"np.astype({x}, {draft.choose(*DTYPES)!r})"
    draft.let(f"np.astype({cast}, {x}.dtype)" if draft.chance(0.3) else cast)


def bitcast(draft, x):
    if draft.has_complex(x):
        raise TypeError("its parts would become elements")
    dtype = draft.choose("int", "uint", "float") + str(8 * draft.values[x].itemsize)
    draft.let(f"np.copy({x}.view({dtype!r}), order='C')")


def random_bits(draft, x):
    key = draft.argument((), "uint64")
    draft.let(f"{x} + thor.random.bits({key}, {x}.shape, 'uint8')", approximate=True)


def fourier(draft, x):
    draft.let(f"np.fft.fft(np.astype({x}, 'complex64'), axis={draft.axis(x)})", approximate=True)
