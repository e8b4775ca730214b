#include "runtime/version.h"

namespace thor {

std::string_view version() { return THOR_VERSION; }

}  // namespace thor
