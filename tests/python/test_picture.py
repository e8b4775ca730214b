"""The picture of a plan, in a notebook and from `thor explain`."""

import linecache
import subprocess
import sys

import numpy as np
import pytest

import thor
from support.pictures import lines_of, parse
from thor._commands import main

WEIGHTS = {"layers": [np.ones((64, 32), np.float32)]}
X = thor.spec((100, 64), "float32")


def layer(x, options):
    e = np.exp(x * options["scale"])
    h = e @ WEIGHTS["layers"][0]
    return h / h.sum(-1, keepdims=True)


def picture(function, *args, **kwargs):
    return parse(thor.jit(function).plan(*args, **kwargs)._repr_html_())


@pytest.mark.parametrize("target", ["cpu", "sm_89"])
def test_each_kernel_has_its_operations_lines_bytes_boundary_and_code(target):
    plan = thor.jit(layer).plan(X, {"scale": 0.5}, target=target)
    drawn = parse(plan._repr_html_())
    assert drawn.texts("t-kind") == [kernel.kind for kernel in plan.kernels]
    lines = lines_of(drawn)
    assert {"multiply", "exp"} <= set(lines['e = np.exp(x * options["scale"])'])
    assert lines['h = e @ WEIGHTS["layers"][0]'] == ["contract"]
    assert lines["return h / h.sum(-1, keepdims=True)"] == ["sum", "divide"]
    assert f"test_picture.py:{layer.__code__.co_firstlineno + 2}" in drawn.texts("t-place")

    ports = dict(zip(drawn.texts("t-port"), drawn.texts("t-bytes"), strict=True))
    assert ports["reads x f32[100, 64]"] == "25.6 kB"
    assert ports["reads WEIGHTS['layers'][0] f32[64, 32]"] == "8.2 kB"
    assert ports["writes out0 f32[100, 32] as a result"] == "12.8 kB"

    *inner, last = drawn.texts("t-reason")
    assert inner and last == "Ends at its results"
    assert all(reason.replace("Ends", "ends") in str(plan) for reason in inner)
    assert drawn.texts("pre") == [kernel.source.strip().expandtabs() for kernel in plan.kernels]


def test_an_edge_has_the_bytes_that_are_read_and_not_the_arrays():
    assert picture(lambda x: x[:10] + 1, X).texts("t-bytes") == ["2.6 kB", "2.6 kB"]


def test_a_gradient_has_the_lines_that_it_is_derived_from():
    def loss(x):
        y = np.sin(x)
        return y.sum()

    assert "cos" in lines_of(picture(thor.grad(loss), X))["y = np.sin(x)"]


def test_bodies_are_drawn_inside_their_loop_or_branch():
    def step(_, x):
        return thor.cond(x.sum() > 0, np.cumsum, lambda x: np.sort(x), x)

    loop, *_ = picture(lambda x: thor.fori_loop(0, 9, step, x), thor.spec(99, "float32")).find("t-kernel")
    assert {"loop", "branch", "scan", "sort"} <= set(loop.texts("t-kind"))
    assert {"Each trip", "If true", "If false"} <= set(loop.texts("b"))


def test_layers_share_their_code_and_every_link_leads_somewhere():
    def deep(x, w):
        skips = [x := np.tanh(x @ w) for _ in range(20)]  # More edges at once than there are lanes.
        for skip in skips:
            x = np.tanh(x @ w) + skip
        return x

    drawn = picture(deep, X, thor.spec((64, 64), "float32"))
    assert len(drawn.find("t-kernel")) == 40 and len(drawn.find("pre")) <= 3
    ids = [x.attributes["id"] for x in drawn.descendants() if "id" in x.attributes]
    assert len(ids) == len(set(ids))
    assert {link.attributes["href"] for link in drawn.find("a")} <= {f"#{name}" for name in ids}


def test_a_plan_with_no_kernel_says_so():
    assert "Nothing to compute." in picture(lambda x: x.T, X).text


def test_users_text_never_becomes_markup(monkeypatch):
    def drawn(text):
        source = f"def f(x):\n    return np.exp(x[{text!r}]) + 1  # {text!r}\n"
        path, names = f"/{text}/{text.replace('/', '')}.py", {"np": np, "__name__": "program"}
        monkeypatch.setitem(linecache.cache, path, (0, None, source.splitlines(), path))  # As a notebook does.
        exec(compile(source, path, "exec"), names)
        names["f"].__qualname__ = text
        names["f"].__code__ = names["f"].__code__.replace(co_name=text)
        html = thor.jit(names["f"]).plan({text: X})._repr_html_()
        assert all(line.isprintable() for line in html.split("\n"))
        return parse(html)

    def skeleton(document):
        return [(element.tag, list(element.attributes)) for element in document.descendants()]

    markup = '"></span></style><script>alert(1)</script><!-- &lt;{}'
    hostile = drawn(markup + "' onclick='\x1b[2J\udc80")
    assert skeleton(hostile) == skeleton(drawn("plain"))
    for name in ("t-title", "t-text", "t-port"):
        assert markup in hostile.texts(name)[0]


def test_importing_thor_and_calling_a_function_load_none_of_this():
    script = "import sys, thor; thor.jit(lambda x: x)(1.0); assert 'thor._inspect' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


SCRIPT = """
import numpy as np
import thor

def plain(x, y, *, axis=-1):
    return (x * y).sum(axis)

@thor.jit
def jitted(x, scale):
    return np.exp(x * scale)

if __name__ == "__main__":
    print("noise")
    jitted(np.ones((3, 7), np.float32), 0.5)
    open("went on", "w")
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.py").write_text(SCRIPT)
    return tmp_path


def test_explain_writes_one_file_that_needs_no_other(folder):
    arguments = ["f32[8,5]", "y=float32[5]", "axis=0", "--target", "cpu", "--target", "sm_90", "--html"]
    assert main(["explain", "model.py:plain", *arguments]) == 0
    page = parse((folder / "plain.html").read_text(encoding="utf-8"))
    assert page.texts("t-title")[1] == "plain for sm_90"
    assert lines_of(page) == {"return (x * y).sum(axis)": ["multiply", "sum"]}
    assert "writes out0 f32[5] as a result" in page.texts("t-port")
    assert not page.find("script") and not any(word in "".join(page.texts("style")) for word in ("url(", "@import"))
    links = [x.attributes[key] for x in page.descendants() for key in ("src", "href") if key in x.attributes]
    assert all(link.startswith("#") for link in links)


def test_explain_takes_shapes_from_the_files_first_call_and_stops_there(folder, capsys):
    assert main(["explain", "model.py:jitted"]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("plan for") and "f32[3, 7]" in printed
    assert not (folder / "went on").exists()


def test_explain_draws_an_exported_file(folder):
    thor.export(layer, X, {"scale": 0.5}, path="layer.thor", targets=())
    assert main(["explain", "layer.thor", "-o", "out.html"]) == 0
    page = parse((folder / "out.html").read_text(encoding="utf-8"))
    assert "exp" in page.texts("t-operation") and not page.find("t-place")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.py:f"], "cannot read absent.py"),
        (["model.py"], "as in model.py:plain"),
        (["model.py:other", "1"], "no function 'other'. It has plain, jitted"),
        (["model.py:plain", "f32[2]"], "thor explain model.py:plain 'x=float32[1024,1024]' 'y="),
        (["model.py:plain", "f32[2]", "print(1)"], "cannot read the argument 'print(1)'"),
        (["model.py:plain", "f32[2]", "f32[3]"], "(2,)"),
        (["model.py:plain", "f32[2]", "1", "--target", "z80"], "z80"),
        (["model.py:plain", "f32[2]", "1", "-o", "absent/x.html"], "cannot write absent/x.html"),
    ],
)
def test_explain_says_what_is_wrong(folder, capsys, arguments, message):
    assert main(["explain", *arguments]) == 1
    assert message in capsys.readouterr().err
