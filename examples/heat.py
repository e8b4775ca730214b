"""Heat spreading through a plate: a Python loop of stencil steps that update slices of one array."""

import numpy as np
from compare import Array, compare


def diffuse(initial: Array, diffusivity: float, steps: int) -> Array:
    """the heat equation, with one edge kept hot, one kept cold and two insulated"""
    u = initial.copy()
    u[0, :] = 100.0
    u[-1, :] = 0.0
    for _ in range(steps):
        u[1:-1, 1:-1] += diffusivity * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
        u[:, 0] = u[:, 1]
        u[:, -1] = u[:, -2]
    return u


def main(size: int = 300, steps: int = 1000) -> None:
    y, x = np.mgrid[0:size, 0:size] / size
    hot_spot = 80 * np.exp(-50 * ((x - 0.5) ** 2 + (y - 0.6) ** 2))
    plate = compare(diffuse, hot_spot, 0.2, steps, tolerance=0)
    print(f"After {steps:,} steps the plate's mean temperature is {plate.mean():.2f}.")


if __name__ == "__main__":
    main()
