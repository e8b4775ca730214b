#include "cpu/isa.h"

#include "harness.h"
#include "support/error.h"

namespace thor::cpu {

TEST(the_best_level_is_the_default_and_a_lower_one_can_be_named) {
  CHECK_EQ(choose_isa("", {Isa::Sse4, Isa::Avx2}), Isa::Avx2);
  CHECK_EQ(choose_isa("x86-64-v2", {Isa::Sse4, Isa::Avx2}), Isa::Sse4);
}

TEST(a_level_that_cannot_run_is_refused_with_those_that_can) {
  CHECK_THROWS(ValueError, "this machine runs. Unset it, or choose from: x86-64-v2, x86-64-v3.",
               choose_isa("x86-64-v4", {Isa::Sse4, Isa::Avx2}));
  CHECK_THROWS(ValueError, "'avx2' is not a level that Thor knows", choose_isa("avx2", {Isa::Neon}));
  CHECK_THROWS(DeviceError, "SSE4.2", choose_isa("", {}));
}

}  // namespace thor::cpu
