#pragma once

#include <optional>
#include <vector>

#include "passes/attention/reading.h"

namespace thor::attention {

/// A bool counts as one or zero, and inverting it negates it.
struct Factor {
  Reading reading;
  bool inverted = false;
};
using Product = std::vector<Factor>;

/// Takes apart multiplications, divisions, and selections between a value and zero.
Product factors_of(const Reader& reader, const Reading& reading);

/// Its first factor is never inverted.
struct Term {
  Product factors;
  bool negative = false;
};

/// The exponential of the sum of `terms` wherever all `masks` hold, and zero elsewhere.
struct Exponential {
  NodeId node = 0;  ///< The `exp` or `exp2`.
  std::vector<Term> terms;
  Product masks;
};

/// The exponential that `weights`, over `divisor` if there is one, is the share of among the keys. Its terms lack the
/// row's maximum, which cancels.
std::optional<Exponential> find_softmax(const Reader& reader, const Reading& weights,
                                        const std::optional<Reading>& divisor);

}  // namespace thor::attention
