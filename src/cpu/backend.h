#pragma once

#include "cpu/isa.h"
#include "runtime/backend.h"

namespace thor::cpu {

const Backend& backend(Isa isa);

}  // namespace thor::cpu
