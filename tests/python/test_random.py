"""`thor.random`, whose stream is public: it is checked against docs/random.md, written again in Python's integers."""

import math
import statistics

import numpy as np
import pytest

import thor
from support.compare import assert_close, assert_same
from support.counting import counted
from thor import random
from thor._testing import interpreted

KEY = random.key(2024)
MASK = 2**32 - 1


def threefry(key, counter):
    keys = [key & MASK, key >> 32, (key ^ key >> 32 ^ 0x1BD11BDA) & MASK]
    low, high = (counter + keys[0]) & MASK, ((counter >> 32) + keys[1]) & MASK
    for step in range(20):
        rotation = (13, 15, 26, 6, 17, 29, 16, 24)[step % 8]
        low = (low + high) & MASK
        high = (high << rotation & MASK | high >> (32 - rotation)) ^ low
        if step % 4 == 3:
            injection = step // 4 + 1
            low, high = (low + keys[injection % 3]) & MASK, (high + keys[(injection + 1) % 3] + injection) & MASK
    return high << 32 | low


def words(count):
    return [threefry(int(KEY), counter) for counter in range(count)]


def test_the_hash_gives_the_published_answers():
    assert threefry(0, 0) == 0x99BA4EFE_6B200159
    assert threefry(0x03707344_13198A2E, 0x85A308D3_243F6A88) == 0x483DF7A0_C4923A9C
    assert random.bits(random.key(0)).item() == 0x99BA4EFE_6B200159


def test_keys_are_as_defined_and_stay_numpys():
    assert (type(KEY), KEY, random.key(-1), random.key(np.int8(-1))) == (np.uint64, 2024, 2**64 - 1, 2**64 - 1)
    assert_same(random.split(KEY, (2, 2)), np.uint64([threefry(2024, 2**63 + k) for k in range(4)]).reshape(2, 2))
    assert_same(random.fold_in(KEY, 7), np.uint64(threefry(threefry(2024, 2**64 - 1), 7)))


def test_every_device_gives_the_defined_stream(device):
    def draw(key):
        shape = (3, 23)
        return (
            random.bits(key, shape),
            random.bits(key, shape, np.uint8),
            random.uniform(key, shape),
            random.uniform(key, shape, np.float32),
            random.uniform(key, shape, np.float16),
            random.bernoulli(key, 0.3, shape),
            random.randint(key, shape, -5, 2**62),
            random.normal(key, shape, np.float32),
        )

    *exact, normal = (x.ravel().tolist() for x in thor.jit(draw, device=device)(KEY))
    stream = words(69)
    assert exact == [
        stream,
        [word >> 56 for word in stream],
        *([(word >> 64 - count) / 2**count for word in stream] for count in (53, 24, 11)),
        [(word >> 11) / 2**53 < 0.3 for word in stream],
        [(word * (2**62 + 5) >> 64) - 5 for word in stream],
    ]
    assert_close(np.float32(normal), [statistics.NormalDist().inv_cdf(((w >> 40) + 0.5) / 2**24) for w in stream])


def test_the_other_distributions_are_as_defined():
    weights, logits = np.array([1.0, 0.0, 3.0, 4.0]), np.array([0.5, -np.inf, 1.0, 0.0])

    def draw(key):
        return (
            random.exponential(key, 8),
            random.gumbel(key, 8),
            random.truncated_normal(key, -1, 0.5, 8),
            random.truncated_normal(key, 1, np.inf, 8),
            random.uniform(key, 8, minval=np.arange(8), maxval=9),
            random.permutation(key, 8),
            random.permutation(key, np.arange(16).reshape(2, 8), axis=1)[1],
            random.choice(key, 8, 3, replace=False),
            random.choice(key, np.arange(5) * 2, 8),
            random.choice(key, 4, 8, p=weights),
            random.choice(key, 4, 3, replace=False, p=weights),
            random.categorical(key, logits, shape=2),
        )

    stream, normal = words(8), statistics.NormalDist()
    inside = np.array([((word >> 12) + 0.5) / 2**52 for word in stream])
    gumbel, order = -np.log(-np.log(inside)), np.argsort(np.uint64(stream))
    between = lambda a, b: [normal.inv_cdf(normal.cdf(a) * (1 - u) + normal.cdf(b) * u) for u in inside]  # noqa: E731
    scaled = [(word >> 11) / 2**53 * (9 - k) + k for k, word in enumerate(stream)]
    drawn = interpreted(draw)(KEY)
    for pair in zip(drawn, (-np.log(inside), gumbel, between(-1, 0.5), between(1, math.inf), scaled), strict=False):
        assert_close(*pair, ulps=64)
    assert [x.tolist() for x in drawn[5:]] == [
        order.tolist(),
        (order + 8).tolist(),
        order[:3].tolist(),
        [(word * 5 >> 64) * 2 for word in stream],
        np.searchsorted(weights.cumsum(), inside * 8).tolist(),
        sorted([0, 2, 3], key=lambda k: -gumbel[k] - math.log(weights[k])),
        (gumbel.reshape(2, 4) + logits).argmax(axis=1).tolist(),
    ]


def test_extreme_parameters():
    def draw(key, low):
        return (
            random.randint(key, 4, 0, 2**64, np.uint64),
            random.randint(key, 4, -128, 128, np.int8),
            random.randint(key, 4, low, low[::-1]),
            random.bernoulli(key, np.float32([0, 1, np.nan, 7])),
            random.truncated_normal(key, 10, 11, 4, np.float32),
        )

    whole, small, bounded, flags, far = interpreted(draw)(KEY, np.int32([3, 5, 5, 4]))
    assert whole.tolist() == words(4)
    assert small.tolist() == [(word >> 56) - 128 for word in words(4)]
    assert bounded.tolist() == [3, 5, 5, 4]
    assert flags.tolist() == [False, True, False, True]
    assert ((far > 10) & (far < 11)).all()


def test_numbers_fuse_into_their_reader_and_a_new_key_costs_nothing():
    @thor.jit
    def noisy(x, key):
        first, second = random.split(key)
        return np.where(random.bernoulli(first, 0.5, x.shape), x + random.normal(second, x.shape, x.dtype), 0)

    x = np.zeros((64, 500), np.float32)
    first = noisy(x, KEY)
    with counted() as new:
        second = noisy(x, random.key(1))
    assert (new["traces"], new["compilations"], new["launches"]) == (0, 0, 1)
    assert noisy.plan(x, KEY).peak_bytes == 0
    for y in (first, second):
        assert abs(y.mean()) < 0.02
        assert abs(y.var() - 0.5) < 0.03
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.03


def test_keys_can_be_batched_and_carried():
    def draws(key):
        step = lambda _, key: (None, random.uniform(key, 2))  # noqa: E731
        keys = random.split(key, 3)
        return thor.vmap(lambda key: random.uniform(key, 2))(keys), thor.scan(step, None, keys)[1]

    expected = np.stack([random.uniform(key, 2).numpy() for key in random.split(KEY, 3)])
    for actual in interpreted(draws)(KEY):
        assert_same(actual, expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: random.normal(0, 3), "needs a key, not int"),
        (lambda: random.normal(random.split(KEY), 3), "needs one key"),
        (lambda: random.key(1.5), "one integer"),
        (lambda: random.key(2**64), "64 bits"),
        (lambda: random.uniform(KEY, 3, np.int32), "dtype must be one of"),
        (lambda: random.bits(KEY, 3, np.int32), "unsigned"),
        (lambda: random.bernoulli(KEY, np.ones(4), (3,)), "cannot broadcast"),
        (lambda: random.randint(KEY, 3, 5, 5), "no integer"),
        (lambda: random.randint(KEY, 3, 0, 300, np.uint8), "outside the range"),
        (lambda: random.choice(KEY, 3, 4, replace=False), "cannot draw 4 from 3"),
        (lambda: random.choice(KEY, 3, p=[0.5, 0.5]), "one weight for each"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises((TypeError, ValueError, OverflowError), match=message):
        call()
