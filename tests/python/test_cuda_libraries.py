"""cuBLASLt and cuDNN: the real ones on a GPU, and stand-ins under the emulator."""

import gc
import os
import subprocess
import sys

import numpy as np
import pytest

import thor
from stand_ins import constants as nv
from stand_ins.cublas import CublasLt
from stand_ins.cudnn import Cudnn, engine
from support.compare import assert_same, assert_within, product_bound
from support.data import FLOATS, small_integers
from support.gpu import is_emulated, plan_for
from support.gpu_runtime import driver_calls
from support.windows import random_convolution
from thor import _backends
from thor._backends import locate_library

SIDE = 512  # Of the smallest square product that is large.


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    return {"cublasLt": CublasLt(site), "cudnn": Cudnn(site)}


@pytest.fixture
def installed(request, stand_ins, monkeypatch):
    """Makes Thor find the stand-ins. Afterwards, they must have had no complaint, and hold nothing but handles."""
    monkeypatch.setattr(_backends, "locate_library", lambda name: str(stand_ins[name].path))
    yield stand_ins
    if request.config.getoption("device") == "cuda":
        thor.devices()[1].synchronize()
    gc.collect()
    for library in stand_ins.values():
        errors, library.errors, library.runs = library.errors, [], []
        assert not errors, errors[0]
        assert {each.kind for each in library.live.values()} <= {"handle"}


@pytest.fixture
def run(request, monkeypatch):
    """Runs a function on the GPU, and checks that the plan names the library."""
    if is_emulated():
        request.getfixturevalue("installed")
    else:
        monkeypatch.setattr(_backends, "locate_library", locate_library)
        if not all(_backends.libraries().values()):
            pytest.skip("needs the cudnn extra on a real GPU")

    def run(library, function, *arguments, fast_math=False):
        compiled = thor.jit(function, device="cuda", fast_math=fast_math)
        assert f"runs as {library}" in str(compiled.plan(*arguments, target=thor.devices()[1].target))
        return compiled(*arguments)

    return run


def method_of(function, *shapes, dtype="float32"):
    text = str(plan_for("sm_90", function, *(thor.spec(shape, dtype) for shape in shapes)))
    return next((library for library in ("cuBLASLt", "cuDNN") if f"runs as {library}" in text), "Thor")


PRODUCTS = {
    "square": (lambda a, b: a @ b, (SIDE, SIDE), (SIDE, SIDE)),
    "left_transposed": (lambda a, b: a.T @ b, (601, 333), (601, 700)),
    "right_transposed": (lambda a, b: a @ b.T, (333, 601), (700, 601)),
    "column_major_result": (lambda a, b: (a @ b).T.copy(), (333, 601), (601, 700)),
    "slices": (lambda a, b: a[1:, 3:] @ b[::2, 1:-2], (520, 523), (1040, 520)),
    "batched": (lambda a, b: a @ b.mT, (7, 300, 257), (7, 270, 257)),
    "rows_joined": (lambda a, b: a @ b, (4, 150, SIDE), (SIDE, SIDE)),
}


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("case", "dtype"), [*((case, "float32") for case in PRODUCTS), *(("slices", each) for each in FLOATS)]
)
def test_cublas_runs_large_plain_products(run, rng, case, dtype):
    function, *shapes = PRODUCTS[case]
    a, b = (small_integers(rng, shape, dtype) for shape in shapes)
    expected = function(a.astype("float64"), b.astype("float64")).astype(dtype)
    assert_same(run("cuBLASLt", function, a, b), expected, signed_zeros=False)


@pytest.mark.cuda
def test_cudnn_runs_convolutions(run, rng):
    for case in range(12):
        arrays, options = random_convolution(rng, transposed=False)
        x, weight = (array.astype(FLOATS[case % 4]) for array in arrays[:2])

        def convolve(x, weight, options=options):
            return thor.nn.conv(x, weight, **options)

        assert_same(
            run("cuDNN", convolve, x, weight), thor.jit(convolve)(x, weight), signed_zeros=False, label=str(options)
        )


LAYOUTS = {
    "channels_last": (
        lambda x, w: thor.nn.conv(x.transpose(0, 3, 1, 2), w.transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1).copy(),
        "C",
    ),
    "column_major": (lambda x, w: thor.nn.conv(x.transpose(0, 3, 1, 2), w.transpose(0, 3, 1, 2)), "F"),
    "sliced_and_fused": (
        lambda x, w: np.maximum(thor.nn.conv(x[:, :3, 1:] * 2, w[::-1], w[:, 0, 0, 0], padding=1), 0),
        "C",
    ),
}


@pytest.mark.cuda
@pytest.mark.parametrize("case", LAYOUTS)
def test_cudnn_is_given_dense_arrays_whatever_the_layout(run, rng, case):
    function, order = LAYOUTS[case]
    x, weight = (small_integers(rng, shape, "float32").copy(order) for shape in [(2, 9, 8, 4), (5, 3, 3, 4)])
    assert_same(run("cuDNN", function, x, weight), thor.jit(function)(x, weight), signed_zeros=False)


@pytest.mark.cuda
def test_a_library_runs_between_kernels_on_the_callers_stream(run, rng):
    def layers(x, weight, matrix):
        return np.sort(thor.nn.conv(x + 1, weight, padding=1).reshape(SIDE, SIDE) @ matrix)

    arrays = [small_integers(rng, shape, "float32") for shape in [(1, 1, SIDE, SIDE), (1, 1, 3, 3), (SIDE, SIDE)]]
    with thor.Stream("cuda:0"):
        assert_same(run("cuBLASLt", layers, *arrays), thor.jit(layers)(*arrays), signed_zeros=False)


@pytest.mark.emulator
def test_the_kernels_on_each_side_of_a_library_become_a_graph(installed, rng):
    def layers(a, b):
        product = np.minimum(a - a.max(), 0) @ b
        return product - product.max()

    a, b = (small_integers(rng, (SIDE, SIDE), "float32") for _ in range(2))
    compiled = thor.jit(layers, device="cuda")
    compiled(b, a)
    with driver_calls() as made:
        assert_same(compiled(a, b), layers(a, b), signed_zeros=False)
    assert (made["cuGraphLaunch"], len(installed["cublasLt"].runs)) == (2, 2)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("library", "function", "shapes", "terms"),
    [
        ("cuBLASLt", np.matmul, [(2048, 64), (64, 2048)], 64),
        ("cuDNN", thor.nn.conv, [(8, 8, 56, 56), (64, 8, 3, 3)], 72),
    ],
)
def test_float32_keeps_its_digits_and_its_bits(run, rng, library, function, shapes, terms):
    a, b = (rng.standard_normal(shape, "float32") for shape in shapes)
    exact = thor.jit(lambda a, b: function(a.astype("float64"), b.astype("float64")))
    result = run(library, function, a, b)
    assert_within(result, exact(a, b), product_bound(exact(abs(a), abs(b)), terms, "float32"))  # TF32 would miss this.
    assert_same(run(library, function, a, b), result)


@pytest.mark.emulator
@pytest.mark.parametrize(
    ("dtype", "fast_math", "compute", "chosen"),
    [
        ("float32", False, nv.CUBLAS_COMPUTE_32F, "plain"),
        ("float32", True, nv.CUBLAS_COMPUTE_32F_FAST_TF32, "tensor cores"),
        ("float16", False, nv.CUBLAS_COMPUTE_32F, "tensor cores"),
        ("float64", True, nv.CUBLAS_COMPUTE_64F, "tensor cores"),
    ],
)
def test_only_fast_math_allows_tf32_and_nothing_allows_atomics(run, installed, dtype, fast_math, compute, chosen):
    square, image = np.ones((SIDE, SIDE), dtype), np.ones((2, 2, 3, 3), dtype)
    run("cuBLASLt", np.matmul, square, square, fast_math=fast_math)
    run("cuDNN", lambda x, w: thor.nn.conv(x, w), image, image, fast_math=fast_math)
    assert (installed["cublasLt"].runs, installed["cudnn"].runs) == ([compute], [chosen])


@pytest.mark.emulator
def test_a_library_with_no_algorithm_says_so(run, installed, monkeypatch):
    monkeypatch.setattr(installed["cublasLt"], "has_algorithms", False)
    monkeypatch.setattr(installed["cudnn"], "fallbacks", [engine("atomics", "NONDETERMINISTIC")])
    square, image = np.ones((SIDE, SIDE), "float32"), np.ones((2, 2, 3, 3), "float32")
    with pytest.raises(RuntimeError, match="cuBLASLt: it has no algorithm for a 512 x 512 x 512 product"):
        run("cuBLASLt", np.matmul, square, square)
    with pytest.raises(RuntimeError, match=r"cuDNN: it has no deterministic engine .* \[2, 2, 3, 3\]"):
        run("cuDNN", lambda x, w: thor.nn.conv(x, w), image, image)


def test_without_the_libraries_thors_own_kernels_run():
    assert method_of(np.matmul, (SIDE, SIDE), (SIDE, SIDE)) == "Thor"
    assert method_of(thor.nn.conv, (2, 4, 9, 9), (8, 4, 3, 3)) == "Thor"


@pytest.mark.usefixtures("installed")
def test_thor_keeps_what_a_library_would_not_fuse_or_speed_up():
    square = (SIDE, SIDE)
    assert method_of(np.matmul, square, square) == "cuBLASLt"
    assert method_of(np.matmul, square, square, dtype="int32") == "Thor"
    assert method_of(np.matmul, square, (SIDE, SIDE - 1)) == "Thor"
    assert method_of(np.matmul, (16, 8192), (8192, 8192)) == "Thor"
    assert method_of(lambda a, b: np.tanh(a @ b), square, square) == "Thor"
    assert method_of(lambda a, b: a[::-1] @ b, square, square) == "Thor"
    assert method_of(lambda a, b: a[:, ::2] @ b, (SIDE, 2 * SIDE), square) == "Thor"
    assert method_of(lambda a, b: a.astype("float32") @ b.astype("float32"), square, square, dtype="float16") == "Thor"
    assert method_of(thor.nn.conv, (2, 4, 9, 9), (8, 4, 3, 3)) == "cuDNN"
    assert method_of(thor.nn.conv, (2, 4, 9, 9), (8, 4, 3, 3), dtype="int32") == "Thor"
    assert method_of(thor.nn.conv, (2**20, 4, 32, 32), (8, 4, 3, 3)) == "Thor"


def assert_passed_over(library, monkeypatch, problem):
    monkeypatch.setattr(_backends, "locate_library", lambda name: str(library))
    with pytest.warns(RuntimeWarning, match=rf"{problem}.*pip install --upgrade 'thor-cuda\[cudnn\]'") as caught:
        assert [method_of(thor.nn.conv, (2, 4, 9), (8, 4, 3)) for _ in range(2)] == ["Thor", "Thor"]
    assert len(caught) == 1


def test_an_old_or_broken_library_is_passed_over_with_one_warning(tmp_path, monkeypatch):
    old = Cudnn(tmp_path)
    old.version = 8907
    assert_passed_over(old.path, monkeypatch, "it is version 8907")
    assert_passed_over(CublasLt(tmp_path).path, monkeypatch, "it lacks cudnnGetVersion")
    (tmp_path / "empty.so").touch()
    assert_passed_over(tmp_path / "empty.so", monkeypatch, "it did not load")


@pytest.mark.emulator
def test_a_library_for_a_newer_cuda_than_the_driver_is_passed_over(tmp_path, monkeypatch):
    newer = Cudnn(tmp_path)
    newer.cuda_version = 99000
    assert_passed_over(newer.path, monkeypatch, "it is for CUDA 99")


def test_a_loaded_library_comes_first_and_then_cuda_12s_wheel(tmp_path):
    files = ["nvidia/cu13/lib/libcublasLt.so.13", "nvidia/cublas/lib/libcublasLt.so.12"]
    for file in files:
        (tmp_path / file).parent.mkdir(parents=True)
    command = [
        os.environ.get("CXX", "c++"),
        "-shared",
        "-xc",
        os.devnull,
        "-Wl,-soname,libcublasLt.so.13",
        "-o",
        files[0],
    ]
    subprocess.run(command, cwd=tmp_path, check=True)
    (tmp_path / files[1]).touch()
    script = (
        "import ctypes, sys; from thor._backends import libraries; sys.path[:] = [sys.argv[1]];"
        "print(libraries()['cublasLt']); ctypes.CDLL(sys.argv[2]); print(libraries()['cublasLt'])"
    )
    found = subprocess.check_output([sys.executable, "-c", script, tmp_path, tmp_path / files[0]], text=True)
    assert found.splitlines() == [str(tmp_path / file) for file in reversed(files)]
