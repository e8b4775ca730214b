"""thor.physical: dtypes, tensors, streams and devices."""

import copy
import subprocess
import sys

import numpy as np
import pytest

import thor
from support.physical import CPU, Bench
from thor import DataType
from thor.physical import (
    DeviceType,
    Event,
    MachineEvaluator,
    PhysicalTensor,
    Placement,
    ScopedGpu,
    Stream,
    numpy_dtypes,
)
from thor.physical import Expression as ex

Descriptor = PhysicalTensor.Descriptor


@pytest.fixture
def bench(device):
    return Bench(device)


def test_import_thor_provides_it_without_loading_it():
    code = "import sys, thor; assert 'thor.physical' not in sys.modules; thor.physical.Stream, thor.DataType.fp32"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_data_types(device):
    names = "fp16 fp32 fp64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool fp8_e4m3 fp8_e5m2 bf16 tf32"
    names = names.split()
    assert [(kind.value, kind.name) for kind in DataType] == list(enumerate(names, 10))
    for name in names[:-1]:
        scalar = getattr(numpy_dtypes, "bool_" if name == "bool" else name)
        assert numpy_dtypes.from_thor(DataType[name]) is scalar
        assert numpy_dtypes.to_thor(scalar) is numpy_dtypes.to_thor(np.dtype(scalar)) is DataType[name]
    for convert, value in [(numpy_dtypes.from_thor, DataType.tf32), (numpy_dtypes.to_thor, np.complex64)]:
        with pytest.raises(TypeError, match="counterpart"):
            convert(value)
    assert isinstance(thor.__version__, str) and isinstance(thor.__git_version__, str)
    assert numpy_dtypes.dtype.__args__


def test_placements(device):
    gpu = Placement(device_type=DeviceType.gpu, device_num=1)
    assert [kind.name for kind in map(DeviceType, range(3))] == ["invalid", "cpu", "gpu"]
    assert (gpu.get_device_type(), gpu.get_device_num()) == (DeviceType.gpu, 1)
    assert gpu == Placement(DeviceType.gpu, 1) != Placement() == Placement(DeviceType.cpu)
    assert "GPU" in str(gpu) and "CPU" in str(CPU)
    for arguments in [(DeviceType.cpu, 1), (DeviceType.invalid,), (DeviceType.gpu, -1)]:
        with pytest.raises(RuntimeError):
            Placement(*arguments)


def test_descriptors(device):
    d = Descriptor(data_type=DataType.fp16, dimensions=[2, 3, 4])
    assert (d.get_data_type(), d.get_dimensions(), d.get_num_dimensions()) == (DataType.fp16, [2, 3, 4], 3)
    assert (d.get_total_num_elements(), d.get_array_size_in_bytes(), d.get_element_type_name()) == (24, 48, "fp16")
    assert (d.is_integral_type(), d.is_boolean_type(), d.is_signed_type()) == (False, False, True)
    assert (d.flat_index([1, 2, 1]), d.dimensional_index(21), d.dimension_stride(0)) == (21, [1, 2, 1], 12)
    d.reshape([6, 4])
    assert d == Descriptor(DataType.fp16, [6, 4]) != Descriptor(DataType.bf16, [6, 4])
    assert "TensorDescriptor" in repr(d) and not hasattr(thor.physical, "Descriptor")
    questions = ["element_size_in_bytes", "element_type_name", "is_integral_data_type", "is_boolean_data_type"]
    assert [getattr(Descriptor, name)(data_type=DataType.bool) for name in questions] == [1, "bool", True, True]
    assert not Descriptor.is_signed_data_type(DataType.uint8)
    assert Descriptor.array_size_in_bytes(5, DataType.int64) == 40
    for error, fragment, call in [
        (ValueError, "dimensions cannot be empty", lambda: Descriptor(DataType.fp32, [])),
        (RuntimeError, "at least 1", lambda: Descriptor(DataType.fp32, [2, 0])),
        (TypeError, "DataType", lambda: Descriptor("fp32", [2])),
        (ValueError, "new_dimensions cannot be empty", lambda: d.reshape([])),
        (RuntimeError, "numbers of elements", lambda: d.reshape([5])),
        (RuntimeError, "not an element", lambda: d.flat_index([0, 4])),
        (ValueError, "num_elements must be", lambda: Descriptor.array_size_in_bytes(-1, DataType.fp32)),
    ]:
        with pytest.raises(error, match=fragment):
            call()


def test_a_tensor_is_a_handle_and_a_clone_is_new_storage(bench):
    x = PhysicalTensor(bench.placement, Descriptor(DataType.int16, [2, 3]), alignment_bytes=4096)
    assert copy.copy(x) is copy.deepcopy(x) is x
    assert thor.physical._tensor.address_of(x._memory) % 4096 == 0
    assert repr(x).startswith("<thor.physical.PhysicalTensor")
    assert (x.get_placement(), x.get_size_in_bytes()) == (bench.placement, 12)
    assert (x.get_dimensions(), x.get_data_type()) == (x.dimensions, x.dtype) == ([2, 3], DataType.int16)
    assert x.clone().get_descriptor() == x.get_descriptor()
    assert (
        x.clone(CPU).get_placement() == x.clone(new_placement=CPU, new_data_type=DataType.bool).get_placement() == CPU
    )
    assert (x.clone(DataType.bf16).dtype, x.clone(CPU, DataType.bf16).dtype) == (DataType.bf16,) * 2
    assert x.clone([7]).dimensions == x.clone(new_dimensions=[7]).dimensions == [7]


def test_copies_convert_and_reshape(bench):
    values = np.array([[1.5, -1000, np.inf], [np.nan, 0, 3]])
    source = bench.upload(values, np.float64)
    flat = source.clone([6])
    assert flat.copy_from_async(source, bench.stream) is None
    np.testing.assert_array_equal(bench.download(flat), values.ravel(), strict=True)
    small = source.clone_copy_async(new_data_type=DataType.fp8_e4m3, stream=bench.stream)
    np.testing.assert_array_equal(bench.download(small).astype(float), np.clip(values, -448, 448))
    host = small.clone(CPU, DataType.fp32)
    host.copy_from_async(small, bench.stream)
    np.testing.assert_array_equal(host.numpy(), np.clip(values, -448, 448))
    with pytest.raises(RuntimeError, match="numbers of elements"):
        source.clone([5]).copy_from_async(source, bench.stream)


def test_dlpack_shares_memory_both_ways(bench, device):
    x = bench.upload(np.arange(6.0).reshape(2, 3))
    alias = PhysicalTensor.from_dlpack(x)
    assert (alias.get_placement(), alias.get_descriptor()) == (bench.placement, x.get_descriptor())
    ex.compile(ex.input("x") * 2).run(x, alias, bench.stream)
    np.testing.assert_array_equal(thor.from_dlpack(x).numpy(), 2 * np.arange(6).reshape(2, 3))
    with pytest.raises(ValueError, match="row-major"):
        PhysicalTensor.from_dlpack(np.ones((2, 3)).T)


def test_shared_memory_is_not_written_if_that_would_be_wrong():
    array, twice, stream = np.ones(8, np.float32), ex.compile(ex.input("x") * 2), Stream(0)
    with pytest.raises(RuntimeError, match="overlaps"):
        twice.run(PhysicalTensor.from_dlpack(array[:4]), PhysicalTensor.from_dlpack(array[1:5]), stream)
    array.flags.writeable = False
    frozen = PhysicalTensor.from_dlpack(array)
    with pytest.raises(RuntimeError, match="read-only"):
        twice.run(frozen.clone(), frozen, stream)


def test_streams_and_events(bench):
    stream, other = Stream(bench.placement), Stream(gpu_num=0)
    start, end = stream.put_event(enable_timing=True), Event(0, enable_timing=True, expecting_host_to_wait=True)
    end.record(stream)
    other.wait_event(end)
    end.synchronize()
    Stream.device_synchronize(gpu_num=0)
    assert end.synchronize_and_report_elapsed_time_ms(start) >= 0
    for handle in (stream, end):
        assert repr(handle) == f"{type(handle).__name__}(gpu_num={handle.get_gpu_num()}, id={handle.get_id()})"
        assert copy.copy(handle) is copy.deepcopy(handle) is handle
        with pytest.raises(ValueError, match="gpu_num"):
            type(handle)(-1)
    assert stream.get_id() != other.get_id()
    with pytest.raises(RuntimeError, match="enable_timing"):
        end.synchronize_and_report_elapsed_time_ms(stream.put_event())


def test_the_machine(device):
    machine = MachineEvaluator.instance()
    assert machine is MachineEvaluator.instance()
    assert machine.get_ordered_gpus() == list(range(machine.get_num_gpus())) == list(range(len(thor.devices()) - 1))
    last = max(machine.get_num_gpus() - 1, 0)
    with ScopedGpu(last):
        with ScopedGpu(0):
            assert machine.get_current_gpu_num() == 0
        assert machine.get_current_gpu_num() == MachineEvaluator.swap_active_device(0) == last
    assert machine.get_current_gpu_num() == 0
    for name in ("get_gpu_type", "get_num_multi_processors", "get_total_global_mem_bytes", "get_free_mem_bytes"):
        with pytest.raises(RuntimeError):
            getattr(machine, name)(machine.get_num_gpus())


@pytest.mark.cuda
def test_a_gpu_is_described_and_its_tensors_are_not_the_hosts():
    machine, bench = MachineEvaluator.instance(), Bench("cuda")
    assert thor.devices()[1].description.startswith(f"{machine.get_gpu_type()}, sm_")
    assert f"{machine.get_num_multi_processors()} multiprocessors" in thor.devices()[1].description
    assert 0 < machine.get_free_mem_bytes(0) <= machine.get_total_global_mem_bytes(0)
    x = bench.upload([1.0])
    with pytest.raises(ValueError, match="CPU tensor"):
        x.numpy()
    with pytest.raises(RuntimeError, match="placement"):
        ex.compile(ex.input("x") + ex.input("y")).stamp({"x": x, "y": x.clone(CPU)}, bench.stream)
    scalars = {"s": thor.physical.TensorScalarBinding(x.clone(CPU))}
    with pytest.raises(RuntimeError, match="Tensor runtime scalar buffer must be on GPU"):
        ex.compile(ex.input("x") * ex.tensor_runtime_scalar("s")).stamp(
            {"x": x}, bench.stream, tensor_scalar_inputs=scalars
        )


def test_with_no_gpu_the_cpu_stands_in_for_the_first_with_a_warning(monkeypatch):
    monkeypatch.setattr("thor.physical._devices.gpu_count", lambda: 0)
    with pytest.warns(RuntimeWarning, match="No GPU was found"):
        x = PhysicalTensor(Placement(DeviceType.gpu), Descriptor(DataType.fp32, [1]))
    with pytest.raises(ValueError, match="CPU tensor"):
        x.numpy()
    with pytest.raises(RuntimeError, match="cuda"):
        x.clone(Placement(DeviceType.gpu, 99))
