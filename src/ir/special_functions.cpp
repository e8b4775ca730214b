#include "ir/special_functions.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "support/error.h"

namespace thor {
namespace {

using Real = long double;

constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
constexpr Real kNaN = std::numeric_limits<Real>::quiet_NaN();
constexpr Real kInverseRootOfPi = std::numbers::inv_sqrtpi_v<Real>;
constexpr int kNewtonSteps = 7;

Real erfcx(Real x) {
  if (x < -50) return kInfinity;
  if (x > 50) {
    Real series = 1;
    for (int k = 8; k > 0; --k) series = 1 - series * (2 * k - 1) / (2 * x * x);
    return series * kInverseRootOfPi / x;
  }
  const Real leading = static_cast<float>(x);  // Its square is exact.
  return std::exp(leading * leading) * std::exp((x - leading) * (x + leading)) * std::erfc(x);
}

/// Solves `erf(y) = x`, given also `rest = 1 - |x|`. Whichever is smaller must be exact.
Real inverse_erf(Real x, Real rest) {
  if (!(rest > 0)) return rest == 0 ? x * kInfinity : kNaN;
  const bool is_tail = rest < 0.5;
  Real y = is_tail ? std::sqrt(-std::log(rest)) : std::abs(x);
  for (int step = 0; step < kNewtonSteps; ++step) {
    const Real miss =
        is_tail ? std::log(std::erfc(y) / rest) * erfcx(y) : (std::abs(x) - std::erf(y)) * std::exp(y * y);
    y += miss / (2 * kInverseRootOfPi);
  }
  return std::copysign(y, x);
}

Real log_gamma(Real x) {
  int sign = 0;
  return std::isinf(x) ? x : lgammal_r(x, &sign);
}

/// It sums the difference from the function's root, so that nothing cancels there.
Real digamma(Real x) {
  if (x == kInfinity) return x;
  if (x < 0) {
    const Real angle = std::numbers::pi_v<Real> * (x - std::round(x));
    return angle == 0 ? kNaN : digamma(1 - x) - std::numbers::pi_v<Real> / std::tan(angle);
  }
  constexpr Real kRootHigh = 0x1.762d86356be3fp+0;
  constexpr Real kRootLow = 9.549995429965697e-17;
  constexpr Real kRoot = kRootHigh + kRootLow;
  constexpr int kShift = 24;
  if (x == 0) return -1 / x;
  Real slope = 0;
  for (int k = kShift - 1; k >= 0; --k) slope += 1 / ((x + k) * (kRoot + k));

  // Far out it is log(x) - s(1 / x). Horner's rule gives the slope of s between the two points along with its value.
  constexpr auto kSeries = std::to_array<Real>(
      {-691.0L / 32760, 0, 1.0L / 132, 0, -1.0L / 240, 0, 1.0L / 252, 0, -1.0L / 120, 0, 1.0L / 12, 0.5L, 0});
  const Real u = 1 / (x + kShift);
  const Real v = 1 / (kRoot + kShift);
  Real value = 0;
  Real series_slope = 0;
  for (const Real coefficient : kSeries) {
    series_slope = series_slope * u + value;
    value = value * v + coefficient;
  }
  const Real distance = (x - kRootHigh) - kRootLow;
  return distance * (slope + u * v * series_slope) + std::log1p(distance * v);
}

}  // namespace

long double special_function(Op op, long double x) {
  switch (op) {
    case Op::Erfcx: return erfcx(x);
    case Op::ErfInv: return inverse_erf(x, 1 - std::abs(x));
    case Op::ErfcInv: return inverse_erf(-(x - 1), x < 1 ? x : 2 - x);
    case Op::Gamma: return std::tgamma(x);
    case Op::LogGamma: return log_gamma(x);
    case Op::Digamma: return digamma(x);
    default: throw InternalError("{} is not defined for floats", op);
  }
}

}  // namespace thor
