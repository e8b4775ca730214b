"""Shows the plan of a function or of an exported program, as text or as a picture."""

from __future__ import annotations

import argparse
import pathlib
import re
import sys
from collections.abc import Sequence

from thor import _origins, _thor
from thor._inspect.words import printable

_EXAMPLES = """examples:
  thor explain model.py:softmax 'float32[8192,1024]' --html
  thor explain model.py:layer 'f32[64,512]' 'w=f32[512,512]' eps=1e-5 --target sm_90
  thor explain model.py:softmax --html     takes the shapes from the file's own first call
  thor explain mlp.thor batch=512 -o mlp.html"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog, parser.formatter_class = _EXAMPLES, argparse.RawDescriptionHelpFormatter
    parser.add_argument("file", metavar="FILE.py:FUNCTION", help="jitted or not; or a file that thor.export wrote")
    parser.add_argument(
        "operands",
        nargs="*",
        metavar="[NAME=]ARGUMENT",
        help="an array, as float32[8,1024], or a Python literal; for an exported file, a named dimension's size",
    )
    parser.add_argument(
        "--target", action="append", help="cpu, sm_89, ...; by default cpu, or each in an exported file"
    )
    parser.add_argument("--html", action="store_true", help="write a picture, by default to FUNCTION.html")
    parser.add_argument("-o", "--output", metavar="PATH", help="where to write; - is stdout, and *.html implies --html")


def run(arguments: argparse.Namespace) -> int:
    words, output = list(arguments.operands), arguments.output
    if arguments.html and output is None and (pages := [word for word in words if word.endswith(".html")]):
        words.remove(output := pages[0])
    notes: list[str] = []
    if source := re.fullmatch(r"(.*\.py)(?::(.*))?", arguments.file, re.DOTALL):
        from thor._commands import source_file

        name = source[2] or ""
        plans = source_file.plans(source[1], name, words, arguments.target or ["cpu"])
    else:
        name = pathlib.Path(arguments.file).stem
        notes, plans = _exported(arguments.file, words, arguments.target)

    if arguments.html or (output or "").endswith(".html"):
        from thor._inspect import picture

        for plan in plans:
            plan._title = name
        _write(picture.page(plans, f"{name}: Thor's plan"), output or f"{name}.html")
    else:
        _write("\n\n".join(filter(None, ["\n".join(notes), *map(str, plans)])) + "\n", output or "-")
    return 0


def _write(text: str, path: str) -> None:
    if path == "-":
        sys.stdout.write(text)
        return
    try:
        pathlib.Path(path).write_text(text, encoding="utf-8")
    except OSError as error:
        raise ValueError(f"cannot write {printable(path)}: {error.strerror}. Choose another place with -o.") from None
    print(f"wrote {pathlib.Path(path).resolve().as_uri()}")


def _size(text: str) -> tuple[str, int]:
    name, _, size = text.partition("=")
    if not size.isdecimal() or int(size) < 1:
        raise ValueError(f"{text!r} is not a name and a size from 1 up, such as batch=64.")
    return name, int(size)


def _exported(path: str, words: Sequence[str], targets: Sequence[str] | None) -> tuple[list[str], list[_thor.Plan]]:
    """What the file takes and holds, and its plans."""
    from thor import _export  # The other commands need none of it.

    with _origins.forced(_origins.UNKNOWN):  # A file holds no source lines.
        try:
            loader = _export.read(path, recompile=True)
        except OSError as error:
            raise ValueError(f"cannot read {printable(path)}: {error.strerror}.") from None
        given = dict(map(_size, words))
        for name in given:
            if name not in loader.example:
                raise ValueError(
                    f"the program has no dimension {name!r}. It has {', '.join(loader.example) or 'none'}."
                )
        sizes = loader.example | given
        graphs = {target: loader.graph(sizes, target) for target in targets or loader.code or ["cpu"]}

    notes = [str(loader.program.signature), f"exported by Thor {loader.writer}" + ", with fast_math" * loader.fast_math]
    if loader.writer != _thor.version:
        notes.append(f"this is Thor {_thor.version}, which ignores the stored code and compiles from the graph")
    for target, kernels in loader.code.items():
        notes.append(f"code for {target}: {len(kernels)} stored, {sum(map(len, kernels.values())):,} bytes")
    if sizes:
        notes.append("at " + ", ".join(f"{name}={size}" for name, size in sizes.items()))
    return notes, [_thor.make_plan(graph, target, loader.fast_math) for target, graph in graphs.items()]
