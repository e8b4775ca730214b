"""`einsum` agrees with NumPy's, on chosen and on random subscripts."""

import numpy as np
import pytest

import thor
from support.compare import assert_same
from support.data import LAYOUTS, small_integers
from support.expressions import check, check_raises
from thor._testing import interpreted


def random_einsum(rng, extents):
    """Subscripts and operands, with diagonals, lone sums, broadcasting, ellipses and implicit outputs."""
    sizes = dict(zip("abcdE", rng.choice(extents, 5).tolist(), strict=True))
    hidden = rng.choice([1, 2, 3], rng.choice([0, 0, 1, 2])).tolist()
    dtype = str(rng.choice(["float32"] * 4 + ["float64", "int32", "int8", "bool"]))
    terms, operands = [], []
    for _ in range(rng.choice([1, 2, 2, 2, 3, 4])):
        letters = rng.choice(list(sizes), rng.integers(0, 4), replace=rng.random() < 0.3).tolist()
        own = {letter: 1 if rng.random() < 0.1 else size for letter, size in sizes.items()}
        shape = [own[letter] for letter in letters]
        if hidden and rng.random() < 0.7:
            place = rng.integers(len(letters) + 1)
            letters.insert(place, "...")
            shape[place:place] = hidden[rng.integers(len(hidden)) :]
        terms.append("".join(letters))
        layout = rng.choice(["row_major", "row_major", "column_major", "reversed", "strided"])
        values = small_integers(rng, shape, dtype)
        operands.append(LAYOUTS[layout](values if dtype == "bool" else np.asarray(values // 3)))  # Sums stay exact.
    subscripts = ",".join(terms)
    if rng.random() < 0.75:
        output = [letter for letter in sizes if letter in subscripts and rng.random() < 0.5] + ["..."] * bool(hidden)
        subscripts += "->" + "".join(rng.permutation(output))
    return subscripts, operands


def check_random(wrap, rng, extents):
    subscripts, operands = random_einsum(rng, extents)
    result = wrap(lambda arrays: np.einsum(subscripts, *arrays))(operands)
    label = f"{subscripts} of {[x.shape for x in operands]}"
    assert_same(result, np.einsum(subscripts, *operands), signed_zeros=False, label=label)


def test_random_subscripts_in_the_interpreter(rng):
    for _ in range(500):
        check_random(interpreted, rng, [0, 1, 2, 2, 3, 3, 3, 4, 4, 5])


@pytest.mark.parametrize("seed", range(4))
def test_random_subscripts_compiled(device, seed, rng):
    for _ in range(10 if device == "cpu" else 6):  # CUDA compiles slowly.
        check_random(lambda function: thor.jit(function, device=device), rng, [1, 3, 5, 6, 9, 17])


def test_notations_and_layouts(rng):
    strings = ["'ij,jk->ik', a, b", "'ij,jk->ki', a, b", "' i j , j k ', a, b", "'ij,ij', a, a", "'kj,jB', a, b"]
    strings += ["'ji,kj', a.T, b.T", "'ii', s", "'ii->i', s", "'ij->', a", "'ji', a", "'i,j', a[0], b[0]"]
    strings += ["'...j,j...->...', s, s", "',ij', 2.0, a", "'ij,jk,kl', a, b, b.T", "'ij,jk', a, b, order='F'"]
    strings += ["a, [0, 1], b, [1, 2]", "a, [..., 30], b, [30, 2], [2, ...]", "'ij,jk', a, b, dtype='float64'"]
    strings += ["'ij,jk', a, b, out=np.zeros((9, 6))", "'ij->ji', a, out=np.zeros((7, 9), 'float32')"]
    a, b, s = (small_integers(rng, shape, "float32") for shape in [(9, 7), (7, 6), (5, 5)])
    check("cpu", [f"xp.einsum({string})" for string in strings], signed_zeros=False, a=a, b=b, s=s)


def test_a_permutation_is_a_view():
    def function(x):
        np.einsum("ij->ji", x)[0] = 1

    x = np.zeros((2, 3))
    thor.jit(function)(x)
    assert x.tolist() == [[1, 0, 0], [1, 0, 0]]


def test_halves_are_rounded_once(rng):
    a = rng.integers(0, 40, (6, 6)).astype("float16")
    small = np.full(6, 2**-10, "float16")
    for subscripts, operands in [("ij,jk,k->i", [a, a, small]), ("ij,k->k", [a * 100, small])]:
        exact = np.einsum(subscripts, *[x.astype(np.float64) for x in operands])
        assert_same(thor.einsum(subscripts, *operands).numpy(), exact.astype("float16"))


@pytest.mark.parametrize("optimize", [False, True, "greedy", "optimal", ("greedy", 10**6)])
def test_a_chain_is_multiplied_in_a_good_order(optimize):
    function = thor.jit(lambda a, b, c: np.einsum("ij,jk,kl->il", a, b, c, optimize=optimize))
    plan = function.plan(*[thor.spec(shape, "float32") for shape in [(1000, 8), (8, 1000), (1000, 8)]])
    assert sum(kernel.flops for kernel in plan.kernels) < 10**6  # From the left it takes 32 million.


def test_a_given_path_is_followed(rng):
    operands = [small_integers(rng, shape, "float32") for shape in [(100, 8), (8, 100), (100, 8)]]
    for path in ([(0, 1), (0, 1)], [(0, 1, 2)]):
        function = thor.jit(lambda arrays, path: np.einsum("ij,jk,kl->il", *arrays, optimize=["einsum_path", *path]))
        assert_same(function(operands, path), np.linalg.multi_dot(operands), signed_zeros=False)
        assert function.plan(operands, path).peak_bytes >= 100 * 100 * 4
    with pytest.raises(ValueError, match="does not multiply 3 operands"):
        function(operands, [(0, 1), (1, 2)])


@pytest.mark.parametrize(
    "arguments",
    [
        "'ij'",
        "'ij,jk', a",
        "'ij', a, a",
        "'i', a",
        "'ijk', a",
        "'ijk...', a",
        "'i1', a",
        "'i.j', a",
        "'...i...', a",
        "'ij-i', a",
        "'ij->i->j', a",
        "'ij->ii', a",
        "'ij->k', a",
        "'...j->j', a",
        "'ii', a",
        "'ij,jk', a, a",
        "'...,...', a, a.T",
        "a, [0, 52]",
        "'ij->i', a, out=np.zeros(7)",
    ],
)
def test_bad_subscripts(arguments):
    check_raises("cpu", ValueError, f"xp.einsum({arguments})", a=np.ones((9, 7)))


def test_an_unsafe_cast_is_refused():
    check_raises("cpu", TypeError, "xp.einsum('ij,ij', a, a, dtype='float32')", a=np.ones((9, 7)))
