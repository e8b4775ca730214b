"""A function that uses every kind of stored node, and a way to change a file without breaking its checksum."""

import collections

import numpy as np

import thor
from thor._export import container

Moments = collections.namedtuple("Moments", ["mean", "spread"])
TABLE = np.asfortranarray(np.arange(12, dtype=np.float32).reshape(4, 3) / 8)
SPECS = (
    thor.spec(("n", 4), "float32"),
    {"ids": thor.spec(("n",), "int32"), "wave": thor.spec((3,), "complex64"), "count": thor.spec((), "int64")},
    0.5,
    "tanh",
)


def everything(x, extra, rate, activation):
    """tests/python/files holds this function as each version of the format stored it, so it must never change."""
    n, ids = x.shape[0], extra["ids"]
    extra["count"] += n
    hidden = getattr(np, activation)(x @ TABLE) * rate
    totals = np.zeros(3, np.float32)
    np.add.at(totals, ids, hidden[:, 0])
    shifted = np.concatenate([x[1:], x[:1]])
    shifted[::2, 1] = np.arange((n + 1) // 2)
    last, running = thor.scan(lambda carry, row: (carry + row, carry.max()), x[0], x)
    return {
        "moments": Moments(hidden.mean(0), np.ptp(thor.stop_gradient(hidden))),
        "moved": [TABLE.T[ids], totals, shifted.reshape(-1), x[2:], x.view(np.int32)],
        "ordered": (np.argsort(x, 0), np.cumsum(x, 0), x.argmax()),
        "windows": (thor.nn.conv(x.T[None], TABLE.T[:, :, None]), thor.nn.max_pool(x[None], 2)),
        "flow": (thor.cond(x[0, 0] > 0, lambda: x + 1, lambda: x * 2), last, running),
        "waves": (extra["wave"] * 1j, np.fft.rfft(x, axis=0)),
        "gradient": thor.grad(lambda q: thor.nn.attention(q, TABLE, TABLE).sum())(TABLE * rate),
        "plain": (2 * n + 1, None, 1.5, extra["count"]),
    }


def arguments(n):
    rng = np.random.default_rng(n)
    extra = {"ids": rng.integers(0, 3, n, np.int32), "wave": np.complex64([1, 2j, 3 - 1j]), "count": np.array(10)}
    return rng.standard_normal((n, 4), np.float32), extra, 0.25, "tanh"


def rewrite(path, change):
    """Applies `change` to the file's manifest."""
    manifest, stored = container.parse(container.aligned(path.read_bytes()))
    change(manifest)
    data = container.Data()
    data.add(stored.tobytes())
    container.write(str(path), manifest, data)
