"""Exported files. Most get a new checksum, so that the change reaches the checks of the schema and the graph."""

import copy
import functools
import hashlib
import json
import math
import os
import struct
from pathlib import Path

import numpy as np

import thor
from bad_inputs.mutations import by_member, mutate_json, mutate_text, places, require_clear
from support.stored_programs import TABLE, Moments
from thor import _export, _nest
from thor._errors import USER_ERRORS
from thor._export import container
from thor._spec import Spec
from thor._testing import guarded, interpreted

ROWS, IDS, WAVE = thor.spec(("n", 4), "float32"), thor.spec(("n",), "int32"), thor.spec((3,), "complex64")
#: Larger numbers may make a program that is valid, but too large to run.
LARGEST_RUN = 300


def _updates(x, ids, rate):
    x[::2, 1] = np.arange((x.shape[0] + 1) // 2)
    np.add.at(x[:, 0], ids, rate)
    return x


PROGRAMS = [
    (lambda x: np.where(x > 0, x @ TABLE @ TABLE.T, 1).astype(np.float16) / x.shape[0], ROWS),
    (lambda x, ids: [np.concatenate([x[1:], x[:1]]).T.reshape(-1), x.view(np.int32)[ids]], ROWS, IDS),
    (_updates, ROWS, IDS, 0.5),
    (lambda x: (np.argsort(x, 0), np.cumsum(x, 1), x.argmax(0), thor.stop_gradient(x).max()), ROWS),
    (lambda x: (thor.nn.conv(x.T[None], TABLE.T[:, :, None], padding=1), thor.nn.max_pool(x[None], 2)), ROWS),
    (lambda x: thor.cond(x[0, 0] > 0, lambda: x + 1, lambda: x * 2), ROWS),
    (lambda x: thor.scan(lambda carry, row: (carry + row, carry.max()), x[0], x), ROWS),
    (lambda x, wave: (wave * 1j, np.fft.rfft(x, axis=0), np.linalg.det(x.T @ x)), ROWS, WAVE),
    (thor.grad(lambda q: thor.nn.attention(q, TABLE, TABLE).sum()), thor.spec((4, 3), "float32")),
    (lambda d, mode: {"m": Moments(d["x"], 2 * d["x"].shape[0]), (1, 2.5): [None, mode]}, {"x": IDS}, "same"),
]


def _path():
    return Path(os.environ["THOR_CACHE_DIR"]) / "program.thor"


@functools.cache
def _originals():
    files = []
    for function, *specs in PROGRAMS:
        thor.export(function, *specs, path=_path(), targets=())
        files.append(container.parse(container.aligned(_path().read_bytes())))
    likely = by_member([manifest for manifest, _ in files])
    likely["dtype"] += [*thor._thor.DType.__members__] * 10
    likely["op"] += _export.vocabulary.OPERATIONS
    return files, likely


def _file(text, data):
    body = text + bytes(-(32 + len(text)) % 64) + data
    return container.MAGIC + struct.pack("<QQQ", container.VERSION, len(text), 32 + len(body) + 32) + body


def _mutant(rng):
    files, likely = _originals()
    manifest, data = rng.choice(files)
    manifest, draw = copy.deepcopy(manifest), rng.random()
    if draw < 0.08:
        _retype(rng, manifest)
    elif draw < 0.85:
        mutate_json(rng, manifest, likely)
    text = json.dumps(manifest).encode()
    contents = _file(mutate_text(rng, text) if 0.85 <= draw < 0.93 else text, data.tobytes())
    if 0.93 <= draw < 0.97:
        contents = mutate_text(rng, contents[:32])[:64] + contents[32:]
    contents += hashlib.sha256(contents).digest()
    return mutate_text(rng, contents) if draw >= 0.97 else contents


def _retype(rng, manifest):
    """Consistently, so that operations meet dtypes that tracing never gives them."""
    dtype = rng.choice([*thor._thor.DType.__members__])
    for holder, key in places(manifest):
        if holder[key] == "float32":
            holder[key] = dtype


def check(rng):
    _path().write_bytes(_mutant(rng))
    try:
        loader = _export.read(_path(), recompile=True)
    except ValueError as error:
        require_clear(error)
        assert str(error).startswith(str(_path())), error
        return "refused"
    program = loader.wrap()
    assert repr(program).isprintable()
    specs = loader.program.signature.example({name: rng.choice([1, 2, 5, 32]) for name in loader.example})
    try:
        program.plan(*specs, target=rng.choice(["cpu", "cpu", "sm_89"]))
        if not _is_small(loader.program.manifest):
            return "planned"
        arguments = _nest.map_leaves(lambda x: np.ones(x.shape, x.dtype) if type(x) is Spec else x, specs)
        results = (guarded if rng.random() < 0.25 else interpreted)(program)(*arguments)
    except USER_ERRORS as error:
        require_clear(error)
        return "refused when called"
    for result in _nest.leaves(results):
        _require_own_memory(result)
    return "ran"


def _is_small(manifest):
    values = [(key, holder[key]) for holder, key in places([manifest["arguments"], manifest["nodes"]])]
    shapes = [value for key, value in values if key == "shape"]
    return (
        all(type(value) is not int or abs(value) <= LARGEST_RUN for _, value in values)
        and all(math.prod(x for x in shape if type(x) is int) <= LARGEST_RUN**2 for shape in shapes)
        and ("trips", None) not in values
    )


def _require_own_memory(result):
    if isinstance(result, np.ndarray) and isinstance(result.base, np.ndarray) and result.size:
        (low, high), (start, end) = map(np.lib.array_utils.byte_bounds, (result, result.base))
        assert start <= low < high <= end, "a result reaches outside its memory"
