#pragma once

#include "python.h"

#include <vector>

#include "arrays.h"
#include "call.h"

namespace thor::python {

/// How to make a function's result from the operands of a finished call.
class Result {
 public:
  enum class Kind : uint8_t {
    Constant,  ///< `object` itself.
    Operand,   ///< An operand as the caller knows it.
    Scalar,    ///< A 0-d operand, as a NumPy scalar.
    Float,     ///< A 0-d operand, as a Python float.
    View,      ///< Part of an operand.
    Tuple,
    List,
    Dict,   ///< `children` are keys and values in turn.
    Apply,  ///< `object(*children)`.
  };

  /// `recipe` is a `thor._tracing.results.Recipe`. Objects to keep alive go into `owner`.
  Result(nb::handle recipe, nb::list& owner);

  nb::object build(Call& call) const;

 private:
  nb::object build_tuple(Call& call) const;

  Kind kind_;
  nb::handle object_;
  size_t operand_;
  std::vector<Result> children_;
  npy_intp byte_offset_;
  Layout layout_;
  bool writeable_;
  bool of_parts_;
};

}  // namespace thor::python
