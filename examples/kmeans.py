"""Lloyd's k-means algorithm in plain NumPy, on the colours of a photograph that scikit-learn ships."""

import numpy as np
from compare import Array, compare

CREDIT = "Photograph: china.jpg by danielbuechele, from Flickr, under CC BY 2.0."


def kmeans(points: Array, centres: Array, iterations: int) -> tuple[Array, Array]:
    """moves each centre to the mean of the points that are nearest to it, again and again"""
    for _ in range(iterations):
        distances = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2)
        labels = distances.argmin(axis=1)
        counts = np.bincount(labels, minlength=len(centres))
        sums = np.zeros_like(centres)
        np.add.at(sums, labels, points)
        centres = np.where(counts[:, None] > 0, sums / np.maximum(counts, 1)[:, None], centres)
    return centres, labels


def main(clusters: int = 16, iterations: int = 10) -> None:
    from sklearn.datasets import load_sample_image

    colours = load_sample_image("china.jpg")[::2, ::2].reshape(-1, 3).astype(np.float64)
    start = np.random.default_rng(0).choice(colours, clusters, replace=False)
    print(CREDIT)
    centres, labels = compare(kmeans, colours, start, iterations)
    error = np.sqrt(np.mean((colours - centres[labels]) ** 2))
    print(f"{clusters} colours stand for {len(colours):,} pixels, with an error of {error:.1f} in 255.")


if __name__ == "__main__":
    main()
