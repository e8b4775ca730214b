#include <limits>

#include "kernel/math/coefficients.h"
#include "kernel/math/elementary.h"

namespace thor::kernel::math {
namespace {

/// For a finite `x >= 0`. The low part makes up for the roundings in the quotient.
Pair positive_erfcx(Expr x) {
  const Expr u = x / (x + 3);
  const Expr excess = u * polynomial(u - 0.5, kErfcx);
  const Expr inverse = 1 / (x + 0.5);
  const Expr quotient = (excess + 0.5) * inverse;
  const Pair back = exact_product(quotient, x);
  const Expr miss = (mul_add(quotient, -0.5, 0.5 - back.high) + excess) - back.low;
  return {quotient, miss * inverse};
}

/// `erfinv(x)`, given `rest = 1 - |x|` to full precision where that is small.
Expr inverse_erf(Expr x, Expr rest) {
  const Expr is_tail = rest < 0.0012402;  // Where the other `w` would pass 6.
  const Expr w = -log(select(is_tail, rest, rest * (2 - rest)));
  const Expr root = close_sqrt(w);
  const Expr tail = mul_add(root, polynomial(rsqrt(root) - 0.40625, kErfInvTail), root);
  const Expr central = x * polynomial(w - 3, kErfInv);
  return select(is_tail, copy_sign(select(rest == 0, kInfinity, tail), x), central);
}

}  // namespace

Expr erfc(Expr x) {
  const Expr a = min(30, abs(x));
  const Pair scaled = positive_erfcx(a);
  const Expr gaussian = exp(exact_product(a, -a));
  const Expr tail = mul_add(scaled.high, gaussian, scaled.low * gaussian);
  return select(x < 0, 2 - tail, tail);
}

Expr erfcx(Expr x) {
  const double largest = x.single() ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  const Pair parts = positive_erfcx(min(largest, abs(x)));
  const Expr scaled = select(x == kInfinity, 0, parts.high + parts.low);
  const Expr mirrored = mul_add(exp(exact_product(x, x)), 2, -scaled);
  return select(x < 0, mirrored, scaled);
}

Expr erfinv(Expr x) { return inverse_erf(x, 1 - abs(x)); }

Expr erfcinv(Expr x) {
  const Expr rest = min(x, 2 - x);
  return inverse_erf(-(x - 1), rest);
}

}  // namespace thor::kernel::math
