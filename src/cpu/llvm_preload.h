#pragma once

namespace thor::cpu {

/// If the disk cache is empty, the first call is sure to compile, so this loads and warms LLVM on another thread.
/// It reports no error, since the first compilation will meet the same one.
void start_llvm_preload() noexcept;

/// Call this before `exit`, which would destroy LLVM's globals under that thread.
void wait_for_llvm_preload();

}  // namespace thor::cpu
