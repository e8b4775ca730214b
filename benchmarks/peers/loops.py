"""`workloads.py` as Numba loops. Numba has no float16, so `rms_norm_half` is missing."""

import math
from collections.abc import Callable

import numba
import numpy as np
from numba import prange

F = np.float32  # A plain constant would make the arithmetic float64.
LOOPS: dict[str, Callable] = {}

# Sums may be reordered and products fused, as the other compilers do. Division does not raise, so loops vectorize.
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "cache": True}
serial = numba.njit(**_OPTIONS)
parallel = numba.njit(parallel=True, **_OPTIONS)


def version(function):
    """Enters `function` for the workload of its name."""
    LOOPS[function.__name__] = function
    return function


@serial
def _gelu(x):
    return F(0.5) * x * (F(1) + math.tanh(F(math.sqrt(2 / math.pi)) * (x + F(0.044715) * x * x * x)))


@serial
def softmax_of_row(row, out):
    largest, total = row[0], F(0)
    for j in range(row.size):
        largest = max(largest, row[j])
    for j in range(row.size):
        out[j] = math.exp(row[j] - largest)
        total += out[j]
    for j in range(row.size):
        out[j] /= total


@version
@parallel
def polynomial(a, b, c, d):
    out = np.empty_like(a)
    for i in prange(a.size):
        out[i] = 2 * a[i] + 3 * b[i] * c[i] - d[i] * d[i]
    return out


@version
@parallel
def bias_gelu(x, bias):
    out = np.empty_like(x)
    for i in prange(x.shape[0]):
        for j in range(x.shape[1]):
            out[i, j] = _gelu(x[i, j] + bias[j])
    return out


@version
@parallel
def swiglu(x):
    half = x.shape[1] // 2
    out = np.empty((x.shape[0], half), F)
    for i in prange(x.shape[0]):
        for j in range(half):
            out[i, j] = x[i, j] / (F(1) + math.exp(-x[i, j])) * x[i, half + j]
    return out


@version
@parallel
def black_scholes(spot, strike, years):
    rate, vol, half, root_half = F(0.02), F(0.3), F(0.5), F(math.sqrt(0.5))
    call, put = np.empty_like(spot), np.empty_like(spot)
    for i in prange(spot.size):
        spread = vol * math.sqrt(years[i])
        d1 = (math.log(spot[i] / strike[i]) + (rate + vol * vol * half) * years[i]) / spread
        n1 = half + half * math.erf(d1 * root_half)
        n2 = half + half * math.erf((d1 - spread) * root_half)
        discounted = strike[i] * math.exp(-rate * years[i])
        call[i] = spot[i] * n1 - discounted * n2
        put[i] = call[i] - spot[i] + discounted
    return call, put


@version
@parallel
def haversine(lat1, lon1, lat2, lon2):
    out = np.empty_like(lat1)
    for i in prange(out.size):
        across = math.cos(lat1[i]) * math.cos(lat2[i]) * math.sin((lon2[i] - lon1[i]) / 2) ** 2
        out[i] = 2 * 6371.0 * math.asin(math.sqrt(math.sin((lat2[i] - lat1[i]) / 2) ** 2 + across))
    return out


@version
@parallel
def adamw(weight, grad, mean, square):
    new_weight, new_mean, new_square = np.empty_like(weight), np.empty_like(mean), np.empty_like(square)
    for i in prange(weight.size):
        first = F(0.9) * mean[i] + F(0.1) * grad[i]
        second = F(0.999) * square[i] + F(0.001) * grad[i] * grad[i]
        new_weight[i] = weight[i] * F(1 - 1e-5) - F(1e-3) * first / (math.sqrt(second) + F(1e-8))
        new_mean[i], new_square[i] = first, second
    return new_weight, new_mean, new_square


@version
@parallel
def normalize_images(images, mean, std):
    count, height, width, _ = images.shape
    pixels, out = images.reshape(count, -1), np.empty((count, 3, height * width), F)
    for n in prange(count):
        for c in range(3):
            centre, deviation = mean[c], std[c]
            for p in range(height * width):
                out[n, c, p] = (F(pixels[n, 3 * p + c]) / F(255) - centre) / deviation
    return out.reshape(count, 3, height, width)


@version
@parallel
def rotary(x, cos, sin):
    out = np.empty_like(x)
    for n in prange(x.shape[0]):
        for head in range(x.shape[1]):
            for t in range(x.shape[2]):
                for j in range(64):
                    low, high = x[n, head, t, j], x[n, head, t, 64 + j]
                    out[n, head, t, j] = low * cos[t, j] - high * sin[t, j]
                    out[n, head, t, 64 + j] = high * cos[t, j] + low * sin[t, j]
    return out


@version
@parallel
def heat_step(u):
    out = np.empty((u.shape[0] - 2, u.shape[1] - 2))
    for i in prange(out.shape[0]):
        above, row, below = u[i], u[i + 1], u[i + 2]
        for j in range(out.shape[1]):
            out[i, j] = row[j + 1] + 0.2 * (above[j + 1] + below[j + 1] + row[j] + row[j + 2] - 4 * row[j + 1])
    return out


@version
@parallel
def symmetrize(a):
    side, tile, out = a.shape[0], 32, np.empty_like(a)
    for band in prange((side + tile - 1) // tile):
        for left in range(0, side, tile):
            for i in range(band * tile, min(band * tile + tile, side)):
                for j in range(left, min(left + tile, side)):
                    out[i, j] = F(0.5) * (a[i, j] + a[j, i])
    return out


@version
@parallel
def softmax(x):
    out = np.empty_like(x)
    for i in prange(x.shape[0]):
        softmax_of_row(x[i], out[i])
    return out


@version
@parallel
def residual_layer_norm(x, residual, gain, bias):
    summed, out, width = np.empty_like(x), np.empty_like(x), x.shape[1]
    for i in prange(x.shape[0]):
        total, squares = F(0), F(0)
        for j in range(width):
            summed[i, j] = x[i, j] + residual[i, j]
            total += summed[i, j]
        mean = total / F(width)
        for j in range(width):
            squares += (summed[i, j] - mean) * (summed[i, j] - mean)
        scale = F(1) / math.sqrt(squares / F(width) + F(1e-5))
        for j in range(width):
            out[i, j] = (summed[i, j] - mean) * scale * gain[j] + bias[j]
    return summed, out


@version
@parallel
def cross_entropy(logits, labels):
    loss = 0.0
    for i in prange(logits.shape[0]):
        largest, total = logits[i, 0], F(0)
        for j in range(logits.shape[1]):
            largest = max(largest, logits[i, j])
        for j in range(logits.shape[1]):
            total += math.exp(logits[i, j] - largest)
        loss += math.log(total) + largest - logits[i, labels[i, 0]]
    return np.asarray(F(loss / logits.shape[0]))


@version
@parallel
def standardize_columns(x):
    (rows, width), bands = x.shape, 64
    sums, squares = np.zeros((bands, width)), np.zeros((bands, width))
    for band in prange(bands):
        for i in range(band * rows // bands, (band + 1) * rows // bands):
            for j in range(width):
                sums[band, j] += x[i, j]
    mean = (sums.sum(axis=0) / rows).astype(F)
    for band in prange(bands):
        for i in range(band * rows // bands, (band + 1) * rows // bands):
            for j in range(width):
                squares[band, j] += (x[i, j] - mean[j]) * (x[i, j] - mean[j])
    deviation, out = np.sqrt(squares.sum(axis=0) / rows).astype(F), np.empty_like(x)
    for i in prange(rows):
        for j in range(width):
            out[i, j] = (x[i, j] - mean[j]) / deviation[j]
    return out


@version
@parallel
def huber_loss(predicted, actual):
    total = 0.0
    for i in prange(predicted.size):
        error = abs(predicted[i] - actual[i])
        total += F(0.5) * error * error if error < 1 else error - F(0.5)
    return np.asarray(F(total / predicted.size))


@version
@parallel
def nearest_centroid(points, centroids):
    out = np.empty(points.shape[0], np.int64)
    for i in prange(points.shape[0]):
        nearest, least = 0, F(np.inf)
        for c in range(centroids.shape[0]):
            distance = F(0)
            for j in range(points.shape[1]):
                distance += (points[i, j] - centroids[c, j]) * (points[i, j] - centroids[c, j])
            if distance < least:
                nearest, least = c, distance
        out[i] = nearest
    return out


@version
@parallel
def gravity(position, mass):
    x, y, z, out = position[:, 0].copy(), position[:, 1].copy(), position[:, 2].copy(), np.empty_like(position)
    for i in prange(mass.size):
        fx, fy, fz = F(0), F(0), F(0)
        for j in range(mass.size):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            distance2 = dx * dx + dy * dy + dz * dz + F(1e-2)
            pull = mass[j] / (distance2 * math.sqrt(distance2))
            fx, fy, fz = fx + dx * pull, fy + dy * pull, fz + dz * pull
        out[i, 0], out[i, 1], out[i, 2] = fx, fy, fz
    return out


@version
@parallel
def price_paths(shocks):
    out = np.empty_like(shocks)
    for i in prange(shocks.shape[0]):
        total = F(0)
        for j in range(shocks.shape[1]):
            total += F(1e-4) + F(0.01) * shocks[i, j]
            out[i, j] = F(100) * math.exp(total)
    return out


@version
def mlp(x, w1, b1, w2):
    return x + bias_gelu(x @ w1, b1) @ w2


@parallel
def _causal_softmax(scores):
    for head in prange(scores.shape[0]):
        for i in range(scores.shape[1]):
            softmax_of_row(scores[head, i, : i + 1], scores[head, i, : i + 1])
            for j in range(i + 1, scores.shape[2]):
                scores[head, i, j] = 0
    return scores


@version
def causal_attention(q, k, v):
    return _causal_softmax(q / 8 @ k.mT) @ v
