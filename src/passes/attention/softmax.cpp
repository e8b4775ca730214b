#include "passes/attention/softmax.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace thor::attention {
namespace {

/// How many arithmetic operations deep a formula is followed, which bounds the work for each contraction.
constexpr int kDepth = 6;

bool is_mask(const Reader& reader, const Factor& factor) { return reader[factor.reading].type.dtype == DType::Bool; }

bool has_divisor(const Reader& reader, const Product& product) {
  return std::ranges::any_of(product,
                             [&](const Factor& factor) { return factor.inverted && !is_mask(reader, factor); });
}

template <typename Item>
std::vector<Item> joined(std::vector<Item> first, const std::vector<Item>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// If `reading` selects between a value and `fill`: the mask that keeps the value, and the value.
std::optional<std::pair<Factor, Reading>> as_masked(const Reader& reader, const Reading& reading, double fill) {
  if (reader[reading].op != Op::Where) return std::nullopt;
  for (const int kept : {1, 2}) {
    if (reader.is_constant(reader.operand(reading, 3 - kept), fill))
      return std::pair(Factor{reader.operand(reading, 0), kept == 2}, reader.operand(reading, kept));
  }
  return std::nullopt;
}

Product factorize(const Reader& reader, const Factor& whole, int depth) {
  const Reading reading = reader.origin(whole.reading);
  const Op op = reader[reading].op;
  if (reader.is_constant(reading, 1) && !is_mask(reader, whole)) return {};
  if (depth > 0 && (op == Op::Multiply || op == Op::Divide)) {
    return joined(factorize(reader, {reader.operand(reading, 0), whole.inverted}, depth - 1),
                  factorize(reader, {reader.operand(reading, 1), whole.inverted != (op == Op::Divide)}, depth - 1));
  }
  if (depth > 0 && op == Op::Pow && reader.is_constant(reader.operand(reading, 1), -1))
    return factorize(reader, {reader.operand(reading, 0), !whole.inverted}, depth - 1);
  if (depth > 0 && !whole.inverted) {
    if (op == Op::Cast && is_mask(reader, {reader.operand(reading, 0)})) return {{reader.operand(reading, 0)}};
    if (const auto masked = as_masked(reader, reading, 0)) {
      // A selection after the division would hide the NaNs of a row that is masked throughout.
      const Product kept = factorize(reader, {masked->second}, depth - 1);
      if (!has_divisor(reader, kept)) return joined(kept, {masked->first});
    }
  }
  return {{reading, whole.inverted}};
}

Product factorize(const Reader& reader, const Product& product) {
  Product factors;
  for (const Factor& factor : product) factors = joined(std::move(factors), factorize(reader, factor, kDepth));
  return factors;
}

bool are_same(const Reader& reader, const Factor& a, const Factor& b) {
  return a.inverted == b.inverted && reader.are_same(a.reading, b.reading);
}

/// In any order.
template <typename Item>
bool are_same(const Reader& reader, const std::vector<Item>& first, const std::vector<Item>& second);

bool are_same(const Reader& reader, const Term& a, const Term& b) {
  return a.negative == b.negative && are_same(reader, factorize(reader, a.factors), factorize(reader, b.factors));
}

template <typename Item>
bool are_same(const Reader& reader, const std::vector<Item>& first, const std::vector<Item>& second) {
  return std::ranges::is_permutation(first, second,
                                     [&](const Item& a, const Item& b) { return are_same(reader, a, b); });
}

/// The sum over the keys that `reading` is the logarithm of, if `logarithm` is its operation.
std::optional<Reading> logged_sum(const Reader& reader, const Reading& reading, Op logarithm) {
  const Reading origin = reader.origin(reading);
  if (reader[origin].op != logarithm) return std::nullopt;
  Reading sum = reader.operand(origin, 0);
  return reader.reduced(sum, Reduction::Sum) ? std::optional(std::move(sum)) : std::nullopt;
}

/// What `reading` is the row's maximum or minimum of. People keep that finite with a constant, which cancels too.
std::optional<Reading> extreme_of(const Reader& reader, const Reading& reading, Reduction kind) {
  const Reading origin = reader.origin(reading);
  const Node& node = reader[origin];
  if ((node.op != Op::Maximum && node.op != Op::Where) || origin.varies_with_key()) return reader.reduced(origin, kind);
  const int last = info(node.op).arity - 1;
  for (const auto& [extreme, guard] : {std::pair(last - 1, last), std::pair(last, last - 1)}) {
    const Node& constant = reader[reader.operand(origin, guard)];
    if (constant.op != Op::Constant) continue;
    const double value = constant.as<Scalar>().to_double();
    if (std::isfinite(value) || (node.op == Op::Maximum && value < 0))
      return reader.reduced(reader.operand(origin, extreme), kind);
  }
  return std::nullopt;
}

bool is_row_statistic(const Reader& reader, const Term& term) {
  const Reading& reading = term.factors[0].reading;
  return extreme_of(reader, reading, Reduction::Max) || extreme_of(reader, reading, Reduction::Min) ||
         logged_sum(reader, reading, Op::Log) || logged_sum(reader, reading, Op::Log2);
}

bool has_row_statistic(const Reader& reader, const std::vector<Term>& terms) {
  return std::ranges::any_of(terms, [&](const Term& term) { return is_row_statistic(reader, term); });
}

/// Expands a sum just enough to lay bare its row statistics. The rest keeps the user's arithmetic.
std::vector<Term> terms_of(const Reader& reader, const Reading& whole, bool negative, int depth) {
  const Reading reading = reader.origin(whole);
  const Op op = depth > 0 ? reader[reading].op : Op::Input;
  const auto of_operand = [&](int position, bool flips) {
    return terms_of(reader, reader.operand(reading, position), negative != flips, depth - 1);
  };
  std::vector<Term> terms;
  if (op == Op::Add || op == Op::Subtract) terms = joined(of_operand(0, false), of_operand(1, op == Op::Subtract));
  if (op == Op::Negative) terms = of_operand(0, true);
  for (int scaled = 0; scaled < (op == Op::Multiply ? 2 : op == Op::Divide ? 1 : 0); ++scaled) {
    if (has_row_statistic(reader, terms)) break;
    terms = of_operand(scaled, false);
    for (Term& term : terms) term.factors.push_back({reader.operand(reading, 1 - scaled), op == Op::Divide});
  }
  return has_row_statistic(reader, terms) ? terms : std::vector<Term>{{{{whole}}, negative}};
}

struct Quotient {
  Exponential exponential;
  std::vector<Reading> divisors;
};

std::optional<Quotient> as_quotient(const Reader& reader, const Reading& reading) {
  Quotient quotient;
  Exponential& exponential = quotient.exponential;
  std::vector<Reading> others;
  for (const Factor& factor : factors_of(reader, reading)) {
    if (is_mask(reader, factor)) {
      exponential.masks.push_back(factor);
    } else {
      (factor.inverted ? quotient.divisors : others).push_back(factor.reading);
    }
  }
  const Op base = others.size() == 1 ? reader[others[0]].op : Op::Input;
  if (base != Op::Exp && base != Op::Exp2) return std::nullopt;
  exponential.node = others[0].node;
  for (Term& term : terms_of(reader, reader.operand(others[0], 0), false, kDepth)) {
    const auto sum = logged_sum(reader, term.factors[0].reading, base == Op::Exp ? Op::Log : Op::Log2);
    if (sum && term.negative && term.factors.size() == 1 && exponential.masks.empty()) {
      quotient.divisors.push_back(*sum);
    } else {
      exponential.terms.push_back(std::move(term));
    }
  }
  return quotient;
}

/// Whether `shift` takes from one of `scores` its own largest value among the keys, masked or not.
bool is_stabiliser(const Reader& reader, const Term& shift, const Exponential& scores) {
  bool subtracts = shift.negative;
  for (auto scale = shift.factors.begin() + 1; scale != shift.factors.end(); ++scale) {
    const Node& node = reader[scale->reading];
    if (node.op == Op::Constant) {
      subtracts ^= node.as<Scalar>().to_double() < 0;
    } else if (reader.origin(scale->reading).varies_with_key()) {
      return false;
    }
  }
  const auto source = extreme_of(reader, shift.factors[0].reading, subtracts ? Reduction::Max : Reduction::Min);
  if (!source) return false;
  std::vector<Reading> candidates{*source};
  const auto masked = as_masked(reader, reader.origin(*source), -std::numeric_limits<double>::infinity());
  if (masked &&
      std::ranges::any_of(scores.masks, [&](const Factor& mask) { return are_same(reader, mask, masked->first); }))
    candidates.push_back(masked->second);

  Term opposite{shift.factors, !shift.negative};
  return std::ranges::any_of(candidates, [&](const Reading& candidate) {
    opposite.factors[0].reading = candidate;
    return std::ranges::any_of(scores.terms, [&](const Term& term) { return are_same(reader, term, opposite); });
  });
}

}  // namespace

Product factors_of(const Reader& reader, const Reading& reading) { return factorize(reader, {reading}, kDepth); }

std::optional<Exponential> find_softmax(const Reader& reader, const Reading& weights,
                                        const std::optional<Reading>& divisor) {
  std::optional<Quotient> share = as_quotient(reader, weights);
  if (share && divisor) share->divisors.push_back(*divisor);
  if (!share || share->divisors.size() != 1) return std::nullopt;
  const std::optional<Reading> summand = reader.reduced(share->divisors[0], Reduction::Sum);
  const std::optional<Quotient> total = summand ? as_quotient(reader, *summand) : std::nullopt;
  if (!total || !total->divisors.empty()) return std::nullopt;

  const Exponential& above = share->exponential;
  const Exponential& below = total->exponential;
  if (reader[{above.node}].op != reader[{below.node}].op || !are_same(reader, above.terms, below.terms) ||
      !are_same(reader, above.masks, below.masks))
    return std::nullopt;

  Exponential scores = above;
  std::erase_if(scores.terms, [&](const Term& term) { return is_stabiliser(reader, term, above); });
  if (scores.terms.empty() || has_row_statistic(reader, scores.terms)) return std::nullopt;
  return scores;
}

}  // namespace thor::attention
