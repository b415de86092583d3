// TensorFlow hands an op the cudaDeviceProp of its own CUDA, through Eigen::GpuDevice. CUDA 13 took
// eight fields out of that struct, so with its headers GetCudaLaunchConfig would read the wrong
// ones, and launch a single block. Hence an op gets TensorFlow's layout under that name, which also
// gives old sources fields such as clockRate back. Minor versions only fill reserved fields.
#pragma once

#include "tf1train_op/tensorflows_cuda.h"

#if CUDART_VERSION / 1000 != TF1TRAIN_TENSORFLOWS_CUDA / 1000
namespace tf1train {

struct DeviceProperties {
#define TF1TRAIN_DECLARE(type, name, extent) type name extent;
  TF1TRAIN_PROPERTIES(TF1TRAIN_DECLARE)
#undef TF1TRAIN_DECLARE
};

// For each field, an overload that copies it if the toolkit has it too, and one that does nothing.
#define TF1TRAIN_DEFINE_COPY(type, name, extent)                                          \
  template <class From>                                                                   \
  auto copy_##name(DeviceProperties* to, const From* from)->decltype(void(from->name)) {  \
    std::memcpy(&to->name, &from->name, std::min(sizeof to->name, sizeof from->name));    \
  }                                                                                       \
  inline void copy_##name(DeviceProperties*, const void*) {}
TF1TRAIN_PROPERTIES(TF1TRAIN_DEFINE_COPY)
#undef TF1TRAIN_DEFINE_COPY

inline cudaError_t get_device_properties(DeviceProperties* to, int device) {
  cudaDeviceProp from;
  const cudaError_t error = cudaGetDeviceProperties(&from, device);
  if (error != cudaSuccess) return error;
  *to = {};
#define TF1TRAIN_COPY(type, name, extent) copy_##name(to, &from);
  TF1TRAIN_PROPERTIES(TF1TRAIN_COPY)
#undef TF1TRAIN_COPY
  // Of the eight, only cooperativeMultiDeviceLaunch has no attribute, and that launch is gone.
  cudaDeviceGetAttribute(&to->clockRate, cudaDevAttrClockRate, device);
  cudaDeviceGetAttribute(&to->computeMode, cudaDevAttrComputeMode, device);
  cudaDeviceGetAttribute(&to->deviceOverlap, cudaDevAttrGpuOverlap, device);
  cudaDeviceGetAttribute(&to->kernelExecTimeoutEnabled, cudaDevAttrKernelExecTimeout, device);
  cudaDeviceGetAttribute(&to->maxTexture1DLinear, cudaDevAttrMaxTexture1DLinearWidth, device);
  cudaDeviceGetAttribute(&to->memoryClockRate, cudaDevAttrMemoryClockRate, device);
  cudaDeviceGetAttribute(&to->singleToDoublePrecisionPerfRatio,
                         cudaDevAttrSingleToDoublePrecisionPerfRatio, device);
  return cudaSuccess;
}

}  // namespace tf1train

// Plain names, since sources also write `struct cudaDeviceProp` and `::cudaGetDeviceProperties`.
struct tf1train_cudaDeviceProp : tf1train::DeviceProperties {};
#undef cudaGetDeviceProperties
#define cudaDeviceProp tf1train_cudaDeviceProp
#define cudaGetDeviceProperties tf1train::get_device_properties
#endif
