"""Arrays inside objects that are not nests: they come out right, or are refused, and are never passed over."""

import collections
import dataclasses
import types

import numpy as np
import pytest

import thor
from support.compare import assert_same

X = np.arange(4.0)


@dataclasses.dataclass
class Box:
    item: object


@dataclasses.dataclass(frozen=True, slots=True)
class Slotted:
    item: object


@dataclasses.dataclass
class Derived:
    item: object
    unset: object = dataclasses.field(init=False)

    def __post_init__(self):
        self.twice = self.item * 2


def test_dataclasses_nest_in_a_result():
    function = thor.jit(lambda x, t: (Box([Slotted(Derived(x + 1))]), Box(Box(t * 2))))
    for x, t in ((X, 1.0), (X + 5, 2.0)):
        arrays, number = function(x, t)
        assert_same(arrays.item[0].item.item, x + 1)
        assert_same(arrays.item[0].item.twice, 2 * x + 2)
        assert number == Box(Box(2 * t))


def test_an_object_with_nothing_traced_is_returned_as_it_is():
    settings = Box(Box(X))
    settings.item.parent = settings
    assert thor.jit(lambda x: (x + settings.item.item, settings))(X)[1] is settings


@pytest.mark.parametrize(
    "function",
    [
        lambda x, t: types.SimpleNamespace(step=t * 2),
        lambda x, t: types.SimpleNamespace(inner=Slotted(x)),
        lambda x, t: Box(types.SimpleNamespace(item=x)),
        lambda x, t: collections.deque([x + 1]),
        lambda x, t: (x + k for k in range(2)),
        lambda x, t: map(abs, x),
    ],
)
def test_a_result_that_cannot_be_made_anew_is_refused(function):
    with pytest.raises(TypeError, match="cannot return a"):
        thor.jit(function)(X, 1.0)


def with_rules(function, backward):
    custom = thor.custom_vjp(function)
    custom.defvjp(lambda x: (function(x), None), backward)
    return custom


@pytest.mark.parametrize(
    "call",
    [
        lambda: thor.grad(lambda x: thor.stop_gradient(Box(x)).item.sum())(X),
        lambda: thor.jvp(Box, (X,), (X,)),
        lambda: thor.jvp(lambda box: box.item * 2, (Box(X),), (Box(X + 1),)),
        lambda: thor.vjp(Box, X),
        lambda: thor.vmap(Box)(X),
        lambda: thor.grad(lambda x: with_rules(Box, lambda _, t: (t.item,))(x).item.sum())(X),
        lambda: thor.grad(lambda x: with_rules(lambda box: box.item, lambda _, t: (Box(-t),))(Box(x)).sum())(X),
    ],
)
def test_a_transformation_refuses_arrays_that_it_would_not_see(call):
    with pytest.raises(TypeError, match="does not look for arrays inside a Box"):
        call()


def test_an_object_with_no_derivative_passes_through():
    assert_same(thor.jvp(lambda box, x: box.item * x, (Box(X), X), (None, X + 1))[1], X * (X + 1))
    assert_same(thor.grad(lambda x: (x.sum(), Box(x * 3)), has_aux=True)(X)[1].item, X * 3)
