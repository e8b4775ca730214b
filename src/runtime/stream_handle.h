#pragma once

namespace thor {

/// A queue of work on a GPU, as its driver knows it. The CPU has none.
using StreamHandle = struct StreamState*;

}  // namespace thor
