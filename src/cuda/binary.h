#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// What the compiler and the launcher must agree on.

namespace thor::cuda {

/// Every driver takes 4,096 bytes of parameters. A kernel with more slots takes one pointer to a table of them.
constexpr bool takes_parameter_table(size_t slots) { return slots * 8 > 4096; }

/// A kernel as machine code for one architecture, and as PTX for a driver that refuses that.
struct Binary {
  std::string cubin;  ///< It may be empty.
  std::string ptx;
};

std::string serialize(const Binary& binary);
Binary deserialize(std::string_view bytes);

}  // namespace thor::cuda
