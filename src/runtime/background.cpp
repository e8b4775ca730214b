#include "runtime/background.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "runtime/interruption.h"
#include "runtime/system.h"

namespace thor {
namespace {

constexpr std::chrono::milliseconds kWaitInterval{50};

class Batch {
 public:
  Batch(size_t count, std::function<void(size_t)> job) : count_(count), job_(std::move(job)) {}

  void work() {
    for (size_t number = next_++; number < count_; number = next_++) {
      const std::exception_ptr error = attempt(number);
      const std::scoped_lock lock(mutex_);
      if (!error_) error_ = error;
      ++finished_;
      if (is_over()) over_.notify_one();
    }
  }

  void wait(const std::function<void(size_t)>& while_waiting) {
    std::unique_lock lock(mutex_);
    while (!over_.wait_for(lock, kWaitInterval, [&] { return is_over(); })) {
      const size_t finished = finished_;
      lock.unlock();
      while_waiting(finished);
      lock.lock();
    }
    if (error_) std::rethrow_exception(error_);
  }

  void cancel() { next_ = count_; }

 private:
  std::exception_ptr attempt(size_t number) {
    try {
      allow_interruption();  // Or jobs that overlap would keep a `fork` waiting until the last.
      job_(number);
      return nullptr;
    } catch (...) {
      return std::current_exception();
    }
  }

  bool is_over() const { return error_ || finished_ == count_; }

  const size_t count_;
  const std::function<void(size_t)> job_;
  std::atomic<size_t> next_{0};
  std::mutex mutex_;
  std::condition_variable over_;
  size_t finished_ = 0;
  std::exception_ptr error_;
};

}  // namespace

void run_in_background(size_t count, std::function<void(size_t)> job,
                       const std::function<void(size_t)>& while_waiting) {
  const auto batch = std::make_shared<Batch>(count, std::move(job));
  const size_t wanted = count > 1 ? std::min<size_t>(count, thread_count()) : count;
  size_t started = 0;
  try {
    for (; started < wanted; ++started) std::thread([batch] { batch->work(); }).detach();
  } catch (const std::system_error&) {
    if (started == 0) batch->work();
  }
  try {
    batch->wait(while_waiting);
  } catch (...) {
    batch->cancel();
    throw;
  }
}

}  // namespace thor
