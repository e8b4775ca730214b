#pragma once

#include "python.h"

#include <tuple>
#include <utility>
#include <vector>

#include "call.h"
#include "guards.h"
#include "program.h"
#include "results.h"

namespace thor::python {

/// One trace of a function: when it applies, and how to run it.
class Specialization {
 public:
  /// `traced` is a `thor._jit.Traced`, made for `call`, which gains the arrays that the function captured.
  Specialization(nb::handle traced, Call& call);

  /// If this trace is right for `call`, adds the captured arrays to it.
  bool accept(Call& call) const;
  nb::object run(Call& call) const;

  /// The one reference through which this holds Python objects, for the garbage collector.
  nb::handle owner() const { return owner_; }

 private:
  /// A written operand, an operand whose memory it spans, and the distance between them in bytes.
  using Overlap = std::tuple<size_t, size_t, ptrdiff_t>;

  /// An object such as `self` is held weakly, so that the cache does not keep it and its arrays alive.
  struct Static {
    nb::handle object;
    bool is_weak;

    bool matches(nb::handle value) const;
  };

  std::vector<Overlap> find_overlaps(const Call& call) const;

  nb::list owner_;
  Words words_;
  std::vector<Static> statics_;
  std::vector<std::pair<size_t, uint64_t>> pinned_;  ///< The float arguments whose values Python read.
  Guards guards_;
  std::vector<size_t> written_;
  std::vector<Overlap> overlaps_;

  std::vector<nb::handle> constants_;
  std::vector<size_t> sources_;
  const Program* program_ = nullptr;  ///< Null if there is nothing to compute.
  Result result_;
};

}  // namespace thor::python
