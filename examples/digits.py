"""A nearest-neighbour classifier in plain NumPy, on the handwritten digits that scikit-learn ships."""

import numpy as np
from compare import Array, compare
from sklearn.datasets import load_digits

CREDIT = "Digits: Optical Recognition of Handwritten Digits, by E. Alpaydin and C. Kaynak, from the UCI repository."
KNOWN = 1000


def classify(unknown: Array, known: Array, labels: Array) -> Array:
    """the label of the nearest known image"""
    distances = np.sum((unknown[:, None, :] - known[None, :, :]) ** 2, axis=-1)
    guesses: Array = labels[np.argmin(distances, axis=1)]
    return guesses


def main() -> None:
    images, labels = load_digits(return_X_y=True)
    images = images.astype(np.float32)
    print(f"\n{CREDIT}")
    guesses = compare(classify, images[KNOWN:], images[:KNOWN], labels[:KNOWN])
    print(f"It reads {np.mean(guesses == labels[KNOWN:]):.1%} of {len(guesses)} unseen digits correctly.")


if __name__ == "__main__":
    main()
