"""Fresh environments outside the checkout. Thor's own wheels come only from a path or from the tests' index."""

import email
import json
import os
import shutil
import zipfile
from pathlib import Path

from releasing import ROOT, WHEELHOUSE, only, run


def conda_program(environment, name):
    return ROOT / "build/conda" / environment / "bin" / name


def python(version):
    return conda_program(f"python{version}", "python")


def names_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return [name for name in archive.namelist() if not name.endswith("/")]


def requirements(wheel):
    """What installing `wheel` with no extra brings."""
    name = only(name for name in names_in(wheel) if name.endswith(".dist-info/METADATA"))
    with zipfile.ZipFile(wheel) as archive:
        listed = email.message_from_bytes(archive.read(name)).get_all("Requires-Dist", [])
    return [requirement for requirement in listed if "extra ==" not in requirement]


def pins(wheel):
    return [requirement for requirement in requirements(wheel) if requirement.startswith("thor")]


class Environment:
    """A virtual environment with Thor's dependencies, but not yet Thor."""

    def __init__(self, folder, version):
        self.folder = folder
        self.bin = folder / "venv/bin"
        self._pip = [python(version), "-m", "pip", "--python", self.bin / "python"]
        run(python(version), "-m", "venv", "--without-pip", folder / "venv")
        central = only(WHEELHOUSE.glob("thor_cuda-*"))
        run(*self._pip, "install", "--no-compile", *set(requirements(central)) - set(pins(central)))
        shutil.copy(Path(__file__).with_name("user_program.py"), folder)

    def pip(self, *arguments):
        """pip with no configuration, and so with no index but the one that the arguments name."""
        assert arguments[0] == "uninstall" or {"--no-index", "--index-url"} & set(arguments)
        run(*self._pip, "--isolated", *arguments, env={"PIP_CONFIG_FILE": os.devnull, "HOME": str(self.folder)})

    def run(self, *command, sm=None, check=True):
        """Runs with nothing on the PATH but this environment, an empty cache, and emulated GPUs if `sm` lists any."""
        shutil.rmtree(self.folder / ".cache", ignore_errors=True)
        emulator = [ROOT / "tests/emulator/run", "--sm", sm] if sm else []
        environment = {"HOME": str(self.folder), "PATH": os.environ["PATH"]}
        return run(*emulator, "env", f"PATH={self.bin}", *command, cwd=self.folder, env=environment, check=check)

    def run_user_program(self, sm=None):
        return json.loads(self.run("python", "user_program.py", sm=sm).stdout.splitlines()[-1])
