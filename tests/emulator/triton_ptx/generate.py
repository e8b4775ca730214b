"""Writes the PTX in this folder. It needs Triton, but neither a GPU nor PyTorch: `python generate.py`.

The kernels are plain Triton. What makes them a test is that Triton's compiler chose their fragment layouts, swizzles
and barriers, for real hardware.
"""

import re
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def softmax(x, out, columns, width: tl.constexpr):
    column = tl.arange(0, width)
    offsets = tl.program_id(0) * columns + column
    row = tl.load(x + offsets, mask=column < columns, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + offsets, powers / tl.sum(powers, 0), mask=column < columns)


@triton.jit
def matmul(a, b, out, rows, columns, depth, tile: tl.constexpr, b_is_transposed: tl.constexpr):
    row = tl.program_id(0) * tile + tl.arange(0, tile)[:, None]
    column = tl.program_id(1) * tile + tl.arange(0, tile)[None, :]
    total = tl.zeros((tile, tile), out.dtype.element_ty)
    for start in range(0, depth, tile):
        k = start + tl.arange(0, tile)
        b_offsets = k[:, None] + column * depth if b_is_transposed else k[:, None] * columns + column
        left = tl.load(a + row * depth + k[None, :], mask=(row < rows) & (k[None, :] < depth), other=0.0)
        right = tl.load(b + b_offsets, mask=(column < columns) & (k[:, None] < depth), other=0.0)
        total = tl.dot(left, right, total, out_dtype=out.dtype.element_ty)
    tl.store(out + row * columns + column, total, mask=(row < rows) & (column < columns))


def write(name, sm, kernel, types, constants, multiples_of_16):
    signature = dict(zip(kernel.arg_names, [*types, *["constexpr"] * len(constants)], strict=True))
    hints = {(index,): [["tt.divisibility", 16]] for index in multiples_of_16}
    source = ASTSource(kernel, signature, constants, hints)
    compiled = triton.compile(source, target=GPUTarget("cuda", sm, 32), options={"num_warps": 4, "num_stages": 3})
    ptx = compiled.asm["ptx"].partition("\t.file")[0]
    lines = (" ".join(line.partition("//")[0].split()) for line in ptx.splitlines())
    code = [line for line in lines if line and not re.match(r"\.loc |\$L__(tmp|func_)\w+:", line)]
    heading = f"// Triton {triton.__version__}; dynamic shared bytes: {compiled.metadata.shared}"
    Path(__file__).with_name(f"{name}_sm{sm}.ptx").write_text("\n".join([heading, *code, ""]))


def write_matmul(name, sm, element, result="fp32", b_is_transposed=True):
    types = [f"*{element}", f"*{element}", f"*{result}", "i32", "i32", "i32"]
    write(f"matmul_{name}", sm, matmul, types, {"tile": 32, "b_is_transposed": b_is_transposed}, [0, 1, 2, 4, 5])


if __name__ == "__main__":
    for sm in (89, 120):
        write("softmax", sm, softmax, ["*fp32", "*fp32", "i32"], {"width": 512}, [0, 1])
        write_matmul("float16", sm, "fp16", b_is_transposed=False)
    write_matmul("bfloat16", 89, "bf16")
    write_matmul("float32", 89, "fp32")
    write_matmul("float8_e4m3fn", 89, "fp8e4nv")
    write_matmul("float8_e5m2", 89, "fp8e5")
    write_matmul("int8", 89, "i8", "i32")
