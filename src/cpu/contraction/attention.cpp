#include "cpu/contraction/attention.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <utility>

#include "cpu/contraction/blocks.h"
#include "cpu/contraction/product_tiling.h"
#include "kernel/elementwise.h"
#include "nest/reads.h"
#include "support/arithmetic.h"
#include "support/format.h"

namespace thor::cpu {
namespace {

using kernel::Attention;
using kernel::ExprKind;
using kernel::Mask;
using kernel::Opcode;

/// The keys whose scores are held at once: a multiple of every tile's rows and lanes.
constexpr Dim kKeyBlock = 48;

/// A load in the score that is contiguous along the keys, and so is transposed a block at a time.
struct TurnedLoad {
  ExprId load = 0;
  ExprId widened = 0;  ///< Converted, exactly, to four bytes or more.
};

std::vector<TurnedLoad> add_turned_loads(kernel::Expressions& exprs, const Attention& attention) {
  std::vector<TurnedLoad> loads;
  for (ExprId id = 0; id <= attention.score; ++id) {
    const kernel::Expr& expr = exprs[id];
    if (expr.kind != ExprKind::Load || std::abs(exprs.stride(expr.index, attention.keys).value_or(0)) != 1 ||
        std::abs(exprs.stride(expr.index, attention.queries.back()).value_or(0)) <= kLongestShuffledStride)
      continue;
    const DType wide = is_float(expr.dtype) ? DType::F32 : DType::I32;
    loads.push_back({id, size_of(expr.dtype) >= 4 ? id : exprs.elementwise(Op::Cast, wide, {id})});
  }
  return loads;
}

/// The exponentials of products in a chain's score.
std::vector<ExprId> weights_of_chain(const kernel::Expressions& exprs, const Attention& attention) {
  std::vector<ExprId> weights;
  if (attention.has_softmax()) return weights;
  const auto is_product = [&](ExprId id) { return exprs[id].kind == ExprKind::Reduce; };
  for (ExprId id = 0; id <= attention.score; ++id)
    if (exprs[id].op == Op::Exp && exprs[id].dtype == exprs[attention.score].dtype &&
        std::ranges::any_of(reachable(exprs, {id}), is_product))
      weights.push_back(id);
  return weights;
}

/// One of the contractions in the score.
struct ScoreProduct {
  ExprId sum = 0;
  Operand query;
  Operand key;
  Matrix queries;  ///< Those of a block, packed.
  Value sums;      ///< A line of lanes for each key of a block.
};

/// The widest tile of a power of two of vectors that the queries mostly fill.
RegisterTile choose_tile(Isa isa, DType dtype, Dim queries) {
  const std::vector<RegisterTile> tiles = register_tiles(isa, dtype);
  return std::ranges::min(tiles, {}, [&](RegisterTile tile) {
    const auto padded = static_cast<double>(round_up(queries, tile.width()));
    return tile.vectors == 3 ? std::numeric_limits<double>::infinity() : padded / tile.efficiency();
  });
}

class Flash final : public Blocks {
 public:
  Flash(kernel::Builder& builder, kernel::Parameters& parameters, const Nest& nest, const Attention& attention,
        std::vector<kernel::Store> row_stores, std::vector<TurnedLoad> turned, RegisterTile tile)
      : Blocks(builder, parameters, nest, tile.lanes),
        attention_(attention),
        row_stores_(std::move(row_stores)),
        turned_(std::move(turned)),
        weights_(weights_of_chain(exprs, attention)),
        masks_(find_masks(exprs, attention)),
        tile_(tile),
        dtype_(exprs[attention.result].dtype),
        queries_(walk_of(exprs, {attention.queries.back()})),
        keys_(walk_of(exprs, {attention.keys})),
        values_(exprs, attention.value, {attention.keys}, attention.features, tile.lanes) {
    std::vector<LoopId> outer = attention.batch;
    outer.insert(outer.end(), attention.queries.begin(), attention.queries.end() - 1);
    batch_ = walk_of(exprs, outer);
    for (const kernel::Contraction& product : attention.products)
      products_.push_back({product.sum,
                           Operand(exprs, product.left, {attention.queries.back()}, product.summed, tile.lanes),
                           Operand(exprs, product.right, {attention.keys}, product.summed, tile.lanes)});
  }

  Dim units() const { return batch_.size() * ceil_div(queries_.size(), tile_.width()); }
  double cycles_of_unit() const {
    Dim depth = values_.depth.size();
    for (const ScoreProduct& product : products_) depth += product.key.depth.size();
    return static_cast<double>(keys_.size()) * static_cast<double>(tile_.vectors * (depth + 24)) / 2;
  }

  void build(Dim units_per_task) {
    scores_ = reserve(dtype_, kKeyBlock * tile_.width());
    for (ScoreProduct& product : products_) {
      const DType dtype = exprs[product.sum].dtype;
      product.sums =
          dtype == dtype_ && &product == products_.data() ? scores_ : reserve(dtype, kKeyBlock * tile_.width());
    }
    sums_ = reserve(dtype_, (values_.depth.size() + kLeftPanelRows) * tile_.width());
    for_each_unit(units(), units_per_task, [&](Value unit) {
      block_ = take_block(unit, queries_.size(), tile_.width());
      at(batch_, unit, [&] { attend(); });
    });
  }

 private:
  using Take = std::function<void(Value offset, Value first_lane, Value vector)>;

  Value constant(double value) { return builder.constant(Scalar::from_double(dtype_, value), tile_.width()); }
  Value minus_infinity() { return constant(-std::numeric_limits<double>::infinity()); }
  /// Where the lanes for one key or feature start, in `scores_` or `sums_`.
  Value line(Value position) { return builder.mul(position, builder.integer(tile_.width())); }
  Span all_of(const Walk& walk) { return {builder.integer(0), parameters.integer(walk.size())}; }

  /// Runs `body` at one key, with a lane for each query of the block.
  void at_key(Value key, const Body& body) {
    bind({attention_.queries.back(), block_.begin, tile_.width(), length(block_)});
    at(keys_, key, body);
    unbind();
  }

  void attend() {
    for (ScoreProduct& product : products_) {
      const Walk& depth = product.query.depth;
      const Value buffer = reserve(exprs[product.sum].dtype, panel_size(tile_.width(), depth.size()));
      product.queries =
          pack_panel(product.query, block_, all_of(depth), buffer, builder.integer(0), tile_.width(), depth.size());
    }
    builder.loop(builder.integer(0), parameters.integer(values_.depth.size() + kLeftPanelRows), builder.integer(1),
                 [&](Value feature) { builder.store(sums_, line(feature), constant(0)); });
    if (attention_.has_softmax()) {
      highest_ = builder.variable(minus_infinity());
      total_ = builder.variable(constant(0));
    }

    const Span reachable = trim(all_of(keys_), [&](Value key) { return is_out_of_bounds(key); });
    for_each_block(reachable, builder.integer(kKeyBlock), [&](Span block) {
      turn_loads(block);
      const Span keys = trim(block, [&](Value key) { return is_masked(key); });
      builder.when(builder.less(keys.begin, keys.end), [&] {
        for (const ScoreProduct& product : products_) multiply_keys(product, keys);
        const Value earlier = highest_ ? builder.get(highest_) : Value{};
        score(keys);
        add_values(keys, earlier ? weigh(keys, earlier) : Value{});
      });
    });
    if (attention_.has_softmax()) normalise();
    finish_queries();
  }

  // Skipping keys.

  /// Drops the keys at either end for which `is_dead` holds.
  Span trim(Span keys, const std::function<Value(Value)>& is_dead) {
    if (masks_.empty()) return keys;
    const Value one = builder.integer(1);
    const Value begin = builder.variable(keys.begin);
    const Value end = builder.variable(keys.end);
    for (const Value moving : {begin, end}) {
      const Value goes_on = builder.variable(builder.less(builder.get(begin), builder.get(end)));
      builder.repeat_while(goes_on, [&] {
        const Value edge = builder.get(moving);
        const Value next = moving == begin ? builder.add(edge, one) : builder.sub(edge, one);
        const Value dead = is_dead(moving == begin ? edge : next);
        builder.set(moving, builder.select(dead, next, edge));
        builder.set(goes_on, builder.both(dead, builder.less(builder.get(begin), builder.get(end))));
      });
    }
    return {builder.get(begin), builder.get(end)};
  }

  /// Whether some mask, for which `rules_out` gives a value, lets `key` be skipped.
  Value is_skipped(Value key, const std::function<Value(const Mask&)>& rules_out) {
    Value skipped = builder.integer(0, DType::Bool);
    for (const Mask& mask : masks_)
      if (const Value ruled_out = rules_out(mask))
        skipped = builder.apply(
            Opcode::Or, {skipped, mask.needs_finite_keys ? builder.both(ruled_out, is_finite(key)) : ruled_out});
    return skipped;
  }

  /// By arithmetic on the two ends of the block of queries.
  Value is_out_of_bounds(Value key) {
    return is_skipped(key, [&](const Mask& mask) {
      Value outside;
      for (const kernel::Index& bound : bounds_of(exprs, mask)) {
        const bool rises = exprs.stride(bound, attention_.queries.back()) > 0;
        at(queries_, rises ? builder.sub(block_.end, builder.integer(1)) : block_.begin, [&] {
          at(keys_, key, [&] {
            const Value negative = builder.less(first_offset(bound), builder.integer(0));
            outside = outside ? builder.apply(Opcode::Or, {outside, negative}) : negative;
          });
        });
      }
      return outside;
    });
  }

  /// By evaluating, for every query, the masks that have no bounds.
  Value is_masked(Value key) {
    return is_skipped(key, [&](const Mask& mask) {
      Value masked;
      if (!bounds_of(exprs, mask).empty()) return masked;
      at_key(key, [&] {
        define_turned_loads(key);
        const Value condition = value(mask.condition);
        const Value kept = mask.keeps ? condition : builder.apply(Opcode::Not, {condition});
        masked = builder.apply(Opcode::Not, {builder.any(builder.both(kept, active_lanes()))});
      });
      return masked;
    });
  }

  Value is_finite(Value key) {
    const Operand& operand = products_[0].key;
    const Value zero = builder.constant({exprs[operand.value].dtype, 0});
    const Value probe = builder.variable(builder.splat(zero, vector_lanes));  // NaN once an element is not finite.
    at(keys_, key, [&] {
      sweep(operand.depth, all_of(operand.depth), vector_lanes, [&](Value) {
        const Value element =
            active_lanes() ? builder.select(active_lanes(), value(operand.value), zero) : value(operand.value);
        builder.set(probe, builder.mul_add(element, zero, builder.get(probe)));
      });
    });
    const Value seen = builder.get(probe);
    return builder.apply(Opcode::Not, {builder.any(builder.apply(Opcode::Ne, {seen, seen}))});
  }

  // Scores.

  void turn_loads(Span keys) {
    turned_from_ = keys.begin;
    for (const TurnedLoad& load : turned_) {
      const Operand operand(exprs, load.widened, {attention_.queries.back()}, {attention_.keys}, vector_lanes);
      const Value buffer =
          turned_buffers_.emplace_back(reserve(exprs[load.widened].dtype, panel_size(tile_.width(), kKeyBlock)));
      pack_panel(operand, block_, keys, buffer, builder.integer(0), tile_.width(), kKeyBlock);
    }
  }

  void define_turned_loads(Value key) {
    for (size_t k = 0; k < turned_.size(); ++k) {
      const auto [load, widened] = turned_[k];
      const Value held = builder.load(turned_buffers_[k], line(builder.sub(key, turned_from_)), tile_.width());
      define(load, load == widened ? held : kernel::elementwise(builder, Op::Cast, exprs[load].dtype, {&held, 1}));
    }
  }

  /// Multiplies the lines of `left` by `right`, a tile at a time, and hands over each vector with its place.
  void multiply(const Matrix& left, Value lines, const Matrix& right, Value depth, const Take& take) {
    // The product of queries and keys may have another dtype, and so other lanes, than the softmax.
    const int lanes =
        std::min(tile_.lanes * size_of(dtype_) / std::max(size_of(builder.type(right.buffer).dtype), 4), tile_.width());
    const RegisterTile tile{tile_.rows, std::min(tile_.width() / lanes, tile_.vectors), lanes};
    const auto multiply_rows = [&](Span rows) {
      builder.loop(builder.integer(0), builder.integer(tile_.width()), builder.integer(tile.width()),
                   [&](Value first_lane) {
                     TileProduct product{.left = left,
                                         .last_line = builder.sub(length(rows), builder.integer(1)),
                                         .right = right,
                                         .depth = depth};
                     product.left.offset = builder.add(left.offset, builder.mul(rows.begin, left.line_pitch));
                     product.right.offset = builder.add(right.offset, first_lane);
                     const std::vector<Value> vectors = multiply_tile(builder, tile, product);
                     for (int k = 0; k < std::ssize(vectors); ++k) {
                       const Value lane = builder.add(first_lane, builder.integer(Dim{k % tile.vectors} * lanes));
                       const Value within = builder.add(lane, builder.integer(Dim{k / tile.vectors} * tile_.width()));
                       take(builder.add(line(rows.begin), within), lane, vectors[k]);
                     }
                   });
    };
    builder.routine([&] { for_each_block({builder.integer(0), lines}, builder.integer(tile.rows), multiply_rows); });
  }

  /// A line for each of `keys`.
  Matrix lines_of(const Operand& operand, Span keys) {
    if (operand.is_plain) return in_place(operand, keys.begin, builder.integer(0));
    const Dim depth = operand.depth.size();
    return pack_lines(operand, keys, all_of(operand.depth),
                      reserve(exprs[operand.value].dtype, kKeyBlock * pitch_for(depth)), depth);
  }

  void multiply_keys(const ScoreProduct& product, Span keys) {
    multiply(lines_of(product.key, keys), length(keys), product.queries, parameters.integer(product.key.depth.size()),
             [&](Value offset, Value, Value vector) { builder.store(product.sums, offset, vector); });
  }

  /// `exp(x)`, but zero where that would be subnormal, since those slow every multiplication that they enter.
  Value weight(Value x) {
    const Value cutoff = constant(
        std::log(dtype_ == DType::F32 ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min()));
    const Value bounded = builder.max(cutoff, x);
    return builder.select(builder.less(x, cutoff), constant(0),
                          kernel::elementwise(builder, Op::Exp, dtype_, {&bounded, 1}));
  }

  /// Fills `scores_`, and raises `highest_`.
  void score(Span keys) {
    builder.loop(keys.begin, keys.end, builder.integer(1), [&](Value key) {
      const Value offset = line(builder.sub(key, keys.begin));
      at_key(key, [&] {
        for (const ScoreProduct& product : products_)
          define(product.sum, builder.load(product.sums, offset, tile_.width()));
        define_turned_loads(key);
        for (const ExprId id : weights_) define(id, weight(builder.splat(value(exprs[id].operands[0]), tile_.width())));
        const Value score = builder.splat(value(attention_.score), tile_.width());
        builder.store(scores_, offset, score);
        // A NaN gets through its own weight.
        if (highest_) builder.set(highest_, builder.max(score, builder.get(highest_)));
      });
    });
  }

  /// Turns `scores_` into weights. Returns the factor that brings sums from when `earlier` was highest to their scale.
  Value weigh(Span keys, Value earlier) {
    // While all of a query's scores are minus infinity, its weights are zero. If they stay so, it ends as 0 / 0.
    const Value highest = builder.get(highest_);
    const Value shift = builder.select(builder.apply(Opcode::Eq, {highest, minus_infinity()}), constant(0), highest);
    const Value added = builder.variable(constant(0));
    builder.loop(builder.integer(0), line(length(keys)), builder.integer(tile_.width()), [&](Value offset) {
      const Value weights = weight(builder.sub(builder.load(scores_, offset, tile_.width()), shift));
      builder.store(scores_, offset, weights);
      builder.set(added, builder.add(builder.get(added), weights));
    });
    const Value factor = weight(builder.sub(earlier, shift));
    builder.set(total_, builder.mul_add(builder.get(total_), factor, builder.get(added)));
    return factor;
  }

  // Values.

  /// Earlier sums are multiplied by `factor`, if it is present.
  void add_values(Span keys, Value factor) {
    const Value factors = reserve(dtype_, tile_.width());  // In memory, since the tile needs every register.
    if (factor) builder.store(factors, builder.integer(0), factor);
    Matrix values = lines_of(values_, keys);
    std::swap(values.line_pitch, values.depth_pitch);
    const Matrix weights{scores_, builder.integer(0), builder.integer(1), builder.integer(tile_.width())};
    multiply(values, parameters.integer(values_.depth.size()), weights, length(keys),
             [&](Value offset, Value first_lane, Value vector) {
               const Value sum = builder.load(sums_, offset, tile_.lanes);
               builder.store(sums_, offset,
                             factor ? builder.mul_add(sum, builder.load(factors, first_lane, tile_.lanes), vector)
                                    : builder.add(sum, vector));
             });
  }

  void normalise() {
    const Span features = all_of(values_.depth);
    const Value reciprocal = builder.apply(Opcode::Div, {constant(1), builder.get(total_)});
    builder.loop(features.begin, features.end, builder.integer(1), [&](Value feature) {
      builder.store(sums_, line(feature), builder.mul(builder.load(sums_, line(feature), tile_.width()), reciprocal));
    });
    at_key(builder.integer(0), [&] {
      define(attention_.highest, builder.get(highest_));
      define(attention_.total, builder.get(total_));
      for (const kernel::Store& target : row_stores_) store(target, value(target.value));
    });
  }

  void finish_queries() {
    const Span features = all_of(values_.depth);
    const Value one = builder.integer(1);
    const Dim elements = pitch_for(values_.depth.size());
    const Value results = reserve(dtype_, elements * tile_.width());
    const Value pitch = parameters.integer(elements);
    builder.loop(features.begin, features.end, builder.integer(vector_lanes), [&](Value feature) {
      turn({sums_, line(feature), builder.integer(tile_.width()), one}, length(block_), {results, feature, one, pitch});
    });
    const Walk across = walk_of_epilogue(nest, attention_.result, attention_.features);
    finish(attention_.result, queries_, block_, across, features, vector_lanes,
           [&](Value row, Value column, int lanes) {
             return builder.load(results, builder.add(builder.mul(row, pitch), column), lanes, active_lanes());
           });
  }

  const Attention& attention_;
  std::vector<kernel::Store> row_stores_;
  std::vector<TurnedLoad> turned_;
  std::vector<ExprId> weights_;
  std::vector<Mask> masks_;
  RegisterTile tile_;
  DType dtype_;
  Walk batch_;  // With all but the innermost loop of the queries.
  Walk queries_;
  Walk keys_;
  Operand values_;
  std::vector<ScoreProduct> products_;

  Span block_;     // Of queries.
  Value scores_;   // A line of lanes for each key of a block.
  Value sums_;     // One for each feature.
  Value highest_;  // A chain has neither this nor the next.
  Value total_;
  std::vector<Value> turned_buffers_;
  Value turned_from_;
};

}  // namespace

Schedule schedule_attention(const Backend& backend, Nest nest, Attention attention, Isa isa,
                            const kernel::Features& features) {
  for (std::vector<LoopId>* loops : {&attention.queries, &attention.features})
    if (loops->empty()) loops->push_back(nest.exprs.add_loop(1));
  // The longest loop of the queries takes the lanes.
  std::ranges::stable_sort(attention.queries, {}, [&](LoopId loop) { return nest.exprs.extent(loop); });
  std::vector<TurnedLoad> turned = add_turned_loads(nest.exprs, attention);
  const RegisterTile tile =
      choose_tile(isa, nest.exprs[attention.result].dtype, nest.exprs.extent(attention.queries.back()));

  kernel::Builder builder(features);
  kernel::Parameters parameters(builder);
  std::vector<kernel::Store> row_stores = take_row_stores(nest, attention);
  Flash flash(builder, parameters, nest, attention, std::move(row_stores), std::move(turned), tile);
  const Dim units_per_task = saturated(kTaskCycles / flash.cycles_of_unit()) + 1;
  flash.build(units_per_task);
  const Launch launch{.tasks = ceil_div(flash.units(), units_per_task),
                      .scratch_bytes = flash.scratch_bytes(),
                      .parallel = flash.cycles_of_unit() * static_cast<double>(flash.units()) > kParallelCycles};
  return {.stages = {backend.stage_of(parameters.finish("thor_attention", launch))},
          .method = attention.has_softmax()
                        ? format("an online softmax over blocks of {} queries and {} keys", tile.width(), kKeyBlock)
                        : format("weights recomputed in blocks of {} by {}", tile.width(), kKeyBlock)};
}

}  // namespace thor::cpu
