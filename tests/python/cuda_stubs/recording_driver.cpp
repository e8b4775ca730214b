// A libcuda.so.1 that runs no kernel: it prints the calls that matter and fails as the environment tells it to.

#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

thread_local int context_depth = 0;

int setting(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text ? std::atoi(text) : otherwise;
}

CUresult outcome(const char* name) { return static_cast<CUresult>(setting(name, CUDA_SUCCESS)); }

template <typename T, typename U>
CUresult give(T* destination, U value) {
  *destination = static_cast<T>(value);
  return CUDA_SUCCESS;
}

/// Notes a call that needs a current context.
CUresult record(const char* call, CUresult result = CUDA_SUCCESS) {
  std::printf("driver: %s\n", call);
  std::fflush(stdout);
  return context_depth == 1 ? result : CUDA_ERROR_INVALID_CONTEXT;
}

}  // namespace

CUresult cuDriverGetVersion(int* version) { return give(version, setting("STUB_VERSION", 12090)); }
CUresult cuInit(unsigned) { return outcome("STUB_INIT"); }
CUresult cuGetErrorName(CUresult, const char** text) { return give(text, "STUB_ERROR"); }
CUresult cuGetErrorString(CUresult, const char** text) { return give(text, "as ordered"); }

CUresult cuDeviceGetCount(int* count) { return give(count, 2); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return give(device, ordinal); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return give(bytes, 8 << 20); }

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  std::snprintf(name, length, "Stub %d", device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  const int sm = setting("STUB_SM", 89);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return give(value, sm / 10);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) return give(value, sm % 10);
  return give(value, 4);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  record("context");
  return give(context, reinterpret_cast<CUcontext>(8));
}
CUresult cuCtxPushCurrent(CUcontext) { return give(&context_depth, context_depth + 1); }
CUresult cuCtxPopCurrent(CUcontext*) { return give(&context_depth, context_depth - 1); }

CUresult cuMemGetInfo(size_t* available, size_t* total) {
  *available = 1 << 20;
  return cuDeviceTotalMem(total, 0);
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  if (bytes > 1 << 20) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = reinterpret_cast<CUdeviceptr>(std::calloc(bytes, 1));
  return record("allocate");
}

CUresult cuMemFree(CUdeviceptr address) {
  std::free(reinterpret_cast<void*>(address));
  return record("free");
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr destination, const void* host, size_t bytes, CUstream) {
  std::memcpy(reinterpret_cast<void*>(destination), host, bytes);
  return record("upload");
}

CUresult cuMemcpyDtoHAsync(void* host, CUdeviceptr source, size_t bytes, CUstream) {
  std::memcpy(host, reinterpret_cast<void*>(source), bytes);
  return record("download");
}

CUresult cuStreamSynchronize(CUstream) { return record("synchronize"); }

CUresult cuModuleLoadData(CUmodule*, const void* image) {
  const char* bytes = static_cast<const char*>(image);
  if (std::strncmp(bytes, "\177ELF", 4) == 0) return record("cubin", outcome("STUB_CUBIN"));
  return std::strstr(bytes, ".entry") ? record("ptx", outcome("STUB_PTX")) : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleUnload(CUmodule) { return record("unload"); }
CUresult cuModuleGetFunction(CUfunction*, CUmodule, const char*) { return record("function"); }

CUresult cuLaunchKernel(CUfunction, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned, unsigned,
                        CUstream, void**, void** extra) {
  if (blocks == 0 || threads == 0 || threads > 1024) return CUDA_ERROR_INVALID_VALUE;
  if (extra[2] != CU_LAUNCH_PARAM_BUFFER_SIZE || *static_cast<size_t*>(extra[3]) > 4096)
    return CUDA_ERROR_INVALID_VALUE;
  return record("launch", outcome("STUB_LAUNCH"));
}
