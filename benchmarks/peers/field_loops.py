"""`fields.py` as Numba loops."""

import math

import numpy as np
from numba import prange

from benchmarks.peers.loops import F, parallel, serial, softmax_of_row, version

_STRETCH = 2048  # Elements that stay in the first cache while an outer loop passes over them.


@version
@parallel
def fir_filter(signal, taps):
    out = np.empty(signal.size - taps.size + 1, F)
    for stretch in prange((out.size + _STRETCH - 1) // _STRETCH):
        start = stretch * _STRETCH
        sums = out[start : start + _STRETCH]
        for i in range(sums.size):
            sums[i] = 0
        for k in range(taps.size):
            tap, delayed = taps[k], signal[start + k :]
            for i in range(sums.size):
                sums[i] += tap * delayed[i]
    return out


@version
@parallel
def fm_demodulate(samples):
    out, half = np.empty(samples.shape[0] - 1, F), F(0.5)
    for n in prange(out.size):
        i0, q0 = F(samples[n, 0]) + half, F(samples[n, 1]) + half
        i1, q1 = F(samples[n + 1, 0]) + half, F(samples[n + 1, 1]) + half
        out[n] = math.atan2(q1 * i0 - i1 * q0, i1 * i0 + q1 * q0)
    return out


@version
@serial
def integrate_signal(acceleration):
    out, total = np.empty(acceleration.size - 1), 0.0
    for i in range(out.size):
        total += 0.5e-3 * (acceleration[i + 1] + acceleration[i])
        out[i] = total
    return out


@version
@parallel
def grayscale(image):
    height, width, _ = image.shape
    rows, out = image.reshape(height, -1), np.empty((height, width), np.uint8)
    for i in prange(height):
        for j in range(width):
            out[i, j] = (77 * rows[i, 3 * j] + 150 * rows[i, 3 * j + 1] + 29 * rows[i, 3 * j + 2] + 128) >> 8
    return out


@version
@parallel
def sobel(image):
    out = np.empty((image.shape[0] - 2, image.shape[1] - 2), F)
    for i in prange(out.shape[0]):
        above, row, below = image[i], image[i + 1], image[i + 2]
        for j in range(out.shape[1]):
            dx = above[j + 2] + F(2) * row[j + 2] + below[j + 2] - (above[j] + F(2) * row[j] + below[j])
            dy = below[j] + F(2) * below[j + 1] + below[j + 2] - (above[j] + F(2) * above[j + 1] + above[j + 2])
            out[i, j] = math.sqrt(dx * dx + dy * dy)
    return out


@version
@parallel
def max_pool(x):
    count, channels, height, width = x.shape
    planes = x.reshape(-1, height, width)
    out = np.empty((count * channels, (height - 1) // 2, (width - 1) // 2), F)
    for p in prange(out.shape[0]):
        for i in range(out.shape[1]):
            for j in range(out.shape[2]):
                largest = F(-np.inf)
                for di in range(3):
                    for dj in range(3):
                        largest = max(largest, planes[p, 2 * i + di, 2 * j + dj])
                out[p, i, j] = largest
    return out.reshape(count, channels, out.shape[1], out.shape[2])


@version
@parallel
def depthwise_block(x, weight, bias):
    (count, channels, height, width), out = x.shape, np.empty_like(x)
    for c in prange(channels):
        padded, taps = np.zeros((height + 2, width + 2), F), weight[c, 0].copy()
        for n in range(count):
            for i in range(height):
                for j in range(width):
                    padded[i + 1, j + 1] = x[n, c, i, j]
            for i in range(height):
                for j in range(width):
                    total = bias[c]
                    for di in range(3):
                        for dj in range(3):
                            total += padded[i + di, j + dj] * taps[di, dj]
                    out[n, c, i, j] = min(max(total, F(0)), F(6))
    return out


@version
@parallel
def wave_step(u, previous, courant):
    out = np.empty((u.shape[0] - 2, u.shape[1] - 2, u.shape[2] - 2), F)
    for i in prange(out.shape[0]):
        for j in range(out.shape[1]):
            front, back, above, below = u[i, j + 1], u[i + 2, j + 1], u[i + 1, j], u[i + 1, j + 2]
            row, before, speed = u[i + 1, j + 1], previous[i + 1, j + 1], courant[i + 1, j + 1]
            for k in range(out.shape[2]):
                m = k + 1
                laplacian = front[m] + back[m] + above[m] + below[m] + row[k] + row[k + 2] - F(6) * row[m]
                out[i, j, k] = F(2) * row[m] - before[m] + speed[m] * speed[m] * laplacian
    return out


@serial
def _offset(points, start, end):
    return points[end, 0] - points[start, 0], points[end, 1] - points[start, 1], points[end, 2] - points[start, 2]


@version
@parallel
def spring_forces(position, neighbours):
    out = np.empty_like(position)
    for i in prange(position.shape[0]):
        fx, fy, fz = F(0), F(0), F(0)
        for k in range(neighbours.shape[1]):
            dx, dy, dz = _offset(position, i, neighbours[i, k])
            length = math.sqrt(dx * dx + dy * dy + dz * dz + F(1e-6))
            pull = F(40) * (length - F(0.5)) / length
            fx, fy, fz = fx + dx * pull, fy + dy * pull, fz + dz * pull
        out[i, 0], out[i, 1], out[i, 2] = fx, fy, fz
    return out


@version
@parallel
def ensemble_spread(forecasts):
    count, members, width = forecasts.shape
    mean, spread = np.zeros((count, width), F), np.zeros((count, width), F)
    for i in prange(count):
        for m in range(members):
            for j in range(width):
                mean[i, j] += forecasts[i, m, j]
        for j in range(width):
            mean[i, j] /= F(members)
        for m in range(members):
            for j in range(width):
                spread[i, j] += (forecasts[i, m, j] - mean[i, j]) * (forecasts[i, m, j] - mean[i, j])
        for j in range(width):
            spread[i, j] = math.sqrt(spread[i, j] / F(members - 1))
    return mean, spread


@version
@parallel
def mixture_posterior(x, mean, deviation, weight):
    prior, out = np.log(weight / deviation), np.empty((x.size, mean.size), F)
    for i in prange(x.size):
        for k in range(mean.size):
            z = (x[i] - mean[k]) / deviation[k]
            out[i, k] = prior[k] - F(0.5) * z * z
        softmax_of_row(out[i], out[i])
    return out


@version
@parallel
def row_correlation(x, y):
    """Goes down the columns, as they are stored."""
    (rows, width), out = x.shape, np.empty(x.shape[0], F)
    x_columns, y_columns = x.T, y.T
    for stretch in prange((rows + _STRETCH - 1) // _STRETCH):
        start = stretch * _STRETCH
        end, sums = min(start + _STRETCH, rows), np.zeros((5, _STRETCH), F)
        for j in range(width):
            xs, ys = x_columns[j, start:end], y_columns[j, start:end]
            for i in range(xs.size):
                sums[0, i] += xs[i]
                sums[1, i] += ys[i]
        share = F(1 / width)
        for j in range(width):
            xs, ys = x_columns[j, start:end], y_columns[j, start:end]
            for i in range(xs.size):
                dx, dy = xs[i] - sums[0, i] * share, ys[i] - sums[1, i] * share
                sums[2, i] += dx * dy
                sums[3, i] += dx * dx
                sums[4, i] += dy * dy
        for i in range(end - start):
            out[start + i] = sums[2, i] / math.sqrt(sums[3, i] * sums[4, i])
    return out


@version
@parallel
def triangle_normals(vertices, faces):
    out = np.empty(faces.shape)
    for i in prange(faces.shape[0]):
        ux, uy, uz = _offset(vertices, faces[i, 0], faces[i, 1])
        vx, vy, vz = _offset(vertices, faces[i, 0], faces[i, 2])
        x, y, z = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
        scale = 1 / math.sqrt(x * x + y * y + z * z + 1e-6)
        out[i, 0], out[i, 1], out[i, 2] = x * scale, y * scale, z * scale
    return out


@version
@parallel
def ray_hits_box(rays, low, high):
    out = np.empty(rays.shape[0], np.bool_)
    for i in prange(out.size):
        enters, leaves = F(-np.inf), F(np.inf)
        for axis in range(3):
            inverse = F(1) / rays[i, 3 + axis]
            first, second = (low[axis] - rays[i, axis]) * inverse, (high[axis] - rays[i, axis]) * inverse
            enters, leaves = max(enters, min(first, second)), min(leaves, max(first, second))
        out[i] = (enters <= leaves) & (leaves >= 0)
    return out


@version
@parallel
def hash_buckets(keys):
    out = np.empty(keys.size, np.int32)
    for i in prange(keys.size):
        key = np.uint64(keys[i])
        key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        out[i] = np.int64(key ^ (key >> np.uint64(31))) % 1_000_003
    return out


@version
@parallel
def fnv1a(keys):
    out = np.empty(keys.shape[0], np.int32)
    for i in prange(out.size):
        state = np.uint32(0x811C9DC5)
        for k in range(keys.shape[1]):
            state = np.uint32((state ^ keys[i, k]) * np.uint32(0x01000193))
        out[i] = state
    return out


@version
@parallel
def embedding_bag(table, items, weights):
    out = np.zeros((items.shape[0], table.shape[1]), F)
    for i in prange(items.shape[0]):
        for k in range(items.shape[1]):
            row, weight = table[items[i, k]], weights[i, k]
            for j in range(row.size):
                out[i, j] += row[j] * weight
    return out


@version
@parallel
def factorization_machine(embeddings, linear):
    out = np.empty_like(linear)
    for i in prange(out.size):
        pairs = F(0)
        for j in range(embeddings.shape[2]):
            total, squares = F(0), F(0)
            for field in range(embeddings.shape[1]):
                total += embeddings[i, field, j]
                squares += embeddings[i, field, j] * embeddings[i, field, j]
            pairs += total * total - squares
        out[i] = F(1) / (F(1) + math.exp(-(linear[i] + F(0.5) * pairs)))
    return out


@version
@parallel
def quantize_rows(x):
    out, scales = np.empty(x.shape, np.int8), np.empty((x.shape[0], 1), F)
    for i in prange(x.shape[0]):
        largest = F(0)
        for j in range(x.shape[1]):
            largest = max(largest, abs(x[i, j]))
        scales[i, 0] = scale = largest / F(127)
        for j in range(x.shape[1]):
            out[i, j] = np.int8(np.rint(x[i, j] / scale))
    return out, scales


@parallel
def _attend(query, keys, values):
    length, heads, width = keys.shape
    out, scale = np.zeros((heads, 1, width), F), F(1 / math.sqrt(width))
    for head in prange(heads):
        scores = np.empty(length, F)
        for t in range(length):
            total = F(0)
            for j in range(width):
                total += query[head, 0, j] * keys[t, head, j]
            scores[t] = total * scale
        softmax_of_row(scores, scores)
        for t in range(length):
            for j in range(width):
                out[head, 0, j] += scores[t] * values[t, head, j]
    return out


@version
def decode_attention(query, keys, values):
    return _attend(query, keys.swapaxes(0, 1), values.swapaxes(0, 1))  # Numba vectorizes only contiguous arrays.
