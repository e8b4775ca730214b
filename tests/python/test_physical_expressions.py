"""thor.physical: what each operation computes. Every expression here also goes through JSON."""

import itertools

import numpy as np
import pytest
import scipy.signal
import scipy.special as sp

import thor
from support.physical import Bench, assert_matches
from thor import DataType
from thor.physical import COPY_DIM, INFER_DIM, AttentionMaskKind, AttentionTensorLayout, RotaryScalingKind, ScanOp
from thor.physical import Expression as ex
from thor.physical.numpy_dtypes import bf16, fp8_e4m3, fp8_e5m2

x, y, z, n = map(ex.input, "xyzn")


@pytest.fixture
def bench(device):
    return Bench(device)


def test_operators(bench):
    a, b = np.array([[1.0, 2, 3], [0.5, 4, np.nan]]), np.array([0.0, 2, -1])
    p, q = a > 1, b != 0
    with np.errstate(all="ignore"):
        cases = [
            *[
                (x + y, a + b),
                (1 + x, 1 + a),
                (x - y, a - b),
                (1 - x, 1 - a),
                (x * y, a * b),
                (np.float32(2) * x, 2 * a),
            ],
            *[
                (x / y, a / b),
                (1 / x, 1 / a),
                (x**y, a**b),
                (2**x, 2**a),
                (-x, -a),
                (x * ex(3) + ex.constant_scalar(1), 3 * a + 1),
            ],
            *[(x == y, a == b), (x != y, a != b), (x < y, a < b), (x <= y, a <= b), (x > y, a > b), (x >= 2, a >= 2)],
            *[(x.equal(y), a == b), (x.not_equal(y), a != b), (x.less_than(y), a < b), (x.less_equal(y), a <= b)],
            *[(x.greater_than(y), a > b), (x.greater_equal(other=y), a >= b), (y.logical_not(), ~q), (~y, ~q)],
            *[((x > 1) & y, p & q), ((x > 1) | y, p | q), (1 & y, q), (0 | y, q)],
            *[((x > 1).logical_and(y), p & q), ((x > 1).logical_or(y), p | q)],
            *[((x > 1).select(x, 0), np.where(p, a, 0)), (ex.where(x > 1, 1, y), np.where(p, 1, b))],
            *[
                (ex.min(x, y), np.fmin(a, b)),
                (ex.max(x, y), np.fmax(a, b)),
                (ex.clamp(x, y, 3), np.fmin(np.fmax(a, b), 3)),
            ],
        ]
    bench.check(cases, x=a, y=b)


def test_functions(bench):
    a, b = np.array([0.125, 0.5, 0.875]), np.array([1.25, 2.5, 3.5])
    names = "abs ceil floor trunc sqrt exp expm1 exp2 log1p log2 log10"
    names += " sin cos tan asin acos atan sinh cosh tanh asinh atanh"
    on_a = {name: getattr(np, name)(a) for name in names.split()}
    on_a |= {name: getattr(sp, name)(a) for name in ("erf", "erfc", "erfcx", "erfinv", "erfcinv", "digamma", "exp10")}
    on_a |= {"ln": np.log(a), "log": np.log(a), "tgamma": sp.gamma(a), "lgamma": sp.gammaln(a), "normcdf": sp.ndtr(a)}
    on_b = {"acosh": np.acosh(b), "round": [1.0, 3, 4]}
    for name, inverse in {
        "csc": "sin",
        "sec": "cos",
        "cot": "tan",
        "csch": "sinh",
        "sech": "cosh",
        "coth": "tanh",
    }.items():
        on_a[name] = 1 / getattr(np, inverse)(a)
        (on_a if name == "sech" else on_b)[f"a{name}"] = getattr(np, f"a{inverse}")(1 / (a if name == "sech" else b))
    cases = [(getattr(ex, name)(x=v), value) for v, values in ((x, on_a), (y, on_b)) for name, value in values.items()]
    bench.check([*cases, (ex.log(x, base=3), np.log(a) / np.log(3)), (ex.round(-y), [-1.0, -3, -4])], x=a, y=b)


def test_activations_stay_finite(bench):
    a = np.array([-1e4, -4, -0.5, 0, 0.5, 4, 7, 1e4])
    softplus, below = np.logaddexp(0, a), np.expm1(np.minimum(a, 0))
    cases = [
        *[
            (ex.relu(x), a.clip(0)),
            (ex.relu6(x), a.clip(0, 6)),
            (ex.sigmoid(x), sp.expit(a)),
            (ex.softplus(x), softplus),
        ],
        *[(ex.swish(x), a * sp.expit(a)), (ex.gelu(x), a * sp.ndtr(a)), (ex.mish(x), a * np.tanh(softplus))],
        *[(ex.elu(x, alpha=2), a.clip(0) + 2 * below), (ex.selu(x), 1.05070099 * (a.clip(0) + 1.67326324 * below))],
        *[(ex.hard_swish(x), a * (a + 3).clip(0, 6) / 6), (ex.hard_tanh(x, max_value=2), a.clip(-1, 2))],
        (ex.threshold(x, threshold=0.5, value=-9), np.where(a > 0.5, a, -9)),
    ]
    bench.check(cases, x=a)


def test_shapes_and_gathers(bench):
    a, rows = np.arange(6.0).reshape(2, 1, 3), np.array([[1, 0], [7, 1]], np.uint32)
    table = ex.squeeze(x)
    cases = [
        *[(x.reshape([COPY_DIM, INFER_DIM]), a[:, 0]), (ex.unsqueeze(x, [4, 0, 0]), a[None, ..., None])],
        *[(table, a[:, 0]), (ex.squeeze(x, 1), a[:, 0]), (x.T, a.mT), (x.transpose(), a.mT)],
        (x.broadcast_to([2, 2, 3]), np.broadcast_to(a, (2, 2, 3))),
        (x.strided_view([2, 2], [1, 2], element_offset=1), [[1.0, 3], [2, 4]]),
        (table.take_along_axis((n > 0).cast(DataType.uint64)), [[1.0, 0], [4, 4]]),
        (ex.embedding_lookup(n, table, padding_index=7), [[a[1, 0], a[0, 0]], [np.zeros(3), a[1, 0]]]),
    ]
    bench.check(cases, x=a, n=rows)


def test_reductions(bench, rng):
    a = rng.uniform(-2, 2, (3, 1, 4, 2)).astype(np.float16)
    wide = a.astype(float)
    formulas = {name: getattr(np, name) for name in ("sum", "prod", "min", "max", "mean")}
    formulas |= {f"norm{p}": lambda v, axis, keepdims, p=p: np.linalg.norm(v, p, axis, keepdims) for p in (1, 2)}
    cases = [(getattr(ex, f"reduce_{name}")(x, 2), f(wide, 2, keepdims=True)) for name, f in formulas.items()]
    cases += [
        (ex.reduce_sum(x, axis=[2], squeeze=True), wide.sum((1, 2))),
        (ex.reduce_max(x, 2, squeeze=[2], output_dtype=DataType.fp16), a.max(2)),
        (ex.reduce_sum(x, [], True), [wide.sum()]),
        (ex.argmax(x, [2, 3], squeeze=True), wide.reshape(3, 8).argmax(1).astype(np.uint32)),
        *[(ex.argmin(y), np.uint32([2])), (ex.dot_product(x, x), [(wide * wide).sum()])],
    ]
    bench.check(cases, x=a, y=[1, -1, np.nan, np.nan])


def test_softmax_is_over_the_second_axis(bench, rng):
    a = rng.uniform(-2, 2, (2, 3, 4))
    cases = [(ex.softmax(x), sp.softmax(a, 1)), (ex.softmax(x, "fast", "instance"), sp.softmax(a, (1, 2)))]
    bench.check([*cases, (ex.log_softmax(x), sp.log_softmax(a, 1))], x=a)


def test_products(bench, rng):
    a, b, c = rng.normal(size=(3, 4)), rng.normal(size=(4, 2)), rng.normal(size=2)
    cases = [
        *[(x @ y, a @ b), (ex.matmul(y, x, transpose_a=True, transpose_b=True), b.T @ a.T)],
        (ex.gemm(x, y, z, alpha=ex.reduce_max(z), beta=2), c.max() * a @ b + 2 * c),
        (ex.outer_product(z, z), np.outer(c, c)),
    ]
    bench.check(cases, x=a, y=b, z=c)


def test_convolutions(bench, rng):
    a, w = rng.normal(size=(1, 2, 5, 6)), rng.normal(size=(1, 2, 2, 2))
    dilated = np.insert(w, 1, 0, axis=3)

    def correlate(image, taps, *padding):
        return scipy.signal.correlate(np.pad(image, [(0, 0), (0, 0), *padding]), taps, "valid")

    apart = np.concatenate([correlate(a[:, [k]], w[:, [k]], (0, 0), (1, 1)) for k in range(2)], 1)
    cases = [
        (ex.conv2d(x, y, 2, 1, (1, 0, 0, 2), dilation_w=2), correlate(a, dilated, (1, 0), (0, 2))[:, :, ::2]),
        (ex.conv2d(x, y, pad_h=1), correlate(a, w, (1, 1), (0, 0))),
        (ex.conv3d(ex.unsqueeze(x, 2), y.reshape([2, 1, 1, 2, 2]), pad_w=1, groups=2), apart[:, :, None]),
    ]
    bench.check(cases, x=a, y=w)


def test_promotion(bench):
    floats = {"fp32": np.float32, "fp16": np.float16, "bf16": bf16, "e4m3": fp8_e4m3, "e5m2": fp8_e5m2}
    mixed = {("fp16", "bf16"): "fp32", ("e4m3", "e5m2"): "fp16"}
    cases = [
        (ex.input(a) + ex.input(b), np.array([2, 4], floats[mixed.get((a, b), a)]))
        for a, b in itertools.combinations_with_replacement(floats, 2)
    ]
    half, single = ex.input("fp16"), ex.input("fp32")
    cases += [
        *[
            (half * 2.0, np.float16([2, 4])),
            (half * (ex(1) * 2.0), [2.0, 4]),
            (ex.input("fp16", DataType.fp32), [1.0, 2]),
        ],
        (ex.where(half > 1, half, 0), np.float16([0, 2])),
        ((half * 60000).with_output_dtype(DataType.fp32), [6e4, 12e4]),
        ((single + 1e-4).with_dtypes(DataType.fp16, DataType.fp32) * single, [1.0, 4]),
        ((single + 1e-4).with_compute_dtype(DataType.fp32).cast(DataType.bf16) * single, [1.0, 4]),
        ((single * 400).cast(DataType.fp8_e4m3), np.array([384, 448], fp8_e4m3)),
        *[((single * 1.9).cast(DataType.int8), np.int8([1, 3])), (n.cast(DataType.fp32), [2.0**60, 2.0**60])],
        (n - ex.reduce_min(single, squeeze=True).cast(DataType.uint64), np.uint64([2**60 - 1, 2**60])),
    ]
    bench.check(
        cases, 0, n=np.uint64([2**60, 2**60 + 1]), **{name: np.array([1, 2], kind) for name, kind in floats.items()}
    )


def test_scans(bench):
    a = np.array([[2.0, 1, 1, 5], [3, 3, -4, 7]])
    lowest, places = x.scan_with_indices(thor.physical.min)
    cases = [
        *[(x.inclusive_scan_sum(), a.cumsum(1)), (x.exclusive_scan_sum(), a.cumsum(1) - a)],
        *[(x.scan(ScanOp.product), a.cumprod(1)), ((x > 1).prefix_count(), (a > 1).cumsum(1).astype(np.uint32))],
        *[(lowest, np.minimum.accumulate(a, 1)), (places, np.uint32([[0, 1, 1, 1], [4, 4, 6, 6]]))],
        (x.scan(ScanOp.max, inclusive=False), [[-np.inf, 2, 2, 2], [-np.inf, 3, 3, 3]]),
    ]
    highest, places = x.segmented_scan_with_indices(n, ScanOp.max)
    cases += [
        (x.segmented_scan(n, inclusive=False), [[0.0, 0, 1, 2], [7, 10, 0, -4]]),
        *[(highest, [[2.0, 1, 1, 5], [5, 5, -4, 7]]), (places, np.uint32([[0, 1, 1, 3], [3, 3, 6, 7]]))],
    ]
    bench.check(cases, x=a, n=np.uint32([0, 1, 1, 6, 8]))


def test_only_the_chosen_branch_runs(bench):
    sides = [ex.outputs({"v": value}) for value in (x + 1, x * 3, x.take_along_axis(n))]
    outputs = ex.if_elif_else(y > 1, sides[0], [(y > 0, sides[1])], sides[2])
    equation = type(outputs).from_json(outputs.to_json()).compile()
    for chosen, expected in [(2.0, [2.0, 3]), (1.0, [3.0, 6])]:
        assert_matches(bench.run(equation, x=[1.0, 2], y=[chosen], n=np.uint32([9, 9]))["v"], expected)
    with pytest.raises(IndexError):
        bench.run(equation, x=[1.0, 2], y=[0.0], n=np.uint32([9, 9]))


def test_attention(rng):
    q, k, v = (rng.normal(size=shape).astype(np.float16) for shape in [(2, 4, 3, 8), (2, 2, 5, 8), (2, 2, 5, 8)])
    ahead, lengths = np.arange(5) - np.arange(3)[:, None], np.int32([3, 2])

    def attend(mask, bias=0, scale=8**-0.5):
        scores = q.astype(float) @ k.repeat(2, 1).mT * scale + bias
        weights = np.where(mask, np.exp(scores), 0)
        return (weights / weights.sum(-1, keepdims=True).clip(1e-99) @ v.repeat(2, 1)).astype(np.float16)

    inside = (np.arange(3)[:, None] < lengths.reshape(2, 1, 1, 1)) & (np.arange(5) < lengths.reshape(2, 1, 1, 1))
    window = {"mask_kind": AttentionMaskKind.sliding_window_bottom_right, "diagonal_left_bound": 2}
    alibi = {"mask_kind": AttentionMaskKind.causal_top_left, "use_alibi_mask": True}
    cases = [
        (ex.attention(x, y, z, o_layout=AttentionTensorLayout.bshd), attend(True).swapaxes(1, 2)),
        (ex.attention(x, y, z, **window, attention_scale=0.5), attend((ahead > 0) & (ahead <= 2), scale=0.5)),
        (ex.attention(x, y, z, **alibi), attend(ahead <= 0, 4.0 ** -np.arange(1, 5).reshape(4, 1, 1) * ahead)),
        (
            ex.scaled_dot_product_attention(x, y, z, bias=ex.input("b"), q_seq_len=n, kv_seq_len=n),
            attend(inside, ahead),
        ),
    ]
    Bench("cpu").check(cases, 2e-2, x=q, y=k, z=v, n=lengths, b=ahead * 1.0)
    assert thor.physical.cudnn_frontend_attention_available()


def test_rotary_embedding(bench, rng):
    a, plain = rng.normal(size=(1, 2, 3, 8)), 100.0 ** -(np.arange(4) / 4)

    def turned(frequencies, amplitude=1):
        pairs = (a[..., :4] + 1j * a[..., 4:]) * amplitude * np.exp(1j * np.arange(5, 8)[:, None] * frequencies)
        return np.concatenate([pairs.real, pairs.imag], -1)

    def scaled(kind, trained, **options):
        scaling = {
            "scaling_kind": RotaryScalingKind[kind],
            "scaling_factor": 4,
            "original_max_position_embeddings": trained,
        }
        return ex.rope(x, base=100, position_offset=5, **scaling, **options)

    part = a.copy()
    part[..., :2] = (a[..., :2].copy().view(complex) * np.exp(-1j * np.arange(3)[:, None])).view(float)
    kept = (32 * plain[1] / (2 * np.pi) - 1) / 3
    cases = [
        (ex.rotary_position_embedding(x, rotary_dim=2, interleaved=True, inverse=True), part),
        *[
            (scaled("linear", 0), turned(plain / 4)),
            (scaled("dynamic_ntk", 4), turned(plain * 5 ** -(np.arange(4) / 3))),
        ],
        (scaled("yarn", 32), turned(plain * [1, 0.625, 0.25, 0.25], 1 + 0.1 * np.log(4))),
        (scaled("longrope", 4, long_rope_long_factors=[1, 2, 3, 4]), turned(plain / [1, 2, 3, 4], 2**0.5)),
        (scaled("llama3", 32), turned(plain * [1, kept + (1 - kept) / 4, 0.25, 0.25])),
    ]
    bench.check(cases, x=a)


@pytest.mark.parametrize(
    ("error", "fragment", "build"),
    [
        (RuntimeError, "reserved", lambda: ex.input("__arg0")),
        (RuntimeError, "two kinds", lambda: ex.compile(x + ex.runtime_scalar("x"))),
        (RuntimeError, "empty", lambda: ex.outputs({"": x})),
        (TypeError, "unsupported operand", lambda: x % 2),
        (TypeError, "Expression or a number", lambda: ex.exp("x")),
        (TypeError, "argument", lambda: x.exp()),
        (ValueError, "lower_bound", lambda: ex.clamp(x, 2, 1)),
        (ValueError, "min_value", lambda: ex.hard_tanh(x, 2, 1)),
        (RuntimeError, "base", lambda: ex.log(x, 1)),
        (RuntimeError, "mode", lambda: ex.softmax(x, mode="row")),
        (RuntimeError, "algorithm", lambda: ex.softmax(x, "quick")),
        (TypeError, "non-negative", lambda: x.reshape([-1])),
        (ValueError, "empty", lambda: x.reshape([])),
        (ValueError, "INFER_DIM", lambda: x.reshape([INFER_DIM, INFER_DIM])),
        (TypeError, "axis", lambda: ex.reduce_sum(x, -1)),
        (TypeError, "axis.*non-negative ints", lambda: ex.unsqueeze(x, [0, -1])),
        (RuntimeError, "output_dtype", lambda: ex.reduce_sum(x, output_dtype=DataType.int32)),
        (RuntimeError, "stride must be positive", lambda: ex.conv2d(x, y, stride_h=0)),
        (RuntimeError, "padding must be non-negative", lambda: ex.conv3d(x, y, pad_d=-1)),
        (ValueError, "together", lambda: ex.attention(x, y, z, q_seq_len=n)),
        (NotImplementedError, "page_table_k", lambda: ex.attention(x, y, z, page_table_k=n, page_table_v=n)),
        (NotImplementedError, "DynamicExpression", lambda: thor.physical.DynamicExpression(print)),
        (
            NotImplementedError,
            r"CudaKernelExpression\.builder",
            lambda: thor.physical.CudaKernelExpression.builder("k"),
        ),
        (NotImplementedError, "fan_overrides", lambda: ex.compile(x).get_parameter_fan_overrides({}, [])),
    ],
)
def test_errors_when_building(error, fragment, build):
    with pytest.raises(error, match=fragment):
        build()


@pytest.mark.parametrize(
    ("fragment", "expression"),
    [
        ("broadcast", x + x.T),
        ("rank >= 2", y.T),
        ("incompatible matrix dimensions", x @ x),
        ("addend", ex.gemm(x, x.T, y)),
        ("single element", ex.gemm(x.T, x, y, alpha=y)),
        ("transpose_c", ex.gemm(x.T, x, y, transpose_c=True)),
        ("out of range", ex.reduce_sum(x, 2)),
        ("size 1", ex.squeeze(x, 0)),
        ("do not fill", x.reshape([4, INFER_DIM])),
        ("takes floats", n + 1),
        ("takes floats", ex.reduce_sum(x > 0)),
        ("must be bool", ex.where(x, x, x)),
        ("one dtype", ex.where(y > 0, n, y)),
        ("fp64", z),
        ("past the end", x.strided_view([2], [6])),
        ("branches must agree", ex.if_else(ex(1) > 0, ex.outputs({"v": x}), ex.outputs({"v": y}))),
    ],
)
def test_errors_when_stamping(bench, fragment, expression):
    arrays = {"x": np.ones((2, 3), "f4"), "y": np.ones(3, "f4"), "z": np.ones(3), "n": np.ones(3, "i4")}
    equation = ex.compile(expression)
    with pytest.raises(RuntimeError, match=fragment):
        equation.stamp(
            {name: bench.upload(arrays[name], arrays[name].dtype) for name in equation._inputs}, bench.stream
        )
