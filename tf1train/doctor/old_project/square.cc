// An op in the style of TensorFlow 1, for the GPU check. Its second output says where it ran.
#define EIGEN_USE_THREADS

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"

using namespace tensorflow;

REGISTER_OP("OldSquare")
    .Input("x: float")
    .Output("y: float")
    .Output("on_gpu: bool")
    .SetShapeFn([](shape_inference::InferenceContext* c) {
      c->set_output(0, c->input(0));
      c->set_output(1, c->Scalar());
      return Status::OK();
    });

// Each returns what went wrong, or null.
const char* Square(const Eigen::GpuDevice& device, const float* x, float* y, int count);

static const char* Square(const Eigen::ThreadPoolDevice&, const float* x, float* y, int count) {
  for (int i = 0; i < count; ++i) y[i] = x[i] * x[i];
  return nullptr;
}

template <class Device>
class OldSquare : public OpKernel {
 public:
  explicit OldSquare(OpKernelConstruction* c) : OpKernel(c) {}

  void Compute(OpKernelContext* c) override {
    const Tensor& x = c->input(0);
    Tensor *y, *on_gpu;
    OP_REQUIRES_OK(c, c->allocate_output(0, x.shape(), &y));
    OP_REQUIRES_OK(c, c->allocate_output(1, TensorShape(), &on_gpu));
    on_gpu->scalar<bool>()() = std::is_same<Device, Eigen::GpuDevice>::value;
    const char* fault = Square(c->eigen_device<Device>(), x.flat<float>().data(),
                               y->flat<float>().data(), x.NumElements());
    OP_REQUIRES(c, fault == nullptr, errors::Internal(fault));
  }
};

REGISTER_KERNEL_BUILDER(Name("OldSquare").Device(DEVICE_CPU), OldSquare<Eigen::ThreadPoolDevice>);
#if GOOGLE_CUDA
REGISTER_KERNEL_BUILDER(Name("OldSquare").Device(DEVICE_GPU).HostMemory("on_gpu"),
                        OldSquare<Eigen::GpuDevice>);
#endif
