"""A loop of nothing but multiply-adds in registers. Thor's compiler has no part in it, so it can judge that."""

from __future__ import annotations

import ctypes

import llvmlite.binding as llvm
import numpy as np

#: The bytes of a vector, and how many registers hold a sum. That many independent sums hide each other's latency.
_REGISTERS = {"x86-64-v2": (16, 12), "x86-64-v3": (32, 12), "x86-64-v4": (64, 24), "aarch64": (16, 24)}
_TYPES = {"float32": "float", "float64": "double"}


class PeakLoop:
    def __init__(self, dtype: str, target: str) -> None:
        vector_bytes, sums = _REGISTERS[target]
        self._ones = np.ones((sums, vector_bytes // np.dtype(dtype).itemsize), dtype)
        self.flops_per_trip = 2 * self._ones.size
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        processor = "generic" if target == "aarch64" else target
        machine = llvm.Target.from_default_triple().create_target_machine(cpu=processor)
        module = llvm.parse_assembly(_source(_TYPES[dtype], *self._ones.shape, is_fused=target != "x86-64-v2"))
        self._engine = llvm.create_mcjit_compiler(module, machine)
        self._engine.finalize_object()
        signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
        self._function = signature(self._engine.get_function_address("thor_peak_loop"))

    def run(self, trips: int) -> float:
        """Releases the GIL. Each multiply-add adds one, so this gives how many there were."""
        sums = self._ones.copy()
        self._function(sums.ctypes.data, trips)
        return float((sums - 1).sum(dtype=np.float64))


def _source(element: str, sums: int, lanes: int, is_fused: bool) -> str:
    vector = f"<{lanes} x {element}>"
    multiply_add = f"@llvm.fmuladd.v{lanes}f{32 if element == 'float' else 64}"
    # NEON can overwrite only the addend. A separate product of the ones, though, would be hoisted out of the loop.
    operands = ", ".join(f"{vector} %{name}" for name in ("one one sum#" if is_fused else "sum# one one").split())

    def for_each_sum(line: str) -> str:
        return "\n".join(line.replace("#", str(k)) for k in range(sums))

    return f"""
        declare {vector} {multiply_add}({vector}, {vector}, {vector})

        define void @thor_peak_loop(ptr %sums, i64 %trips) "min-legal-vector-width"="512" {{
        start:
          %one = load volatile {vector}, ptr %sums, align 1
          {for_each_sum(f"%place# = getelementptr {vector}, ptr %sums, i64 #")}
          {for_each_sum(f"%first# = load {vector}, ptr %place#, align 1")}
          br label %loop
        loop:
          %left = phi i64 [%trips, %start], [%fewer, %loop]
          {for_each_sum(f"%sum# = phi {vector} [%first#, %start], [%next#, %loop]")}
          {for_each_sum(f"%next# = call {vector} {multiply_add}({operands})")}
          %fewer = sub i64 %left, 1
          %is_done = icmp eq i64 %fewer, 0
          br i1 %is_done, label %end, label %loop
        end:
          {for_each_sum(f"store {vector} %next#, ptr %place#, align 1")}
          ret void
        }}"""
