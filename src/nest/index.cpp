#include "nest/index.h"

#include <algorithm>

#include "support/arithmetic.h"

namespace thor::kernel {

Dim Index::coefficient(ExprId expr) const {
  const auto term = std::ranges::find(terms, expr, &Term::expr);
  return term == terms.end() ? 0 : term->coefficient;
}

uint64_t Index::hash() const {
  uint64_t seed = hash_combine(0, offset);
  for (const Term& term : terms) seed = hash_combine(hash_combine(seed, term.expr), term.coefficient);
  return seed;
}

Index operator+(const Index& a, const Index& b) {
  Index sum = a + b.offset;
  for (const Term& term : b.terms) {
    const auto place = std::ranges::lower_bound(sum.terms, term.expr, {}, &Term::expr);
    if (place == sum.terms.end() || place->expr != term.expr) {
      sum.terms.insert(place, term);
      continue;
    }
    place->coefficient += term.coefficient;
    if (place->coefficient == 0) sum.terms.erase(place);
  }
  return sum;
}

Index operator+(Index index, Dim offset) {
  index.offset += offset;
  return index;
}

Index operator*(Index index, Dim factor) {
  if (factor == 0) return {};
  index.offset *= factor;
  for (Term& term : index.terms) term.coefficient *= factor;
  return index;
}

Index flatten(const Coordinates& coordinates, const Strides& strides) {
  Index flat;
  for (size_t axis = 0; axis < coordinates.size(); ++axis) flat = flat + coordinates[axis] * strides[axis];
  return flat;
}

}  // namespace thor::kernel
