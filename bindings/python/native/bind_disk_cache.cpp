#include "bind_disk_cache.h"

#include "runtime/disk_cache.h"

namespace thor::python {
namespace {

/// A path need not be UTF-8.
nb::object decoded(const std::string& text) {
  return checked(PyUnicode_DecodeFSDefaultAndSize(text.data(), std::ssize(text)));
}

nb::dict describe_disk_cache() {
  const DiskCache cache;
  const std::string directory = cache.files().directory();
  const CacheFiles::Usage usage = directory.empty() ? CacheFiles::Usage{} : cache.files().usage();
  const std::optional<std::string> refusal = cache.refusal();
  nb::dict facts;
  facts["directory"] = decoded(directory);
  facts["entries"] = usage.entries;
  facts["bytes"] = usage.bytes;
  facts["limit"] = cache.limit();
  facts["refusal"] = refusal ? decoded(*refusal) : nb::none();
  return facts;
}

}  // namespace

void bind_disk_cache(nb::module_& module) {
  module.def("describe_disk_cache", &describe_disk_cache);
  module.def("clear_disk_cache", [] {
    if (const DiskCache cache; !cache.refusal()) cache.files().clear();
  });
}

}  // namespace thor::python
