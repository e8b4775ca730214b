"""Image processing in plain NumPy, on the two photographs that scikit-learn ships."""

import numpy as np
from compare import Array, compare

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


def equalize(grey: Array) -> Array:
    """Spreads the 256 levels so that each is about as common as any other."""
    counts = np.bincount(grey.ravel(), minlength=256)
    levels: Array = (np.cumsum(counts) / grey.size).astype(np.float32)
    return levels[grey]


def blur(image: Array) -> Array:
    weights = [1 / 16, 4 / 16, 6 / 16, 4 / 16, 1 / 16]
    height, width = image.shape
    padded = np.pad(image, 2, mode="reflect")
    rows = np.zeros((height + 4, width), image.dtype)
    for k, weight in enumerate(weights):
        rows += weight * padded[:, k : k + width]
    blurred = np.zeros_like(image)
    for k, weight in enumerate(weights):
        blurred += weight * rows[k : k + height]
    return blurred


def outline(photo: Array) -> Array:
    """grey levels, histogram equalization, a Gaussian blur, then the strength of the edges"""
    red, green, blue = np.moveaxis(photo.astype(np.uint16), -1, 0)
    grey = ((77 * red + 150 * green + 29 * blue) >> 8).astype(np.uint8)
    down, across = np.gradient(blur(equalize(grey)))
    strength: Array = np.sqrt(down**2 + across**2)
    strength[strength < 0.01] = 0
    strength /= strength.max()
    return strength


def main() -> None:
    from sklearn.datasets import load_sample_images

    photos = np.stack(load_sample_images().images)
    palette = np.random.default_rng(0).choice(photos.reshape(-1, 3), 32).astype(np.float32)
    print(CREDIT)
    compare(outline, photos[0])
    compare(sharpen, photos)
    compare(quantize, photos[:1], palette)


if __name__ == "__main__":
    main()
