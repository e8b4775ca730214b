"""Works out, for each element of a program's results, the interval in which every correct run must land.

It evaluates the traced graph in NumPy, with two arrays for each node. Rounding is monotone, so exact operations need no
margin: they take points to points, signed zeros included. Only elementary functions and reordered sums widen one,
by what docs/numerics.md allows. Where an interval meets a discontinuity, that element alone becomes unknown.

The graph has no aliasing, complex numbers or transformations left in it, so one rule for each operation covers every
function. NumPy's own results must lie in the intervals too, which checks both the tracing and these rules.
"""
