"""A source tree that holds only the release script, and a package index on the loopback interface."""

import base64
import hashlib
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DIST = ROOT / "bindings/python/dist"
WHEELHOUSE = ROOT / "bindings/python/wheelhouse"
TOOLS = Path(sys.executable).parent
VERSION = re.search(r'^version = "(.*)"$', (ROOT / "pyproject.toml").read_text(), re.MULTILINE)[1]
PASSWORD = "correct-horse-battery"


def run(*command, check=True, **options):
    """The finished process, with its two streams joined in `stdout`."""
    process = subprocess.run(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=1800, **options
    )
    assert not check or process.returncode == 0, f"{command} failed:\n{process.stdout}"
    return process


def only(paths):
    (path,) = paths
    return path


class Index:
    """A pypiserver that never refers to another index."""

    def __init__(self, folder, protected="update"):
        self.packages = folder / "packages"
        self.packages.mkdir(parents=True)
        self._log = folder / "log"
        digest = base64.b64encode(hashlib.sha1(PASSWORD.encode()).digest()).decode()
        (folder / "passwords").write_text(f"thor:{{SHA}}{digest}\n")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}/"
        self._command = [TOOLS / "pypi-server", "run", "--interface=127.0.0.1", f"--port={self._port}", "--verbose"]
        self._command += ["--disable-fallback", f"--authenticate={protected}", f"--passwords={folder / 'passwords'}"]

    def __enter__(self):
        with self._log.open("w") as log:
            self._server = subprocess.Popen([*self._command, self.packages], stdout=log, stderr=log)
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self._port)) == 0:
                    return self
            if self._server.poll() is not None:
                break
            time.sleep(0.1)
        self.__exit__()
        raise AssertionError(f"pypiserver did not start:\n{self._log.read_text()}")

    def __exit__(self, *_):
        self._server.kill()
        self._server.wait()

    def uploads(self):
        """The projects of the files stored so far, in order."""
        return re.findall(r"stored '([^-]+)-", self._log.read_text())


class Tree:
    """Copies of the release script and of the built wheels, with no build beside them."""

    def __init__(self, root):
        self.root = root
        shutil.copytree(ROOT / "cmake", root / "cmake")
        self.dist = shutil.copytree(DIST, root / "bindings/python/dist")
        self.wheelhouse = shutil.copytree(WHEELHOUSE, root / "bindings/python/wheelhouse")

    def release(self, action, *options, check=True, python=sys.executable, **variables):
        """Runs the script in a bare environment, so that no setting of the user's can reach it."""
        options = [f"-DTHOR_RELEASE_ACTION={action}", *options]
        if python:
            options.append(f"-DTHOR_RELEASE_PYTHON_EXECUTABLE={python}")
        environment = {"HOME": str(self.root), "PATH": os.defpath} | variables
        command = [TOOLS / "cmake", *options, "-P", "cmake/ThorWheelRelease.cmake"]
        return run(*command, cwd=self.root, env=environment, check=check)

    def publish(self, index, check=True, **variables):
        """Every name that twine knows leads to `index`, so no mistake in the script can upload anywhere else."""
        (self.root / ".pypirc").write_text(
            f"[pypi]\nrepository = {index.url}not-this-one/\n[testpypi]\nrepository = {index.url}\n"
        )
        defaults = {
            "THOR_PUBLISH_CONFIRM": "YES",
            "TWINE_REPOSITORY_URL": index.url,
            "TWINE_USERNAME": "thor",
            "TWINE_PASSWORD": PASSWORD,
        }
        variables = {name: value for name, value in (defaults | variables).items() if value is not None}
        return self.release("publish", check=check, **variables)
