#pragma once

#include <cstddef>
#include <memory>

namespace thor {

/// While this lives, a line on stderr says how far compiling has come, if that is a terminal and a second has passed.
/// Those that nest on one thread share the outermost's line, clock and counts.
class Progress {
 public:
  Progress();
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void plan(size_t operations);
  void expect(size_t kernels);
  void finish(size_t kernels);

 private:
  class Line;

  static thread_local Line* outermost_;
  std::unique_ptr<Line> own_;
  Line& line_;
};

}  // namespace thor
