#pragma once

#include "python.h"

#include <vector>

#include "call.h"

namespace thor::python {

/// Checks that what a function captured is as it was when traced, and adds its captured arrays to a call.
///
/// Each guard fetches one value from a holder and tests it. Values are numbered: first the call's static arguments,
/// then one for each guard. So `cfg["dt"]` is two guards, and the holder of the second is the value of the first.
class Guards {
 public:
  enum class Fetch : uint8_t { Attribute, Item, Itself };
  enum class Test : uint8_t {
    Missing,    ///< The holder has no such attribute or item.
    Identical,  ///< To `expected`.
    Equal,      ///< To `expected`, by `same_value`.
    Type,       ///< Is `expected`.
    Length,     ///< `expected` is a sequence's type and length.
    Keys,       ///< `expected` is a mapping's type and keys.
    Repeat,     ///< It is the very value that has the number `expected`.
    Array,      ///< Of the dtype and layout of `expected`, which is not kept.
  };

  /// `guards` are `thor._tracing.captures.Guard`s. Objects to keep alive go into `owner`.
  Guards(nb::handle guards, nb::list& owner);

  bool empty() const { return guards_.empty(); }
  bool hold(Call& call) const;

 private:
  struct Guard {
    Fetch fetch;
    Test test;
    nb::handle fixed_holder;
    size_t holder = 0;
    nb::handle key;
    nb::handle expected;
    std::vector<nb::handle> keys;
    size_t number = 0;
    Words description;
  };
  using Values = std::pmr::vector<nb::object>;

  static nb::object fetch(const Guard& guard, const Values& values);
  static bool passes(const Guard& guard, nb::handle value, const Values& values, Call& call);

  std::vector<Guard> guards_;
};

}  // namespace thor::python
