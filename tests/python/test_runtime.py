"""Threads, settings and what `import thor` loads, each in a process of its own."""

import subprocess
import sys

import pytest


def test_the_number_of_threads_does_not_change_the_bits(run):
    script = """
        reduce = thor.jit(lambda x: (x.sum(), x.var(axis=0), x.mean(axis=1), x.cumsum(), x.cumsum(axis=0)))
        results = softmax(x), *reduce(x)
        report(bits=bits(*results), device=repr(thor.devices()[0]))
    """
    runs = {threads: run(script, THOR_NUM_THREADS=str(threads)) for threads in (1, 2, 7)}
    assert all(f"{threads} thread" in facts["device"] for threads, facts in runs.items())
    assert len({facts["bits"] for facts in runs.values()}) == 1


def test_thor_shares_a_process_with_other_users_of_llvmlite(run):
    facts = run("""
        import ctypes
        before = softmax(x)
        assert "llvmlite.binding" not in sys.modules
        import llvmlite.binding as llvm
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        module = llvm.parse_assembly("define i32 @answer() { ret i32 42 }")
        engine = llvm.create_mcjit_compiler(module, llvm.Target.from_default_triple().create_target_machine())
        engine.finalize_object()
        np.testing.assert_allclose(softmax(x.astype(np.float64)), before, rtol=1e-5)
        report(answer=ctypes.CFUNCTYPE(ctypes.c_int)(engine.get_function_address("answer"))())
    """)
    assert (facts["answer"], facts["compilations"]) == (42, 2)


@pytest.mark.parametrize(("name", "value"), [("THOR_NUM_THREADS", "many"), ("THOR_CPU_ISA", "avx2")])
def test_a_bad_setting_is_named_at_the_first_call(run, name, value):
    script = """
        try:
            softmax(x[:1, :1])
        except ValueError as error:
            report(error=str(error))
    """
    assert run(script, **{name: value})["error"].startswith(f"{name}: '{value}' is not")


def test_the_import_is_light_and_never_waits_for_llvm_to_load():
    script = """
import sys, numpy
before = set(sys.modules)
started = []
sys.addaudithook(lambda event, arguments: event == "import" and arguments[1] and started.append(arguments[0]))
import thor
print(started[-1], *(set(sys.modules) - before))
"""
    last_extension, *modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert last_extension == "thor._thor"
    assert not {"json", "string", "subprocess", "tempfile", "logging", "importlib.metadata"} & set(modules)
    assert len(modules) <= 100  # Each costs about a four-hundredth of NumPy's import.
