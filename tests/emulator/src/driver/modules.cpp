#include <elf.h>

#include <algorithm>
#include <cinttypes>
#include <cstring>

#include "driver/function.h"
#include "driver/graph.h"
#include "instructions/decoder.h"
#include "machine/counters.h"
#include "machine/device_memory.h"

namespace thor::emulator {
namespace {

constexpr uint32_t kMostParameterBytes = 4096;  // Newer drivers take more, but not all that Thor supports.
constexpr uint32_t kFatBinaryMagic = 0xba55ed50;

enum class FunctionAttribute : int { MostThreads, SharedBytes, LocalBytes = 3, MostDynamicSharedBytes = 8, Carveout };

struct Module {
  Device* device = nullptr;
  std::string text;  ///< The kernels keep views of it.
  std::vector<GlobalAddress> globals;
  std::map<std::string, Handle> functions;
  bool unloaded = false;
};

struct Function {
  std::shared_ptr<const Module> module;
  Kernel kernel;
  uint32_t most_dynamic_shared_bytes = 0;

  uint32_t most_threads() const {
    return kernel.required_threads ? kernel.required_threads
           : kernel.most_threads   ? kernel.most_threads
                                   : kMostThreadsPerBlock;
  }
};

Registry<Module>& modules() {
  static auto& registry = *new Registry<Module>("module");
  return registry;
}

Registry<Function>& functions() {
  static auto& registry = *new Registry<Function>("function");
  return registry;
}

/// Machine code cannot run here, but a program should only offer what the device could run.
[[noreturn]] void refuse_cubin(const void* image, int sm) {
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  if (header.e_machine != EM_CUDA) fail(Result::InvalidImage, "the image is not a cubin");
  const int target = static_cast<int>(header.e_flags >> (header.e_ident[EI_ABIVERSION] == 7 ? 0 : 8) & 0xff);
  ++controls().calls[target / 10 == sm / 10 && target <= sm ? "matching cubins" : "foreign cubins"];
  decline(Result::NoBinaryForGpu);
}

void check_versions(const ptx::Module& syntax, int sm) {
  if (syntax.target == 0) fail(Result::InvalidImage, "the image is neither PTX nor a cubin");
  // PTX 8.x came with CUDA 12.x, except that 8.8 came with 12.9, and 9.0 with 13.0.
  const int cuda = controls().driver_version / 1000 * 10 + controls().driver_version % 1000 / 10;
  if (syntax.version > cuda - (cuda >= 126 && cuda < 130 ? 41 : 40)) decline(Result::UnsupportedPtxVersion);
  if (syntax.exact_target ? syntax.target != sm : syntax.target > sm)
    fail(Result::InvalidPtx, "PTX for sm_%d cannot run on sm_%d", syntax.target, sm);
}

GlobalAddress place_global(const ptx::Variable& variable, const Device& device) {
  const Allocation& allocation = allocate(variable.bytes(), device.ordinal, Allocation::Origin::Module);
  std::memset(allocation.data, 0, allocation.bytes);
  for (size_t index = 0; index < std::min<size_t>(variable.initializer.size(), variable.elements); ++index) {
    const uint64_t bits = ptx::literal_bits(variable.initializer[index], variable.type);
    std::memcpy(allocation.data + index * variable.type.bytes, &bits, variable.type.bytes);
  }
  return {variable.name, allocation.address};
}

Handle load_module(const void* image) {
  Device& device = current_device();
  const auto* start = static_cast<const char*>(image);
  if (std::strncmp(start, ELFMAG, SELFMAG) == 0) refuse_cubin(image, device.architecture.sm);
  if (std::strncmp(start, reinterpret_cast<const char*>(&kFatBinaryMagic), sizeof kFatBinaryMagic) == 0)
    decline(Result::NoBinaryForGpu);

  // Code takes device memory too.
  if (allocated_bytes(device.ordinal) + std::strlen(start) > device.memory_limit) decline(Result::OutOfMemory);
  const auto module = std::make_shared<Module>(Module{.device = &device, .text = start});
  const ptx::Module syntax = ptx::parse(module->text);
  check_versions(syntax, device.architecture.sm);
  for (const ptx::Variable& variable : syntax.variables) {
    if (variable.space != Space::Shared && variable.bytes() > 0)
      module->globals.push_back(place_global(variable, device));
  }
  for (const ptx::Function& entry : syntax.functions) {
    if (!entry.is_kernel) continue;
    Kernel kernel = decode_kernel(syntax, entry, module->globals);
    if (kernel.static_shared_bytes > kDefaultSharedBytes)
      fail(Result::InvalidPtx, "%s has more than 48 KiB of static shared memory", kernel.name.c_str());
    const uint32_t spare = kDefaultSharedBytes - kernel.static_shared_bytes;
    module->functions[std::string(entry.name)] =
        functions().add(std::make_shared<Function>(Function{module, std::move(kernel), spare}));
  }
  ++controls().loaded_modules;
  return modules().add(module);
}

void check_limits(const Function& function, const LaunchRequest& request) {
  const auto [grid, block] = std::pair(request.grid, request.block);
  const Kernel& kernel = function.kernel;
  const auto require = [&](bool holds, const std::string& limit) {
    if (holds) return;
    fail(Result::InvalidValue,
         "a launch of %s with grid (%u, %u, %u), block (%u, %u, %u) and %u bytes of dynamic shared memory is beyond "
         "the limits: %s",
         kernel.name.c_str(), grid.x, grid.y, grid.z, block.x, block.y, block.z, request.dynamic_shared_bytes,
         limit.c_str());
  };
  require(grid.volume() > 0 && block.volume() > 0, "no dimension may be zero");
  require(grid.x <= INT32_MAX && grid.y <= UINT16_MAX && grid.z <= UINT16_MAX, "the grid is too large");
  require(block.volume() <= function.most_threads() && block.z <= 64, "the block is too large");
  require(!kernel.required_threads || block.volume() == kernel.required_threads, "the kernel requires another block");
  require(request.dynamic_shared_bytes <= function.most_dynamic_shared_bytes,
          text("the function is set to allow %u bytes", function.most_dynamic_shared_bytes));
  require(kernel.parameter_bytes <= kMostParameterBytes, "the parameters are too large");
}

std::vector<std::byte> gather_parameters(const Kernel& kernel, const LaunchRequest& request) {
  std::vector<std::byte> bytes(kernel.parameter_bytes);
  if (request.parameters && request.extra) fail(Result::InvalidValue, "the parameters are given twice");
  if (request.parameters) {
    for (size_t index = 0; index < kernel.parameters.size(); ++index)
      std::memcpy(&bytes[kernel.parameters[index].offset], request.parameters[index], kernel.parameters[index].bytes);
    return bytes;
  }
  const void* buffer = nullptr;
  size_t size = 0;
  for (void** entry = request.extra; entry && *entry; entry += 2) {
    if (reinterpret_cast<uintptr_t>(*entry) == 1) buffer = entry[1];
    if (reinterpret_cast<uintptr_t>(*entry) == 2) size = *static_cast<const size_t*>(entry[1]);
  }
  if (size != bytes.size() || (size > 0 && !buffer))
    fail(Result::InvalidValue, "%s takes %zu bytes of parameters, not %zu", kernel.name.c_str(), bytes.size(), size);
  if (size > 0) std::memcpy(bytes.data(), buffer, size);
  return bytes;
}

void execute(const Function& function, const Launch& launch) {
  static uint64_t launches = 0;
  const Device& device = *function.module->device;
  if (function.module->unloaded)
    fail(Result::LaunchFailed, "the module of %s was unloaded", launch.kernel->name.c_str());
  Counters counters;
  run_grid(launch, device.reachable, ++launches, controls().recording ? &counters : nullptr);
  if (!controls().recording) return;
  controls().launches.push_back(
      text(R"({"name": "%s", "device": %d, "grid": [%u, %u, %u], "block": [%u, %u, %u], "dynamic_shared_bytes": %u, )",
           launch.kernel->name.c_str(), device.ordinal, launch.grid.x, launch.grid.y, launch.grid.z, launch.block.x,
           launch.block.y, launch.block.z, launch.dynamic_shared_bytes) +
      counters.json() + "}");
}

}  // namespace

PreparedLaunch prepare_launch(const LaunchRequest& request) {
  const std::shared_ptr<const Function> function = functions()[request.function];
  if (function->module->device != &current_device())
    fail(Result::InvalidHandle, "%s was loaded in another context", function->kernel.name.c_str());
  check_limits(*function, request);
  const Launch launch{&function->kernel, request.grid, request.block, request.dynamic_shared_bytes,
                      gather_parameters(function->kernel, request)};
  return {[function, launch] { execute(*function, launch); }, function->module->device};
}

THOR_EXPORT Result cuModuleLoadData(Handle* module, const void* image) {
  return call(__func__, [&] { *module = load_module(image); });
}

THOR_EXPORT Result cuModuleLoadDataEx(Handle* module, const void* image, unsigned /*count*/, int* /*options*/,
                                      void** /*values*/) {
  return cuModuleLoadData(module, image);
}

/// It does not wait for the module's queued launches, since nothing says that a real driver does.
THOR_EXPORT Result cuModuleUnload(Handle handle) {
  return call(__func__, [&] {
    if (modules()[handle]->device != &current_device()) fail(Result::InvalidHandle, "the module is another context's");
    const std::shared_ptr<Module> module = modules().remove(handle);
    module->unloaded = true;
    for (const auto& [name, function] : module->functions) functions().remove(function);
    for (const GlobalAddress& global : module->globals) release(*allocation_at(global.address));
    --controls().loaded_modules;
  });
}

THOR_EXPORT Result cuModuleGetFunction(Handle* function, Handle handle, const char* name) {
  return call(__func__, [&] {
    const std::shared_ptr<Module> module = modules()[handle];
    if (!module->functions.contains(name)) decline(Result::NotFound);
    *function = module->functions[name];
  });
}

THOR_EXPORT Result cuModuleGetGlobal_v2(Address* address, size_t* bytes, Handle handle, const char* name) {
  return call(__func__, [&] {
    const std::shared_ptr<Module> module = modules()[handle];
    const auto found = std::ranges::find(module->globals, name, &GlobalAddress::name);
    if (found == module->globals.end()) decline(Result::NotFound);
    give(address, found->address);
    give(bytes, allocation_at(found->address)->bytes);
  });
}

THOR_EXPORT Result cuFuncGetAttribute(int* value, FunctionAttribute attribute, Handle handle) {
  return call(__func__, [&] {
    const std::shared_ptr<Function> function = functions()[handle];
    switch (attribute) {
      case FunctionAttribute::MostThreads: return give(value, function->most_threads());
      case FunctionAttribute::SharedBytes: return give(value, function->kernel.static_shared_bytes);
      case FunctionAttribute::LocalBytes: return give(value, function->kernel.local_bytes);
      case FunctionAttribute::MostDynamicSharedBytes: return give(value, function->most_dynamic_shared_bytes);
      default:
        fail(Result::InvalidValue, "the emulator does not know function attribute %d", static_cast<int>(attribute));
    }
  });
}

THOR_EXPORT Result cuFuncSetAttribute(Handle handle, FunctionAttribute attribute, int value) {
  return call(__func__, [&] {
    const std::shared_ptr<Function> function = functions()[handle];
    if (attribute == FunctionAttribute::Carveout) return;
    if (attribute != FunctionAttribute::MostDynamicSharedBytes)
      fail(Result::InvalidValue, "function attribute %d cannot be set", static_cast<int>(attribute));
    const uint32_t most = function->module->device->architecture.shared_bytes_per_block();
    if (value < 0 || value + function->kernel.static_shared_bytes > most)
      fail(Result::InvalidValue, "%d bytes of dynamic shared memory are beyond the limits: a block has %u in all",
           value, most);
    function->most_dynamic_shared_bytes = value;
  });
}

/// Registers are left out, since only ptxas knows how many a kernel takes.
THOR_EXPORT Result cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Handle handle, int threads,
                                                               size_t dynamic_shared_bytes) {
  return call(__func__, [&] {
    if (threads <= 0) fail(Result::InvalidValue, "a block needs threads");
    const std::shared_ptr<Function> function = functions()[handle];
    const Architecture& limits = function->module->device->architecture;
    const size_t shared = function->kernel.static_shared_bytes + dynamic_shared_bytes + kReservedSharedBytes;
    *blocks = std::min({limits.blocks_per_multiprocessor,
                        limits.threads_per_multiprocessor / ((threads + kLanes - 1) / kLanes * kLanes),
                        static_cast<int>(limits.shared_kibibytes_per_multiprocessor * 1024 / shared)});
  });
}

THOR_EXPORT Result cuLaunchKernel(Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                                  unsigned block_y, unsigned block_z, unsigned dynamic_shared_bytes, Handle handle,
                                  void** parameters, void** extra) {
  return call(__func__, [&] {
    const std::shared_ptr<Stream> stream = current_context_stream(handle);
    PreparedLaunch launch = prepare_launch(
        {function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, dynamic_shared_bytes, parameters, extra});
    if (stream->capture) {
      capture_node(*stream, std::move(launch.action)).kernel_device = launch.device;
    } else {
      submit(*stream, std::move(launch.action));
    }
  });
}

}  // namespace thor::emulator
