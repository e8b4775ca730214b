import contextlib

import thor


@contextlib.contextmanager
def counted():
    """Yields a dict that, after the block, holds how much each of `thor.stats()` grew in it."""
    before, growth = thor.stats(), {}
    yield growth
    growth.update({name: count - before[name] for name, count in thor.stats().items()})
