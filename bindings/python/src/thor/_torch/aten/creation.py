"""New tensors. Their dtypes, shapes and layouts are what tracing found."""

from __future__ import annotations

from typing import Any

from thor import _dtypes
from thor._dtypes import FLOAT64, INT64
from thor._torch.aten.table import Call, translates
from thor._torch.aten.value import Value, iota

translates("zeros zeros_like new_zeros zero")(lambda call, *_: 0)
translates("empty.memory_format empty_like empty_strided empty_permuted new_empty new_empty_strided")(
    lambda call, *_: 0
)
translates("ones ones_like new_ones")(lambda call, *_: 1)
translates("scalar_tensor")(lambda call, number, *_: number)
translates("full full_like fill.Scalar")(lambda call, shape, number, *_: number)
translates("new_full")(lambda call, model, shape, number, *_: number)


def _sequence(call: Call, start: float, step: float) -> Value:
    is_whole = not _dtypes.is_float(call.dtype) or (isinstance(start, int) and isinstance(step, int))
    counts = iota(call.shape[0]).to(INT64 if is_whole else FLOAT64)
    counts = counts if step == 1 else counts * step
    return counts if start == 0 else counts + start


translates("arange")(lambda call, *_: _sequence(call, 0, 1))
translates("arange.start")(lambda call, start, *_: _sequence(call, start, 1))
translates("arange.start_step")(lambda call, start, end, step, *_: _sequence(call, start, step))


@translates("prims.iota")
def _iota(call: Call, length: int, start: int, step: int, *_: Any) -> Value:
    return _sequence(call, start, step)
