#pragma once

#include <cstdint>

// DLPack's binary interface, as of version 1.3. A test compares this file with the header that PyTorch ships.

namespace thor::python::dlpack {

struct Version {
  uint32_t major = 1;
  uint32_t minor = 3;
};

enum class DeviceType : int32_t { Cpu = 1, Cuda = 2, CudaManaged = 13 };

enum class TypeCode : uint8_t {
  Int = 0,
  UInt = 1,
  Float = 2,
  BFloat = 4,
  Complex = 5,
  Bool = 6,
  Float8E4M3 = 10,
  Float8E5M2 = 12
};

struct ElementType {
  TypeCode code;
  uint8_t bits;
  uint16_t lanes;

  bool operator==(const ElementType&) const = default;
};

struct Tensor {
  void* data;
  DeviceType device_type = DeviceType::Cuda;
  int32_t device_id;
  int32_t rank;
  ElementType element;
  int64_t* shape;
  int64_t* strides;  ///< In elements. Older producers leave them null for row-major.
  uint64_t byte_offset;
};

struct LegacyManagedTensor {
  static constexpr const char* kCapsule = "dltensor";
  static constexpr const char* kUsedCapsule = "used_dltensor";

  Tensor tensor;
  void* context;
  void (*deleter)(LegacyManagedTensor*);
};

constexpr uint64_t kReadOnly = 1;
constexpr uint64_t kIsCopied = 2;

struct ManagedTensor {
  static constexpr const char* kCapsule = "dltensor_versioned";
  static constexpr const char* kUsedCapsule = "used_dltensor_versioned";

  Version version;
  void* context;
  void (*deleter)(ManagedTensor*);
  uint64_t flags;
  Tensor tensor;
};

/// A type's `__dlpack_c_exchange_api__`. Its functions order no streams; each returns zero or sets a Python error.
struct ExchangeApi {
  Version version;
  const ExchangeApi* older;
  void* allocate;
  int (*from_object)(void* object, ManagedTensor** out);
  int (*to_object)(ManagedTensor* tensor, void** out);
  int (*view_object)(void* object, Tensor* out);  ///< May be null. `out` is valid until Python next runs.
  int (*current_stream)(DeviceType device_type, int32_t device_id, void** out);
};

}  // namespace thor::python::dlpack
