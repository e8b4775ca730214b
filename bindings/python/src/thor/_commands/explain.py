"""Prints what an exported program takes and holds, and its plan."""

from __future__ import annotations

import argparse

from thor import _thor


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="a file that thor.export wrote")
    parser.add_argument("sizes", nargs="*", type=_size, metavar="NAME=SIZE", help="a named dimension's size")
    parser.add_argument("--target", action="append", help="the target to plan for; by default, each in the file")


def _size(text: str) -> tuple[str, int]:
    name, _, size = text.partition("=")
    if not size.isdecimal() or int(size) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a name and a size from 1 up, such as batch=64")
    return name, int(size)


def run(arguments: argparse.Namespace) -> int:
    from thor import _export  # The other commands need none of it.

    try:
        loader = _export.read(arguments.file, recompile=True)
    except OSError as error:
        raise ValueError(f"cannot read {arguments.file}: {error.strerror}.") from None
    for name, _ in arguments.sizes:
        if name not in loader.example:
            raise ValueError(f"the program has no dimension {name!r}. It has {', '.join(loader.example) or 'none'}.")
    sizes = loader.example | dict(arguments.sizes)

    print(loader.program.signature)
    print(f"exported by Thor {loader.writer}" + ", with fast_math" * loader.fast_math)
    if loader.writer != _thor.version:
        print(f"this is Thor {_thor.version}, which ignores the stored code and compiles from the graph")
    for target, kernels in loader.code.items():
        print(f"code for {target}: {len(kernels)} stored, {sum(map(len, kernels.values())):,} bytes")
    if sizes:
        print("at " + ", ".join(f"{name}={size}" for name, size in sizes.items()))
    for target in arguments.target or loader.code or ["cpu"]:
        print(f"\n{_thor.make_plan(loader.graph(sizes, target), target, loader.fast_math)}")
    return 0
