#pragma once

namespace thor {

/// Makes `fork` in other threads wait while it lives, so a child never inherits a held lock or half-made state.
/// Guards nest and do not exclude each other. Call a host hook under one only in a `ForkWindow`: the forking thread may
/// hold the host's lock.
class ForkGuard {
 public:
  ForkGuard() noexcept;
  ~ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
};

/// Suspends the guards of this thread, which must hold no lock. A `fork` or an exit that is waiting happens before the
/// window closes, so long work that opens one now and then cannot starve them.
class ForkWindow {
 public:
  ForkWindow() noexcept;
  ~ForkWindow();
  ForkWindow(const ForkWindow&) = delete;
  ForkWindow& operator=(const ForkWindow&) = delete;

 private:
  int suspended_;
};

/// Waits for every guard to end, and stops for good each other thread that makes another. Call it just before `exit`,
/// which would otherwise destroy a compiler's globals under a daemon thread that is using them.
void stop_guarded_work() noexcept;

}  // namespace thor
