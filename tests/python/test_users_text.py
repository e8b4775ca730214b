"""Users' text stays text: no name becomes code, and none reaches a terminal as a command."""

import collections
import json
import re

import numpy as np
import pytest

import thor
from support.physical import Bench
from support.stored_programs import rewrite
from thor._commands import main
from thor.physical import Expression as ex
from thor.physical import Outputs

#: It would end a string or a comment in C++, LLVM IR and Python, and then clear a terminal.
HOSTILE = "xyzzy\"' */ \\\n#error xyzzy\r\n; } @xyzzy {0} %s \x1b[2J\x07\x9b\N{RIGHT-TO-LEFT OVERRIDE}"
TARGETS = ["cpu", "sm_89"]
X = np.ones((5, 19), np.float32)


def named(text):
    """A function whose file, name, argument and keys are all `text`."""
    source = "def f(x, /, **options):\n    y = np.exp(x[text] * options[text]) @ x[text].T\n    return {text: y.sum(1)}"
    names = {"np": np, "text": text, "__name__": "program"}
    exec(compile(source, f"{text}.py", "exec"), names)
    function = names["f"]
    function.__name__ = function.__qualname__ = text
    function.__code__ = function.__code__.replace(co_name=text, co_varnames=(text, "options", "y"))
    return function


def sources(plan):
    return [kernel.source for kernel in plan.kernels]


def assert_inert(text):
    assert all(line.isprintable() for line in text.split("\n")), ascii(text)
    assert not re.search("^#error", text, re.MULTILINE)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("text", [HOSTILE, "xyzzy\udc80"], ids=["hostile", "undecodable"])
def test_names_leave_the_code_unchanged_and_the_printed_plan_inert(target, text):
    plain, odd = (thor.jit(named(name)).plan({name: X}, target=target, **{name: X}) for name in ("plain", text))
    assert sources(odd) == sources(plain) != []
    assert_inert(str(odd) + repr(odd.kernels))


@pytest.mark.parametrize("target", TARGETS)
def test_the_names_in_an_expression_leave_the_code_unchanged(target):
    def code(name):
        outputs = ex.outputs({name: ex.input(name) * ex.runtime_scalar(name + "2")})
        bench = Bench("cpu")
        stamped = Outputs.from_json(outputs.to_json()).compile().stamp({name: bench.upload(X)}, bench.stream)
        stamped.run({name + "2": 3})
        assert (bench.download(stamped.output(name)) == 3).all()
        return sources(thor._thor.make_plan(stamped._program._graph, target, False))

    assert code(HOSTILE) == code("plain") != []


def test_a_files_text_is_shown_and_not_obeyed(tmp_path, capsys):
    def function(x, mode):
        return x[HOSTILE] + 1

    function.__name__, path = HOSTILE, tmp_path / HOSTILE.replace("/", "")
    thor.export(function, {HOSTILE: X}, HOSTILE, path=path, targets=())
    rewrite(path, lambda manifest: manifest.update(thor=HOSTILE))
    assert (thor.load(path)({HOSTILE: X}, HOSTILE) == 2).all()
    assert main(["explain", str(path)]) == 0
    rewrite(path, lambda manifest: manifest["code"].update({HOSTILE: {}}))
    main(["explain", str(path)])
    path.write_bytes(b"other")
    assert main(["explain", str(path)]) == 1
    path.unlink()
    assert main(["explain", str(path)]) == 1
    printed = "".join(capsys.readouterr())
    assert "xyzzy" in printed
    assert_inert(printed)


def test_a_dimension_in_a_file_is_one_word(tmp_path):
    path = tmp_path / "program.thor"
    thor.export(np.negative, thor.spec("rows", "int8"), path=path, targets=())

    def rename(manifest):
        manifest.update(json.loads(json.dumps(manifest).replace('"rows"', json.dumps(HOSTILE))))

    rewrite(path, rename)
    with pytest.raises(ValueError, match="cannot name a dimension") as refusal:
        thor.load(path)
    assert_inert(str(refusal.value))


@pytest.mark.parametrize("fields", [["a=1/0", "b): pass #"], ["fi", "\N{LATIN SMALL LIGATURE FI}"]])
def test_the_fields_of_a_stored_named_tuple_never_become_python(tmp_path, fields):
    path, pair = tmp_path / "program.thor", collections.namedtuple("Pair", ["a", "b"])
    thor.export(lambda x: pair(x, None), X, path=path, targets=())
    rewrite(path, lambda manifest: manifest["result"]["record"].update(fields=fields))
    assert thor.load(path)(X)._fields[1] == "_1"
