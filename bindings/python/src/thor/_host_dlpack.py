"""DLPack for host memory. NumPy speaks it, and the dtypes that NumPy refuses pass as unsigned integers."""

from __future__ import annotations

from typing import Any

import numpy as np

from thor import _dtypes, _thor
from thor._dtypes import Array

_CODES = _thor.DType.__members__
_CARRIERS = {name: _CODES["uint8" if name.startswith("float8") else "uint16"] for name in _dtypes.EXTENDED}


def to_capsule(array: Array, **options: Any) -> Any:
    name = array.dtype.name
    if name not in _CARRIERS:
        return array.__dlpack__(**options)
    capsule = array.view(_CARRIERS[name].name).__dlpack__(**options)
    _thor.relabel_capsule(capsule, _CARRIERS[name], _CODES[name])
    return capsule


def view_of(producer: Any) -> Array:
    disguise = _Disguise(producer)
    array = np.from_dlpack(disguise)
    return array if disguise.dtype_name is None else array.view(_dtypes.extended(disguise.dtype_name))


class _Disguise:
    def __init__(self, producer: Any) -> None:
        self.producer = producer
        self.dtype_name: str | None = None

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.producer.__dlpack__(**options)
        for name, carrier in _CARRIERS.items():
            if _thor.relabel_capsule(capsule, _CODES[name], carrier):
                self.dtype_name = name
        return capsule
