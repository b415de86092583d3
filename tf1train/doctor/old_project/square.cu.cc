#define EIGEN_USE_GPU

#include "tensorflow/core/util/cuda_kernel_helper.h"

__global__ void SquareKernel(int count, const float* x, float* y) {
  CUDA_1D_KERNEL_LOOP(i, count) { y[i] = x[i] * x[i]; }
}

const char* Square(const Eigen::GpuDevice& device, const float* x, float* y, int count) {
  // A launch of too few blocks would still give the right values.
  int number = 0, processors = 0;
  cudaError_t error = cudaGetDevice(&number);
  if (error == cudaSuccess) {
    error = cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, number);
  }
  if (error != cudaSuccess) return cudaGetErrorString(error);
  if (device.getNumGpuMultiProcessors() != processors) return "The op misreads cudaDeviceProp.";

  // On the default stream, as old ops do.
  const tensorflow::CudaLaunchConfig config = tensorflow::GetCudaLaunchConfig(count, device);
  SquareKernel<<<config.block_count, config.thread_per_block>>>(count, x, y);
  error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
