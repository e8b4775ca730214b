"""Compiles C++ sources in batches, which share the templates that take most of an unoptimised build's time.

`batches.py group SOURCE...` prints one batch on each line. `batches.py compile COMMAND...` is a compiler launcher.
"""

import functools
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
LARGEST_BATCH = 40

# clang-format starts a line with a letter only for what is declared directly in a namespace.
DECLARATION = re.compile(r"^(?!using \w+::|using namespace|namespace|template|TEST)[a-zA-Z\[].*", re.MULTILINE)
NAMESPACE = re.compile(r"^(?:using )?namespace ([\w:]+)", re.MULTILINE)
UNNAMED_NAMESPACE = re.compile(r"^namespace \{$.*?^\}  // namespace$", re.MULTILINE | re.DOTALL)


def declared(text):
    names = set(re.findall(r"^TEST\((\w+)", text, re.MULTILINE))
    for line in DECLARATION.findall(text):
        while (shorter := re.sub(r"<[^<>]*>| final\b", "", line)) != line:
            line = shorter
        if name := re.search(r" [*&]*(\w+)(?: ?[({=;\[]| : )", line):
            names.add(name[1])
    return names


@functools.cache
def visible_in(path):
    """The names that a file and its headers declare, each with its file's outermost namespace."""
    text = path.read_text()
    folders = (path.parent, ROOT / "src", ROOT / "tests/cpp")
    headers = [folder / name for name in re.findall(r'^#include "(.*)"', text, re.MULTILINE) for folder in folders]
    namespaces = re.findall(r"^namespace ([\w:]+)", text, re.MULTILINE)[:1]
    names = {(namespace, name) for namespace in namespaces for name in declared(text)}
    return frozenset(names.union(*(visible_in(header) for header in headers if header.is_file())))


class Source:
    def __init__(self, path):
        text = path.read_text()
        self.path = path
        changes_its_headers = re.search(r"^#(pragma GCC target|define \w+$)", text, re.MULTILINE)
        #: Only sources that look names up in the same namespaces can share a batch.
        self.scope = path if changes_its_headers else set(NAMESPACE.findall(text))
        #: These two reach the rest of the batch.
        self.private = declared("\n".join(UNNAMED_NAMESPACE.findall(text)))
        self.borrowed = set(re.findall(r"^using \w+::(\w+);", text, re.MULTILINE))

    def suits(self, other):
        return self.scope == other.scope and not self.disturbs(other) and not other.disturbs(self)

    def disturbs(self, other):
        visible = visible_in(other.path)
        return any(
            name in self.private or (name in self.borrowed and namespace in self.scope) for namespace, name in visible
        )


def group(paths):
    batches = []
    for source in map(Source, paths):
        open_batches = (batch for batch in batches if len(batch) < LARGEST_BATCH and all(map(source.suits, batch)))
        if batch := next(open_batches, None):
            batch.append(source)
        else:
            batches.append([source])
    return [[source.path for source in batch] for batch in batches]


def compile_batch(command):
    """`group` only reads text, so it can miss a clash of names. That must cost time, and not fail the build."""
    *options, source = command
    if not Path(source).name.startswith("unity_"):
        return subprocess.call(command)
    attempt = subprocess.run(command, capture_output=True, text=True)
    if attempt.returncode == 0:
        return 0
    print("Compiling a batch one source at a time, after:", *re.findall(r".*error.*", attempt.stderr)[:1])
    members = re.findall(r'^#include "(.*)"', Path(source).read_text(), re.MULTILINE)
    separately = [option for option in options if option != "-c"]
    separately[separately.index("-MF") + 1] = "/dev/null"  # The first attempt has listed every member's headers.
    return subprocess.call([*separately, "-r", *members])


if __name__ == "__main__":
    action, *arguments = sys.argv[1:]
    if action == "compile":
        sys.exit(compile_batch(arguments))
    for batch in group(Path(argument).absolute() for argument in arguments):
        print(*batch, sep="|")
