"""Plants each bug in a scratch copy of Thor's library, and says how many programs the fuzzer takes to find it."""

import argparse
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from random_programs.planted_bugs import BUGS, ROOT


def parse_options():
    parser = argparse.ArgumentParser("python -m random_programs.plant", description=__doc__)
    add = parser.add_argument
    add("--bugs", nargs="+", choices=BUGS, default=list(BUGS), metavar="NAME", help="by default all")
    add("--build", type=Path, default=ROOT / "build/editable", help="Ninja's folder for the Thor that Python imports")
    add("--show", action="store_true", help="print each shrunk program")
    parser.epilog = "Other options go to the fuzzer."
    return parser.parse_known_args()


def run_changed(build, target, changes):
    """Runs the command that makes `target`, with some of its words replaced."""
    listing = subprocess.check_output(["ninja", "-t", "commands", "-s", target], cwd=build, text=True)
    words = [word for word in shlex.split(listing) if word not in (":", "&&") and "--dependency-file" not in word]
    if "-MF" in words:
        changes = changes | {words[words.index("-MF") + 1]: "/dev/null"}
    if missing := changes.keys() - set(words):
        raise SystemExit(f"The command for {target} in {build} does not mention {', '.join(missing)}.")
    subprocess.run([str(changes.get(word, word)) for word in words], cwd=build, check=True, capture_output=True)


def build_library(bug, build, scratch):
    """Compiles one file and links it with the build's other objects. The sources and the build stay as they are."""
    source, changed_object, library = scratch / bug.path.name, scratch / "planted.o", scratch / "libThor.so"
    source.write_text(bug.planted())
    usual_object = f"src/CMakeFiles/Thor.dir/{bug.file}.o"
    run_changed(build, usual_object, {str(bug.path): source, usual_object: changed_object})
    run_changed(build, "src/libThor.so", {usual_object: changed_object, "src/libThor.so": library})
    return library


def fuzz(device, arguments, library=None):
    command = [str(ROOT / "tests/emulator/run")] * (device == "cuda")
    command += ["env", f"LD_PRELOAD={library or ''}", sys.executable, "-m", "random_programs", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout


def hunt(bug, library, arguments):
    """The seed that finds the bug, or None, and the fuzzer's report."""
    options = ["--device", bug.device, "--failures", "1", *(["--kind", bug.kind] if bug.kind else [])]
    report = fuzz(bug.device, [*arguments, *options], library)
    failures = [(int(match[2]), match[1]) for match in re.finditer(r"^# (--seed (\d+) .*)", report, re.MULTILINE)]
    if not failures:
        return None, report
    seed, repeat = min(failures)
    if "\n0 of 1 programs failed" not in fuzz(bug.device, [*arguments, *repeat.split()]):
        raise SystemExit(f"This program fails without the bug too. Mend that first:\n{report}")
    return seed, report


def main():
    options, arguments = parse_options()
    missed = 0
    with tempfile.TemporaryDirectory(prefix="thor-plant-") as folder:
        # Every hunt takes the same programs, so most kernels are compiled only once.
        arguments = ["--count", "20000", "--cache", f"{folder}/kernels", *arguments, "--seed", "0"]
        for name in options.bugs:
            seed, report = hunt(BUGS[name], build_library(BUGS[name], options.build, Path(folder)), arguments)
            missed += seed is None
            print(f"{name}: {'NOT FOUND' if seed is None else f'found by program {seed + 1}'}", flush=True)
            if options.show or seed is None:
                print(report, flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
