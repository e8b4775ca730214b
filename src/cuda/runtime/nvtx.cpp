#include "cuda/runtime/nvtx.h"

#include <dlfcn.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "runtime/system.h"

namespace thor::cuda {
namespace {

// The numbers and layouts are those of NVTX 3's injection interface.
constexpr uint32_t kNvtxVersion = 3;
enum class ExportId : uint32_t { Callbacks = 1, Version = 3 };
/// The size of each module's table. Modules, and the functions in each, are numbered from one.
constexpr std::array<unsigned, 7> kTableSizes = {0, 16, 9, 15, 7, 16, 7};
constexpr size_t kLargestTable = 16;
constexpr int kCoreModule = 1;
constexpr int kPushRange = 9;
constexpr int kPopRange = 11;

using AnyFunction = void (*)();

/// A profiler expects room for all of NVTX's functions, though Thor calls two.
struct Module {
  std::array<AnyFunction, kLargestTable> functions;
  std::array<AnyFunction*, kLargestTable + 1> places;  ///< What the profiler gets. The first and the last are null.
};
std::array<Module, kTableSizes.size()> modules{};

int find_table(unsigned number, AnyFunction*** table, unsigned* size) {
  if (number == 0 || number >= modules.size()) return 0;
  Module& module = modules[number];
  for (unsigned id = 1; id < kTableSizes[number]; ++id) module.places[id] = &module.functions[id];
  if (table != nullptr) *table = module.places.data();
  if (size != nullptr) *size = kTableSizes[number];
  return 1;
}

struct CallbacksExport {
  size_t bytes = sizeof(CallbacksExport);
  decltype(&find_table) find = find_table;
};

struct VersionExport {
  size_t bytes = sizeof(VersionExport);
  uint32_t version = kNvtxVersion;
  uint32_t reserved = 0;
  void (*receive_profilers_version)(uint32_t) = [](uint32_t) {};
};

const void* find_export(ExportId id) {
  static constexpr CallbacksExport kCallbacks;
  static constexpr VersionExport kVersion;
  if (id == ExportId::Callbacks) return &kCallbacks;
  return id == ExportId::Version ? &kVersion : nullptr;
}

/// Both are null, or neither.
struct Profiler {
  int (*push)(const char*) = nullptr;
  int (*pop)() = nullptr;
};

/// As in any program that uses NVTX, a profiler that does not load or that declines gets no ranges.
Profiler attach() {
  const std::string path = environment("NVTX_INJECTION64_PATH");
  if (path.empty()) return {};
  void* const library = dlopen(path.c_str(), RTLD_LAZY);
  if (library == nullptr) return {};
  const auto start = reinterpret_cast<int (*)(decltype(&find_export))>(dlsym(library, "InitializeInjectionNvtx2"));
  if (start == nullptr || start(find_export) == 0) return {};
  const AnyFunction push = modules[kCoreModule].functions[kPushRange];
  const AnyFunction pop = modules[kCoreModule].functions[kPopRange];
  if (push == nullptr || pop == nullptr) return {};
  return {reinterpret_cast<decltype(Profiler::push)>(push), reinterpret_cast<decltype(Profiler::pop)>(pop)};
}

const Profiler& profiler() {
  static const Profiler attached = attach();
  return attached;
}

}  // namespace

bool has_nvtx_profiler() { return profiler().push != nullptr; }

NvtxRange::NvtxRange(const char* name) {
  if (has_nvtx_profiler()) profiler().push(name);
}

NvtxRange::~NvtxRange() {
  if (has_nvtx_profiler()) profiler().pop();
}

}  // namespace thor::cuda
