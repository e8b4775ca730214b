#pragma once

#include <string_view>

namespace thor {

std::string_view version();

}  // namespace thor
