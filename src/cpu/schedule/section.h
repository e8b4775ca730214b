#pragma once

#include <functional>
#include <map>
#include <vector>

#include "cpu/schedule/interior.h"
#include "cpu/schedule/tiling.h"
#include "cpu/schedule/vector_access.h"
#include "cpu/schedule/vectorization.h"

namespace thor::cpu {

/// Builds the loops of one nest: tasks, the rows in a task, and the passes over a row.
class Section final : private VectorAccess {
 public:
  Section(kernel::Builder& builder, kernel::Parameters& parameters, const Nest& nest, Isa isa, Reach reach);

  Dim tasks() const { return tiling_.tasks; }
  Dim scratch_bytes() const { return scratch_bytes_; }
  /// Runs those of this call's tasks that are the section's, which are numbered from `first_task`.
  void build(Dim first_task);

 private:
  /// How a loop deals with a last vector that would pass its end.
  enum class Tail : uint8_t { None, Masked, Overlapping };
  /// A loop inside a row.
  struct Pass {
    kernel::Range range;
    bool takes_lanes = false;
    Tail tail = Tail::None;  ///< None if the main loop is known to reach the end.
    bool is_short = false;   ///< See `Vectorization::is_short`.
    int lanes = 1;           ///< Of its main loop.
    std::vector<ExprId> reused;
    std::vector<ExprId> saved;
    Lookahead lookahead;
    std::vector<ExprId> next_row;  ///< The loads whose next row it prefetches.
  };
  struct Span {
    Value begin;
    Value end;
  };
  /// Where the runs of a `Turn` now lie in scratch memory.
  struct Turned {
    Value place;       ///< In bytes.
    Value first_row;   ///< The iteration of the vector row at the start of each column.
    Value first_down;  ///< The iteration of `Turning::down` that has the first columns.
    Value length;      ///< Of a run.
  };
  using Body = std::function<void()>;

  // section.cpp
  void run_task(Value task);
  void run_tiles(size_t level, const std::vector<Span>& tile);
  void run_vector_row(const std::vector<Span>& tile);
  /// The part of `row` for the main loop: in the interior, and a whole number of vectors from its start.
  Span whole_vectors_inside(const Span& row);
  /// Likewise if rows start anywhere in a cache line: it leaves at least a vector before it, and stores whole lines.
  Span whole_lines_inside(const Span& row);
  void run_body(const LoopBody& body);
  void run_store_pass(const LoopBody& body);
  /// The block from `begin`, which takes in the rest up to `end` if that is shorter than `least`.
  Span block_from(Value begin, Value block, Value end, Dim least);
  Value end_of_main_loop(Value begin, Value end, int lanes);
  Tail tail_of(const kernel::Range& range) const;
  /// Whether the tail's loop is as good as the main one, which can then be left out.
  bool is_all_tail(Tail tail, int main_lanes) const;
  /// Each iteration is `lanes` wide.
  void sweep(LoopId loop, Value begin, Value end, int lanes, Tail tail, const Body& body);
  Value reserve_scratch(DType dtype, Dim elements);
  Value reserve_scratch_bytes(Dim bytes);  ///< Gives their offset.

  // columns.cpp
  void run_columns(const std::vector<Span>& tile);
  void scan_columns(const std::vector<Span>& tile);
  /// Gives `body` each vector's place among lines of `pitch`. With no `main_lanes`, all are masked, in less code.
  void sweep_tile(const std::vector<Span>& tile, Dim pitch, const std::vector<ExprId>& roots, int main_lanes,
                  const std::function<void(Value offset)>& body);

  // transposes.cpp
  void reserve_turns();
  /// Before the rows of `tile` run, turns what they load; after, what they have stored.
  void turn_all(bool spanning_tile, bool stores, const std::vector<Span>& tile);
  void locate(const Turn& turn, const std::vector<Span>& tile);
  void prefetch_strip(const Turn& turn, Value in_buffer, Value column);
  void move_runs(const Turn& turn, const std::vector<Span>& tile);
  /// The last block may be nearly a vector longer. That also spreads the columns over the cache's sets.
  Dim turned_pitch() const { return vectorization_.turning().block + vectorization_.lanes(); }
  Value turned_offset(const Turn& turn, const kernel::Index& index);
  Value load(ExprId id) override;
  void store(const kernel::Store& target, Value value) override;

  // gathers.cpp
  /// Loads `id` together with the other fields of the records that the lanes pick. Absent if that would not pay.
  Value gather_record(ExprId id);

  // passes.cpp
  Pass open_pass(const kernel::Range& range, const LoopBody& body, const std::vector<ExprId>& reductions);
  void sweep(const Pass& pass, Value begin, Value end, Tail tail, const Body& body);
  void keep_for_later(Pass& pass, const std::vector<ExprId>& computed, const std::vector<ExprId>& reductions);
  void plan_prefetches(Pass& pass, const std::vector<ExprId>& computed);
  int lanes_of(ExprId id) const;
  Value step_scan(ExprId scan) override;

  // reductions.cpp
  void run_reduction(ExprId reduction) override;

  Vectorization vectorization_;
  Tiling tiling_;
  Interior interior_;
  bool aligns_rows_ = false;
  int row_lanes_ = 1;
  bool in_vector_loop_ = false;
  Value fresh_lanes_;  // In an overlapping tail, those that no earlier iteration covered.
  int open_passes_ = 0;
  std::map<ExprId, Value> scan_carries_;
  std::map<const Turn*, Turned> turned_;

  struct Kept {
    kernel::Range range;
    Value buffer;
    int width = 1;  ///< The rows that it holds side by side.
  };
  std::map<ExprId, Kept> kept_;        // For the row being built.
  std::map<ExprId, int> passes_over_;  // How many have read each load of that row.
  Dim scratch_in_use_ = 0;
  Dim scratch_bytes_ = 0;
};

}  // namespace thor::cpu
