"""Seeded random NumPy programs whose results are defined to the bit, and a shrinker for those that Thor gets wrong.

To try more seeds than the test suite does, run `python -m random_programs --help` in `tests/python`.
"""
