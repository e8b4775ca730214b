"""Captured values that the function reaches in a roundabout way, or also changes, are not served stale either."""

import collections
import enum
import functools
import types

import numpy as np
import pytest

import thor

X = np.arange(4, dtype=np.float32)


class Knob:
    def __init__(self):
        self.value = 1
        self.table = {"value": 1}
        self.items = collections.UserList([1])
        self.array = np.ones(1, np.float32)
        self.record = np.ones(1, [("value", "f4")])[0]

    def turn(self):
        self.value = self.table["value"] = self.array[0] = self.record["value"] = self.items[0] = 3

    def times(self, factor):
        return self.value * factor

    once = functools.partialmethod(times, 1)

    @functools.singledispatchmethod
    def dispatched(self, argument):
        raise TypeError

    @dispatched.register
    def _(self, argument: int):
        return self.value


def dispatching_to(function):
    dispatcher = functools.singledispatch(lambda argument: None)
    dispatcher.register(int, function)
    return dispatcher


def member_for(knob):
    class Mode(enum.Enum):
        ONLY = knob.table

        def read(self):
            return knob.value

    Mode.ONLY.next = Mode.ONLY
    return Mode.ONLY


def number_with(knob):
    class Number(float):
        def read(self):
            return knob.value

    return Number(0)


def matched(held):
    match held:
        case Knob(value=found):
            return found


@pytest.mark.parametrize(
    ("hold", "read"),
    [
        (lambda knob: knob.table.get, lambda held: held("value")),
        (lambda knob: knob.array.sum, lambda held: held()),
        (lambda knob: knob.record, lambda held: held["value"]),
        (lambda knob: {knob}, lambda held: sum(knob.value for knob in held)),
        (lambda knob: {knob: None}, lambda held: sum(knob.value for knob in held)),
        (lambda knob: frozenset({knob}), lambda held: sum(knob.value for knob in held)),
        (lambda knob: knob.items, lambda held: held[0]),
        (member_for, lambda held: held.next.next.read()),
        (member_for, lambda held: held.value["value"]),
        (lambda knob: type(member_for(knob)), lambda held: held.ONLY.read()),
        (number_with, lambda held: held.read()),
        (lambda knob: knob, matched),
        (lambda knob: knob, lambda held: held.once()),
        (lambda knob: knob, lambda held: held.dispatched(0)),
        (lambda knob: dispatching_to(lambda argument: knob.value), lambda held: held(0)),
        (lambda knob: np.vectorize(lambda argument: knob.value), lambda held: held(0)),
    ],
)
def test_what_a_standard_wrapper_or_container_leads_to_is_checked(hold, read):
    knob = Knob()
    held = hold(knob)
    function = thor.jit(lambda x: x * read(held))
    traces = thor.stats()["traces"]
    assert [function(X)[1], function(X)[1], thor.stats()["traces"] - traces] == [1, 1, 1]
    knob.turn()
    assert function(X)[1] == 3


def test_a_helper_whose_code_is_replaced_is_traced_again():
    def helper(x):
        return x + 1

    helper.__qualname__ = "helper"  # As in a notebook's cell.
    function = thor.jit(lambda x: helper(x) * 2)
    assert function(X)[0] == 2
    helper.__code__ = (lambda x: x + 5).__code__
    assert function(X)[0] == 10


def through_a_local(state, counts, key):
    step = state.step + 1
    state.step = step
    return step


def before_it_is_replaced(state, counts, key):
    step = state.step
    state.step = 5
    return step


def by_a_constant_key(state, counts, key):
    step = counts["step"] = counts["step"] + 1
    return step


def by_a_variable_key(state, counts, key):
    counts[key] += 1
    return counts[key]


def by_a_method(state, counts, key):
    counts["step"] += 1
    return sum(counts.values())


@pytest.mark.parametrize(
    "read", [through_a_local, before_it_is_replaced, by_a_constant_key, by_a_variable_key, by_a_method]
)
def test_a_counter_that_is_read_only_once_is_not_stale(read):
    def results(wrap):
        state, counts = types.SimpleNamespace(step=0), {"step": 0}
        function = wrap(lambda x: x * read(state, counts, "step"))
        first = [function(X)[1] for _ in range(3)]
        state.step = counts["step"] = 10
        return [*first, function(X)[1]]

    assert results(thor.jit) == results(lambda function: function)


def test_counters_that_are_only_updated_cause_no_trace():
    state, counts, key = types.SimpleNamespace(a=0, b=0), {"a": 0, "b": 0, "c": 0}, "c"

    @thor.jit
    def function(x):
        state.a += len(x)
        state.b = state.b + 1
        counts["b"] = counts["b"] + 1
        counts[key] += 1
        return x[1:]

    for _ in range(3):
        function(X)
    assert (state.a, state.b, counts) == (4, 1, {"a": 0, "b": 1, "c": 1})
