#include "cuda/binary.h"

#include <cstdint>
#include <cstring>

#include "support/error.h"

namespace thor::cuda {

std::string serialize(const Binary& binary) {
  const uint64_t cubin_size = binary.cubin.size();
  return std::string(reinterpret_cast<const char*>(&cubin_size), sizeof cubin_size) + binary.cubin + binary.ptx;
}

Binary deserialize(std::string_view bytes) {
  uint64_t cubin_size = 0;
  ensure(bytes.size() >= sizeof cubin_size, "a GPU binary has no header");
  std::memcpy(&cubin_size, bytes.data(), sizeof cubin_size);
  bytes.remove_prefix(sizeof cubin_size);
  ensure(cubin_size <= bytes.size(), "a GPU binary is cut short");
  return {.cubin = std::string(bytes.substr(0, cubin_size)), .ptx = std::string(bytes.substr(cubin_size))};
}

}  // namespace thor::cuda
