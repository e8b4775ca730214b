"""The benchmark workloads' inputs, at sizes that an emulated GPU gets through."""

from benchmarks.resize import resized_inputs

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
    "nearest_centroid": [(50_000, 16), (64, 16)],  # Full size: the number of points decides the size of a team.
    "gravity": [(512, 3), (512,)],
    "price_paths": [(128, 512)],
    "mlp": [(72, 136), (136, 264), (264,), (264, 136)],
    "causal_attention": [(2, 200, 64)] * 3,
}


def reduced_inputs(workload):
    return resized_inputs(workload, REDUCED_SHAPES[workload.name])
