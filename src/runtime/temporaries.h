#pragma once

#include "runtime/plan.h"

namespace thor {

/// Packs the temporaries of `plan` into one block, reusing the space of those that are dead, and sets `peak_bytes`.
void place_temporaries(Plan& plan);

}  // namespace thor
