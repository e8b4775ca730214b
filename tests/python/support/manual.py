"""Reads the README and docs/, and runs their examples. docs/extending.md says what a page may rely on."""

import ast
import contextlib
import io
import os
import re
import shlex
import subprocess
import sys
import types
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[3]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    language: str
    text: str
    line: int  #: Of its first line, in the page.
    output: str | None  #: What the `text` block straight after it shows.

    @property
    def quoted_file(self):
        match = re.match(r"(?:#|//) From (\S+)\n", self.text)
        return match and ROOT / match[1]


class Page:
    def __init__(self, path):
        self.path, self.text = path, path.read_text()
        self.prose = FENCE.sub("", self.text)
        self.blocks = [self._block(fence) for fence in FENCE.finditer(self.text)]
        self.examples = [b for b in self.blocks if b.language in ("python", "sh") and not b.quoted_file]
        code = "\n".join(re.sub(r"#.*", "", block.text) for block in self.examples if block.language == "python")
        self.needs_framework = bool(re.search(r"^(import|from) .*\b(torch|dask|jax|xarray)\b", code, re.MULTILINE))
        self.needs_emulator = "import emulator" in code
        self.needs_gpu = self.needs_emulator or '"cuda' in code

    def __str__(self):
        return self.path.name

    def _block(self, fence):
        following = re.match(r"\s*```text\n(.*?)```", self.text[fence.end() :], re.DOTALL)
        text = re.sub(f"^{fence[1]}", "", fence[3], flags=re.MULTILINE)
        return Block(fence[2], text, self.text.count("\n", 0, fence.start(3)) + 1, following and following[1])

    def anchors(self):
        """As GitHub makes them."""
        headings = re.findall(r"^#+ (.*)", self.prose, re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    def run(self, folder, monkeypatch):
        """Runs the examples in order, as a reader would in the empty `folder`."""
        monkeypatch.chdir(folder)
        monkeypatch.syspath_prepend(folder)
        module = types.ModuleType(f"example_of_{self.path.stem.replace('-', '_')}")
        monkeypatch.setitem(sys.modules, module.__name__, module)
        for block in self.examples:
            printed = self._run_python(block, vars(module)) if block.language == "python" else run_commands(block)
            if block.output is not None:
                assert_reads_as(printed, block.output, f"{self}:{block.line}")

    def _run_python(self, block, names):
        if saved := re.match(r"# (\w+\.py)\n", block.text):
            Path(saved[1]).write_text(block.text)
        source = "\n" * (block.line - 1) + block.text  # So that a traceback shows the page's own line.
        lines, everything = source.splitlines(), ""
        for statement in ast.parse(source).body:
            with contextlib.redirect_stdout(io.StringIO()) as output:
                exec(compile(ast.Module([statement], []), str(self.path), "exec"), names)
            own_lines = "\n".join(lines[statement.lineno - 1 : statement.end_lineno])
            if claims := re.findall(r"# Prints: (.*)", own_lines):
                assert_reads_as(output.getvalue(), " ".join(claims), f"{self}:{statement.lineno}")
            everything += output.getvalue()
        return everything


def run_commands(block):
    """Runs those that are `thor`'s. The others install, build or test, which the rest of CI does."""
    printed = ""
    for line in block.text.replace("\\\n", " ").splitlines():
        if command := re.match(r"(?:python -m )?thor (.*)", line):
            arguments = [sys.executable, "-m", "thor", *shlex.split(command[1], comments=True)]
            own_cache = {"THOR_CACHE_DIR": str(Path("cache").resolve())}  # A command may clear it.
            process = subprocess.run(arguments, capture_output=True, text=True, env=os.environ | own_cache)
            assert process.returncode == 0, f"{line}\n{process.stdout}{process.stderr}"
            printed += process.stdout
    return printed


def assert_reads_as(printed, claim, place):
    """Spacing does not count, and `…` stands for anything."""
    pattern = ".*".join(re.escape("".join(piece.split())) for piece in claim.split("…"))
    assert re.fullmatch(pattern, "".join(printed.split())), f"{place} says\n{claim}\nbut it printed\n{printed}"


PAGES = [Page(path) for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))]
