#include "runtime/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <system_error>
#include <thread>
#include <tuple>

#include "runtime/system.h"
#include "support/format.h"

namespace thor {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kPatience{1};
constexpr std::chrono::milliseconds kRedrawInterval{100};
/// A smaller graph is planned so soon that it does not repay a thread to watch it.
constexpr size_t kFewestOperationsWatched = 1000;
constexpr size_t kBarWidth = 20;

/// Whether one of the threads that are compiling has the terminal's line.
std::atomic<bool> is_line_taken{false};

bool can_draw() {
  if (isatty(STDERR_FILENO) == 0 || environment("TERM") == "dumb") return false;
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  return foreground <= 0 || foreground == getpgrp();  // A job in the background leaves the prompt alone.
}

void draw(std::string text) {
  winsize window{};
  // A line that wrapped could not be erased.
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0)
    text.resize(std::min<size_t>(text.size(), window.ws_col - 1));
  text = "\r" + text + "\x1b[K";
  std::ignore = write(STDERR_FILENO, text.data(), text.size());
}

}  // namespace

class Progress::Line {
 public:
  void watch() {
    if (watcher_.joinable() || !can_draw()) return;
    try {
      watcher_ = std::jthread([this](const std::stop_token& stop) { redraw_until(stop); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): compiling matters more than its progress.
    }
  }

  std::atomic<size_t> operations{0};
  std::atomic<size_t> expected{0};
  std::atomic<size_t> finished{0};

 private:
  void redraw_until(const std::stop_token& stop) const {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any alarm;
    bool has_line = false;
    for (Clock::time_point due = start_ + kPatience;; due = Clock::now() + kRedrawInterval) {
      if (alarm.wait_until(lock, stop, due, [&] { return stop.stop_requested(); })) break;
      has_line = has_line || !is_line_taken.exchange(true);
      if (has_line) draw(text());
    }
    if (!has_line) return;
    draw("");
    is_line_taken = false;
  }

  std::string text() const {
    const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(Clock::now() - start_).count();
    const size_t done = finished;
    const size_t all = expected;
    if (all == 0) return format("thor: planning {} operations, {} s", operations.load(), seconds);
    const size_t filled = kBarWidth * done / all;
    return format("thor: compiling [{}{}] {} of {} kernels, {} s", std::string(filled, '#'),
                  std::string(kBarWidth - filled, '.'), done, all, seconds);
  }

  Clock::time_point start_ = Clock::now();
  std::jthread watcher_;  // Last, so that it ends before what it reads.
};

thread_local Progress::Line* Progress::outermost_ = nullptr;

Progress::Progress() : own_(outermost_ ? nullptr : std::make_unique<Line>()), line_(own_ ? *own_ : *outermost_) {
  outermost_ = &line_;
}

Progress::~Progress() {
  if (own_) outermost_ = nullptr;
}

void Progress::plan(size_t operations) {
  line_.operations += operations;
  if (line_.operations >= kFewestOperationsWatched) line_.watch();
}

void Progress::expect(size_t kernels) {
  line_.expected += kernels;
  line_.watch();
}

void Progress::finish(size_t kernels) { line_.finished += kernels; }

}  // namespace thor
