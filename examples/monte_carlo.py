"""Pricing options by simulation, in plain NumPy."""

import math

import numpy as np
from compare import Array, compare

SPOT, STRIKE, BARRIER, RATE, VOLATILITY, YEARS = 100.0, 105.0, 130.0, 0.03, 0.2, 1.0


def price(normals: Array, spot: float, volatility: float) -> tuple[Array, Array]:
    """a European, an Asian and a knock-out call on the same antithetic paths, with their standard errors"""
    paths, steps = normals.shape
    dt = YEARS / steps
    payoffs = np.zeros((3, paths))
    for sign in (1, -1):
        returns = (RATE - 0.5 * volatility * volatility) * dt + sign * volatility * np.sqrt(dt) * normals
        prices = spot * np.exp(np.cumsum(returns, axis=1))
        european = np.maximum(prices[:, -1] - STRIKE, 0)
        asian = np.maximum(prices.mean(axis=1) - STRIKE, 0)
        knock_out = european.copy()
        knock_out[prices.max(axis=1) >= BARRIER] = 0
        payoffs += np.exp(-RATE * YEARS) / 2 * np.array([european, asian, knock_out])
    return payoffs.mean(axis=1), payoffs.std(axis=1, ddof=1) / np.sqrt(paths)


def black_scholes() -> float:
    spread = VOLATILITY * math.sqrt(YEARS)
    upper = (math.log(SPOT / STRIKE) + RATE * YEARS) / spread + spread / 2
    above, exercised = (math.erfc(-d / math.sqrt(2)) / 2 for d in (upper, upper - spread))
    return SPOT * above - STRIKE * math.exp(-RATE * YEARS) * exercised


def main(paths: int = 100_000, steps: int = 64) -> None:
    normals = np.random.default_rng(0).standard_normal((paths, steps))
    values, errors = compare(price, normals, SPOT, VOLATILITY, tolerance=1e-10)
    for name, value, error in zip(("European", "Asian", "Knock-out"), values, errors, strict=True):
        print(f"{name} call: {value:.3f} +- {error:.3f}")
    print(f"The formula of Black and Scholes gives {black_scholes():.3f} for the European one.")


if __name__ == "__main__":
    main()
