// Bilinear resizing, and the gradients of bilinear and nearest-neighbour resizing.
#pragma once

#include "tensorflow/native_op.h"

namespace tf1train {
namespace {

#define REGISTER_RESIZING_OP(name) \
  REGISTER_NATIVE_OP(name).Attr("align_corners: bool").Attr("half_pixel_centers: bool")

absl::Status resized_images_shape(tf::shape_inference::InferenceContext* c) {
  tf::shape_inference::ShapeHandle images, sides;
  TF_RETURN_IF_ERROR(c->WithRank(c->input(0), 4, &images));
  TF_RETURN_IF_ERROR(c->MakeShapeFromShapeTensor(1, &sides));
  TF_RETURN_IF_ERROR(c->WithRank(sides, 2, &sides));
  c->set_output(
      0, c->MakeShape({c->Dim(images, 0), c->Dim(sides, 0), c->Dim(sides, 1), c->Dim(images, 3)}));
  return absl::OkStatus();
}

REGISTER_RESIZING_OP("Tf1trainResizeBilinear")
    .Input("images: float")
    .Input("size: int32")
    .Output("resized: float")
    .SetShapeFn(resized_images_shape);

REGISTER_RESIZING_OP("Tf1trainResizeBilinearGrad")
    .Input("grad: float")
    .Input("images: float")
    .Output("images_grad: float")
    .SetShapeFn([](tf::shape_inference::InferenceContext* c) {
      c->set_output(0, c->input(1));
      return absl::OkStatus();
    });

REGISTER_RESIZING_OP("Tf1trainResizeNearestNeighborGrad")
    .Input("grad: float")
    .Input("size: int32")
    .Output("images_grad: float")
    .SetShapeFn(resized_images_shape);

// The output has the first input's batch and channels, and the sides that the second one gives.
template <auto kCompute, bool kIsGrad>
class ResizingOp : public NativeOp {
 public:
  explicit ResizingOp(tf::OpKernelConstruction* c) : NativeOp(c) {
    OP_REQUIRES_OK(c, c->GetAttr("align_corners", &aligns_corners_));
    OP_REQUIRES_OK(c, c->GetAttr("half_pixel_centers", &has_half_pixel_centers_));
  }

 private:
  absl::Status run(tf::OpKernelContext* c, const cpu::Executor& executor) override {
    const tf::Tensor &from = c->input(0), &sides = c->input(1);
    TF_RETURN_IF_ERROR(expect_rank_4("The input", from.shape()));
    int64_t height, width;
    if (sides.dtype() == tf::DT_INT32) {
      TF_RETURN_IF_ERROR(expect_shape("The size", sides, {2}));
      height = sides.vec<int32_t>()(0), width = sides.vec<int32_t>()(1);
    } else {
      TF_RETURN_IF_ERROR(expect_rank_4("The original images", sides.shape()));
      height = sides.dim_size(1), width = sides.dim_size(2);
    }
    if (std::min({height, width, from.dim_size(1), from.dim_size(2)}) <= 0) {
      return invalid("Images of shape ", from.shape().DebugString(), " cannot be resized to ",
                     height, "x", width, ": all dimensions must be positive.");
    }
    const int64_t batch = from.dim_size(0), channels = from.dim_size(3);
    tf::TensorShape shape;
    TF_RETURN_IF_ERROR(tf::TensorShape::BuildTensorShape({batch, height, width, channels}, &shape));
    tf::Tensor* out;
    TF_RETURN_IF_ERROR(c->allocate_output(0, shape, &out));
    const tf::TensorShape& before = kIsGrad ? shape : from.shape();
    const tf::TensorShape& after = kIsGrad ? from.shape() : shape;
    kCompute(executor,
             {batch, channels, before.dim_size(1), before.dim_size(2), after.dim_size(1),
              after.dim_size(2), aligns_corners_, has_half_pixel_centers_},
             floats(from), floats(*out));
    return absl::OkStatus();
  }

  bool aligns_corners_, has_half_pixel_centers_;
};

REGISTER_KERNEL_BUILDER(Name("Tf1trainResizeBilinear").Device("CPU"),
                        ResizingOp<conv::resize_bilinear, false>);
REGISTER_KERNEL_BUILDER(Name("Tf1trainResizeBilinearGrad").Device("CPU"),
                        ResizingOp<conv::resize_bilinear_grad, true>);
REGISTER_KERNEL_BUILDER(Name("Tf1trainResizeNearestNeighborGrad").Device("CPU"),
                        ResizingOp<conv::resize_nearest_grad, true>);

}  // namespace
}  // namespace tf1train
