#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace thor::cpu {

/// Machine code and its constants, which run from any address that is a multiple of 4096.
struct Image {
  std::string bytes;
  size_t entry = 0;  ///< The offset of the function.
};

/// Links a position-independent x86-64 or aarch64 ELF object that has no writable data. Calls to libm and libc go
/// through stubs that hold their addresses in this process. Checks every offset, and throws `InternalError`.
Image link_object(std::string_view object, std::string_view entry);

/// An image in pages that are never writable and executable at once.
class LoadedImage {
 public:
  explicit LoadedImage(const Image& image);
  ~LoadedImage();
  LoadedImage(const LoadedImage&) = delete;
  LoadedImage& operator=(const LoadedImage&) = delete;

  template <typename Signature>
  Signature* entry() const {
    return reinterpret_cast<Signature*>(start_ + entry_);
  }

 private:
  char* start_;
  size_t size_;
  size_t entry_;
};

}  // namespace thor::cpu
