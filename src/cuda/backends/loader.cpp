#include "cuda/backends/loader.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <span>
#include <string_view>

#include "cuda/backends/embedded.h"
#include "runtime/fork_guard.h"
#include "runtime/host_hooks.h"
#include "runtime/version.h"
#include "support/format.h"

namespace thor::cuda {
namespace {

/// `dlopen` maps a truncated library, and the process dies on touching what is missing. Section headers come last.
bool is_cut_short(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  Elf64_Ehdr header{};
  struct stat status{};
  const bool is_elf = read(file, &header, sizeof header) == sizeof header && fstat(file, &status) == 0 &&
                      std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0;
  close(file);
  return is_elf &&
         header.e_shoff + uint64_t{header.e_shnum} * header.e_shentsize > static_cast<uint64_t>(status.st_size);
}

uint32_t adler32(std::string_view bytes) {
  constexpr uint64_t kModulus = 65521;
  constexpr size_t kRun = size_t{1} << 20;  // Short enough that neither sum overflows.
  uint64_t low = 1;
  uint64_t high = 0;
  for (size_t at = 0; at < bytes.size(); at += kRun) {
    for (const char byte : bytes.substr(at, kRun)) {
      low += static_cast<unsigned char>(byte);
      high += low;
    }
    low %= kModulus;
    high %= kModulus;
  }
  return high << 16 | low;
}

/// Empty if there is none. Only the first two members are the same in every ABI.
std::string find_problem(const ThorBackend& backend, int sm) {
  if (backend.version != version()) return format("is version {}", backend.version);
  if (backend.abi != THOR_BACKEND_ABI) return format("has ABI {} instead of {}", backend.abi, THOR_BACKEND_ABI);
  if (backend.common_digest != embedded().common_digest) return "was built from other sources";
  if (backend.sm != sm) return format("holds code for sm_{}", backend.sm);
  for (const ThorImage& image : std::span(backend.images, backend.image_count)) {
    if (adler32({image.bytes, size_t{image.cubin_size} + image.ptx_size}) != image.checksum)
      return format("is damaged ({} fails its checksum)", image.kernel);
  }
  return "";
}

LoadedBackend open_backend(const std::string& path, int sm) {
  if (path.empty()) return {.problem = "is not installed"};
  if (is_cut_short(path)) return {.problem = "is damaged (the file is cut short)"};
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) return {.problem = format("is damaged ({})", dlerror())};
  const auto describe = reinterpret_cast<decltype(&thor_backend)>(dlsym(library, "thor_backend"));
  const std::string problem = describe ? find_problem(*describe(), sm) : "is damaged (it lacks thor_backend)";
  if (problem.empty()) return {.contents = describe()};
  dlclose(library);
  return {.problem = problem};
}

struct Registry {
  std::mutex mutex;
  std::map<int, LoadedBackend> backends;
};

Registry& registry() {
  static auto& only = *new Registry;  // Never destroyed: plans may outlive static destructors.
  return only;
}

}  // namespace

std::optional<int> backend_serving(int sm) {
  std::optional<int> best;
  for (const int built : embedded().architectures)
    if (built / 10 == sm / 10 && built <= sm) best = built;
  return best;
}

const LoadedBackend* backend_if_loaded(int sm) {
  const ForkGuard no_fork;
  const std::scoped_lock lock(registry().mutex);
  const auto place = registry().backends.find(sm);
  return place == registry().backends.end() ? nullptr : &place->second;
}

const LoadedBackend& load_backend(int sm) {
  if (const LoadedBackend* known = backend_if_loaded(sm)) return *known;
  const HostHooks& hooks = host_hooks();
  const std::string path = hooks.locate_backend ? hooks.locate_backend(sm) : "";
  const auto [place, is_first] = [&] {
    const ForkGuard no_fork;
    const std::scoped_lock lock(registry().mutex);
    const auto entry = registry().backends.try_emplace(sm);
    if (entry.second) entry.first->second = open_backend(path, sm);
    return entry;
  }();
  const LoadedBackend& loaded = place->second;
  if (is_first && !loaded.contents && hooks.refuse_backend) hooks.refuse_backend(sm, loaded.problem);
  return loaded;
}

}  // namespace thor::cuda
