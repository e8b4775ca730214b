"""thor.physical: stamping, running, gradients and JSON."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import thor
from support.physical import Bench, assert_matches
from thor import DataType
from thor.physical import Expression as ex
from thor.physical import ExpressionDefinition, Outputs, ScanOp, TensorScalarBinding, _unsupported

MANUAL = (Path(__file__).parents[2] / "docs" / "physical.md").read_text()
SAMPLE = Path(__file__).with_name("data") / "expression-v1.json"
x, y, z = map(ex.input, "xyz")
step = ex.runtime_scalar("step")


@pytest.fixture
def bench(device):
    return Bench(device)


def fails(fragment, function, *args, **kwargs):
    with pytest.raises(RuntimeError, match=re.escape(fragment)):
        function(*args, **kwargs)


def test_the_manual_lists_what_is_not_implemented():
    classes = [getattr(thor.physical, name) for name in thor.physical.__all__]
    members = [
        name
        for kind in classes
        if isinstance(kind, type)
        for name, value in vars(kind).items()
        if type(value) is _unsupported._Refusing
    ]
    assert members
    assert [name for name in (*_unsupported.MODULE_NAMES, *members) if f"`{name}`" not in MANUAL] == []


def test_a_run_reads_and_writes_the_bound_tensors_in_one_launch(bench):
    tensors, out = bench.tensors(x=[[1.0, 2]], y=[3.0]), bench.upload([0.0, 0])
    equation = ex.compile(x * step + y, device_num=0)
    assert (equation.output_names(), equation.output_shape(tensors)) == (["output"], [1, 2])
    plan = equation.stamp(tensors, bench.stream, preallocated_output=out)
    assert plan.output() is plan.output("output") is plan.outputs()["output"] is out
    before = thor.stats()
    assert plan.run({"step": 2}) is None
    assert thor.stats() == before | {"launches": before["launches"] + 1}
    assert_matches(bench.download(out), [5.0, 7])
    tensors["y"].copy_from_async(bench.upload([10.0]), bench.stream)
    plan.run({"step": -1})
    assert_matches(bench.download(out), [9.0, 8])
    assert equation.stamp(tensors, bench.stream, requested_output_shape=[2, 1, 1]).output().dimensions == [2, 1, 1]
    fails("StampedEquation::runOn requires runtime scalar values", plan.run)
    fails("Unexpected runtime scalar override", plan.run, {"step": 1, "other": 2})
    fails("Unknown output", plan.output, "other")


def test_an_output_may_be_an_input(bench):
    tensors = bench.tensors(x=[[1.0, 2], [3, 4]], y=[[5.0, 6], [7, 8]])
    swap = ex.outputs({"y": x.T, "x": y + x}).compile()
    swap.stamp(tensors, bench.stream, preallocated_outputs=tensors).run()
    assert_matches(bench.download(tensors["x"]), [[6.0, 8], [10, 12]])
    assert_matches(bench.download(tensors["y"]), [[1.0, 3], [2, 4]])


def test_several_outputs_and_bad_bindings(bench):
    outputs = ex.outputs({"b": x + 1, "a": ex.reduce_sum(x)})
    equation, t, stream = outputs.compile(), bench.upload([1.0, 2]), bench.stream
    assert equation.output_shapes(t) == equation.output_shapes(input=t) == {"b": [2], "a": [1]}
    plan = equation.stamp({"x": t}, stream, requested_output_shapes={"a": [1, 1]})
    assert outputs.output_names() == plan.output_names() == ["b", "a"]
    assert plan.output("a").dimensions == [1, 1]
    fails("multiple outputs", plan.output)
    fails("multiple final outputs", equation.output_shape, t)
    fails("single tensor input", ex.compile(x + y).output_shape, t)
    fails("Missing required fused equation input", equation.stamp, {}, stream)
    fails("Unexpected input", equation.stamp, {"x": t, "y": t}, stream)
    fails("Output tensor dimensions are incompatible", equation.stamp, {"x": t}, stream, preallocated_outputs={"a": t})
    fails("dtype", equation.stamp, {"x": t}, stream, preallocated_outputs={"b": t.clone(DataType.fp16)})
    fails("staged expressions", equation.run, t, plan.outputs(), stream)


def test_running_without_stamping(bench):
    equation, t, out = ex.compile(x * step + 1), bench.upload([1.0, 2]), bench.upload([[0.0, 0]])
    assert equation.run({"x": t}, {"step": 2}, out, bench.stream) is None
    assert_matches(bench.download(out), [[3.0, 5]])
    equation.run(inputs={"x": t}, scalar_inputs={"step": 3}, outputs={"output": out}, stream=bench.stream)
    assert_matches(bench.download(out), [[4.0, 7]])
    with pytest.warns(RuntimeWarning, match="step"):
        equation.run(input=t, output=out, stream=bench.stream)
    assert_matches(bench.download(out), [[1.0, 1]])


def test_scalars_in_tensors(bench):
    equation, tensors = ex.compile(x * ex.tensor_runtime_scalar("s")), bench.tensors(x=np.float16([1, 2]))
    floats, raw = bench.upload([5.0, 3]), bench.upload(np.float16([0, 7, 0]).view(np.uint8))

    def run(**scalars):
        plan = equation.stamp(tensors, bench.stream, tensor_scalar_inputs=scalars)
        plan.run()
        return bench.download(plan.output())

    binding = TensorScalarBinding()
    binding.buffer, binding.byte_offset = floats, 4
    assert_matches(run(s=binding), np.float16([3, 6]))
    assert_matches(run(s=TensorScalarBinding(raw, DataType.fp16, 2)), np.float16([7, 14]))
    assert_matches(run(s=TensorScalarBinding(raw, 2, DataType.fp16)), np.float16([7, 14]))
    fails("Missing required fused equation tensor runtime scalar input: s", run)
    fails("Unexpected tensor runtime scalar input sent to fused equation: t", run, s=binding, t=binding)
    fails(
        "Tensor runtime scalar binding exceeds backing buffer size", run, s=TensorScalarBinding(floats, byte_offset=5)
    )


def test_flop_counts(bench):
    tensors = bench.tensors(x=np.ones((3, 4)), y=np.ones((4, 2)), z=np.ones(2))
    plan = ex.compile(ex.reduce_norm1(ex.exp(ex.gemm(x, y, z, alpha=2)).T + 1, 0)).stamp(tensors, bench.stream)
    assert plan.flop_count() == sum(plan.stage_flop_counts()) == 6 * (8 + 2) + 6 * 10 + 6 + 3 * 3


def test_slopes_at_kinks(bench):
    formulas = [
        ex.abs,
        ex.reduce_norm1,
        ex.relu,
        ex.reduce_max,
        ex.reduce_prod,
        lambda v: ex.min(v, 0),
        lambda v: ex.max(2, v),
    ]
    formulas += [
        lambda v: ex.where(v > 0, v * 3, 0),
        lambda v: (v * 1e3).cast(DataType.fp8_e4m3),
        lambda v: v.scan(ScanOp.max),
    ]
    expected = [
        [-1, 0, 1, 1],
        [-1, 0, 1, 1],
        [0, 0, 1, 1],
        [0, 0, 1, 0],
        [0, -4, 0, 0],
        [1, 0.5, 0, 0],
        [0, 0, 0.5, 0.5],
    ]
    expected += [[0, 0, 3, 3], [1e3] * 4, [1, 1, 2, 0]]
    total = sum(ex.reduce_sum(formula(ex.input(f"x{k}"))) for k, formula in enumerate(formulas))
    shared = bench.upload([-1.0, 0, 2, 2])
    plan = ex.compile(total).compile_backward().stamp({f"x{k}": shared for k in range(len(formulas))}, bench.stream)
    plan.run()
    assert [bench.download(tensor).tolist() for tensor in plan.outputs().values()] == expected


def test_gradients_of_several_outputs(bench):
    wide = ex.input("x", output_dtype=DataType.fp32)
    forward = ex.outputs({"p": wide * y * step, "q": ex.reduce_sum(y), "r": z}).compile()
    backward = forward.compile_backward(["z", "y", "x"], {"p": "dp", "q": "dq"})
    a, b, dp = np.float16([[1, 2], [3, 4]]), np.float16([5, 6]), np.array([[1.0, 0], [2, 1]])
    gradients = bench.run(backward, {"step": 2}, x=a, y=b, z=[1.0], dp=dp, dq=[10.0])
    assert list(gradients) == ["z_grad", "y_grad", "x_grad"]
    for actual, expected in zip(gradients.values(), [[0.0], np.float16([24, 18]), 2 * dp * b], strict=True):
        assert_matches(actual, expected)


def test_gradients_accumulate_and_can_be_differentiated(bench):
    forward, tensors, total = ex.compile(x * x * x), bench.tensors(x=[1.0, 2]), bench.upload([100.0, 0])
    backward = forward.compile_backward(["x"], accumulate_grad_outputs=True)
    _, plan = backward.stamp_forward_backward_pair(
        tensors, bench.stream, preallocated_backward_outputs={"x_grad": total}
    )
    plan.run()
    backward.run(tensors, {"x_grad": total}, bench.stream)
    assert_matches(bench.download(total), [106.0, 24])
    assert plan.flop_count() > 0
    assert_matches(bench.run(forward.compile_backward().compile_backward(), x=[1.0, 2])["x_grad"], [6.0, 12])
    fails("gradient output", backward.stamp, tensors, bench.stream)
    fails("dimension", backward.stamp, tensors, bench.stream, preallocated_outputs={"x_grad": total.clone([3])})


def test_the_gradient_of_a_conditional_is_that_of_the_chosen_branch():
    backward = (
        ex.if_else(y > 0, ex.outputs({"v": ex.sqrt(x)}), ex.outputs({"v": x * x})).compile().compile_backward(["x"])
    )
    assert_matches(Bench("cpu").run(backward, x=[-3.0], y=[0.0])["x_grad"], [-6.0])


def test_what_is_known_of_a_gradient_before_stamping(device):
    def needs_forward(expression):
        return ex.compile(expression).compile_backward(["x"], "dy").requires_forward_execution_for_backward()

    assert not any(map(needs_forward, [x @ y + z, ex.sin(x), ex.reduce_mean((x + y).T * z), x + ex.floor(y)]))
    assert all(map(needs_forward, [ex.tanh(x @ y), x * (y + z), ex.where(x > 0, x, 0)]))
    assert not ex.compile(x).requires_forward_execution_for_backward()
    for expression in (
        ex.floor(x),
        x * (x > 0).cast(DataType.fp32),
        ex.digamma(x),
        ex.argmax(x),
        x.scan(ScanOp.product),
    ):
        fails("no gradient", needs_forward, expression)
    fails("transpose_c", needs_forward, ex.gemm(x, y, z, transpose_c=True))
    backward = ex.compile(x * step).compile_backward
    fails("unknown", backward, ["y"])
    fails("duplicate", backward, ["x", "x"])
    fails("compileBackward only supports gradients with respect to tensor inputs", backward, ["step"])
    fails("collides with an existing forward input", backward, ["x"], "step")
    fails("requires an explicit upstream", ex.outputs({"a": x, "b": y}).compile().compile_backward)


def test_a_stored_expression_of_the_first_version_still_opens(bench):
    payload = SAMPLE.read_text()
    definition = ExpressionDefinition.from_json(payload)
    assert (definition.expected_input_names, definition.expected_output_names) == (["x", "w", "gain"], ["loss", "y"])
    assert definition.canonical_hash == json.loads(payload)["canonical_hash"]
    assert definition.canonical_hash.startswith("fnv1a64:")
    assert json.loads(ExpressionDefinition.from_outputs(Outputs.from_json(payload)).to_json()) == json.loads(payload)
    results = bench.run(Outputs.from_json(payload).compile(), {"gain": 2}, x=np.ones((4, 3)), w=np.full((3, 2), 0.1))
    assert_matches(results["loss"], [2 * np.tanh(0.3)])
    assert_matches(results["y"], np.ones((2, 6), np.float16))


@pytest.mark.parametrize(
    ("fragment", "damage"),
    [
        ("type", lambda d: d.update(type="other")),
        ("Upgrade Thor", lambda d: d.update(schema_version=2)),
        ("unknown key 'source'", lambda d: d.update(source="")),
        ("'inputs' is missing", lambda d: d.pop("inputs")),
        ("'canonical_hash' does not match", lambda d: d["nodes"][3].update(op="exp")),
        ("unknown operation", lambda d: d["nodes"][3].update(op="exp(x); abort")),
        ("before that is defined", lambda d: d["nodes"][3].update(operands=[3])),
        ("wrong operands", lambda d: d["nodes"][3].update(operands=[0, 1])),
        ("misuses a conditional", lambda d: d["nodes"][3].update(op="result", attributes={"position": 0})),
        ("of type bool", lambda d: d["nodes"][2]["attributes"].update(transpose_a="yes")),
        ("thor-cuda 0.0.x", lambda d: d.update(nodes=[{"op": "input", "input_slot": 0}])),
    ],
)
def test_a_damaged_file_is_refused(fragment, damage):
    document = json.loads(SAMPLE.read_text())
    damage(document)
    fails(fragment, Outputs.from_json, json.dumps(document))


def test_a_file_survives_being_saved_by_another_program():
    payload = ex.outputs({"v": x * 2}).to_json()
    respelled = json.dumps(json.loads(payload), indent=2, sort_keys=True).replace("2.0", "2").replace("\n", "\r\n")
    assert Outputs.from_json("\N{BYTE ORDER MARK}" + respelled).to_json() == payload


@pytest.mark.parametrize("payload", ["", "[]", "null", '{"type": 1, "type": 2}', "[" * 100_000], ids=range(5))
def test_other_text_is_refused(payload):
    fails("not a valid Thor expression", Outputs.from_json, payload)


def test_names_are_never_code_and_long_chains_need_no_recursion(bench):
    name = '"; #error */ \n'
    bench.check([(ex.input(name) + 1, [2.0])], **{name: [1.0]})
    chain = x
    for _ in range(1500):
        chain = chain + 1
    restored = Outputs.from_json(ex.outputs({"v": chain}).to_json())
    assert restored.compile().output_shape(bench.upload([1.0])) == [1]
