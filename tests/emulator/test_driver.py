"""Contexts, streams and graphs: a missing dependency gives a wrong answer, and a broken rule fails."""

import concurrent.futures
import ctypes
import signal
import subprocess
import sys
from pathlib import Path

import emulator
import numpy as np
import pytest
from emulator.raw import CudaError, DeviceArray, Module, architecture, call, compile_to_cubin, compile_to_ptx, create

SOURCE = 'extern "C" __global__ void append(int* number, int digit) { *number = 10 * *number + digit; }'
LEGACY = 1
GLOBAL_MODE, RELAXED_MODE = 0, 2


class Digits(DeviceArray):
    """A number that shows the order in which launches ran."""

    def __init__(self):
        super().__init__(np.zeros(1, np.int32))
        self.module = Module(compile_to_ptx(SOURCE, 80))

    def append(self, digit, stream):
        self.module.launch("append", 1, 1, self, np.int32(digit), stream=stream)

    def read(self, stream):
        return self.numpy(stream).item()


@pytest.fixture
def digits():
    return Digits()


def new_stream(blocking=False):
    return create("cuStreamCreate", 0 if blocking else 1)


def wait(stream, other):
    event = create("cuEventCreate", 0)
    call("cuEventRecord", event, other)
    call("cuStreamWaitEvent", stream, event, 0)


def end_capture(stream):
    graph = ctypes.c_uint64()
    call("cuStreamEndCapture", stream, ctypes.byref(graph))
    return graph.value


def pinned_number(value):
    address = create("cuMemHostAlloc", 4, 0)
    number = ctypes.c_int.from_address(address)
    number.value = value
    return address, number


@pytest.mark.parametrize(("waits", "expected"), [(True, 12), (False, 2)])
def test_a_stream_sees_only_the_work_that_it_waited_for(waits, expected, digits):
    first, second = new_stream(), new_stream()
    digits.append(1, first)
    if waits:
        wait(second, first)
    digits.append(2, second)
    assert digits.read(second) == expected


def test_waiting_for_the_device_runs_independent_work_newest_first(digits):
    for digit in (1, 2, 3):
        digits.append(digit, new_stream())
    call("cuCtxSynchronize")
    assert digits.read(LEGACY) == 321


@pytest.mark.parametrize(("blocking", "expected"), [(True, 123), (False, 13)])
def test_the_legacy_stream_is_ordered_with_blocking_streams_only(blocking, expected, digits):
    digits.append(1, LEGACY)
    digits.append(2, new_stream(blocking))
    digits.append(3, LEGACY)
    assert digits.read(LEGACY) == expected


def test_pageable_memory_is_read_at_once_and_pinned_memory_late(digits):
    pageable, (address, pinned) = np.int32([1]), pinned_number(1)
    call("cuMemcpyHtoDAsync_v2", digits.address, pageable, 4, LEGACY)
    pageable[0] = 2
    assert digits.read(LEGACY) == 1
    call("cuMemcpyHtoDAsync_v2", digits.address, address, 4, LEGACY)
    pinned.value = 2
    assert digits.read(LEGACY) == 2


def test_a_copy_to_pinned_memory_arrives_only_when_waited_for(digits):
    address, pinned = pinned_number(7)
    call("cuMemcpyDtoHAsync_v2", address, digits.address, 4, LEGACY)
    assert pinned.value == 7
    call("cuStreamSynchronize", LEGACY)
    assert pinned.value == 0


def test_a_non_blocking_stream_overtakes_a_plain_copy(digits):
    call("cuMemcpyHtoD_v2", digits.address, np.int32([5]), 4)
    assert (digits.read(new_stream()), digits.read(LEGACY)) == (0, 5)


def test_polling_first_says_no_and_then_ends(digits):
    digits.append(1, LEGACY)
    refusals = 0
    while result := ctypes.CDLL("libcuda.so.1").cuStreamQuery(ctypes.c_uint64(LEGACY)):
        assert result == 600
        refusals += 1
    assert refusals > 0
    assert digits.read(new_stream()) == 1


def test_a_host_callback_runs_in_order_and_may_not_call_the_driver(digits):
    seen = []
    address, pinned = pinned_number(0)

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    def callback(_):
        seen.extend([pinned.value, ctypes.CDLL("libcuda.so.1").cuCtxSynchronize()])

    digits.module.launch("append", 1, 1, address, np.int32(4), stream=LEGACY)
    call("cuLaunchHostFunc", LEGACY, callback, None)
    assert seen == []
    call("cuStreamSynchronize", LEGACY)
    assert seen == [4, 800]
    assert emulator.take_faults() == ["cuCtxSynchronize: called from a host callback"]


def test_memory_from_a_pool_is_valid_in_stream_order_only(digits, faults):
    owner, other = new_stream(), new_stream()
    digits.address = create("cuMemAllocAsync", 4, owner)
    with faults("has not allocated the memory yet"):
        digits.read(other)
    wait(other, owner)
    digits.append(1, other)
    call("cuMemFreeAsync", digits.address, owner)
    with faults("the memory was freed"):
        call("cuCtxSynchronize")


def test_fresh_memory_is_poisoned_and_limited(digits):
    with emulator.memory_limit(emulator.allocated_bytes() + 100):
        digits.address = create("cuMemAlloc_v2", 100)
        with pytest.raises(CudaError, match="gave 2"):
            create("cuMemAlloc_v2", 1)
    assert digits.read(LEGACY) == -1


def test_an_error_can_be_planted_and_calls_are_counted():
    before = emulator.calls()
    with emulator.failing("cuMemAlloc_v2", 2, times=1):
        with pytest.raises(CudaError, match="gave 2"):
            create("cuMemAlloc_v2", 1)
        create("cuMemAlloc_v2", 1)
    assert emulator.calls() - before == {"cuMemAlloc_v2": 2}


def test_bad_ranges_and_stale_handles_are_refused(digits, faults):
    with faults("out-of-bounds"):
        call("cuMemcpyHtoD_v2", digits.address, np.int32([1, 2]), 8)
    with faults("device memory, where host memory is expected"):
        call("cuMemcpyDtoH_v2", digits.address, digits.address, 4)
    stream = new_stream()
    call("cuStreamDestroy_v2", stream)
    with faults("not a live stream"):
        digits.append(1, stream)
    call("cuMemFree_v2", digits.address)
    with faults("freed twice"):
        call("cuMemFree_v2", digits.address)


@pytest.mark.parametrize("sm", [89, 90, 120])
def test_cubins_are_refused_and_their_targets_noted(sm):
    cubin, before = compile_to_cubin(SOURCE, sm), emulator.calls()
    with pytest.raises(CudaError, match="gave 209"):
        create("cuModuleLoadData", cubin)
    assert (emulator.calls() - before)["matching cubins" if sm == architecture() else "foreign cubins"] == 1


def test_a_user_object_lives_until_its_graphs_last_launch():
    destroyed = []
    destructor = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(destroyed.append)
    graph = create("cuGraphCreate", 0)
    call("cuGraphRetainUserObject", graph, create("cuUserObjectCreate", 7, destructor, 1, 1), 1, 1)
    executable = create("cuGraphInstantiateWithFlags", graph, 0)
    call("cuGraphLaunch", executable, LEGACY)
    call("cuGraphDestroy", graph)
    call("cuGraphExecDestroy", executable)
    assert destroyed == []
    call("cuStreamSynchronize", LEGACY)
    assert destroyed == [7]


def test_a_module_must_outlive_its_launches(digits, faults):
    digits.append(1, LEGACY)
    call("cuModuleUnload", digits.module.handle)
    with faults("was unloaded"):
        digits.read(LEGACY)


def test_a_call_needs_a_context_on_its_own_thread(faults):
    with concurrent.futures.ThreadPoolExecutor(1) as thread, faults("cuMemAlloc_v2: .* no current context"):
        thread.submit(create, "cuMemAlloc_v2", 4).result()


@pytest.mark.parametrize(("ordered", "expected"), [(True, 123123), (False, 213213)])
def test_a_captured_graph_replays_with_only_its_own_edges(ordered, expected, digits):
    origin, fork = new_stream(), new_stream()
    call("cuStreamBeginCapture_v2", origin, GLOBAL_MODE)
    wait(fork, origin)
    digits.append(1, origin)
    if ordered:
        wait(fork, origin)
    digits.append(2, fork)
    wait(origin, fork)
    digits.append(3, origin)
    executable = create("cuGraphInstantiateWithFlags", end_capture(origin), 0)
    assert digits.read(origin) == 0
    for stream in (origin, fork):  # Launches of one graph never overlap.
        call("cuGraphLaunch", executable, stream)
    assert digits.read(fork) == expected


@pytest.mark.parametrize(
    "forbidden",
    [
        lambda stream: call("cuStreamSynchronize", stream),
        lambda stream: call("cuStreamQuery", stream),
        lambda stream: call("cuCtxSynchronize"),
        lambda stream: create("cuMemAlloc_v2", 4),
        lambda stream: call(
            "cuGraphLaunch", create("cuGraphInstantiateWithFlags", create("cuGraphCreate", 0), 0), stream
        ),
        lambda stream: wait(stream, new_stream()),
        lambda stream: call("cuEventRecord", create("cuEventCreate", 0), LEGACY),
    ],
    ids=["synchronize", "query", "device", "allocate", "graph", "outside_event", "legacy_stream"],
)
def test_what_spoils_a_capture(forbidden, faults):
    stream = new_stream(blocking=True)
    call("cuStreamBeginCapture_v2", stream, GLOBAL_MODE)
    with faults("captur"):
        forbidden(stream)
    with pytest.raises(CudaError, match="gave 901"):
        end_capture(stream)


def test_a_relaxed_capture_may_allocate_but_must_rejoin(digits, faults):
    origin, fork = new_stream(), new_stream()
    with faults("legacy stream cannot be captured"):
        call("cuStreamBeginCapture_v2", LEGACY, RELAXED_MODE)
    call("cuStreamBeginCapture_v2", origin, RELAXED_MODE)
    create("cuMemAlloc_v2", 4)
    wait(fork, origin)
    digits.append(1, fork)
    with faults("has not joined it again"):
        end_capture(origin)


def run_alone(script, architectures="120"):
    preamble = "import ctypes, os\nfrom emulator.raw import *\nimport emulator, numpy as np\n"
    command = [Path(__file__).with_name("run"), "--sm", architectures, sys.executable, "-c", preamble + script]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_host_cannot_touch_device_memory():
    outcome = run_alone("with context(): ctypes.c_int.from_address(create('cuMemAlloc_v2', 4)).value")
    assert outcome.returncode == -signal.SIGSEGV
    assert "the host touched device memory" in outcome.stderr


def test_a_fault_that_the_program_ignores_fails_the_process():
    outcome = run_alone("call('cuInit', 0); ctypes.CDLL('libcuda.so.1').cuCtxSynchronize()")
    assert outcome.returncode == 70
    assert "no current context" in outcome.stderr


def test_a_forked_child_cannot_use_the_driver():
    script = "call('cuInit', 0)\nif os.fork() == 0: create('cuDeviceGetCount')\nelse: os.wait()"
    assert "gave 3: cuDeviceGetCount: called in a child that was forked" in run_alone(script).stderr


def test_devices_have_their_own_memory_and_modules():
    script = f"""
def attempt(module, x):
    try:
        module.launch("append", 1, 1, x, np.int32(1))
        print(x.numpy().item())
    except CudaError as error:
        print(error.result)
    emulator.take_faults()

ptx = compile_to_ptx({SOURCE!r}, 80)
with context(0) as first:
    x, foreign = DeviceArray(np.int32([0])), Module(ptx)
with context(1):
    print(architecture(0), architecture(1))
    attempt(foreign, x)
    attempt(Module(ptx), x)
    call("cuCtxEnablePeerAccess", first, 0)
    attempt(Module(ptx), x)
"""
    outcome = run_alone(script, "89,100")
    assert (outcome.returncode, outcome.stdout.split()) == (0, ["89", "100", "400", "700", "1"]), outcome.stderr
