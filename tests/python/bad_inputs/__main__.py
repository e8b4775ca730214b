"""Feeds one of Thor's parsers a range of seeded inputs. Each must work, or be refused quickly and clearly."""

import argparse
import collections
import importlib
import multiprocessing
import os
import random
import resource
import signal
import sys
import tempfile
import traceback
import warnings

PARSERS = ("files", "expressions", "subscripts")
MOST_SECONDS = 30  # Of processor time, for one input.
MOST_BYTES = 2**30  # Beyond what the process has at its start.


def limit_memory():
    with open("/proc/self/statm") as sizes:
        data_bytes = int(sizes.read().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (data_bytes + MOST_BYTES, resource.getrlimit(resource.RLIMIT_DATA)[1]))


def check_seeds(parser, seeds, connection):
    check = importlib.import_module(f"bad_inputs.{parser}").check
    if "libasan" not in os.environ.get("LD_PRELOAD", ""):  # It keeps freed memory, and dies if it gets no more.
        limit_memory()
    warnings.simplefilter("ignore")
    for seed in seeds:
        signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)  # Its signal kills even a loop in C++.
        try:
            connection.send(check(random.Random(seed)))
        except Exception:
            print(f"# seed {seed}\n{traceback.format_exc(-4)}", flush=True)
            connection.send("failed")


def outcomes(parser, seeds):
    """Checks them in another process, so that a crash or a hang is a fault like any other."""
    while seeds:
        receiver, sender = multiprocessing.Pipe(duplex=False)
        worker = multiprocessing.get_context("fork").Process(target=check_seeds, args=(parser, seeds, sender))
        worker.start()
        sender.close()
        try:
            while seeds:
                yield receiver.recv()
                seeds = seeds[1:]
            worker.join()
        except EOFError:
            worker.join()
            fate = "hung" if worker.exitcode == -signal.SIGPROF else f"died with status {worker.exitcode}"
            print(f"# seed {seeds[0]}\nThe process {fate}.\n", flush=True)
            yield "failed"
            seeds = seeds[1:]


def main():
    command_line = argparse.ArgumentParser("python -m bad_inputs", description=__doc__)
    command_line.add_argument("parser", choices=PARSERS)
    command_line.add_argument("first", type=int, help="the first seed")
    command_line.add_argument("stop", type=int, help="one past the last seed")
    options = command_line.parse_args()
    counts = collections.Counter(outcomes(options.parser, range(options.first, options.stop)))
    print(", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items())))
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["THOR_CACHE_DIR"] = cache
        sys.exit(main())
