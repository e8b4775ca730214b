"""A long compilation shows its progress on a terminal, and nowhere else."""

import os
import pty
import re
import select
import subprocess
import sys

#: Signal handlers run while a compilation is awaited. This one holds it up until stdin ends, and then interrupts it.
SCRIPT = """
import signal, sys
import numpy as np
import thor

def many_kernels(x):
    for k in range(200):
        for bit in f"{k:08b}":
            x = np.sin(x) if bit == "1" else np.exp(x)
        x = np.cumsum(x, axis=k % 2)
    return x

def hold(*_):
    if thor.stats()["compilations"] > 0:
        signal.setitimer(signal.ITIMER_REAL, 0)
        print("held", flush=True)
        sys.stdin.read()
        sys.exit(0)

plan = thor.jit(many_kernels).plan(thor.spec((64, 64), "float32"))
signal.signal(signal.SIGALRM, hold)
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
plan.compile()
"""


def start(cache, stderr):
    env = os.environ | {"THOR_CACHE_DIR": str(cache), "THOR_NUM_THREADS": "1", "TERM": "xterm"}
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, "-c", SCRIPT], env=env, stdin=pipe, stdout=pipe, stderr=stderr)


def read_until(terminal, pattern):
    text = b""
    while not re.search(pattern, text):
        assert select.select([terminal], [], [], 120)[0], text
        text += os.read(terminal, 4096)
    return text


def test_a_terminal_gets_one_line_that_is_erased_and_a_pipe_gets_nothing(tmp_path):
    terminal, its_end = pty.openpty()
    # The first has been held for longer than the second, by the time that the second draws.
    with start(tmp_path / "piped", subprocess.PIPE) as piped:
        assert piped.stdout.readline() == b"held\n"
        with start(tmp_path / "shown", its_end) as shown:
            os.close(its_end)
            drawn = read_until(terminal, rb"\rthor: compiling \[[#.]{20}\] \d+ of \d+ kernels, \d+ s\x1b\[K")
            shown.stdin.close()
            drawn += read_until(terminal, rb"\r\x1b\[K")
        assert piped.communicate(timeout=120) == (b"", b"")
    os.close(terminal)
    assert b"\n" not in drawn
    assert piped.returncode == shown.returncode == 0
