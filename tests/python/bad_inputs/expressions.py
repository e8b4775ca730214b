"""The JSON of thor.physical. Most inputs get a new hash, so that the change reaches the operations."""

import copy
import functools
import json

import numpy as np

from bad_inputs.mutations import by_member, mutate_json, mutate_text, places, require_clear
from support.physical import Bench
from thor import DataType
from thor.physical import Expression as ex
from thor.physical import Outputs, _json
from thor.physical._operations.table import OPERATIONS

x, cube, ids = ex.input("x"), ex.input("cube"), ex.input("ids")
ARRAYS = {"x": np.ones((4, 4)), "cube": np.ones((2, 2, 4, 4)), "ids": np.ones((4, 4), np.uint32)}


def _branches():
    inner = Outputs.if_else(ex.reduce_max(x) > 1, ex.outputs({"y": x + 1}), ex.outputs({"y": x * x}))
    return Outputs.if_else(ex.reduce_sum(x) > 0, inner, ex.outputs({"y": ex.tanh(x)}))


@functools.cache
def _originals():
    expressions = [
        ex.where(x > 0, ex.exp(x), ex.min(x, float("inf"))).cast(DataType.fp16),
        ex.gemm(x, x, ex.matmul(x, x, transpose_a=True)),
        ex.reduce_mean(ex.softmax(cube), axis=[1, 2], squeeze=True),
        ex.squeeze(ex.unsqueeze(x.reshape([2, 8]).broadcast_to([3, 2, 8]), [0])),
        x.strided_view([2, 3], [4, 1], 1).transpose(),
        ex.conv2d(cube, cube),
        ex.scaled_dot_product_attention(cube, cube, cube),
        ex.rotary_position_embedding(cube),
        ex.embedding_lookup(ids, x.take_along_axis(ids)),
        ex.scan(x),
    ]
    every = [*(ex.outputs({"y": expression}) for expression in expressions), _branches()]
    documents = [json.loads(outputs.to_json()) for outputs in every]
    likely = by_member(documents)
    likely["op"] += OPERATIONS
    likely["output_dtype"] = likely["compute_dtype"] = [*DataType.__members__]
    return documents, likely


def _mutant(rng):
    documents, likely = _originals()
    document, draw = copy.deepcopy(rng.choice(documents)), rng.random()
    if draw < 0.1:
        return mutate_text(rng, json.dumps(document))
    if draw < 0.2:
        mutate_json(rng, document, likely)
        return json.dumps(document)
    mutate_json(rng, document["nodes"], likely)
    document["canonical_hash"] = _json._hash(_json._canonical({key: document[key] for key in ("nodes", "outputs")}))
    return json.dumps(document)


@functools.cache
def _bench():
    bench = Bench("cpu")
    return bench, bench.tensors(**ARRAYS)


def check(rng):
    payload = _mutant(rng)
    try:
        outputs = Outputs.from_json(payload)
    except RuntimeError as error:
        require_clear(error)
        assert "not a valid Thor expression" in str(error), error
        return "refused"
    assert json.loads(outputs.to_json()) == json.loads(payload)
    bench, tensors = _bench()
    given = {name: tensors[name] for name in outputs._inputs if name in tensors}
    try:
        shapes = outputs.compile().output_shapes(given)
        if rng.random() < 0.9 or not _is_small(json.loads(payload)["nodes"]):
            return "shaped"
        plan = outputs.compile().stamp(given, bench.stream)
        plan.run()
    except (RuntimeError, IndexError) as error:
        require_clear(error)
        return "refused when stamped"
    assert {name: list(tensor.numpy().shape) for name, tensor in plan.outputs().items()} == shapes
    return "ran"


def _is_small(nodes):
    """Larger numbers may make an equation that is valid, but too large to run."""
    return all(type(holder[key]) is not int or abs(holder[key]) <= 300 for holder, key in places(nodes))
