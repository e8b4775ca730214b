"""A star cluster under its own gravity, in plain NumPy."""

import numpy as np
from compare import Array, compare

SOFTENING = 0.1  # Keeps the force finite when two stars pass closely.


def separations(positions: Array) -> tuple[Array, Array, Array]:
    x, y, z = positions[:, 0:1], positions[:, 1:2], positions[:, 2:3]
    return x.T - x, y.T - y, z.T - z


def accelerations(positions: Array, masses: Array) -> Array:
    dx, dy, dz = separations(positions)
    squared = dx**2 + dy**2 + dz**2 + SOFTENING**2
    pull = masses / (squared * np.sqrt(squared))
    return np.column_stack([(dx * pull).sum(axis=1), (dy * pull).sum(axis=1), (dz * pull).sum(axis=1)])


def energy(positions: Array, velocities: Array, masses: Array) -> Array:
    dx, dy, dz = separations(positions)
    potential = -np.outer(masses, masses) / np.sqrt(dx**2 + dy**2 + dz**2 + SOFTENING**2)
    total: Array = 0.5 * np.sum(masses[:, None] * velocities**2) + np.triu(potential, 1).sum()
    return total


def integrate(positions: Array, velocities: Array, masses: Array, dt: float, steps: int) -> tuple[Array, Array, Array]:
    """the leapfrog method, and the total energy before and after"""
    positions, velocities = positions.copy(), velocities.copy()
    energies = np.zeros(2)
    energies[0] = energy(positions, velocities, masses)
    acceleration = accelerations(positions, masses)
    for _ in range(steps):
        velocities += acceleration * dt / 2
        positions += velocities * dt
        acceleration = accelerations(positions, masses)
        velocities += acceleration * dt / 2
    energies[1] = energy(positions, velocities, masses)
    return positions, velocities, energies


def main(stars: int = 1000, steps: int = 20) -> None:
    rng = np.random.default_rng(0)
    positions, velocities = rng.standard_normal((stars, 3)), 0.3 * rng.standard_normal((stars, 3))
    masses = np.full(stars, 1 / stars)
    _, _, (before, after) = compare(integrate, positions, velocities, masses, 0.01, steps, tolerance=1e-10)
    print(f"Over {steps} steps the energy of {stars:,} stars drifts by {abs(after / before - 1):.1e} of itself.")


if __name__ == "__main__":
    main()
