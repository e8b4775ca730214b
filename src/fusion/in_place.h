#pragma once

#include <vector>

#include "nest/nest.h"

/// Whether a kernel may write a buffer that it also reads, and what to do if it may not.
namespace thor {

bool loads_from(const kernel::Nest& nest, int32_t buffer);

/// It reads only the element that it stores: see `kernel::Nest`.
bool can_update_in_place(const kernel::Nest& nest, int32_t buffer);

/// Likewise for sections that run side by side, which may also read what none of them stores.
bool can_update_in_place(const std::vector<kernel::Nest>& sections, int32_t buffer);

/// The elements that `sections` store in `buffer`.
Dim count_stored(const std::vector<kernel::Nest>& sections, int32_t buffer);

/// Makes `sections` store one after another in `staging` what they stored in `buffer`. Returns the sections of a kernel
/// that then moves it there.
///   before:  rows i < 9: b0[i + 1] = b0[i]
///   after:   rows i < 9: b1[i] = b0[i];  and then  rows i < 9: b0[i + 1] = b1[i]
std::vector<kernel::Nest> stage_stores(std::vector<kernel::Nest>& sections, int32_t buffer, int32_t staging);

}  // namespace thor
