"""Textbook programs, written as their authors would write them for NumPy. Each takes a square matrix and a vector."""

import numpy as np
from numpy import mgrid, r_, zeros
from numpy.lib.stride_tricks import as_strided


def cavity_flow(a, v):
    u, w, p = a * 0.1, a.T * 0.1, np.zeros_like(a)
    b = np.empty((len(a), len(a)))
    b[:] = 0
    for _ in range(2):
        un, wn = u.copy(), w.copy()
        b[1:-1, 1:-1] = (u[1:-1, 2:] - u[1:-1, 0:-2]) / 2 + (w[2:, 1:-1] - w[0:-2, 1:-1]) ** 2
        for _ in range(2):
            pn = p.copy()
            p[1:-1, 1:-1] = (pn[1:-1, 2:] + pn[1:-1, 0:-2] + pn[2:, 1:-1] + pn[0:-2, 1:-1]) / 4 - b[1:-1, 1:-1]
            p[:, -1] = p[:, -2]
            p[0, :] = p[1, :]
        u[1:-1, 1:-1] = un[1:-1, 1:-1] - wn[1:-1, 1:-1] * (p[1:-1, 2:] - p[1:-1, 0:-2])
        u[0, :] = u[:, 0] = 0
        u[-1, :] = 1
    return u, w, p


def elimination_with_pivots(a, v):
    n = len(v)
    m = np.c_[a, v]
    for k in range(n - 1):
        p = k + np.argmax(abs(m[k:, k]))
        m[[k, p]] = m[[p, k]]
        m[k + 1 :] -= np.outer(m[k + 1 :, k] / m[k, k], m[k])
    x = zeros(n)
    for k in reversed(range(n)):
        x[k] = (m[k, -1] - np.dot(m[k, k + 1 : n], x[k + 1 :])) / m[k, k]
    return x


def cholesky_in_place(a, v):
    s = a @ a.T
    s.flat[:: len(s) + 1] += 1
    for i in range(len(s)):
        for j in range(i):
            s[i, j] -= np.dot(s[i, :j], s[j, :j])
            s[i, j] /= s[j, j]
        s[i, i] = np.sqrt(s[i, i] - s[i, :i] @ s[i, :i])
    return np.tril(s)


def mandelbrot(a, v):
    y, x = mgrid[-1:1:6j, -2:1:7j]
    c = x + y * 1j + v[0] / 100
    z, escaped = np.zeros(c.shape, complex), np.zeros(c.shape, int)
    for _ in range(4):
        inside = np.less(abs(z), 2)
        escaped[inside] += 1
        z = np.where(inside, z**2 + c, z)
    return escaped


def game_of_life(a, v):
    board = (a > 0).astype(np.uint8)
    for _ in range(2):
        near = sum(np.roll(np.roll(board, i, 0), j, 1) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
        board[(near < 2) | (near > 3)] = 0
        board[near == 3] = 1
    return board


def viterbi(a, v):
    n = len(v)
    best, back = np.empty((4, n)), np.zeros((4, n), dtype=int)
    best[0] = v
    for t in range(1, 4):
        scores = best[t - 1][:, np.newaxis] + a
        back[t], best[t] = scores.argmax(0), scores.max(0)
    path = np.zeros(4, dtype=np.int32)
    path[-1] = best[-1].argmax()
    for t in range(2, -1, -1):
        path[t] = back[t + 1, path[t + 1]]
    return path


def shortest_paths(a, v):
    d = np.abs(a)
    np.fill_diagonal(d, 0)
    for k in range(len(d)):
        np.minimum(d, np.add.outer(d[:, k], d[k, :]), out=d)
    return d


def particles_in_cells(a, v):
    n = 5
    x = np.mod(a.ravel(), 1) * n
    left = np.floor(x).astype(int)
    density = np.bincount(left, weights=left + 1 - x, minlength=n)
    density += np.bincount((left + 1) % n, weights=x - left, minlength=n)
    field = -np.gradient(r_[density[-1], density, density[0]])[1:-1]
    return np.interp(x, np.arange(n), field, period=n)


def cross_entropy(a, v):
    labels = np.argsort(v)
    p = np.exp(a - np.max(a, axis=1, keepdims=True))
    p /= np.sum(p, axis=1, keepdims=True)
    loss = -np.mean(np.log(p[range(len(a)), labels]))
    p[np.arange(len(a)), labels] -= 1
    confusion = np.zeros(a.shape, int)
    np.add.at(confusion, (labels, a.argmax(1)), 1)
    return loss, p, np.eye(len(a))[labels], confusion


def rolling_statistics(a, v):
    series = a.ravel()
    windows = as_strided(series, (series.size - 4, 5), series.strides * 2)
    wealth = np.cumprod(1 + series / 10)
    q1, q3 = np.percentile(series, [25, 75])
    tame = series.copy()
    tame[(series < q1) | (series > q3)] = np.nan
    return np.median(windows, axis=1), np.max(1 - wealth / np.maximum.accumulate(wealth)), np.nanstd(tame)


def finite_elements(a, v):
    n = len(v)
    nodes = np.cumsum(np.abs(v) + 1)
    stiffness = np.zeros((n, n))
    for e in range(n - 1):
        h = nodes[e + 1] - nodes[e]
        stiffness[np.ix_([e, e + 1], [e, e + 1])] += np.array([[1 / h, -1 / h], [-1 / h, 1 / h]])
    second = np.diag([-2.0] * n) + np.diag(np.ones(n - 1), 1) + np.eye(n, k=-1)
    second[0, 0] = v[0]
    return stiffness, second


def runge_kutta(a, v):
    def lorenz(state):
        x, y, z = state
        return np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])

    states, h = [v[:3]], 0.01
    for _ in range(3):
        k1 = lorenz(states[-1])
        states.append(states[-1] + h * lorenz(states[-1] + h / 2 * k1))
    return np.array(states), np.mean(states, axis=0), np.hypot(*np.transpose(states)[:2])


def bilinear_rotation(a, v):
    rows, columns = np.indices(a.shape, dtype=float)
    turn = np.array([[np.cos(v[0]), -np.sin(v[0])], [np.sin(v[0]), np.cos(v[0])]])
    r, c = np.clip(np.tensordot(turn, [rows, columns], 1), 0, len(a) - 1.001)
    i, j = r.astype(int), np.int64(c)
    return a[i, j] * (i + 1 - r) + a[i + 1, j] * (r - i) + (c - j) * a[i, j + 1]


PROGRAMS = [value for value in list(globals().values()) if getattr(value, "__module__", None) == __name__]
