// Compiles only if Thor's declarations of DLPack agree with the header that PyTorch ships.

#include <ATen/dlpack.h>

#include <cstddef>

#include "dlpack.h"

namespace thor::python::dlpack {

#define SAME_PLACE(Ours, member, Theirs, their_member) \
  static_assert(sizeof(Ours) == sizeof(Theirs));       \
  static_assert(offsetof(Ours, member) == offsetof(Theirs, their_member))
#define SAME_VALUE(ours, theirs) static_assert(static_cast<int>(ours) == (theirs))

SAME_PLACE(ElementType, bits, DLDataType, bits);
SAME_PLACE(Tensor, device_type, DLTensor, device.device_type);
SAME_PLACE(Tensor, device_id, DLTensor, device.device_id);
SAME_PLACE(Tensor, rank, DLTensor, ndim);
SAME_PLACE(Tensor, element, DLTensor, dtype);
SAME_PLACE(Tensor, shape, DLTensor, shape);
SAME_PLACE(Tensor, strides, DLTensor, strides);
SAME_PLACE(Tensor, byte_offset, DLTensor, byte_offset);
SAME_PLACE(LegacyManagedTensor, tensor, DLManagedTensor, dl_tensor);
SAME_PLACE(LegacyManagedTensor, deleter, DLManagedTensor, deleter);
SAME_PLACE(ManagedTensor, deleter, DLManagedTensorVersioned, deleter);
SAME_PLACE(ManagedTensor, flags, DLManagedTensorVersioned, flags);
SAME_PLACE(ManagedTensor, tensor, DLManagedTensorVersioned, dl_tensor);
SAME_PLACE(ExchangeApi, older, DLPackExchangeAPI, header.prev_api);
SAME_PLACE(ExchangeApi, from_object, DLPackExchangeAPI, managed_tensor_from_py_object_no_sync);
SAME_PLACE(ExchangeApi, to_object, DLPackExchangeAPI, managed_tensor_to_py_object_no_sync);
SAME_PLACE(ExchangeApi, view_object, DLPackExchangeAPI, dltensor_from_py_object_no_sync);
SAME_PLACE(ExchangeApi, current_stream, DLPackExchangeAPI, current_work_stream);

SAME_VALUE(Version().major, DLPACK_MAJOR_VERSION);
SAME_VALUE(DeviceType::Cpu, kDLCPU);
SAME_VALUE(DeviceType::Cuda, kDLCUDA);
SAME_VALUE(DeviceType::CudaManaged, kDLCUDAManaged);
SAME_VALUE(TypeCode::Int, kDLInt);
SAME_VALUE(TypeCode::UInt, kDLUInt);
SAME_VALUE(TypeCode::Float, kDLFloat);
SAME_VALUE(TypeCode::BFloat, kDLBfloat);
SAME_VALUE(TypeCode::Complex, kDLComplex);
SAME_VALUE(TypeCode::Bool, kDLBool);
SAME_VALUE(TypeCode::Float8E4M3, kDLFloat8_e4m3fn);
SAME_VALUE(TypeCode::Float8E5M2, kDLFloat8_e5m2);
SAME_VALUE(kReadOnly, DLPACK_FLAG_BITMASK_READ_ONLY);
SAME_VALUE(kIsCopied, DLPACK_FLAG_BITMASK_IS_COPIED);

}  // namespace thor::python::dlpack
