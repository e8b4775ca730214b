#include "cuda/nvrtc.h"

#include <dlfcn.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <new>
#include <type_traits>
#include <vector>

#include "cuda/nvrtc_api.h"
#include "runtime/fork_guard.h"
#include "runtime/host_hooks.h"
#include "support/error.h"

namespace thor::cuda {
namespace {

// Contraction into FMA would change the user's arithmetic; kernels spell out the ones they want.
constexpr std::array kOptions = {"--std=c++17", "--fmad=false", "--ptxas-options=--verbose"};
// Otherwise NVRTC lifts the whole process's limit while it works, and programs started meanwhile inherit that.
constexpr const char* kKeepStackLimit = "--modify-stack-limit=false";
constexpr std::string_view kInstallAdvice = "Install it with `pip install 'nvidia-cuda-nvrtc-cu12>=12.8'`";

struct Nvrtc {
#define THOR_DECLARE(member, symbol, type) std::add_pointer_t<type> member = nullptr;
  THOR_NVRTC_FUNCTIONS(THOR_DECLARE)
#undef THOR_DECLARE
  int major = 0;
  int minor = 0;
  std::vector<int> targets;

  bool at_least(int wanted_major, int wanted_minor) const {
    return major > wanted_major || (major == wanted_major && minor >= wanted_minor);
  }
  void check(NvrtcResult result) const {
    if (result == NvrtcResult::OutOfMemory) throw std::bad_alloc();
    if (result != NvrtcResult::Success)
      throw DeviceError("nvrtc", "version {}.{} failed with {}.", major, minor, error_string(result));
  }
};

/// Like a static local, but holds no lock while `make` runs, since that calls the host's hooks. Racing threads may
/// each make one; the first to finish wins.
template <typename T, typename Make>
const T& publish_once(std::atomic<const T*>& slot, Make make) {
  const T* published = slot.load();
  if (published) return *published;
  auto made = std::make_unique<const T>(make());
  return slot.compare_exchange_strong(published, made.get()) ? *made.release() : *published;
}

const std::string& library_path() {
  static std::atomic<const std::string*> path{nullptr};
  return publish_once(path, [] {
    if (!host_hooks().locate_library) throw DeviceError("nvrtc", "the host has not said where NVRTC is.");
    return host_hooks().locate_library("nvrtc");
  });
}

/// NVRTC opens its builtins by name, which fails for a wheel whose directory is on no search path.
void open_builtins(const std::string& path, const Nvrtc& api) {
  const std::string directory = path.substr(0, path.rfind('/') + 1);
  dlopen(format("{}libnvrtc-builtins.so.{}.{}", directory, api.major, api.minor).c_str(), RTLD_NOW | RTLD_LOCAL);
}

Nvrtc open_nvrtc() {
  const std::string& path = library_path();
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) throw DeviceError("nvrtc", "the library did not load ({}). {}.", dlerror(), kInstallAdvice);
  const auto find = [&](const char* symbol) {
    void* address = dlsym(library, symbol);
    if (!address) throw DeviceError("nvrtc", "{} is too old: it lacks {}. {}.", path, symbol, kInstallAdvice);
    return address;
  };
  Nvrtc api;
#define THOR_RESOLVE(member, symbol, type) api.member = reinterpret_cast<decltype(api.member)>(find(#symbol));
  THOR_NVRTC_FUNCTIONS(THOR_RESOLVE)
#undef THOR_RESOLVE
  api.check(api.version(&api.major, &api.minor));
  if (api.major < 12) {
    throw DeviceError("nvrtc", "{} is too old: it is version {}.{}. {}.", path, api.major, api.minor, kInstallAdvice);
  }
  open_builtins(path, api);
  int count = 0;
  api.check(api.architecture_count(&count));
  api.targets.resize(count);
  api.check(api.architectures(api.targets.data()));
  std::ranges::sort(api.targets);
  return api;
}

const Nvrtc& nvrtc() {
  static std::atomic<const Nvrtc*> api{nullptr};
  return publish_once(api, open_nvrtc);
}

std::vector<std::string> options_for(const Nvrtc& api, int sm, Product product) {
  const auto newer = std::ranges::upper_bound(api.targets, sm);
  if (newer == api.targets.begin()) {
    throw DeviceError("nvrtc", "version {}.{} cannot compile for sm_{}. It knows the architectures {}.", api.major,
                      api.minor, sm, api.targets);
  }
  std::vector<std::string> options(kOptions.begin(), kOptions.end());
  options.emplace_back(kKeepStackLimit);
  options.push_back(format("-arch={}_{}", product == Product::Ptx ? "compute" : "sm", *(newer - 1)));
  if (api.at_least(12, 4)) options.emplace_back("--minimal");
  // NVRTC's own cache starts the driver, which would spoil a later fork.
  if (api.at_least(12, 9)) options.emplace_back("--no-cache");
  return options;
}

class Program {
 public:
  Program(const Nvrtc& api, const std::string& source) : api_(api) {
    api_.check(api_.create(&handle_, source.c_str(), "kernel.cu", 0, nullptr, nullptr));
  }
  ~Program() { api_.destroy(&handle_); }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  NvrtcResult compile(const std::vector<std::string>& options) {
    std::vector<const char*> words;
    words.reserve(options.size());
    for (const std::string& option : options) words.push_back(option.c_str());
    return api_.compile(handle_, static_cast<int>(words.size()), words.data());
  }

  std::string cubin() const { return read(api_.cubin_size, api_.cubin); }
  std::string ptx() const { return without_terminator(read(api_.ptx_size, api_.ptx)); }
  std::string log() const { return without_terminator(read(api_.log_size, api_.log)); }

 private:
  std::string read(NvrtcResult (*measure)(NvrtcProgram, size_t*), NvrtcResult (*copy)(NvrtcProgram, char*)) const {
    size_t size = 0;
    api_.check(measure(handle_, &size));
    std::string bytes(size, '\0');
    if (size > 0) api_.check(copy(handle_, bytes.data()));
    return bytes;
  }

  static std::string without_terminator(std::string text) {
    if (!text.empty() && text.back() == '\0') text.pop_back();
    return text;
  }

  const Nvrtc& api_;
  NvrtcProgram handle_ = nullptr;
};

/// NVRTC handles these signals itself while it parses its first program, and then puts the handlers back without their
/// flags, after which Ctrl-C no longer interrupts a blocking call. So its first program is one that it rejects at once.
void start_front_end(const Nvrtc& api) {
  constexpr std::array kSignals = {SIGINT, SIGTERM, SIGXFSZ};
  std::array<struct sigaction, kSignals.size()> actions{};
  for (size_t k = 0; k < kSignals.size(); ++k) sigaction(kSignals[k], nullptr, &actions[k]);
  Program(api, "").compile({kKeepStackLimit, "--define-macro=1"});
  for (size_t k = 0; k < kSignals.size(); ++k) sigaction(kSignals[k], &actions[k], nullptr);
}

/// The largest number that comes just before `unit` in the log, which has a line for each function.
int largest_count(const std::string& log, std::string_view unit) {
  int largest = 0;
  for (size_t end = log.find(unit, 1); end != std::string::npos; end = log.find(unit, end + 1)) {
    const size_t begin = log.find_last_not_of("0123456789", end - 1) + 1;
    if (begin < end) largest = std::max(largest, std::stoi(log.substr(begin, end - begin)));
  }
  return largest;
}

Resources read_resources(const std::string& log) {
  return {.registers = largest_count(log, " registers"),
          .spill_bytes = largest_count(log, " bytes spill stores"),
          .stack_bytes = largest_count(log, " bytes stack frame"),
          .shared_bytes = largest_count(log, " bytes smem")};
}

}  // namespace

Compilation compile_with_nvrtc(std::string_view source, int sm, Product product) {
  const Nvrtc& api = nvrtc();
  const ForkGuard no_fork;
  static std::once_flag started;
  std::call_once(started, start_front_end, api);
  Program program(api, std::string(source));
  const NvrtcResult result = program.compile(options_for(api, sm, product));
  if (result == NvrtcResult::CompilationFailed)
    throw InternalError("NVRTC refused a kernel for sm_{}:\n{}", sm, program.log());
  api.check(result);
  return {.binary = {.cubin = program.cubin(), .ptx = program.ptx()}, .resources = read_resources(program.log())};
}

std::string nvrtc_identity() {
  const std::string& path = library_path();
  struct stat file{};
  const std::string library = stat(path.c_str(), &file) == 0 ? format("{} {} {}", path, file.st_size, file.st_mtime)
                                                             : format("{}.{}", nvrtc().major, nvrtc().minor);
  return format("nvrtc {} {}", library, join(kOptions, " "));
}

}  // namespace thor::cuda
