#include "cuda/schedule/team.h"

#include <algorithm>
#include <bit>

#include "support/error.h"

namespace thor::cuda {

using namespace kernel;

namespace {

template <typename Move>
Partial move_parts(Partial partial, Move move) {
  return {move(partial.value), partial.position ? move(partial.position) : Value{}};
}

}  // namespace

Team::Team(Builder& builder, SharedMemory& shared, int size, int block_size, bool interleaved)
    : builder_(builder),
      shared_(shared),
      size_(size),
      block_size_(block_size),
      spacing_(interleaved && size > 1 ? block_size / size : 1),
      thread_(builder.special(Opcode::ThreadId)) {}

Value Team::quotient(Value value, int divisor) const {
  return builder_.apply(Opcode::Shr, {value, integer(std::countr_zero<unsigned>(divisor))});
}

Value Team::remainder(Value value, int divisor) const {
  return divisor == 1 ? integer(0) : builder_.apply(Opcode::And, {value, integer(divisor - 1)});
}

Value Team::size() const { return is_block() ? builder_.special(Opcode::BlockSize) : integer(size_); }

Value Team::member() const {
  if (is_block()) return thread_;
  return spacing_ == 1 ? remainder(thread_, size_) : quotient(thread_, spacing_);
}

Value Team::number() const {
  if (is_block()) return integer(0);
  return spacing_ == 1 ? quotient(thread_, size_) : remainder(thread_, spacing_);
}

Partial Team::reduce(Reduction reduction, Partial partial) const {
  partial = reduce_in_warp(reduction, partial, spacing_, std::min(spacing_ * size_, kWarpSize));
  if (spacing_ > 1) return reduce_interleaved_warps(reduction, partial);
  if (!is_block()) return partial;
  // As in an accumulator, position zero is right if nothing beats the identity.
  partial.value = from_each_warp(partial.value, identity(reduction, builder_.type(partial.value).dtype));
  if (partial.position) partial.position = from_each_warp(partial.position, {builder_.type(partial.position).dtype, 0});
  return reduce_in_warp(reduction, partial, 1, kWarpSize);
}

/// Merges the lanes whose ids differ only in the bits from `first_mask` up to `end_mask`.
Partial Team::reduce_in_warp(Reduction reduction, Partial partial, int first_mask, int end_mask) const {
  if (first_mask >= end_mask) return partial;
  for (int mask = first_mask; mask < end_mask; mask *= 2) {
    const auto exchange = [&](Value part) { return builder_.apply(Opcode::WarpXor, {part, integer(mask)}); };
    partial = merge(builder_, reduction, partial, move_parts(partial, exchange));
  }
  const bool picks = reduction == Reduction::Max || reduction == Reduction::Min;
  if (!picks || !is_float(builder_.type(partial.value).dtype)) return partial;
  // Which of 0.0 and -0.0 wins depends on the order, which differs from lane to lane.
  const Value first_lane = builder_.apply(Opcode::And, {thread_, integer((kWarpSize - 1) & ~(end_mask - first_mask))});
  return {builder_.apply(Opcode::WarpIndex, {partial.value, first_lane})};
}

Partial Team::reduce_interleaved_warps(Reduction reduction, Partial partial) const {
  const int period = std::max(spacing_, kWarpSize);
  const std::vector<Value> values = from_each_turn(partial.value, period);
  const std::vector<Value> positions =
      partial.position ? from_each_turn(partial.position, period) : std::vector<Value>(values.size());
  std::vector<Partial> parts;
  for (size_t k = 0; k < values.size(); ++k) parts.push_back({values[k], positions[k]});
  for (size_t half = parts.size() / 2; half > 0; half /= 2)
    for (size_t k = 0; k < half; ++k) parts[k] = merge(builder_, reduction, parts[k], parts[k + half]);
  return parts[0];
}

/// Gives lane `k` of every warp the `value` of the last lane of warp `k`, or `nothing` if the block has no such warp.
Value Team::from_each_warp(Value value, Scalar nothing) const {
  const Value mailbox = shared_.mailbox(nothing.dtype, kWarpSize);
  const Value lane = remainder(thread_, kWarpSize);
  const Value is_last = builder_.apply(Opcode::Eq, {lane, integer(kWarpSize - 1)});
  builder_.store(mailbox, quotient(thread_, kWarpSize), value, is_last);
  builder_.barrier();
  const Value exists = builder_.less(lane, quotient(size(), kWarpSize));
  const Value received = builder_.load(mailbox, lane, 1, exists);
  builder_.barrier();
  return builder_.select(exists, received, builder_.constant(nothing));
}

/// The `value` of each thread whose id equals this one's modulo `period`.
std::vector<Value> Team::from_each_turn(Value value, int period) const {
  const Value mailbox = shared_.mailbox(builder_.type(value).dtype, block_size_);
  builder_.store(mailbox, thread_, value);
  builder_.barrier();
  std::vector<Value> received;
  for (int first = 0; first < block_size_; first += period)
    received.push_back(builder_.load(mailbox, builder_.add(remainder(thread_, period), integer(first)), 1));
  builder_.barrier();
  return received;
}

Team::Prefix Team::scan(Reduction reduction, Value value) const {
  ensure(spacing_ == 1, "interleaved teams cannot scan");
  const Prefix in_warp = scan_in_warp(reduction, value, std::min(size_, kWarpSize));
  if (!is_block()) return in_warp;
  const Scalar nothing = scan_identity(reduction, builder_.type(value).dtype);
  const Prefix of_warps = scan_in_warp(reduction, from_each_warp(in_warp.total, nothing), kWarpSize);
  const Value earlier_warps = builder_.apply(Opcode::WarpIndex, {of_warps.before, quotient(member(), kWarpSize)});
  return {merge(builder_, reduction, {earlier_warps}, {in_warp.before}).value, of_warps.total};
}

/// Scans each run of `width` lanes.
Team::Prefix Team::scan_in_warp(Reduction reduction, Value value, int width) const {
  const Value nothing = builder_.constant(scan_identity(reduction, builder_.type(value).dtype));
  const auto from_below = [&](int distance) {
    const Value received = builder_.apply(Opcode::WarpUp, {value, integer(distance)});
    return builder_.select(builder_.less(remainder(thread_, width), integer(distance)), nothing, received);
  };
  for (int distance = 1; distance < width; distance *= 2)
    value = merge(builder_, reduction, {from_below(distance)}, {value}).value;
  const Value last_lane = builder_.apply(Opcode::Or, {remainder(thread_, kWarpSize), integer(width - 1)});
  return {from_below(1), builder_.apply(Opcode::WarpIndex, {value, last_lane})};
}

}  // namespace thor::cuda
