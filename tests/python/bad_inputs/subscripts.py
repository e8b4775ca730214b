"""The subscripts of einsum. Thor refuses what NumPy refuses, and otherwise gives its result."""

import numpy as np

from bad_inputs.mutations import mutate_text, require_clear
from support.compare import assert_same
from thor._testing import interpreted

EXTENTS = {"i": 2, "j": 3, "k": 2, "I": 4, "z": 1, "e": 0}
PIECES = [*"ijkIz", *",.->", " ", "...", "->", "\t", "\0", "\xe9", "1", "_", "\x1b"]


def _valid_case(rng):
    hidden = [rng.choice([1, 2, 3]) for _ in range(rng.choice([0, 0, 1, 2]))]
    terms, shapes = [], []
    for _ in range(rng.choice([1, 1, 2, 2, 3, 4])):
        labels = rng.choices([*EXTENTS], [9, 9, 9, 5, 3, 1], k=rng.randint(0, 3))
        extents = [[EXTENTS[label] if rng.random() < 0.95 else 1] for label in labels]
        if rng.random() < (0.8 if hidden else 0.1):
            place = rng.randint(0, len(labels))
            labels.insert(place, "...")
            extents.insert(place, hidden[rng.randint(0, len(hidden)) :])
        terms.append("".join(labels))
        shapes.append([extent for group in extents for extent in group])
    output = sorted({*"".join(terms)} - {"."})
    output = rng.sample(output, rng.randint(0, len(output))) + ["..."] * (rng.random() < (0.9 if hidden else 0.1))
    rng.shuffle(output)
    return ",".join(terms) + ("->" + "".join(output)) * (rng.random() < 0.7), shapes


def check(rng):
    subscripts, shapes = _valid_case(rng)
    if rng.random() < 0.6:
        subscripts = mutate_text(rng, subscripts, PIECES)
    values = np.random.default_rng(rng.getrandbits(32))
    operands = [values.integers(-3, 4, shape) for shape in shapes]
    case = f"{subscripts[:80]!r} of {shapes}"
    try:
        # To NumPy's C code, a null is the end of the string.
        expected = None if "\0" in subscripts else np.einsum(subscripts, *operands)
    except ValueError:
        expected = None
    try:
        result = interpreted(lambda *arrays: np.einsum(subscripts, *arrays))(*operands)
    except ValueError as error:
        require_clear(error)
        assert expected is None, f"only Thor refuses {case}: {str(error)[:200]}"
        return "refused"
    assert expected is not None, f"only NumPy refuses {case}"
    assert_same(result, expected, label=case)
    return "ran"
