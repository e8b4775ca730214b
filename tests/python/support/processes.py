"""Scripts that run in a process of their own, and report facts as JSON."""

import json
import os
import subprocess
import sys
import textwrap

PRELUDE = """
import hashlib, json, os, sys, threading
import numpy as np
import thor

@thor.jit
def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)

def bits(*arrays):
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()

def report(**facts):
    with open("/proc/self/maps") as maps:
        print(json.dumps({**facts, **thor.stats(), "llvm_loaded": "libllvmlite" in maps.read()}))

x = np.random.default_rng(0).standard_normal((700, 1001), np.float32)
"""
SOFTMAX = "report(bits=bits(softmax(x)))"


def run_script(script, cache, status=0, **settings):
    """Runs a script after PRELUDE, with extra environment variables, and returns what it reports."""
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(script)],
        env={**os.environ, "THOR_CACHE_DIR": str(cache), "OPENBLAS_NUM_THREADS": "1", **settings},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout) if status == 0 else None
