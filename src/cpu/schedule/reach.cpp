#include "cpu/schedule/reach.h"

#include <algorithm>
#include <map>

#include "cpu/schedule/turning.h"

namespace thor::cpu {
namespace {

using kernel::Nest;

constexpr double kCachedBytes = 2 << 20;
/// Results larger than this would leave the cache before anyone read them.
constexpr double kStreamedBytes = 12 << 20;
/// AMD's last-level cache of 32 MiB still holds much of what is a little larger, and takes stores faster than memory.
constexpr double kPartlyCachedBytes = 48 << 20;
/// In a shorter row, the partial lines at its ends cost what streaming gains.
constexpr Dim kShortestAlignedRowBytes = 2048;

}  // namespace

Reach reach_of(const Nest& nest) {
  const auto bytes = [&](const kernel::Index& index, kernel::ExprId value) {
    return static_cast<double>(nest.exprs.iterations(nest.exprs.loops(index))) * size_of(nest.exprs[value].dtype);
  };
  double written = 0;
  for (const kernel::Store& store : nest.stores) written += bytes(store.index, store.value);
  std::map<int32_t, double> read_from;
  bool reads_results = false;  // Their lines are then in the cache already.
  bool is_map = true;
  for (kernel::ExprId id = 0; id < nest.exprs.size(); ++id) {
    const kernel::Expr& expr = nest.exprs[id];
    is_map &= expr.kind != kernel::ExprKind::Reduce && expr.kind != kernel::ExprKind::Scan;
    if (expr.kind != kernel::ExprKind::Load) continue;
    reads_results |= expr.memory.written;
    read_from[expr.memory.id] = bytes(expr.index, id);
  }
  double read = 0;
  for (const auto& [buffer, amount] : read_from) read += amount;

  if (is_map && read + written <= kCachedBytes) return Reach::Cached;
  if (reads_results || written <= kStreamedBytes) return Reach::Prefetched;
  // Streaming saves reading each line before it is written. On Intel's server cores it is also slow to drain, and wins
  // only where loads take most of the time.
  const bool pays = host_is_amd() ? read + written > kPartlyCachedBytes : read > 2.5 * written;
  return pays ? Reach::Streamed : Reach::Prefetched;
}

bool has_aligned_rows(const Nest& nest, Isa isa) {
  return std::ranges::all_of(nest.stores, [&](const kernel::Store& store) {
    return std::ranges::all_of(store.index.terms, [&](const kernel::Term& term) {
      const Dim stride = std::abs(term.coefficient);
      const Dim bytes = stride * size_of(nest.exprs[store.value].dtype);
      return stride <= kLongestShuffledStride ||
             bytes % (bytes < kShortestAlignedRowBytes ? kCacheLine : vector_bytes(isa)) == 0;
    });
  });
}

bool can_align_rows(const Nest& nest, kernel::LoopId row, int lanes) {
  const kernel::Store& first = nest.stores[0];
  const int size = size_of(nest.exprs[first.value].dtype);
  const auto is_like_first = [&](const kernel::Store& store) {
    return store.loops.empty() && store.index == first.index && size_of(nest.exprs[store.value].dtype) == size;
  };
  return nest.exprs.stride(first.index, row) == 1 && nest.exprs.extent(row) * size >= kShortestAlignedRowBytes &&
         lanes * size % kCacheLine == 0 && std::ranges::all_of(nest.stores, is_like_first);
}

}  // namespace thor::cpu
