#include "machine/launch.h"

#include <algorithm>
#include <cfenv>
#include <cstring>
#include <numeric>
#include <string>

#include "fault.h"
#include "machine/shared_memory.h"
#include "machine/warp.h"

namespace thor::emulator {
namespace {

/// Blocks that may wait for each other take turns, this many at a time. Others run one after another.
constexpr size_t kResidentBlocks = 4;
constexpr size_t kPlaneBytes = kLanes * sizeof(uint32_t);

class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}
  uint64_t below(uint64_t limit) {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return (state_ >> 24) % limit;
  }

 private:
  uint64_t state_;
};

/// Visits each of `count` numbers once, in a scattered order.
class Shuffle {
 public:
  Shuffle(uint64_t count, Random& random) : count_(count), at_(random.below(count)), step_(random.below(count)) {
    while (std::gcd(step_, count_) != 1) ++step_;
  }
  uint64_t next() { return at_ = (at_ + step_) % count_; }

 private:
  uint64_t count_;
  uint64_t at_;
  uint64_t step_;
};

/// The caller's rounding mode and flush-to-zero setting must not reach the kernel, nor the kernel's flags the caller.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

 private:
  std::fenv_t saved_{};
};

/// Room for one block at a time. Its buffers serve launch after launch.
class Multiprocessor {
 public:
  void prepare(const BlockState& state) {
    state_ = state;
    state_.shared = &shared_;
    const Kernel& kernel = *state.launch->kernel;
    shared_.prepare(kernel, state.launch->dynamic_shared_bytes);
    warp_count_ = (state.launch->block.volume() + kLanes - 1) / kLanes;
    if (warps_.size() < warp_count_) warps_.resize(warp_count_);
    // Warps that never wait run to their end one by one, so they can share registers that stay in the cache.
    const size_t planes =
        kernel.register_words / kLanes + (kernel.local_bytes * kLanes + kPlaneBytes - 1) / kPlaneBytes;
    planes_per_warp_ = kernel.has_barriers || kernel.has_polls ? planes : 0;
    storage_.resize(std::max(storage_.size(), planes + planes_per_warp_ * (warp_count_ - 1) + 1));
    for (uint32_t warp = 0; warp < (planes_per_warp_ ? warp_count_ : 1); ++warp) {
      for (const auto& [slot, value] : kernel.constants) {
        uint32_t* planes = storage_of(warp) + slot;
        std::fill_n(planes, kLanes, static_cast<uint32_t>(value));
        for (int lane = 0; lane < kLanes; ++lane) put(planes, lane, uint64_t{value});
      }
    }
    busy_ = false;
  }

  bool busy() const { return busy_; }

  void start(uint64_t block) {
    state_.position = state_.launch->grid.coordinates_of(block);
    shared_.start_block();
    busy_ = true;
    fresh_ = true;
  }

  /// Gives each warp a turn.
  void advance(Random& random) {
    Shuffle order(warp_count_, random);
    bool polling = false;
    busy_ = false;
    for (uint32_t turn = 0; turn < warp_count_; ++turn) {
      const uint32_t index = order.next();
      Warp& warp = warps_[index];
      if (fresh_) warp.start(state_, index, storage_of(index));
      const Warp::Status status = blaming(warp, [&] { return warp.advance(); });
      polling |= status == Warp::Status::Polling;
      busy_ |= status != Warp::Status::Exited;
    }
    fresh_ = false;
    if (busy_ && !polling) pass_barrier();
  }

 private:
  struct alignas(64) Plane {
    PerLane<uint32_t> words;
  };

  uint32_t* storage_of(uint32_t warp) { return storage_[warp * planes_per_warp_].words.data(); }

  void pass_barrier() {
    const Instruction* barrier = nullptr;
    state_.barrier_votes = 0;
    for (uint32_t index = 0; index < warp_count_; ++index) {
      Warp& warp = warps_[index];
      blaming(warp, [&] {
        if (barrier && barrier != &warp.barrier())
          fail(Result::LaunchFailed, "divergent barrier: the block's warps wait at different ones");
        barrier = &warp.barrier();
        return Warp::Status::AtBarrier;
      });
      if (barrier->run) state_.barrier_votes += std::popcount(true_lanes(warp[barrier->operands[1]]) & warp.lanes());
    }
    shared_.block_barrier();
    for (uint32_t index = 0; index < warp_count_; ++index) warps_[index].leave_barrier();
  }

  /// Adds to a fault's message where it happened.
  template <typename Step>
  Warp::Status blaming(const Warp& warp, Step step) const {
    try {
      return step();
    } catch (Failure& failure) {
      const Kernel& kernel = warp.kernel();
      failure.fault += text("\n  in %s, block (%u, %u, %u), warp %u, at: %s", kernel.name.c_str(), state_.position.x,
                            state_.position.y, state_.position.z, warp.index(),
                            std::string(kernel.statements[warp.position()]).c_str());
      throw;
    }
  }

  BlockState state_;
  SharedMemory shared_;
  std::vector<Warp> warps_;
  std::vector<Plane> storage_;
  uint32_t warp_count_ = 0;
  size_t planes_per_warp_ = 0;
  bool busy_ = false;
  bool fresh_ = false;
};

}  // namespace

void run_grid(const Launch& launch, uint64_t devices, uint64_t seed, Counters* counters) {
  static auto& multiprocessors = *new std::array<Multiprocessor, kResidentBlocks>;
  const DefaultFloatEnvironment environment;
  std::vector<const Allocation*> recent(launch.kernel->code.size());
  const size_t resident = launch.kernel->has_polls ? std::min<uint64_t>(kResidentBlocks, launch.grid.volume()) : 1;
  for (size_t index = 0; index < resident; ++index) {
    multiprocessors[index].prepare(
        {.launch = &launch, .counters = counters, .devices = devices, .recent_allocations = recent.data()});
  }

  Random random(seed);
  Shuffle blocks(launch.grid.volume(), random);
  uint64_t waiting = launch.grid.volume();
  for (uint64_t unfinished = waiting; unfinished > 0;) {
    Multiprocessor& multiprocessor = multiprocessors[random.below(resident)];
    if (!multiprocessor.busy()) {
      if (waiting == 0) continue;
      --waiting;
      multiprocessor.start(blocks.next());
    }
    multiprocessor.advance(random);
    if (!multiprocessor.busy()) --unfinished;
  }
}

}  // namespace thor::emulator
