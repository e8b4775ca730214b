#pragma once

#include <optional>

#include "nest/contraction.h"

namespace thor::cpu {

struct PairedProduct {
  kernel::Nest nest;
  kernel::Contraction product;
};

/// A product of bfloat16 as one of half the depth, for `Native::DotPairs`. Each element of its operands is the bits of
/// two neighbours, held as a float32. The nest's own sum is left as it was, since a schedule only defines it.
std::optional<PairedProduct> pair_bfloat16(const kernel::Nest& nest, const kernel::Contraction& product);

}  // namespace thor::cpu
