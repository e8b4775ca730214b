"""The limits of `docs/limits.md` that Python enforces."""

#: Of an argument or a result, as in NumPy.
MOST_AXES = 64
#: Of a value on the way: `tile` and `kron` double the axes, and each `vmap` adds one.
MOST_INNER_AXES = 192
MOST_BYTES = 2**63 - 1
#: That one trace makes. An endless loop reaches it within a gigabyte.
MOST_NODES = 2_000_000
#: Of branches and loops, one inside another. Python's own limit on recursion comes soon after.
DEEPEST_BODIES = 64
#: Inside one conditional of `thor.physical`, counting each as often as a branch holds it.
MOST_CONDITIONALS = 1000

# Of tuples, lists and dicts. The native module's `signature.cpp` has the same.
DEEPEST_NEST = 200
MOST_ITEMS = 1_000_000
