"""The programs in examples/, at a small size. `compare` raises unless Thor's result is NumPy's."""

import importlib
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    return importlib.import_module


@pytest.mark.parametrize(("name", "sizes"), [("heat", (20, 30)), ("nbody", (50, 3)), ("monte_carlo", (1000, 8))])
def test_a_simulation(example, name, sizes, capsys):
    example(name).main(*sizes)
    assert "Agrees with NumPy" in capsys.readouterr().out


def test_kmeans_finds_separate_clusters(example, rng):
    centres = 10.0 * np.eye(3)
    points = np.repeat(centres, 40, axis=0) + rng.standard_normal((120, 3))
    _, labels = example("compare").compare(example("kmeans").kmeans, points, points[::40].copy(), 3)
    assert labels.tolist() == [0] * 40 + [1] * 40 + [2] * 40


def test_the_image_pipeline_finds_an_edge(example):
    photo = np.full((24, 30, 3), 40, np.uint8)
    photo[:, 15:] = 200
    strength = example("compare").compare(example("photographs").outline, photo)
    assert set(strength.argmax(axis=1).tolist()) <= {14, 15}


def test_a_wrong_result_is_reported(example):
    def disagrees(x):
        return x + (type(x) is np.ndarray)

    with pytest.raises(AssertionError):
        example("compare").compare(disagrees, np.ones(3))
