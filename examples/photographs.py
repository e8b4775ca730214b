"""Image processing in plain NumPy, on the two photographs that scikit-learn ships."""

import numpy as np
from compare import Array, compare
from sklearn.datasets import load_sample_images

CREDIT = "Photographs: china.jpg by danielbuechele and flower.jpg by vultilion, from Flickr, under CC BY 2.0."


def sharpen(photos: Array) -> Array:
    """an unsharp mask in linear light, then a filmic tone curve"""
    light = (photos.astype(np.float32) / 255) ** 2
    centre = light[:, 1:-1, 1:-1]
    around = (light[:, :-2, 1:-1] + light[:, 2:, 1:-1] + light[:, 1:-1, :-2] + light[:, 1:-1, 2:]) / 4
    sharp = np.clip(centre + 0.8 * (centre - around), 0, 4)
    toned: Array = np.sqrt(1 - np.exp(-2 * sharp - 0.01))
    return toned


def quantize(photos: Array, palette: Array) -> Array:
    """the nearest of 32 colours to each pixel"""
    offsets = photos[..., None, :].astype(np.float32) - palette
    nearest: Array = np.argmin(np.sum(offsets * offsets, axis=-1), axis=-1)
    return nearest


def main() -> None:
    photos = np.stack(load_sample_images().images)
    palette = np.random.default_rng(0).choice(photos.reshape(-1, 3), 32).astype(np.float32)
    print(CREDIT)
    compare(sharpen, photos)
    compare(quantize, photos[:1], palette)


if __name__ == "__main__":
    main()
