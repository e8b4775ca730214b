"""A planted bug for each of the interpreter's checks, beside the nearest correct kernel."""

import emulator
import numpy as np
import pytest
from emulator.raw import CudaError, DeviceArray, Module, architecture, call, compile_to_ptx

PRELUDE = r"""
#define SHARED(pointer) unsigned(__cvta_generic_to_shared(pointer))
#define COPY(to, from) asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" :: "r"(SHARED(to)), "l"(from) : "memory")
#define COMMIT asm volatile("cp.async.commit_group;" ::: "memory")
#define WAIT(groups) asm volatile("cp.async.wait_group " #groups ";" ::: "memory")
#define FILL s[t] = x[t]
#define BARRIER __syncthreads()
"""

# Each body is right when `bug` is 0. It runs as 64 threads `t`, with 64 integers in `x` and room for 64 in `s`.
BUGS = {
    "read_past_the_end": ("out-of-bounds read .* offset 256 of an allocation of 256", "x[t] = x[t + bug] + 1;"),
    "write_before_the_start": ("out-of-bounds write .* offset -4 of", "x[t - bug] = t;"),
    "atomic_past_the_end": ("out-of-bounds atomic", "atomicAdd(x + t + bug, 1);"),
    "null_pointer": ("out-of-bounds write .* no device or pinned memory", "(bug ? (int*)4 : x)[t] = 1;"),
    "shared_overrun_into_the_next_array": (
        "out-of-bounds access to shared",
        "__shared__ int next[64]; next[t] = 0; s[t + bug] = t; BARRIER; x[t] = s[63 - t] + next[63 - t];",
    ),
    "dynamic_shared_overrun": (
        "out-of-bounds access to shared",
        "extern __shared__ int d[]; d[t + bug] = t; BARRIER; x[t] = d[63 - t];",
    ),
    "local_overrun": (
        "out-of-bounds read .* local memory",
        "int own[8]; for (int i = 0; i < 8; ++i) own[i] = x[t] * i; x[t] = own[t % 8 + bug];",
    ),
    "misaligned_vector": ("misaligned write of 16 bytes", "if (t < 8) ((int4*)(x + bug))[t] = make_int4(t, 1, 2, 3);"),
    "misaligned_shared": ("misaligned read of 8 bytes", "FILL; BARRIER; x[t] = *(double*)(s + bug);"),
    "unwritten_shared": ("reads unwritten shared", "if (t >= bug) FILL; BARRIER; x[t] = s[63 - t];"),
    "unwritten_shared_atomic": ("reads unwritten shared", "if (!bug) FILL; BARRIER; x[t] = atomicAdd(s, 1);"),
    "read_after_write_across_warps": (
        "shared-memory race|unwritten shared",  # Which, depends on the warp that runs first.
        "FILL; if (bug) __syncwarp(); else BARRIER; x[t] = s[63 - t];",
    ),
    "read_after_write_in_a_warp": (
        "race .* thread (0|32) reads what thread (1|33) wrote",
        "FILL; if (!bug) __syncwarp(); x[t] = s[t ^ 1];",
    ),
    "warp_barrier_of_too_few_lanes": (
        "race .* reads what thread",
        "FILL; __syncwarp(t & 16 ? 0xffff0000 : 0xffff); x[t] = s[t ^ (8 << bug)];",
    ),
    "write_after_read": (
        "shared-memory race",
        "FILL; BARRIER; int v = s[63 - t]; if (!bug) BARRIER; s[t] = v + 1; BARRIER; x[t] = s[t];",
    ),
    "write_after_a_broadcast": (
        "race .* writes what other threads read",
        "FILL; BARRIER; if (t >= 32) return; x[t] = s[0]; if (!bug) __syncwarp(); if (t == 0) s[x[0]] = 5;",
    ),
    "two_writes_of_different_values": ("race .* writes what", "s[0] = 7 + t * bug; BARRIER; x[t] = s[0];"),
    "neighbouring_bytes": (
        "race .* writes what",
        "((char*)s)[t >> bug] = t; BARRIER; x[t] = ((char*)s)[t / 2];",
    ),
    "read_among_atomics": ("shared-memory race", "FILL; BARRIER; atomicAdd(s, 1); if (!bug) BARRIER; x[t] = s[0];"),
    "copy_read_before_its_wait": (
        "before thread .* waited for its cp.async",
        "COPY(s + t, x + t); COMMIT; if (bug) WAIT(1); else WAIT(0); BARRIER; x[t] = s[63 - t];",
    ),
    "copy_never_committed": (
        "waited for its cp.async",
        "COPY(s + t, x + t); if (!bug) COMMIT; WAIT(0); x[t] = s[t];",
    ),
    "copy_waited_for_after_the_barrier": (
        "shared-memory race|waited for its cp.async",
        "COPY(s + t, x + t); COMMIT; if (!bug) WAIT(0); BARRIER; WAIT(0); x[t] = s[t ^ 1];",
    ),
    "barrier_that_some_lanes_skip": ("divergent barrier", "if (t >= bug) BARRIER; x[t] = 0;"),
    "barrier_that_a_warp_skips": ("divergent barrier", "if (t >= 32 * bug) BARRIER; x[t] = 0;"),
    "barriers_in_both_arms": (
        "divergent barrier: .* different ones",
        'if (t < 32 * bug) asm volatile("bar.sync 0; // first"); else asm volatile("bar.sync 0; // second");',
    ),
    "shuffle_that_some_lanes_skip": (
        "divergent warp operation",
        "if (t % 32 < 16) x[t] = __shfl_sync(bug ? ~0u : 0xffff, t, 0); BARRIER;",
    ),
    "shuffle_without_its_own_lane": ("mask leaves them out", "x[t] = __shfl_sync(~0u << bug, t, 1);"),
    "waiting_for_a_flag_that_never_comes": ("spins for ever", "if (t == 0) while (*(volatile int*)x != bug);"),
    "trap": ("trap", "if (bug) __trap();"),
}

SOURCE = PRELUDE + "".join(
    f'extern "C" __global__ void {name}(int* x, int bug) {{ __shared__ int s[64]; int t = threadIdx.x; {body} }}\n'
    for name, (_, body) in BUGS.items()
)


@pytest.fixture
def module():
    return Module(compile_to_ptx(SOURCE, architecture()))


def run(module, name, address, bug):
    module.launch(name, 1, 64, address, np.int32(bug), shared=256)
    call("cuCtxSynchronize")


@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_is_caught_and_its_fix_is_not(name, module, faults):
    run(module, name, DeviceArray(np.arange(64, dtype=np.int32)), 0)
    with faults(f"({BUGS[name][0]}).*\n  in {name}, block"):
        run(module, name, DeviceArray(np.arange(64, dtype=np.int32)), 1)


def test_freed_memory_is_not_accessible(module, faults):
    x = DeviceArray(np.zeros(64, np.int32))
    call("cuMemFree_v2", x.address)
    DeviceArray(np.zeros(64, np.int32))  # A real driver would put this in the same place.
    with faults("the memory was freed"):
        run(module, "read_past_the_end", x, 0)


def test_kernels_cannot_use_pageable_memory(module, faults):
    host = np.zeros(64, np.int32)
    with faults("no device or pinned memory"):
        run(module, "read_past_the_end", host.ctypes.data, 0)


def test_a_fault_surfaces_late_and_then_at_every_call(module):
    x = DeviceArray(np.zeros(64, np.int32))
    module.launch("read_past_the_end", 1, 64, x, np.int32(1))
    for later_call in (x.numpy, lambda: DeviceArray(np.zeros(1))):
        with pytest.raises(CudaError, match="gave 700"):
            later_call()
    assert len(emulator.take_faults()) == 1


def kernel_of(statement, target=80):
    return f""".version 8.0\n.target sm_{target}\n.address_size 64
    .visible .entry k() {{ .reg .b32 %r<3>; .reg .b16 %h; {statement}; ret; }}"""


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("vadd.s32.s32.s32 %r0, %r1, %r2", "unknown instruction in k: vadd"),
        ("add.sat.s32 %r0, %r1, %r2", "unknown instruction in k: add.sat"),
        ("add.s32 %r0, %r1, %r2, %r2", "unknown instruction"),
        ("add.s64 %r0, %r1, %r2", "unknown instruction"),
        ("add.s32 %r0, %r1, %r3", "unknown PTX name '%r3'"),
        ("bar.sync 1, 64", "unknown instruction"),
        (".texref t", "unknown PTX at '.texref'"),
        ("cvt.rn.satfinite.e4m3x2.f32 %h, %r0, %r1", "needs sm_89"),
    ],
)
def test_what_is_not_known_fails_when_the_module_loads(statement, message, faults):
    Module(kernel_of("add.s32 %r0, %r1, %r2"))
    with faults(message):
        Module(kernel_of(statement))


@pytest.mark.parametrize(
    ("grid", "block", "shared"),
    [
        (0, 32, 0),
        (2**31, 32, 0),
        ((1, 65536), 32, 0),
        ((1, 1, 65536), 32, 0),
        (1, 1025, 0),
        (1, (32, 33), 0),
        (1, (1, 1, 65), 0),
        (1, 32, 48 * 1024 + 1),
    ],
)
def test_a_launch_beyond_the_limits_is_refused(grid, block, shared, faults):
    module = Module(kernel_of(""))
    module.launch("k", (1, 65535), 1)
    module.launch("k", 1, (16, 1, 64), shared=48 * 1024)
    with faults("beyond the limits"):
        module.launch("k", grid, block, shared=shared)


def test_shared_memory_can_be_raised_to_the_architectures_limit(faults):
    most = {80: 163, 90: 227, 100: 227}.get(architecture(), 99) * 1024
    module = Module(kernel_of(""))
    call("cuFuncSetAttribute", module.function("k"), 8, most)
    module.launch("k", 1, 32, shared=most)
    with faults("beyond the limits"):
        call("cuFuncSetAttribute", module.function("k"), 8, most + 1)


def test_launch_bounds_are_a_limit(faults):
    module = Module(kernel_of("").replace("k()", "k() .maxntid 64, 1, 1"))
    module.launch("k", 1, 64)
    with faults("the block is too large"):
        module.launch("k", 1, 65)


def test_ptx_that_is_too_new_is_refused(faults):
    with faults("PTX for sm_130 cannot run"):
        Module(kernel_of("", target=130))
    newer = kernel_of("").replace("8.0", "8.8")
    with emulator.driver_version(12090):
        Module(newer)
    with emulator.driver_version(12080), pytest.raises(CudaError, match="gave 222"):
        Module(newer)
