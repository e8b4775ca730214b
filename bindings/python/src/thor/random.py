"""Random numbers that are a pure function of a key: the same on every device, and fused into whatever reads them.

A key is a uint64. Using one twice gives the same numbers, so make new ones with `split` or `fold_in`.
"""

from thor._random.distributions import bernoulli, exponential, gumbel, normal, randint, truncated_normal, uniform
from thor._random.sampling import categorical, choice, permutation
from thor._random.stream import bits, fold_in, key, split

__all__ = [
    "bernoulli",
    "bits",
    "categorical",
    "choice",
    "exponential",
    "fold_in",
    "gumbel",
    "key",
    "normal",
    "permutation",
    "randint",
    "split",
    "truncated_normal",
    "uniform",
]
