"""Matrix and vector products have NumPy's values, dtypes, layouts and errors."""

import numpy as np
import pytest

import thor
from support.compare import assert_same, assert_within, memory_order, product_bound
from support.data import FLOATS, LAYOUTS, random_values, small_integers
from support.expressions import check, check_raises
from thor._testing import interpreted


def arrays(rng, dtype="float32", **shapes):
    return {name: small_integers(rng, shape, dtype) for name, shape in shapes.items()}


def test_matmul_of_vectors_matrices_and_stacks(device, rng):
    operands = arrays(rng, v=(7,), a=(9, 7), b=(7, 6), s=(3, 1, 9, 7), t=(2, 7, 6))
    expressions = ["v @ v", "a @ v", "v @ b", "xp.matmul(a, b)", "s @ b", "a @ t", "s @ t", "s @ v", "v @ t"]
    check(device, [*expressions, "a[:1] @ b", "a[:, :1] @ b[:1]"], signed_zeros=False, **operands)


def test_the_other_products(rng):
    expressions = ["np.dot(v, v)", "np.dot(a, b)", "a.dot(v)", "np.dot(s, t)", "np.dot(v, t)", "np.dot(a, 2.0)"]
    expressions += ["np.inner(s, a)", "np.inner(v, v[0])", "np.outer(a, v)", "np.vdot(a, a.T)", "np.linalg.outer(v, v)"]
    expressions += ["xp.tensordot(a, b, 1)", "xp.tensordot(a, a)", "xp.tensordot(v, b, axes=0)"]
    expressions += ["xp.tensordot(s, t, (-1, 1))", "xp.tensordot(t, b.T, axes=([2, 1], [0, 1]))"]
    expressions += ["xp.vecdot(s, v)", "xp.vecdot(t, b, axis=-2)", "xp.vecdot(a, a, axis=0, keepdims=True)"]
    expressions += ["np.linalg.vecdot(a, v)", "np.linalg.matmul(a, b)", "np.linalg.tensordot(a, b, axes=1)"]
    expressions += ["np.matvec(s, v)", "np.vecmat(v, t)"] * hasattr(np, "matvec")
    check(
        "cpu", expressions, signed_zeros=False, **arrays(rng, v=(7,), a=(9, 7), b=(7, 6), s=(3, 1, 9, 7), t=(2, 7, 6))
    )


def test_empty_dimensions(device, rng):
    expressions = ["a[:0] @ b", "a @ b[:, :0]", "a[:, :0] @ b[:0]", "a[None][:0] @ b", "a[0, :0] @ b[:0, 0]"]
    expressions += ["xp.tensordot(a[:, :0], b[:0], 1) + 1", "xp.vecdot(a[:, :0], a[:, :0])", "np.outer(a[:0], b)"]
    check(device, expressions, **arrays(rng, a=(9, 7), b=(7, 6)))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "uint64"])
def test_integers_are_exact_and_wrap(device, dtype, rng):
    a, b = random_values(rng, (19, 37), dtype), random_values(rng, (37, 21), dtype)
    if dtype == "bool":
        a &= rng.random(a.shape) < 0.1
    check(device, ["a @ b", "a @ b[:, 0]"], a=a, b=b)


@pytest.mark.parametrize("dtype", FLOATS)
def test_ragged_tiles_are_within_the_bound(device, dtype, rng):
    matmul = thor.jit(np.matmul, device=device)
    edges = [5, 7, 15, 17, 31, 33, 63, 65, 97, 129]
    for rows, terms, columns in [(64, 32, 64), (5, 1031, 7), *rng.choice(edges, (5, 3)).tolist()]:
        a, b = (rng.standard_normal(shape).astype(dtype) for shape in [(rows, terms), (terms, columns)])
        result = matmul(LAYOUTS["before_fence"](a), LAYOUTS["before_fence"](b))
        a, b = a.astype(np.float64), b.astype(np.float64)
        assert result.dtype == dtype
        assert_within(result, a @ b, product_bound(abs(a) @ abs(b), terms, dtype), label=f"{a.shape} @ {b.shape}")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_halves_accumulate_in_float32(device, dtype):
    a = np.ones((8, 4096), dtype)  # In its own dtype the sum would stop growing.
    for result in thor.jit(lambda a: (a @ a.T, a @ a[0]), device=device)(a):
        assert_same(result, np.full(result.shape, 4096, dtype))


def test_float32_keeps_every_digit(device, rng):
    a = rng.standard_normal((40, 40), np.float32)
    assert_same(thor.jit(np.matmul, device=device)(a, np.eye(40, dtype=np.float32)), a)


def test_nans_and_infinities_reach_only_their_rows_and_columns(device, rng):
    a, b = arrays(rng, a=(17, 9), b=(9, 19)).values()
    a[16, 8], b[0, 18], b[3, 2] = np.nan, np.inf, -np.inf
    check(device, ["a @ b"], signed_zeros=False, a=a, b=b)


def test_float8_operands_are_widened(device, rng):
    operands = arrays(rng, "float8_e4m3fn", a=(17, 9), b=(9, 19))
    check(device, ["a @ b.astype('float8_e5m2')"], signed_zeros=False, **operands)


@pytest.mark.parametrize("layout", ["column_major", "rotated", "reversed", "strided", "broadcast", "misaligned"])
def test_any_strides(device, layout, rng):
    a, b = (LAYOUTS[layout](x) for x in arrays(rng, a=(3, 2, 17, 9), b=(3, 2, 9, 19)).values())
    check(device, ["a @ b"], signed_zeros=False, a=a, b=b)


def test_dtypes_are_promoted_as_in_numpy(rng):
    dtypes = ["bool", "int8", "uint8", "int64", "uint64", "float16", "float32"]
    for function in (np.matmul, np.dot, np.vecdot, np.inner, lambda a, b: np.einsum("ij,jk", a, b)):
        wrapped = interpreted(function)
        for left in dtypes:
            for right in dtypes:
                a, b = small_integers(rng, (2, 2), left), small_integers(rng, (2, 2), right)
                assert_same(wrapped(a, b), function(a, b), signed_zeros=False, label=f"{left}, {right}")


def test_out_dtype_order_and_in_place(rng):
    def function(a, b, out, wide):
        a @= b
        np.matmul(b, b, out=wide)
        np.dot(a, b, out=out)
        return np.matmul(a, b, dtype="float64"), np.matmul(a, b, order="F")

    ours = [*arrays(rng, a=(9, 7), b=(7, 7), out=(9, 7)).values(), np.zeros((7, 7))]
    theirs = [x.copy() for x in ours]
    for result, answer in zip([*thor.jit(function)(*ours), *ours], [*function(*theirs), *theirs], strict=True):
        assert_same(result, answer, signed_zeros=False)
        assert memory_order(result) == memory_order(answer)


def test_an_operand_is_overwritten_only_after_it_is_read(device, rng):
    def square(a):
        a @= a

    a = small_integers(rng, (150, 150), "float32")
    expected = a @ a
    thor.jit(square, device=device)(a)
    assert_same(a, expected, signed_zeros=False)


def test_lazy_tensors_and_numpy_operands(rng):
    a, b = arrays(rng, a=(9, 7), b=(7, 6)).values()
    for product in (thor.asarray(a) @ b, a @ thor.asarray(b), thor.matmul(a.tolist(), b).astype("float32")):
        assert_same(product.numpy(), a @ b, signed_zeros=False)


def test_constants_of_a_dtype_that_thor_lacks_are_left_to_numpy():
    function = thor.jit(lambda x: x + (np.array([[0, 2], [3, 4]], np.longdouble) @ np.ones(2)).astype(float))
    assert function(np.zeros(2)).tolist() == [2, 7]


def test_triangles_take_no_memory(rng):
    expressions = ["a * np.tri(5, 7, 1, 'float32')", "np.where(np.tri(5, 7, dtype=bool), a, 0)", "np.tri(3) + a[0, 0]"]
    check("cpu", expressions, signed_zeros=False, **arrays(rng, a=(5, 7)))
    masked = thor.jit(lambda x: x * np.tri(500, dtype="float32") + np.triu(np.ones((500, 500), "float32"), 1))
    (kernel,) = masked.plan(thor.spec((500, 500), "float32")).kernels
    assert kernel.bytes_moved == 2 * 500 * 500 * 4


@pytest.mark.parametrize(
    ("error", "expression"),
    [
        (ValueError, "a @ a"),
        (ValueError, "a @ 2"),
        (ValueError, "a[:, :1] @ b"),
        (ValueError, "np.stack([a, a]) @ np.stack([b, b, b])"),
        (ValueError, "a.__imatmul__(b)"),
        (ValueError, "a[:7].__imatmul__(b[:, 0])"),
        (TypeError, "xp.matmul(a, b, dtype='int32')"),
        (TypeError, "xp.matmul(a, b, out=np.zeros((9, 6), 'int32'))"),
        (ValueError, "np.dot(a, a)"),
        (ValueError, "np.dot(a, b, out=np.zeros((9, 6)))"),
        (ValueError, "np.inner(a, b)"),
        (ValueError, "np.vdot(a, b)"),
        (ValueError, "np.linalg.outer(a, b)"),
        (ValueError, "xp.vecdot(a, b)"),
        (ValueError, "xp.vecdot(a, a[0, 0])"),
        (ValueError, "xp.tensordot(a, b)"),
        (ValueError, "xp.tensordot(a, b, ([0, 1], [0]))"),
        (IndexError, "xp.tensordot(a, b, (2, 0))"),
    ],
)
def test_what_numpy_refuses(error, expression, rng):
    check_raises("cpu", error, expression, **arrays(rng, a=(9, 7), b=(7, 6)))


def test_a_mismatch_names_the_sizes_and_the_fix():
    with pytest.raises(ValueError, match=r"float64 \(32, 64\) by float64 \(128, 64\).*64 and 128 differ.*a @ b\.mT"):
        thor.matmul(thor.ones((32, 64)), thor.ones((128, 64)))
