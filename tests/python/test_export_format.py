"""The file that `thor.export` writes: old ones still load, and bad ones are refused."""

import copy
import os
import re
from pathlib import Path

import numpy as np
import pytest

import thor
from support import stored_programs
from thor import _nest
from thor._export import container, vocabulary
from thor._graph import lowering
from thor._testing import interpreted

FILES = Path(__file__).parent / "files"


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "program.thor"
    thor.export(
        lambda x: (x + np.arange(3.0)[::-1].copy()).sum(1), thor.spec(("n", 3), "float64"), path=path, targets=()
    )
    return path


@pytest.mark.parametrize("version", range(1, container.VERSION + 1))
def test_a_file_of_each_version_still_runs(version):
    program = thor.load(FILES / f"version_{version}.thor")
    for n, run in [(3, program), (6, interpreted(program))]:
        expected = interpreted(stored_programs.everything)(*stored_programs.arguments(n))
        actual = run(*stored_programs.arguments(n))
        assert actual.pop("plain") == expected.pop("plain")
        for own, reference in zip(_nest.leaves(actual), _nest.leaves(expected), strict=True):
            np.testing.assert_allclose(own, reference, rtol=1e-5, atol=1e-6, strict=True)


def test_every_node_has_a_stored_form():
    of_the_library = {"input", "to_pairs", "from_pairs", "chain"}
    ops = (thor._thor.Op.__members__.keys() - of_the_library) | lowering._RULES.keys()
    assert ops - vocabulary.NAMES.keys() - vocabulary.TRANSPARENT == set()


def test_the_manual_lists_every_stored_operation_and_member():
    words = set(re.findall(r"`(\w+)`", (Path(__file__).parents[2] / "docs/export.md").read_text()))
    members = {member for operation in vocabulary.OPERATIONS.values() for member in operation.members}
    assert {*vocabulary.OPERATIONS, *members} - words == set()


def test_exporting_twice_gives_the_same_bytes(tmp_path):
    for name in "ab":
        thor.export(stored_programs.everything, *stored_programs.SPECS, path=tmp_path / name, targets=())
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_every_truncation_and_every_changed_byte_is_refused(path):
    whole = path.read_bytes()
    for position in range(len(whole)):
        with pytest.raises(ValueError, match="truncated"):
            container.parse(container.aligned(whole[:position]))
        altered = whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :]
        with pytest.raises(ValueError, match=r"not a Thor program|newer|truncated|altered"):
            container.parse(container.aligned(altered))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda whole: whole[:-1], "is truncated: it has"),
        (lambda whole: whole + b"\n", "was altered"),
        (lambda whole: whole.replace(b'"sum"', b'"max"'), "was altered"),
        (lambda whole: whole[:8] + bytes([container.VERSION + 1]) + whole[9:], "format version .* is newer"),
        (lambda whole: b"PK" + whole, "not a Thor program"),
    ],
)
def test_a_refusal_names_the_file_and_the_cause(path, change, words):
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(ValueError, match=f"program.thor .*{words}"):
        thor.load(path)


def places(value):
    """Each container in a manifest, with each of its keys."""
    if isinstance(value, (dict, list)):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def test_a_wrong_value_anywhere_in_the_manifest_is_refused_at_load(path):
    whole, manifest = path.read_bytes(), {}
    stored_programs.rewrite(path, manifest.update)
    for number in range(len(list(places(manifest)))):

        def spoil(manifest, number=number):
            holder, key = list(places(manifest))[number]
            holder[key] = [copy.deepcopy(holder[key]), 2.5]

        path.write_bytes(whole)
        stored_programs.rewrite(path, spoil)
        with pytest.raises(ValueError, match="is not a valid program"):
            thor.load(path)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"op": "eval"}, "'eval' is not an operation"),
        ({"operands": [99]}, "99 is not a position"),
        ({"axes": [2]}, "has no axis 2"),
        ({"shape": ["m"]}, "'m' is not a size"),
        ({"dtype": "object"}, "'object' is not a dtype"),
        ({"extra": 1}, "is not the members"),
    ],
)
def test_a_node_that_makes_no_sense_is_refused_at_load(path, change, words):
    stored_programs.rewrite(path, lambda manifest: manifest["nodes"][-1].update(change))
    with pytest.raises(ValueError, match=f"is not a valid program: .*{words}"):
        thor.load(path)


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full(descriptor):
        raise OSError(28, os.strerror(28))

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*program\.thor"):
        thor.export(np.negative, thor.spec(3, "int8"), path=path, targets=())
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])
