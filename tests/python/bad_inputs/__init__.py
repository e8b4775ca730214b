"""Fuzzers of Thor's parsers: `python -m bad_inputs --help`.

Each module has `check(rng)`, which makes one input and returns what became of it. It raises if Thor was at fault.
"""
