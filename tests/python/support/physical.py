"""Short ways to use thor.physical on NumPy arrays."""

import numpy as np

from thor.physical import DeviceType, PhysicalTensor, Placement, Stream, numpy_dtypes
from thor.physical import Expression as ex

CPU = Placement()


class Bench:
    """A placement and a stream."""

    def __init__(self, device):
        self.placement = CPU if device == "cpu" else Placement(DeviceType.gpu, 0)
        self.stream = Stream(0)

    def upload(self, array, dtype=None):
        array = np.asarray(array, dtype or (np.float32 if np.asarray(array).dtype == np.float64 else None))
        host = PhysicalTensor(CPU, PhysicalTensor.Descriptor(numpy_dtypes.to_thor(array.dtype), list(array.shape)))
        host.numpy()[...] = array
        return host.clone_copy_async(self.placement, self.stream)

    def download(self, tensor):
        host = tensor.clone_copy_async(CPU, self.stream)
        self.stream.synchronize()
        return host.numpy()

    def tensors(self, **arrays):
        return {name: self.upload(array) for name, array in arrays.items()}

    def run(self, equation, scalars=None, **arrays):
        plan = equation.stamp(self.tensors(**arrays), self.stream)
        plan.run(scalars or {})
        return {name: self.download(tensor) for name, tensor in plan.outputs().items()}

    def check(self, cases, tolerance=3e-5, **arrays):
        """Each case is an expression and its value. They share one equation, which has been through JSON."""
        outputs = ex.outputs({str(k): expression for k, (expression, _) in enumerate(cases)})
        restored = type(outputs).from_json(outputs.to_json())
        assert restored.to_json() == outputs.to_json()
        results = self.run(restored.compile(), **arrays)
        for (name, actual), (expression, expected) in zip(results.items(), cases, strict=True):
            assert_matches(actual, expected, tolerance, f"case {name}, {expression}")


def assert_matches(actual, expected, tolerance=3e-5, label=""):
    """An expected float64 stands for fp32."""
    expected = np.asarray(expected)
    dtype = np.float32 if expected.dtype == np.float64 else expected.dtype
    assert (actual.dtype, actual.shape) == (dtype, expected.shape), label
    np.testing.assert_allclose(actual.astype(float), expected.astype(float), tolerance, tolerance / 10, err_msg=label)
