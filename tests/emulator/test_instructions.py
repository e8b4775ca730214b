"""Instructions against NumPy and Python's integers, mostly as NVIDIA's compiler and maths library use them."""

import fractions

import ml_dtypes
import numpy as np
import pytest
import scipy.special
from emulator.raw import DeviceArray, Module, architecture, compile_to_ptx

C_TYPES = {"f4": "float", "f8": "double", "i1": "signed char", "i2": "short", "i4": "int", "i8": "long long"}
C_TYPES |= {f"u{name[1]}": f"unsigned {c.removeprefix('signed ')}" for name, c in C_TYPES.items() if name[0] == "i"}


def evaluate(statements, result_dtype, *arrays):
    """Run each statement for every element: it reads `a`, `b` and `c`, and sets `r`. Gives a row for each."""
    result_type, *types = (C_TYPES[np.dtype(dtype).str[1:]] for dtype in (result_dtype, *(x.dtype for x in arrays)))
    inputs = list(zip(types, "abc", strict=False))
    pointers = ", ".join(f"{t}* {x}s" for t, x in inputs)
    source = f"""extern "C" __global__ void k({result_type}* out, int n, {pointers}) {{
      int i = blockIdx.x * 64 + threadIdx.x, lane = i % 32;
      if (i >= n) return;
      {" ".join(f"{t} {x} = {x}s[i];" for t, x in inputs)}
      {" ".join(f"{{ {result_type} r; {text}; out[{row} * n + i] = r; }}" for row, text in enumerate(statements))}
    }}"""
    count = len(arrays[0])
    out = DeviceArray(np.zeros((len(statements), count), result_dtype))
    module = Module(compile_to_ptx(source, architecture()))
    module.launch("k", -(-count // 64), 64, out, np.int32(count), *map(DeviceArray, arrays))
    return out.numpy()


def assert_all_equal(cases, result_dtype, *arrays):
    for (statement, expected), row in zip(cases.items(), evaluate(cases, result_dtype, *arrays), strict=True):
        np.testing.assert_array_equal(row, np.asarray(expected).astype(result_dtype), err_msg=statement)


def random_integers(rng, dtype, count=512):
    limits = np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max, count, dtype) >> rng.integers(0, limits.bits, count, dtype)
    values[rng.permutation(count)[:12]] = [limits.min, limits.max, 0, 1] * 3
    return values


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_integer_arithmetic(dtype, rng):
    a, b = random_integers(rng, dtype), random_integers(rng, dtype)
    b[np.isin(b.astype(np.int64), (0, -1))] = 3
    bits = 8 * a.itemsize
    x, y = a.astype(object), b.astype(object)
    quotient = abs(x) // abs(y) * np.where((x < 0) == (y < 0), 1, -1).astype(object)
    pattern = [format(value % 2**bits, f"0{bits}b") for value in x]
    unsigned = f"({C_TYPES['u' + dtype[1]]})"
    cases = {
        "r = 1ull * a * b + a - b": x * y + x - y,
        "r = a / b": quotient,
        "r = a % b": x - quotient * y,
        f"r = a >> (b & {bits - 1})": x >> (y & bits - 1),
        f"r = 1ull * a << (b & {bits - 1})": x << (y & bits - 1),
        "r = a < b ? a : ~b": np.where(x < y, x, ~y),
        "r = (a >> 3 & 15) | (b & ~15)": (x >> 3 & 15) | (y & ~15),
        f"r = (__int128)a * b >> {bits}" if bits < 64 else f"r = __{'u' * (dtype == 'u8')}mul64hi(a, b)": x * y >> bits,
        f"r = __popcll({unsigned}a)": [text.count("1") for text in pattern],
        f"r = __clzll({unsigned}a) - {64 - bits}": [(text + "1").index("1") for text in pattern],
        f"r = __brevll({unsigned}a) >> {64 - bits}": [int(text[::-1], 2) for text in pattern],
    }
    wrapped = {key.replace("__int128", "long long"): np.array(v, object) % 2**bits for key, v in cases.items()}
    assert_all_equal({key: value.astype(np.uint64) for key, value in wrapped.items()}, dtype, a, b)


def test_byte_instructions(rng):
    a, b = random_integers(rng, "u4"), random_integers(rng, "u4")
    x, y = a.view(np.uint8).reshape(-1, 4).astype(int), b.view(np.uint8).reshape(-1, 4).astype(int)
    signed = a.view(np.int8).reshape(-1, 4).astype(int)
    assembly = 'asm("{} %0, %1, %2, {};" : "=r"(r) : "r"(a), "r"(b))'.format
    cases = {
        "r = __byte_perm(a, b, 0x1407)": y[:, 3] | x[:, 0] << 8 | y[:, 0] << 16 | x[:, 1] << 24,
        "r = __funnelshift_l(a, b, 45)": b << 13 | a >> 19,
        "r = __funnelshift_rc(a, b, 45)": b,
        assembly("dp4a.s32.u32", 5): (signed * y).sum(1) + 5,
        assembly("bfi.b32", "28, 8"): b & 0x0FFFFFFF | a << 28,
        assembly("lop3.b32", "255, 0x6a"): (a & b) ^ 255,
        'asm("bfe.s32 %0, %1, 8, 8;" : "=r"(r) : "r"(a))': signed[:, 1],
        'asm("cvt.sat.u8.s32 %0, %1;" : "=r"(r) : "r"(a))': a.view(np.int32).clip(0, 255),
    }
    assert_all_equal(cases, "u4", a, b)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_maths_library(dtype, rng):
    a = np.concatenate([rng.standard_normal(500) * 10.0 ** rng.integers(-3, 3, 500), [0, 1e30, np.inf, np.nan]])
    a = a.astype(dtype)
    x = a.astype(np.float64)
    with np.errstate(all="ignore"):
        cases = {name + "(a)": getattr(np, name)(x) for name in ("exp", "expm1", "log", "sin", "tan", "tanh", "cbrt")}
        cases |= {
            "erf(a)": scipy.special.erf(x),
            "pow(fabs(a), a)": abs(x) ** x,
            "fmod(a, decltype(a)(3))": np.fmod(x, 3),
        }
        rows = evaluate([f"r = {call}" for call in cases], dtype, a)
        limits = np.finfo(dtype)
        for (call, expected), row in zip(cases.items(), rows, strict=True):
            np.testing.assert_allclose(row, expected.astype(dtype), 4 * limits.eps, limits.tiny, err_msg=call)


def test_directed_rounding(rng):
    a, b = rng.standard_normal((2, 256), np.float32)
    exact = [fractions.Fraction(float(x)) * fractions.Fraction(float(y)) + 1 for x, y in zip(a, b, strict=True)]
    down, up, inward = evaluate([f"r = __fmaf_{mode}(a, b, 1)" for mode in ("rd", "ru", "rz")], "f4", a, b)
    assert all(float(low) <= value <= float(high) for low, value, high in zip(down, exact, up, strict=True))
    assert np.all(up <= np.nextafter(down, np.float32(np.inf)))
    np.testing.assert_array_equal(inward, np.where(down < 0, up, down))


def test_special_floats():
    a, b = np.float32([[np.nan, -0.0, 1e-40, 3e9, -3e9, 2.5], [1, 0, 0, 0, 0, 0]])
    assembly = 'asm("{} %0, %1, %2;" : "=f"(r) : "f"(a), "f"(b))'.format
    cases = {
        "r = fmaxf(a, b)": [1, 0, 1e-40, 3e9, 0, 2.5],
        "r = 1 / fminf(a, b)": [1, -np.inf, np.inf, np.inf, 1 / np.float32(-3e9), np.inf],
        assembly("max.NaN.f32"): [np.nan, 0, 1e-40, 3e9, 0, 2.5],
        assembly("add.ftz.f32"): [np.nan, 0, 0, 3e9, -3e9, 2.5],
        "r = __saturatef(a)": [0, 0, 1e-40, 1, 0, 1],
        "r = __float2int_rn(a)": [0, 0, 0, 2**31, -(2**31), 2],
        "r = __float2uint_ru(a)": [0, 0, 1, 3e9, 0, 3],
    }
    assert_all_equal(cases, "f4", a, b)


def floats_around(dtype):
    """Every value of a narrow type, the ties between them, and the floats beside each."""
    with np.errstate(invalid="ignore", over="ignore"):
        exact = (
            np.arange(256 ** np.dtype(dtype).itemsize).astype(f"u{np.dtype(dtype).itemsize}").view(dtype).astype("f4")
        )
        points = np.concatenate([exact, exact[:-1] / 2 + exact[1:] / 2, np.float32([65520, 1e30, np.inf])])
        return np.concatenate([points, np.nextafter(points, np.inf), np.nextafter(points, -np.inf)])


def assert_same_floats(bits, expected):
    found = bits.astype(f"u{expected.itemsize}").view(expected.dtype).astype("f4")
    np.testing.assert_array_equal(found, expected.astype("f4"))
    np.testing.assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected.astype("f4")[found == 0]))


@pytest.mark.filterwarnings("ignore:overflow", "ignore:invalid")
@pytest.mark.parametrize(("name", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_rounding_to_halves(name, dtype):
    a = floats_around(dtype)
    forms = ["cvt.rn.{0}.f32 %0, %1", "cvt.rn.relu.{0}.f32 %0, %1", "cvt.rn.{0}x2.f32 w, %1, 0f0; mov.b32 {{_, %0}}, w"]
    statements = [f'asm("{{ .reg .b32 w; {form.format(name)}; }}" : "=h"(r) : "f"(a))' for form in forms]
    plain, positive, high = evaluate(statements, "u2", a)
    assert_same_floats(plain, a.astype(dtype))
    assert_same_floats(high, a.astype(dtype))
    assert_same_floats(positive, np.where(np.signbit(a) & (a == a), 0, a).astype(dtype))


@pytest.mark.filterwarnings("ignore:overflow", "ignore:invalid")
def test_float64_rounds_to_float16_once():
    a = floats_around(np.float16).astype("f8") * (1 + 2**-40)
    assert_same_floats(evaluate(['asm("cvt.rn.f16.f64 %0, %1;" : "=h"(r) : "d"(a))'], "u2", a)[0], a.astype("f2"))


@pytest.mark.filterwarnings("ignore:invalid")
@pytest.mark.parametrize(("name", "dtype"), [("e4m3", ml_dtypes.float8_e4m3fn), ("e5m2", ml_dtypes.float8_e5m2)])
def test_float8_saturates(name, dtype):
    a = floats_around(dtype)
    narrow = f"cvt.rn.satfinite.{name}x2.f32 %0, 0f0, %1;"
    widen = f"{{ .reg .b32 w; cvt.rn.f16x2.{name}x2 w, %0; mov.b32 {{%0, _}}, w; }}"
    bits, halves = evaluate([f'asm("{code}" : "=h"(r) : "f"(a))' for code in (narrow, narrow + widen)], "u2", a)
    largest = float(ml_dtypes.finfo(dtype).max)
    assert_same_floats(bits, a.clip(-largest, largest).astype(dtype))
    assert_same_floats(halves, a.clip(-largest, largest).astype(dtype).astype("f2"))


def test_paired_half_arithmetic(rng):
    a, b = rng.standard_normal((2, 256)).astype("f2")
    assembly = 'asm("{} %0, %1, %2{};" : "=r"(r) : "r"(a), "r"(b))'.format
    cases = {
        assembly("mul.f16x2", ""): a * b,
        assembly("max.f16x2", ""): np.maximum(a, b),
        assembly("fma.rn.f16x2", ", %1"): (a.astype("f8") * b + a).astype("f2"),
        assembly("set.lt.f16x2.f16x2", ""): (a < b).astype("f2"),
    }
    assert_all_equal({key: value.view("u4") for key, value in cases.items()}, "u4", a.view("u4"), b.view("u4"))


def test_warp_collectives(rng):
    a = rng.integers(-4, 4, 64, np.int32)
    warps, lane = a.reshape(2, 32), np.arange(32)

    def ballot(truths):
        return (truths.astype(np.int64) << lane).sum(-1)

    def everywhere(values):
        return np.repeat(values, 64 // np.size(values))

    cases = {
        "r = __shfl_up_sync(~0u, a, 3, 8)": warps[:, np.where(lane % 8 >= 3, lane - 3, lane)],
        "r = __shfl_down_sync(~0u, a, 5, 16)": warps[:, np.where(lane % 16 < 11, lane + 5, lane)],
        "r = __shfl_xor_sync(~0u, a, 21)": warps[:, lane ^ 21],
        "r = __shfl_sync(~0u, a, 7 * lane, 4)": warps[:, lane // 4 * 4 + 7 * lane % 4],
        "r = __ballot_sync(~0u, a > 0)": everywhere(ballot(warps > 0)),
        "r = __any_sync(3u << (lane & 30), a > 0)": everywhere((a > 0).reshape(-1, 2).any(1)),
        "r = __all_sync(3u << (lane & 30), a > 0)": everywhere((a > 0).reshape(-1, 2).all(1)),
        "r = __match_any_sync(~0u, a)": ballot(warps[:, :, None] == warps[:, None, :]),
        "r = __reduce_add_sync(~0u, a)": everywhere(warps.sum(1)),
        "r = __reduce_min_sync(15u << (lane & 28), a)": everywhere(a.reshape(-1, 4).min(1)),
        "r = __syncthreads_count(a > 0)": everywhere((a > 0).sum()),
        "r = __syncthreads_or(i == 40) + 2 * __syncthreads_and(i != 40)": everywhere(1),
    }
    assert_all_equal({key: value.ravel() for key, value in cases.items()}, "i4", a)


def test_threads_can_wait_for_each_other():
    source = """extern "C" __global__ void k(int* lock, volatile int* count, int* ticket, volatile int* chain) {
      while (atomicCAS(lock, 0, 1) != 0);
      *count = *count + 1;
      __threadfence();
      atomicExch(lock, 0);
      if (threadIdx.x > 0) return;
      const int mine = atomicAdd(ticket, 1);
      while (chain[mine] == 0);
      chain[mine + 1] = 2 * chain[mine];
    }"""
    lock, count, ticket = (DeviceArray(np.int32([0])) for _ in range(3))
    chain = DeviceArray(np.int32([1] + [0] * 9))
    Module(compile_to_ptx(source, architecture())).launch("k", 9, 40, lock, count, ticket, chain)
    assert count.numpy() == 9 * 40
    np.testing.assert_array_equal(chain.numpy(), 2 ** np.arange(10))


def test_blocks_and_warps_run_in_varying_orders():
    source = """extern "C" __global__ void k(int* next, int* turns) {
      if (threadIdx.x > 0) return;
      turns[(blockIdx.y * 3 + blockIdx.x) * 4 + threadIdx.z * 2 + threadIdx.y] = atomicAdd(next, 1);
    }"""
    module, orders = Module(compile_to_ptx(source, architecture())), []
    for _ in range(8):
        turns = DeviceArray(np.zeros((6, 4), np.int32))
        module.launch("k", (3, 2), (32, 2, 2), DeviceArray(np.int32([0])), turns)
        orders.append(turns.numpy())
        assert sorted(orders[-1].ravel()) == list(range(24))
    assert len({tuple(order[:, 0].argsort()) for order in orders}) > 1
    assert len({tuple(order[0].argsort()) for order in orders}) > 1


def test_float64_matrix_fragments(rng):
    a, b = rng.integers(-9, 9, (8, 4)).astype("f8"), rng.integers(-9, 9, (4, 8)).astype("f8")
    statement = """double d[2]; asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%4, %4};"
        : "=d"(d[0]), "=d"(d[1]) : "d"(a), "d"(b), "d"(1.0)); r = d"""
    even, odd = evaluate([statement + "[0]", statement + "[1]"], "f8", a.ravel(), b.T.ravel())
    np.testing.assert_array_equal(np.stack([even, odd], 1).reshape(8, 8), a @ b + 1)
