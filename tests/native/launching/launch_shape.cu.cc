// Reports the launch that an old op would choose, given a cudaDeviceProp that TensorFlow filled.
#define EIGEN_USE_GPU

#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/util/cuda_kernel_helper.h"

using namespace tensorflow;

struct Handed : Eigen::StreamInterface {
  const void* bytes;
  cudaStream_t none = nullptr;
  const cudaStream_t& stream() const override { return none; }
  const cudaDeviceProp& deviceProperties() const override { return *(const cudaDeviceProp*)bytes; }
  void* allocate(size_t) const override { return nullptr; }
  void deallocate(void*) const override {}
  void* scratchpad() const override { return nullptr; }
  unsigned int* semaphore() const override { return nullptr; }
};

struct LaunchShape : OpKernel {
  using OpKernel::OpKernel;
  void Compute(OpKernelContext* c) override {
    Handed handed;
    handed.bytes = c->input(0).flat<uint8>().data();
    const CudaLaunchConfig shape = GetCudaLaunchConfig(1 << 20, Eigen::GpuDevice(&handed));
    Tensor* out;
    OP_REQUIRES_OK(c, c->allocate_output(0, {2}, &out));
    out->flat<int32>()(0) = shape.block_count;
    out->flat<int32>()(1) = shape.thread_per_block;
  }
};

REGISTER_OP("LaunchShape").Input("properties: uint8").Output("shape: int32");
REGISTER_KERNEL_BUILDER(Name("LaunchShape").Device(DEVICE_CPU), LaunchShape);
