"""A small network in plain NumPy, trained with `thor.grad` on the handwritten digits that scikit-learn ships."""

import time

import numpy as np
from compare import Array, compare
from digits import CREDIT
from sklearn.datasets import load_digits

import thor

HIDDEN, CLASSES = 128, 10
EPOCHS, BATCH, RATE, MOMENTUM = 40, 50, 0.1, 0.9
TRAINING_IMAGES = 1350
REQUIRED_ACCURACY = 0.95


def log_probabilities(images: Array, w1: Array, b1: Array, w2: Array, b2: Array) -> Array:
    """one hidden layer, then the logarithm of a softmax"""
    logits = np.maximum(images @ w1 + b1, 0) @ w2 + b2
    shifted = logits - logits.max(axis=1, keepdims=True)
    result: Array = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return result


def loss(weights: list[Array], images: Array, labels: Array) -> np.floating:
    mean: np.floating = log_probabilities(images, *weights)[np.arange(len(labels)), labels].mean()
    return -mean


@thor.jit
def step(weights: list[Array], velocities: list[Array], images: Array, labels: Array) -> None:
    """Gradient descent with momentum, in place."""
    for weight, velocity, gradient in zip(weights, velocities, thor.grad(loss)(weights, images, labels), strict=True):
        velocity *= MOMENTUM
        velocity -= RATE * gradient
        weight += velocity


def check_gradient(weights: list[Array], images: Array, labels: Array, rng: np.random.Generator) -> None:
    """Compares it with the slope of the undecorated loss, in a random direction."""
    directions = [1e-7 * rng.standard_normal(weight.shape) for weight in weights]
    after, before = (
        loss([weight + sign * direction for weight, direction in zip(weights, directions, strict=True)], images, labels)
        for sign in (1, -1)
    )
    predicted = sum(map(np.vdot, thor.grad(loss)(weights, images, labels), directions))
    np.testing.assert_allclose(predicted, (after - before) / 2, rtol=1e-3)
    print("The gradient agrees with finite differences of NumPy's loss.")


def main() -> None:
    print(f"\n{CREDIT}")
    rng = np.random.default_rng(0)
    images, labels = load_digits(return_X_y=True)
    images = images.astype(np.float32) / 16
    training, test = np.split(rng.permutation(len(labels)), [TRAINING_IMAGES])

    weights = []
    for inputs, outputs in ((images.shape[1], HIDDEN), (HIDDEN, CLASSES)):
        weights += [rng.standard_normal((inputs, outputs), np.float32) / inputs**0.5, np.zeros(outputs, np.float32)]
    velocities = [np.zeros_like(weight) for weight in weights]
    check_gradient(weights, images[training[:BATCH]], labels[training[:BATCH]], rng)

    start = time.perf_counter()
    for _ in range(EPOCHS):
        for batch in rng.permutation(training).reshape(-1, BATCH):
            step(weights, velocities, images[batch], labels[batch])
    print(f"Trained for {EPOCHS} epochs in {time.perf_counter() - start:.2f} s, compilation included.")

    accuracy = np.mean(compare(log_probabilities, images[test], *weights).argmax(axis=1) == labels[test])
    print(f"It reads {accuracy:.1%} of {len(test)} unseen digits correctly.")
    if accuracy < REQUIRED_ACCURACY:
        raise SystemExit(f"That is less than {REQUIRED_ACCURACY:.0%}.")


if __name__ == "__main__":
    main()
