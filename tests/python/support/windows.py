"""Seeded random arguments for `thor.nn`'s convolution and pooling. All have a result."""

import numpy as np


def _whole_numbers(rng, shape):
    return rng.integers(-9, 10, shape).astype(np.float32)


def _each(rng, count, choices):
    return tuple(rng.choice(choices, count).tolist())


def random_convolution(rng, transposed):
    """The input, weight and bias, and the options, which PyTorch takes too."""
    count, groups = int(rng.choice([1, 2, 2, 3])), int(rng.choice([1, 1, 2, 3]))
    sizes = _each(rng, count, [1, 2, 3, 3, 4])
    stride, dilation = _each(rng, count, [1, 1, 2, 2, 3, 4]), _each(rng, count, [1, 1, 1, 2, 3])
    padding = _each(rng, count, [0, 0, 1, 2, 4])
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    spans = (np.array(sizes) - 1) * dilation + 1
    least = -(-(2 * np.array(padding) + 1 - spans) // stride) + 1 if transposed else spans - 2 * np.array(padding)
    space = np.maximum(least, 1) + rng.integers(0, [12, 7, 3][count - 1], count)
    channels, outputs = _each(rng, 2, [1, 2, 5, 6])
    weight = (groups * channels, outputs) if transposed else (groups * outputs, channels)
    if transposed:
        options["output_padding"] = tuple(rng.integers(0, np.maximum(stride, dilation)).tolist())
    shapes = [(rng.integers(1, 3), groups * channels, *space), (*weight, *sizes), (groups * outputs,)]
    return [_whole_numbers(rng, shape) for shape in shapes], options


def random_pooling(rng, dilated):
    """The input, and the options, which PyTorch takes too."""
    count = int(rng.choice([1, 2, 2, 3]))
    sizes = _each(rng, count, [1, 2, 3, 3, 5])
    options = {"kernel_size": sizes, "stride": _each(rng, count, [1, 2, 2, 3]), "ceil_mode": bool(rng.integers(2))}
    options["padding"] = tuple(rng.integers(0, np.array(sizes) // 2 + 1).tolist())
    if dilated:
        options["dilation"] = _each(rng, count, [1, 1, 2])
    space = (np.array(sizes) - 1) * options.get("dilation", 1) + rng.integers(1, [12, 7, 4][count - 1], count)
    return _whole_numbers(rng, (2, 3, *space)), options
