"""Extents that depend on named dimensions, which only a function that is being exported sees."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, TypeAlias

import numpy as np

from thor._array.dispatch import IMPLEMENTATIONS
from thor._errors import TracingError, entry_point, is_internal, user_frame

#: An `int` or an `Extent`. Shapes are annotated as holding ints, which an `Extent` stands in for.
Size: TypeAlias = Any
Monomial: TypeAlias = "tuple[Atom, ...]"
Method = Callable[..., Any]

#: Stands for every dimension where only a preference depends on it. No real extent is a multiple of it.
_TYPICAL = 2**31 - 1


class Atom:
    """A named dimension, which has no operator; or `left // right`; or `max(left, 0)`. Its text identifies it."""

    def __init__(self, text: str, operator: str | None = None, left: Size = 0, right: Size = 0) -> None:
        self.text, self.operator, self.left, self.right = text, operator, left, right

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Atom) and self.text == other.text

    def __lt__(self, other: Atom) -> bool:
        return self.text < other.text

    def __hash__(self) -> int:
        return hash(self.text)


def _arithmetic(on_sizes: Method | None, on_floats: Method) -> tuple[Method, Method]:
    def combine(first: Any, second: Any) -> Any:
        if on_sizes is not None and _is_size(first) and _is_size(second):
            return on_sizes(first, second)
        if all(_is_size(x) or x.__class__ is float for x in (first, second)):
            return on_floats(*(IMPLEMENTATIONS[Extent](x) if type(x) is Extent else x for x in (first, second)))
        return NotImplemented

    return entry_point(combine), entry_point(lambda self, other: combine(other, self))


def _ordering(symbol: str, sign: int, margin: int) -> Method:
    """The comparison `sign * (self - other) >= margin`."""

    def compare(self: Extent, other: Any) -> Any:
        if other.__class__ is float:
            return _ordering_with_float(self, symbol, sign, other)
        if not _is_size(other):
            return NotImplemented
        slack = sign * (self - other) - margin
        if (holds := _least(slack) >= 0) or _least(-slack) > 0:
            return holds
        return refuse(f"`{self} {symbol} {other}`", self, other)

    return entry_point(compare)


def _ordering_with_float(extent: Extent, symbol: str, sign: int, number: float) -> bool:
    if _least(extent) > number or number == math.inf:
        return (number == math.inf) == (sign < 0)
    return refuse(f"`{extent} {symbol} {number}`", extent)


def _needing_value(purpose: str) -> Method:
    return entry_point(lambda self, *_: refuse(purpose, self))


class Extent:
    """A polynomial in atoms that is not a constant. It acts as a Python int as far as every size from 1 up allows.

    Thor's own code tests extents for equality only to take a shortcut, or to check that shapes match. So to that code
    an extent equals only the same formula, while the user's code is refused an answer that depends on the size.
    """

    __slots__ = ("terms",)

    def __init__(self, terms: tuple[tuple[Monomial, int], ...]) -> None:
        self.terms = terms

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int  # For `isinstance`.

    __add__, __radd__ = _arithmetic(lambda a, b: _sum([*_terms_of(a), *_terms_of(b)]), operator.add)
    __sub__, __rsub__ = _arithmetic(lambda a, b: a + -b, operator.sub)
    __mul__, __rmul__ = _arithmetic(lambda a, b: _product(a, b), operator.mul)
    __floordiv__, __rfloordiv__ = _arithmetic(lambda a, b: _quotient(a, b), operator.floordiv)
    __mod__, __rmod__ = _arithmetic(lambda a, b: a - a // b * b, operator.mod)
    __divmod__, __rdivmod__ = _arithmetic(lambda a, b: (a // b, a % b), divmod)
    __pow__, __rpow__ = _arithmetic(lambda a, b: _power(a, b), operator.pow)
    __truediv__, __rtruediv__ = _arithmetic(None, operator.truediv)

    __ge__, __gt__ = _ordering(">=", 1, 0), _ordering(">", 1, 1)
    __le__, __lt__ = _ordering("<=", -1, 0), _ordering("<", -1, 1)

    __index__ = _needing_value("A Python integer (for len, range, a list or NumPy itself)")
    __int__, __float__ = _needing_value("int()"), _needing_value("float(), or a function of math,")
    __array__ = lambda self, dtype=None, copy=None: refuse("A NumPy array", self)  # noqa: E731
    __lshift__ = __rshift__ = __and__ = __or__ = __xor__ = _needing_value("A bitwise operator")
    __rlshift__ = __rrshift__ = __rand__ = __ror__ = __rxor__ = __lshift__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not callable(getattr(int, name, None)):
            raise AttributeError(f"'int' object has no attribute '{name}'")
        refuse(f"int.{name}", self)

    def __neg__(self) -> Extent:
        return Extent(tuple((monomial, -factor) for monomial, factor in self.terms))

    def __pos__(self) -> Extent:
        return self

    def __abs__(self) -> Size:
        return 2 * maximum(self, 0) - self

    def __eq__(self, other: object) -> Any:
        return self._equals(other) if _is_size(other) or other.__class__ is float else NotImplemented

    def __ne__(self, other: object) -> Any:
        return not self._equals(other) if _is_size(other) or other.__class__ is float else NotImplemented

    def __bool__(self) -> bool:
        return not self._equals(0)

    def _equals(self, other: Any) -> bool:
        if type(other) is Extent and other.terms == self.terms:
            return True
        if is_internal(sys._getframe(2).f_code):
            return False
        if _is_size(other) and (_least(self - other) > 0 or _least(other - self) > 0):
            return False
        return refuse(f"`{self} == {other}`", self, other)

    def __hash__(self) -> int:
        return hash(self.terms)

    @entry_point
    def __array_ufunc__(self, *args: Any, **kwargs: Any) -> Any:
        return IMPLEMENTATIONS[np.ndarray.__array_ufunc__](self, *args, **kwargs)

    def __repr__(self) -> str:
        text = ""
        for monomial, factor in sorted(self.terms, key=lambda term: (not term[0], term[1] < 0)):
            parts = [str(abs(factor))] * (abs(factor) != 1 or not monomial) + [atom.text for atom in monomial]
            text += (" - " if factor < 0 else " + ") + " * ".join(parts)
        return text[3:] if text.startswith(" +") else f"-{text[3:]}"


def named(name: str) -> Extent:
    return _of_atom(Atom(name))


def _is_size(value: Any) -> bool:
    return type(value) in (Extent, int, bool)


def is_named(size: Size) -> bool:
    """Whether it depends on a named dimension."""
    return type(size) is Extent


def as_size(value: Any) -> Size:
    """`operator.index`, which lets an `Extent` through."""
    return value if type(value) is Extent else operator.index(value)


def _terms_of(size: Size) -> tuple[tuple[Monomial, int], ...]:
    return size.terms if type(size) is Extent else (((), int(size)),)


def _names_in(size: Size) -> set[str]:
    atoms = _atoms(size)
    return {atom.text for atom in atoms if atom.operator is None}.union(
        *(_names_in(part) for atom in atoms for part in (atom.left, atom.right))
    )


def formula(size: Size) -> Any:
    """As a file holds it: an integer, a name, or a list of an operator and its operands."""
    if type(size) is not Extent:
        return operator.index(size)

    def of_atom(atom: Atom) -> Any:
        return atom.text if atom.operator is None else [atom.operator, formula(atom.left), formula(atom.right)]

    def joined(symbol: str, operands: list[Any]) -> Any:
        return operands[0] if len(operands) == 1 else [symbol, *operands]

    terms = [[factor] * (factor != 1 or not atoms) + [*map(of_atom, atoms)] for atoms, factor in size.terms]
    return joined("+", [joined("*", factors) for factors in terms])


def refuse(purpose: str, *sizes: Any) -> NoReturn:
    names = sorted(set().union(*(_names_in(size) for size in sizes if type(size) is Extent)))
    frame, _ = user_frame()
    raise TracingError(
        f"{purpose} needs the value of the named dimension {' and '.join(map(repr, names))}, which may be any size "
        f"from 1 up ({frame.f_code.co_filename}, line {frame.f_lineno}). Read it as x.shape[k] and use it with +, -, * "
        "and //, in shapes, or as an operand of NumPy's functions. Or give it a fixed size in the spec."
    )


def typical(size: Size) -> int:
    """Its value when every dimension is large, for choices such as a layout that any answer serves."""
    if type(size) is not Extent:
        return size  # type: ignore[no-any-return]

    def value(atom: Atom) -> int:
        if atom.operator == "//":
            return typical(atom.left) // (typical(atom.right) or 1)
        return _TYPICAL if atom.operator is None else max(typical(atom.left), 0)

    return sum(factor * math.prod(map(value, monomial)) for monomial, factor in size.terms)


def maximum(first: Size, second: Size) -> Size:
    """It has one form for each value that slices give, so that `x[2:]` and `x[:-2]` have one shape."""
    excess = first - second
    if (is_first := _least(excess) >= 0) or _least(-excess) >= 0:
        return first if is_first else second
    if excess.terms[-1][1] < 0:
        return maximum(second, first)
    for atom in _atoms(excess):
        if atom.operator == "max" and type(shift := excess - _of_atom(atom)) is int and shift <= 0:
            return second + maximum(atom.left + shift, 0)
    return second + _of_atom(Atom(f"max({excess}, 0)", "max", excess))


def minimum(first: Size, second: Size) -> Size:
    return first + second - maximum(first, second)


def positions_of(part: slice, length: Size) -> tuple[Size, Size, int]:
    """The first position that a slice takes, how many it takes, and its step. If it takes none, the first is any."""
    if Extent not in (type(length), type(part.start), type(part.stop)):
        taken = range(*part.indices(length))
        return taken.start, len(taken), taken.step
    step = 1 if part.step is None else operator.index(part.step)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    lower, upper = (part.start, part.stop) if step > 0 else (part.stop, part.start)
    # Backwards, a slice takes `lower < position <= upper`.
    shift = int(step < 0)
    low, high = 0, length
    if lower is not None:
        low = maximum(length + lower + shift, 0) if (lower := as_size(lower)) < 0 else lower + shift
    if upper is not None:
        high = length + upper + shift if (upper := as_size(upper)) < 0 else minimum(upper + shift, length)
    return high - 1 if shift else low, maximum((high - low + abs(step) - 1) // abs(step), 0), step


def _least(size: Size) -> float:
    """A bound below its value at every size from 1 up."""
    if type(size) is not Extent:
        return size  # type: ignore[no-any-return]
    outermost = max((atom for atom in _atoms(size) if atom.operator), key=lambda atom: len(atom.text), default=None)
    return _least_of_polynomial(size) if outermost is None else _least_without(size, outermost)


def _least_of_polynomial(size: Extent) -> float:
    shifted = sum(factor * math.prod(_of_atom(atom) + 1 for atom in monomial) for monomial, factor in size.terms)
    terms = dict(_terms_of(shifted))  # Now each dimension runs from 0 up.
    constant = terms.pop((), 0)
    return constant if all(factor > 0 for factor in terms.values()) else -math.inf


def _least_without(size: Extent, atom: Atom) -> float:
    """Writes `size` as `weight * atom + rest`, and puts a bound of `atom` in its place."""
    weight = _sum((_divided(monomial, (atom,)), factor) for monomial, factor in size.terms if atom in monomial)
    rest = size - weight * _of_atom(atom)
    rises = _least(weight) >= 0
    if atom.operator == "max":
        return (max if rises else min)(_least(rest), _least(weight * atom.left + rest))
    if not rises and _least(-weight) < 0:
        return -math.inf
    if type(atom.right) is Extent:
        if _least(atom.right) > 0 and (multiple := _exact_quotient(weight, atom.right)) is not None:  # As in `%`.
            return _least(multiple * (atom.left - (atom.right - 1) * rises) + rest)
        is_bounded = _least(atom.left) >= 0 and _least(atom.right) >= 0
        return _least(rest if rises else weight * atom.left + rest) if is_bounded else -math.inf
    scaled = _least(weight * (atom.left - (atom.right - 1) * rises) + atom.right * rest)
    return scaled if scaled == -math.inf else -(-scaled // atom.right)


def _atoms(size: Size) -> list[Atom]:
    return sorted({atom for monomial, _ in _terms_of(size) for atom in monomial})


def _of_atom(atom: Atom) -> Extent:
    return Extent((((atom,), 1),))


def _sum(terms: Iterable[tuple[Any, int]]) -> Size:
    """Its terms go from the lowest degree to the highest."""
    totals: dict[Monomial, int] = {}
    for monomial, factor in terms:
        totals[monomial] = totals.get(monomial, 0) + factor
    kept = sorted((term for term in totals.items() if term[1]), key=lambda term: (len(term[0]), term[0]))
    return Extent(tuple(kept)) if kept and kept[-1][0] else totals.get((), 0)


def _product(first: Size, second: Size) -> Size:
    return _sum((tuple(sorted(a + b)), x * y) for a, x in _terms_of(first) for b, y in _terms_of(second))


def _power(base: Size, exponent: Size) -> Size:
    if type(exponent) is Extent or exponent < 0:
        refuse(f"`{_grouped(base)} ** {_grouped(exponent)}`", base, exponent)
    return math.prod([base] * exponent)


def _divided(monomial: Monomial, divisor: Monomial) -> Monomial | None:
    rest = list(monomial)
    for atom in divisor:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)


def _quotient(dividend: Size, divisor: Size) -> Size:
    if type(divisor) is Extent:
        exact = _exact_quotient(dividend, divisor)
        return _floor_of(dividend, divisor) if exact is None else exact
    if divisor < 0:
        return -dividend // -divisor
    whole = _sum((monomial, factor // divisor) for monomial, factor in dividend.terms)
    rest = dividend - whole * divisor
    if type(rest) is not Extent:
        return whole
    common = math.gcd(divisor, *(factor for monomial, factor in rest.terms if monomial))
    return whole + _floor_of(_sum((monomial, factor // common) for monomial, factor in rest.terms), divisor // common)


def _exact_quotient(dividend: Size, divisor: Extent) -> Size | None:
    leading, leading_factor = divisor.terms[-1]
    quotient = 0
    while type(dividend) is Extent:
        monomial, factor = dividend.terms[-1]
        if (rest := _divided(monomial, leading)) is None or factor % leading_factor:
            return None
        term = _sum([(rest, factor // leading_factor)])
        quotient, dividend = quotient + term, dividend - term * divisor
    return None if dividend else quotient


def _floor_of(dividend: Size, divisor: Size) -> Extent:
    return _of_atom(Atom(f"({_grouped(dividend)} // {_grouped(divisor)})", "//", dividend, divisor))


def _grouped(size: Size) -> str:
    return f"({size})" if " " in str(size) else str(size)
