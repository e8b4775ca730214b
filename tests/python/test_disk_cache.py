"""The disk cache: damage, races, failures to write, its bound, whom it trusts, and `thor cache`."""

import itertools
import json
import os
import signal
import stat

import numpy as np
import pytest

import thor
from support.processes import SOFTMAX
from thor._commands import main

WARNINGS = """
import warnings
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    results = softmax(x), thor.jit(lambda x: x + 1)(x)
assert bits(results[1]) == bits(x + 1)
report(bits=bits(*results), warnings=[str(warning.message) for warning in caught])
"""
LIMIT_FILES = """
import resource
sys.dont_write_bytecode = True
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
"""
# Root can write anywhere until it gives up its capabilities.
OBEY_PERMISSIONS = """
import ctypes
assert ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()) == 0
"""
DIVISORS = itertools.count(770_001, 2)


def entries(cache):
    return sorted((cache / "kernels").iterdir())


def drafts(cache):
    return list(cache.glob("thor-draft-*"))


@pytest.fixture
def store_kernel(cache, monkeypatch):
    """Compiles in this process a kernel that it has never seen, since a divisor is part of the code."""
    monkeypatch.setenv("THOR_CACHE_DIR", str(cache))

    def store():
        divisor = next(DIVISORS)
        assert thor.jit(lambda x: x // divisor)(np.array(3 * divisor)) == 3

    return store


def test_a_second_process_compiles_nothing_and_never_loads_llvm(run):
    first, second = run(SOFTMAX), run(SOFTMAX)
    assert (first["compilations"], first["disk_hits"], first["llvm_loaded"]) == (1, 0, True)
    assert (second["compilations"], second["disk_hits"], second["llvm_loaded"]) == (0, 1, False)
    assert second["bits"] == first["bits"]


def test_entries_that_are_damaged_or_of_another_version_are_compiled_again_and_repaired(run, cache):
    version = f"thor {thor.__version__} ".encode()
    damages = [
        lambda entry: b"",
        lambda entry: entry[:-1],
        lambda entry: entry[:-200] + bytes([entry[-200] ^ 1]) + entry[-199:],
        lambda entry: entry.replace(b"thor cache 1", b"thor cache 9"),
        lambda entry: entry.replace(version, version[:5] + b"9" * (len(version) - 6) + b" "),
    ]
    script = "report(bits=bits(*(thor.jit(lambda x: x * x)(x.astype(dtype)) for dtype in 'fdbhi')))"
    first = run(script)
    whole = {path: path.read_bytes() for path in entries(cache)}
    for (path, entry), damage in zip(whole.items(), damages, strict=True):
        path.write_bytes(damage(entry))
    second = run(script)
    assert (second["compilations"], second["disk_hits"], second["bits"]) == (len(damages), 0, first["bits"])
    assert {path: path.read_bytes() for path in entries(cache)} == whole


def test_an_entry_for_another_cpu_is_compiled_again(run, cache):
    script = """
        for target in "x86-64-v2", "x86-64-v4":
            thor.jit(lambda x: -x).plan(x, target=target).compile()
        report()
    """
    assert run(script)["compilations"] == 2
    one, other = entries(cache)
    one.write_bytes(other.read_bytes())
    facts = run(script)
    assert (facts["compilations"], facts["disk_hits"]) == (1, 1)


@pytest.mark.parametrize("limit", ["1G", "24K"])
def test_eight_processes_fill_one_cache(run, cache, limit):
    divide = """
        import warnings
        warnings.simplefilter("error")
        whole = np.arange(100)

        def divide(divisors):
            return all(bits(thor.jit(lambda x: x // d)(whole)) == bits(whole // d) for d in divisors)
    """
    race = """
        wait, start = os.pipe()
        for child in range(8):
            if os.fork() == 0:
                os.read(wait, 1)
                os._exit(0 if divide(np.roll([3, 5, 7, 9], child // 2).tolist()) else 1)
        os.write(start, bytes(8))
        report(statuses=[os.wait()[1] for _ in range(8)])
    """
    assert run(divide + race, THOR_CACHE_SIZE=limit)["statuses"] == [0] * 8
    assert drafts(cache) == []
    stored = len(entries(cache))
    assert stored == 4 or limit == "24K"
    facts = run(divide + "    report(right=divide([3, 5, 7, 9]))")
    assert (facts["right"], facts["disk_hits"], facts["compilations"]) == (True, stored, 4 - stored)


@pytest.mark.parametrize(
    ("prepare", "script", "cause"),
    [
        (lambda cache: cache.write_text(""), "", "Not a directory"),
        (lambda cache: cache.mkdir(0o500), OBEY_PERMISSIONS, "Permission denied"),
        (lambda cache: None, LIMIT_FILES, "File too large"),  # A write stops part of the way, as on a full disk.
    ],
    ids=["a file", "read-only", "full"],
)
def test_a_cache_that_cannot_be_written_costs_one_warning(run, cache, prepare, script, cause):
    prepare(cache)
    facts = run(script + WARNINGS)
    [warning] = facts["warnings"]
    assert f"{cache}: {cause}" in warning
    assert "THOR_CACHE_DIR" in warning
    assert facts["compilations"] == 2
    assert drafts(cache) + list(cache.glob("kernels/*")) == []


def test_a_process_killed_in_a_write_leaves_only_a_draft_which_is_swept_up(run, cache, store_kernel):
    die = "import signal; signal.signal(signal.SIGXFSZ, signal.SIG_DFL)\n"
    run(LIMIT_FILES + die + SOFTMAX, status=-signal.SIGXFSZ)
    [draft] = drafts(cache)
    assert (draft.stat().st_size, entries(cache)) == (1000, [])
    os.utime(draft, (2**32, 2**32))
    store_kernel()
    assert drafts(cache) == [draft]  # Its process might still be writing.
    os.utime(draft, (0, 0))
    store_kernel()
    assert (drafts(cache), len(entries(cache))) == ([], 2)


def test_the_cache_keeps_to_its_bound_by_dropping_what_was_used_longest_ago(run, cache, store_kernel, monkeypatch):
    run(SOFTMAX)
    [in_use] = entries(cache)
    store_kernel()
    [idle] = set(entries(cache)) - {in_use}
    os.utime(in_use, (1, 1))
    os.utime(idle, (2, 2))
    assert run(SOFTMAX)["disk_hits"] == 1

    limit = in_use.stat().st_size + (24 << 10)
    monkeypatch.setenv("THOR_CACHE_SIZE", str(limit))
    for _ in range(12):
        for newer in set(entries(cache)) - {in_use, idle}:
            os.utime(newer, (3, 3))
        store_kernel()
        assert sum(path.stat().st_size for path in entries(cache)) <= limit
    assert (in_use.exists(), idle.exists()) == (True, False)


def test_a_bound_of_zero_stores_nothing_and_a_bad_one_is_named(cache, store_kernel, monkeypatch):
    monkeypatch.setenv("THOR_CACHE_SIZE", "0")
    store_kernel()
    assert not cache.exists()
    monkeypatch.setenv("THOR_CACHE_SIZE", "plenty")
    with pytest.raises(ValueError, match="THOR_CACHE_SIZE: 'plenty' is not a size, such as 500M"):
        store_kernel()


def test_the_cache_is_private_whatever_the_umask(cache, store_kernel):
    previous = os.umask(0)
    try:
        store_kernel()
    finally:
        os.umask(previous)
    assert len(entries(cache)) == 1
    assert {stat.S_IMODE(path.stat().st_mode) for path in [cache, *cache.rglob("*")]} == {0o600, 0o700}


def test_a_cache_that_others_can_write_is_neither_read_nor_written(run, cache):
    trusted = run(WARNINGS)
    kept, deleted = entries(cache)
    deleted.unlink()
    cache.chmod(0o777)
    facts = run(WARNINGS)
    [warning] = facts["warnings"]
    assert f"other users can write to {cache}" in warning
    assert (facts["disk_hits"], facts["bits"], entries(cache)) == (0, trusted["bits"], [kept])


def state(capsys, *arguments):
    assert main(["cache", "--json", *arguments]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("place", "mode", "is_trusted"),
    [
        (".", 0o755, True),
        (".", 0o770, False),
        (".", 0o1777, False),
        ("kernels", 0o707, False),
        ("..", 0o777, False),
        ("..", 0o1777, True),  # As /tmp is: nobody else can replace what is ours.
    ],
)
def test_trust_depends_on_every_directory_on_the_way(cache, store_kernel, capsys, place, mode, is_trusted):
    store_kernel()
    directory = (cache / place).resolve()
    directory.chmod(mode)
    refusal = f"other users can write to {directory}, so the code there cannot be trusted"
    assert state(capsys)["refusal"] == (None if is_trusted else refusal)


def test_a_link_does_not_hide_an_exposed_directory(tmp_path, cache, store_kernel, capsys):
    (tmp_path / "open/ours").mkdir(parents=True, mode=0o700)
    (tmp_path / "open").chmod(0o777)
    cache.symlink_to("open/ours")
    assert state(capsys)["refusal"].startswith(f"other users can write to {tmp_path / 'open'},")


def test_thor_cache_shows_the_cache_and_clears_only_what_thor_wrote(cache, store_kernel, capsys, monkeypatch):
    monkeypatch.setenv("THOR_CACHE_SIZE", "1.5 MiB")
    assert state(capsys) == {"directory": str(cache), "entries": 0, "bytes": 0, "limit": 3 << 19, "refusal": None}
    store_kernel()
    store_kernel()
    size = sum(-(-path.stat().st_size // 4096) * 4 for path in entries(cache))
    notes = [cache / "notes.txt", cache / "kernels/notes.txt"]
    for path in notes:
        path.write_text("mine")

    assert main(["cache"]) == 0
    shown = " ".join(capsys.readouterr().out.split())
    assert shown == f"Disk cache directory {cache} kernels 2 size {size} KiB of at most 1.5 MiB"
    assert main(["cache", "clear"]) == 0
    assert capsys.readouterr().out == f"Deleted 2 kernels ({size} KiB) from {cache}\n"
    assert {path for path in cache.rglob("*") if path.is_file()} == set(notes)
    store_kernel()
    assert state(capsys)["entries"] == 1


def test_thor_cache_deletes_nothing_from_a_cache_that_it_distrusts(cache, store_kernel, capsys):
    store_kernel()
    cache.chmod(0o777)
    assert main(["cache", "clear"]) != 0
    assert "nothing was deleted: other users can write to" in capsys.readouterr().err
    assert len(entries(cache)) == 1
