"""The benchmark workloads' inputs, at sizes that an emulated GPU gets through."""

import numpy as np

# Each workload of one kernel keeps the very kernel of its full size.
REDUCED_SHAPES = {
    "polynomial": [(40_000,)] * 4,
    "bias_gelu": [(32, 3072), (3072,)],
    "swiglu": [(24, 8192)],
    "black_scholes": [(70_000,)] * 3,
    "haversine": [(40_000,)] * 4,
    "adamw": [(70_000,)] * 4,
    "normalize_images": [(2, 128, 128, 3), (3,), (3,)],
    "rotary": [(2, 6, 128, 128), (128, 64), (128, 64)],
    "heat_step": [(258, 258)],
    "symmetrize": [(312, 312)],
    "softmax": [(64, 1024)],
    "residual_layer_norm": [(64, 768), (64, 768), (768,), (768,)],
    "rms_norm_half": [(16, 4096), (4096,)],
    "cross_entropy": [(176, 16_411), (176, 1)],
    "standardize_columns": [(20_000, 50)],
    "huber_loss": [(400_000,)] * 2,
    "nearest_centroid": [(45_000, 16), (64, 16)],
    "gravity": [(512, 3), (512,)],
    "price_paths": [(128, 512)],
    "mlp": [(72, 136), (136, 264), (264,), (264, 136)],
    "causal_attention": [(2, 200, 64)] * 3,
}


class _Resized:
    """Stands in for a random generator, and gives `shape` whatever shape it is asked for."""

    def __init__(self, rng, shape, longest):
        self.rng, self.shape, self.longest = rng, shape, longest

    def standard_normal(self, _shape):
        return self.rng.standard_normal(self.shape)

    def uniform(self, low, high, _shape):
        return self.rng.uniform(low, high, self.shape)

    def integers(self, low, high, _shape):
        return self.rng.integers(low, min(high, self.longest), self.shape)  # They may be indices.


def reduced_inputs(workload):
    rng, shapes = np.random.default_rng(0), REDUCED_SHAPES[workload.name]
    longest = max(map(max, shapes))
    return [make(_Resized(rng, shape, longest)) for make, shape in zip(workload.makers, shapes, strict=True)]
