#pragma once

#include "python.h"

#include <span>
#include <vector>

#include "call.h"

namespace thor::python {

/// The parameters that `static_argnames` names.
struct StaticParameters {
  std::vector<size_t> positions;
  std::vector<nb::object> names;
};

/// Arguments as vectorcall passes them.
struct Arguments {
  std::span<PyObject* const> positional;
  std::span<PyObject* const> keyword_values;
  PyObject* keyword_names;  ///< A tuple, or null.
};

/// Fills in the signature and the operands of `call`. Leaves come in the order of `thor._nest`.
void read_arguments(const Arguments& arguments, const StaticParameters& parameters, Call& call);

uint64_t hash_signature(const Call& call);

/// Whether only `value` itself can match it as a static argument.
bool is_known_by_identity(nb::handle value);

/// While a function is traced, its captured arrays are swapped for objects of this type.
void set_stand_in_type(nb::handle type);
nb::object without_stand_in(nb::object value);

/// Whether a trace that saw one is right for the other. Unlike `==`, it tells 1 from 1.0 and 0.0 from -0.0.
bool same_value(nb::handle first, nb::handle second);

}  // namespace thor::python
