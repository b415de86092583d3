// The sampler's ops.
#pragma once

#include <algorithm>
#include <string>
#include <type_traits>

#include "absl/strings/str_join.h"
#include "sampler/cpu/sampler.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/executor.h"

#ifdef SAMPLER_CUDA
#include "sampler/cuda/sampler.h"
#include "tensorflow/core/util/determinism.h"
#include "xla/stream_executor/stream.h"
#endif

namespace tf1train {
namespace {

namespace tf = tensorflow;
using tf::shape_inference::DimensionHandle;
using tf::shape_inference::InferenceContext;
using tf::shape_inference::ShapeHandle;

// Shapes at graph construction. tf1train/ops/arguments.py has given the friendlier errors by now.

// [batch of inputs 0 and 1, the two sizes that input 2 holds, channels of input 0].
absl::Status resized_shape(InferenceContext* c) {
  bool affine;
  ShapeHandle pixels, coordinates, size;
  DimensionHandle batch;
  TF_RETURN_IF_ERROR(c->GetAttr("affine", &affine));
  TF_RETURN_IF_ERROR(c->WithRank(c->input(0), 4, &pixels));
  TF_RETURN_IF_ERROR(c->WithRank(c->input(1), affine ? 3 : 4, &coordinates));
  TF_RETURN_IF_ERROR(c->Merge(c->Dim(pixels, 0), c->Dim(coordinates, 0), &batch));
  TF_RETURN_IF_ERROR(c->MakeShapeFromShapeTensor(2, &size));
  TF_RETURN_IF_ERROR(c->WithRank(size, 2, &size));
  c->set_output(0, c->MakeShape({batch, c->Dim(size, 0), c->Dim(size, 1), c->Dim(pixels, 3)}));
  return absl::OkStatus();
}

// In the order of their enums.
constexpr const char* kPaddings[] = {
    "zeros", "border", "reflection", "legacy", "kevinzakka", "tensorflow/models", "flow"};
constexpr const char* kInterpolations[] = {"bilinear", "nearest", "nearest_away"};

// `affine` says that the coordinates are a theta, whose shape tells whether it is projective.
// Graphs that users stored lack the attributes that have defaults.
#define REGISTER_SAMPLER_OP(name)                                                     \
  REGISTER_OP(name)                                                                   \
      .Attr("T: {half, bfloat16, float, double}")                                     \
      .Attr("Real: {float, double}")                                                  \
      .Attr("affine: bool")                                                           \
      .Attr(absl::StrCat("padding: {'", absl::StrJoin(kPaddings, "', '"), "'}"))      \
      .Attr("align_corners: bool")                                                    \
      .Attr(absl::StrCat("interpolation: {'", absl::StrJoin(kInterpolations, "', '"), \
                         "'} = ", "'bilinear'"))                                      \
      .Attr("pixels: bool = false")

REGISTER_SAMPLER_OP("Tf1trainSample")
    .Input("images: T")
    .Input("coordinates: Real")
    .Input("size: int32")
    .Output("output: T")
    .SetShapeFn(resized_shape);

REGISTER_SAMPLER_OP("Tf1trainSampleImagesGrad")
    .Input("grad: T")
    .Input("coordinates: Real")
    .Input("size: int32")
    .Output("images_grad: Real")
    .SetShapeFn(resized_shape);

REGISTER_SAMPLER_OP("Tf1trainSampleCoordinatesGrad")
    .Input("grad: T")
    .Input("images: T")
    .Input("coordinates: Real")
    .Output("coordinates_grad: Real")
    .SetShapeFn([](InferenceContext* c) {
      c->set_output(0, c->input(2));
      return absl::OkStatus();
    });

// Devices.

struct Cpu {
  static cpu::Executor executor(tf::OpKernelContext* c) {
    static const cpu::InstructionSet preferred = cpu::preferred_instruction_set();
    cpu::Executor executor = executor_of(c);
    executor.instruction_set = preferred;
    return executor;
  }
  static void sample(tf::OpKernelContext* c, const Problem& p, const void* images, void* out) {
    cpu::sample(executor(c), p, images, out);
  }
  static void images_grad(tf::OpKernelContext* c, const Problem& p, const void* grad, void* out) {
    cpu::images_grad(executor(c), p, grad, out);
  }
  static void coordinates_grad(tf::OpKernelContext* c, const Problem& p, const void* grad,
                               const void* images, void* out) {
    cpu::coordinates_grad(executor(c), p, grad, images, out);
  }
};

#ifdef SAMPLER_CUDA
struct Gpu {
  static void* stream(tf::OpKernelContext* c) {
    return c->op_device_context()->stream()->platform_specific_handle().stream;
  }
  static void check(tf::OpKernelContext* c, const char* error) {
    OP_REQUIRES(c, error == nullptr,
                absl::InternalError(
                    absl::StrCat("The sampler's CUDA kernel did not start: ", error,
                                 ". BUILD.md has the fixes; impl=\"reference\" needs no kernel.")));
  }
  static void sample(tf::OpKernelContext* c, const Problem& p, const void* images, void* out) {
    check(c, cuda::sample(stream(c), p, images, out));
  }
  static void images_grad(tf::OpKernelContext* c, const Problem& p, const void* grad, void* out) {
    OP_REQUIRES(c, !tf::OpDeterminismRequired(),
                absl::UnimplementedError("The sampler's image gradient is not deterministic on a "
                                         "GPU. Use impl=\"reference\", or place it on the CPU."));
    check(c, cuda::images_grad(stream(c), p, grad, out));
  }
  static void coordinates_grad(tf::OpKernelContext* c, const Problem& p, const void* grad,
                               const void* images, void* out) {
    tf::Tensor workspace;
    const tf::TensorShape bytes{int64_t(cuda::workspace_bytes(p))};
    OP_REQUIRES_OK(c, c->allocate_temp(tf::DT_UINT8, bytes, &workspace));
    check(c, cuda::coordinates_grad(stream(c), p, grad, images, workspace.data(), out));
  }
};
#endif

// Kernels. They trust no shape, since a graph may leave any of them unknown.

struct Size {
  int64_t height, width;
};

class SamplerOp : public tf::OpKernel {
 public:
  explicit SamplerOp(tf::OpKernelConstruction* c) : OpKernel(c) {
    std::string padding, interpolation;
    OP_REQUIRES_OK(c, c->GetAttr("padding", &padding));
    OP_REQUIRES_OK(c, c->GetAttr("interpolation", &interpolation));
    OP_REQUIRES_OK(c, c->GetAttr("affine", &has_theta_));
    OP_REQUIRES_OK(c, c->GetAttr("align_corners", &mode_.align_corners));
    OP_REQUIRES_OK(c, c->GetAttr("pixels", &mode_.pixels));
    const auto place = [](const auto& names, const std::string& name) {
      return std::find(std::begin(names), std::end(names), name) - std::begin(names);
    };
    mode_.padding = Padding(place(kPaddings, padding));
    mode_.interpolation = Interpolation(place(kInterpolations, interpolation));
    element_ = input_type(0) == tf::DT_FLOAT    ? Element::kFloat32
               : input_type(0) == tf::DT_DOUBLE ? Element::kFloat64
               : input_type(0) == tf::DT_HALF   ? Element::kFloat16
                                                : Element::kBfloat16;
  }

 protected:
  template <class... Parts>
  static absl::Status invalid(const Parts&... parts) {
    return absl::InvalidArgumentError(absl::StrCat(parts...));
  }

  static absl::Status size_of(const tf::Tensor& pixels, const char* name, Size* size) {
    if (pixels.dims() != 4) {
      return invalid(name, " must be [batch, height, width, channels], not of shape ",
                     pixels.shape().DebugString());
    }
    *size = {pixels.dim_size(1), pixels.dim_size(2)};
    return absl::OkStatus();
  }

  static absl::Status size_in(const tf::Tensor& pair, const char* name, Size* size) {
    if (pair.dims() != 1 || pair.dim_size(0) != 2) return invalid(name, " must be (height, width)");
    const auto* sides = static_cast<const int32_t*>(pair.data());
    *size = {sides[0], sides[1]};
    return absl::OkStatus();
  }

  // `pixels`, of rank 4, gives the batch size and the channels.
  absl::Status describe(const tf::Tensor& pixels, const tf::Tensor& coordinates, Size in, Size out,
                        Problem* p) const {
    const auto shape = coordinates.shape().dim_sizes();
    const bool square = shape.size() == 3 && shape[1] == 3;
    const Map map = !has_theta_ ? Map::kGrid : square ? Map::kProjective : Map::kAffine;
    *p = {pixels.dim_size(0), in.height, in.width, pixels.dim_size(3), out.height, out.width,
          element_,           map,       mode_,    coordinates.data()};
    if (const char* error = size_error(*p)) return invalid(error);
    using Shape = std::decay_t<decltype(shape)>;
    const Shape theta{p->batch, p->theta_size() / 3, 3}, grid{p->batch, out.height, out.width, 2};
    if (shape == (has_theta_ ? theta : grid)) return absl::OkStatus();
    return invalid(has_theta_ ? "theta must be [batch, 2, 3] or [batch, 3, 3]"
                              : "grid must be [batch, height, width, 2]",
                   " with the batch size of images, ", p->batch, ", not of shape ",
                   coordinates.shape().DebugString());
  }

  static absl::Status allocate(tf::OpKernelContext* c, const Problem& p, Size size,
                               tf::Tensor** out) {
    tf::TensorShape shape;
    TF_RETURN_IF_ERROR(
        tf::TensorShape::BuildTensorShape({p.batch, size.height, size.width, p.channels}, &shape));
    return c->allocate_output(0, shape, out);
  }

 private:
  Mode mode_{};
  Element element_{};
  bool has_theta_ = false;
};

template <class Device>
struct SampleOp : SamplerOp {
  using SamplerOp::SamplerOp;
  void Compute(tf::OpKernelContext* c) override {
    const tf::Tensor& images = c->input(0);
    Size in, out;
    Problem p;
    tf::Tensor* result;
    OP_REQUIRES_OK(c, size_of(images, "images", &in));
    OP_REQUIRES_OK(c, size_in(c->input(2), "out_size", &out));
    OP_REQUIRES_OK(c, describe(images, c->input(1), in, out, &p));
    OP_REQUIRES_OK(c, allocate(c, p, out, &result));
    Device::sample(c, p, images.data(), result->data());
  }
};

template <class Device>
struct ImagesGradOp : SamplerOp {
  using SamplerOp::SamplerOp;
  void Compute(tf::OpKernelContext* c) override {
    const tf::Tensor& grad = c->input(0);
    Size in, out;
    Problem p;
    tf::Tensor* result;
    OP_REQUIRES_OK(c, size_of(grad, "grad", &out));
    OP_REQUIRES_OK(c, size_in(c->input(2), "size", &in));
    OP_REQUIRES_OK(c, describe(grad, c->input(1), in, out, &p));
    OP_REQUIRES_OK(c, allocate(c, p, in, &result));
    Device::images_grad(c, p, grad.data(), result->data());
  }
};

template <class Device>
struct CoordinatesGradOp : SamplerOp {
  using SamplerOp::SamplerOp;
  void Compute(tf::OpKernelContext* c) override {
    const tf::Tensor &grad = c->input(0), &images = c->input(1), &coordinates = c->input(2);
    Size in, out;
    Problem p;
    tf::Tensor* result;
    OP_REQUIRES_OK(c, size_of(grad, "grad", &out));
    OP_REQUIRES_OK(c, size_of(images, "images", &in));
    OP_REQUIRES_OK(c, describe(images, coordinates, in, out, &p));
    OP_REQUIRES(c, grad.dim_size(0) == p.batch && grad.dim_size(3) == p.channels,
                invalid("grad must have the batch size and channels of images"));
    OP_REQUIRES_OK(c, c->allocate_output(0, coordinates.shape(), &result));
    Device::coordinates_grad(c, p, grad.data(), images.data(), result->data());
  }
};

#define SAMPLER_TYPES(DEVICE, Element, Real) \
  Device(tf::DEVICE).TypeConstraint<Element>("T").TypeConstraint<Real>("Real")

#define REGISTER_TYPE(DEVICE, Runner, Element, Real)                                            \
  REGISTER_KERNEL_BUILDER(                                                                      \
      Name("Tf1trainSample").SAMPLER_TYPES(DEVICE, Element, Real).HostMemory("size"),           \
      SampleOp<Runner>);                                                                        \
  REGISTER_KERNEL_BUILDER(                                                                      \
      Name("Tf1trainSampleImagesGrad").SAMPLER_TYPES(DEVICE, Element, Real).HostMemory("size"), \
      ImagesGradOp<Runner>);                                                                    \
  REGISTER_KERNEL_BUILDER(                                                                      \
      Name("Tf1trainSampleCoordinatesGrad").SAMPLER_TYPES(DEVICE, Element, Real),               \
      CoordinatesGradOp<Runner>)

#define REGISTER_DEVICE(DEVICE, Device)              \
  REGISTER_TYPE(DEVICE, Device, float, float);       \
  REGISTER_TYPE(DEVICE, Device, double, double);     \
  REGISTER_TYPE(DEVICE, Device, Eigen::half, float); \
  REGISTER_TYPE(DEVICE, Device, tf::bfloat16, float)

REGISTER_DEVICE(DEVICE_CPU, Cpu);
#ifdef SAMPLER_CUDA
REGISTER_DEVICE(DEVICE_GPU, Gpu);
#endif

}  // namespace
}  // namespace tf1train
