#include "guards.h"

#include "signature.h"

namespace thor::python {
namespace {

bool has_keys(nb::handle mapping, const std::vector<nb::handle>& keys) {
  size_t count = 0;
  for (const nb::handle key : mapping) {
    if (count == keys.size() || !same_value(key, keys[count])) return false;
    ++count;
  }
  return count == keys.size();
}

}  // namespace

Guards::Guards(nb::handle guards, nb::list& owner) {
  const auto keep = [&](const nb::object& object) -> nb::handle {
    owner.append(object);
    return object;
  };
  for (const nb::handle source : guards) {
    Guard guard{nb::cast<Fetch>(source.attr("fetch")), nb::cast<Test>(source.attr("test"))};
    if (!nb::try_cast(source.attr("holder"), guard.holder, false)) guard.fixed_holder = keep(source.attr("holder"));
    guard.key = keep(source.attr("key"));
    const nb::object expected = source.attr("expected");
    switch (guard.test) {
      case Test::Missing:
      case Test::Identical:
      case Test::Equal:
      case Test::Type: guard.expected = keep(expected); break;
      case Test::Length:
        guard.expected = keep(expected[0]);
        guard.number = nb::cast<size_t>(expected[1]);
        break;
      case Test::Keys:
        guard.expected = keep(expected[0]);
        for (const nb::handle key : expected[1]) guard.keys.push_back(keep(nb::borrow(key)));
        break;
      case Test::Repeat: guard.number = nb::cast<size_t>(expected); break;
      case Test::Array:
        keep(nb::borrow(expected.type()));
        Call().try_add_array(expected, guard.description);
        break;
    }
    guards_.push_back(std::move(guard));
  }
}

bool Guards::hold(Call& call) const {
  Values values(call.arena());
  values.reserve(call.statics.size() + guards_.size());
  values.assign(call.statics.begin(), call.statics.end());
  for (const Guard& guard : guards_) {
    nb::object value = fetch(guard, values);
    if (value.is_valid() ? !passes(guard, value, values, call) : guard.test != Test::Missing) return false;
    values.push_back(std::move(value));
  }
  return true;
}

nb::object Guards::fetch(const Guard& guard, const Values& values) {
  PyObject* const holder = guard.fixed_holder.is_valid() ? guard.fixed_holder.ptr() : values[guard.holder].ptr();
  if (guard.fetch == Fetch::Itself) return nb::borrow(holder);
  nb::object value;
  if (guard.fetch == Fetch::Attribute) {
    value = nb::steal(PyObject_GetAttr(holder, guard.key.ptr()));
  } else if (PyDict_Check(holder)) {
    value = nb::borrow(PyDict_GetItemWithError(holder, guard.key.ptr()));  // Never adds to a defaultdict.
  } else {
    value = nb::steal(PyObject_GetItem(holder, guard.key.ptr()));
  }
  if (value.is_valid()) return without_stand_in(std::move(value));
  if (PyErr_Occurred() != nullptr && PyErr_ExceptionMatches(PyExc_Exception) == 0) throw nb::python_error();
  PyErr_Clear();
  return value;
}

bool Guards::passes(const Guard& guard, nb::handle value, const Values& values, Call& call) {
  switch (guard.test) {
    case Test::Missing: return false;
    case Test::Identical: return value.is(guard.expected);
    case Test::Equal: return same_value(value, guard.expected);
    case Test::Type: return value.type().is(guard.expected);
    case Test::Length: return value.type().is(guard.expected) && nb::len(value) == guard.number;
    case Test::Keys: return value.type().is(guard.expected) && has_keys(value, guard.keys);
    case Test::Repeat: return value.is(values[guard.number]);
    case Test::Array: {
      Words description(call.arena());
      description.reserve(guard.description.size());
      return call.try_add_array(value, description) && description == guard.description;
    }
  }
  return false;
}

}  // namespace thor::python
