// What convolutions and pools have in common, for images and for volumes.
#pragma once

#include <vector>

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/native_op.h"

namespace tf1train {
namespace {

using tf::shape_inference::DimensionHandle;
using tf::shape_inference::InferenceContext;
using tf::shape_inference::ShapeHandle;

// Lists are for the two or three axes between the batch and the channels. `margin` holds the zeros
// of a Pad op that was folded in: the images come without them, and so does their gradient.
#define REGISTER_WINDOW_OP(name)    \
  REGISTER_NATIVE_OP(name)          \
      .Attr("strides: list(int)")   \
      .Attr("dilations: list(int)") \
      .Attr("same: bool")           \
      .Attr("pads: list(int)")      \
      .Attr("margin: list(int)")

struct Sliding {
  std::vector<int64_t> strides, dilations, pads, margin;
  bool same;

  template <class Context>
  absl::Status read(Context* c) {
    TF_RETURN_IF_ERROR(c->GetAttr("strides", &strides));
    TF_RETURN_IF_ERROR(c->GetAttr("dilations", &dilations));
    TF_RETURN_IF_ERROR(c->GetAttr("pads", &pads));
    TF_RETURN_IF_ERROR(c->GetAttr("margin", &margin));
    const bool has_axes = axes() == 2 || axes() == 3;
    if (!has_axes || !has(strides, 1, 1) || !has(dilations, 1, 1) || !has(pads, 2, 0) ||
        !has(margin, 2, 0)) {
      return absl::InvalidArgumentError(
          "Strides and dilations must be positive, and no padding may be negative.");
    }
    return c->GetAttr("same", &same);
  }

  bool has(const std::vector<int64_t>& list, size_t per_axis, int64_t least) const {
    return list.size() == per_axis * axes() && *std::min_element(list.begin(), list.end()) >= least;
  }

  int axes() const { return strides.size(); }
  int rank() const { return axes() + 2; }
  int64_t margins(int i) const { return margin[2 * i] + margin[2 * i + 1]; }

  // Its output is negative if the window is far too large.
  conv::Axis axis(int i, int64_t input, int64_t window) const {
    const int64_t size = input + margins(i), span = (window - 1) * dilations[i] + 1;
    const int64_t step = strides[i];
    const int64_t output = same ? cpu::ceil_div(size, step)
                                : (size + pads[2 * i] + pads[2 * i + 1] - span + step) / step;
    const int64_t before =
        same ? std::max<int64_t>((output - 1) * step + span - size, 0) / 2 : pads[2 * i];
    return {input, output, window, step, dilations[i], before + margin[2 * i]};
  }

  // Sets the output's shape from that of the first input. A size of the window may be unknown.
  absl::Status infer(InferenceContext* c, const std::vector<int64_t>& window,
                     DimensionHandle depth) const {
    ShapeHandle images;
    TF_RETURN_IF_ERROR(c->WithRank(c->input(0), rank(), &images));
    std::vector<DimensionHandle> sizes{c->Dim(images, 0)};
    for (int i = 0; i < axes(); ++i) {
      const int64_t input = c->Value(c->Dim(images, i + 1));
      const int64_t output = input < 0 || window[i] < 0 ? -1 : axis(i, input, window[i]).output;
      sizes.push_back(output < 0 ? c->UnknownDim() : c->MakeDim(output));
    }
    sizes.push_back(depth);
    c->set_output(0, c->MakeShape(sizes));
    return absl::OkStatus();
  }
};

// For the gradient of images whose sizes, with the margin, are the first input.
inline absl::Status shape_from_sizes(InferenceContext* c) {
  Sliding sliding;
  ShapeHandle shape;
  TF_RETURN_IF_ERROR(sliding.read(c));
  TF_RETURN_IF_ERROR(c->MakeShapeFromShapeTensor(0, &shape));
  if (c->Rank(shape) != sliding.rank()) shape = c->UnknownShapeOfRank(sliding.rank());
  for (int i = 0; i < sliding.axes(); ++i) {
    DimensionHandle side;
    TF_RETURN_IF_ERROR(c->Subtract(c->Dim(shape, i + 1), sliding.margins(i), &side));
    TF_RETURN_IF_ERROR(c->ReplaceDim(shape, i + 1, side, &shape));
  }
  c->set_output(0, shape);
  return absl::OkStatus();
}

class WindowOp : public NativeOp {
 public:
  explicit WindowOp(tf::OpKernelConstruction* c) : NativeOp(c) {
    OP_REQUIRES_OK(c, sliding_.read(c));
  }

 protected:
  absl::Status expect_rank(const char* what, const tf::TensorShape& shape) const {
    if (shape.dims() == sliding_.rank()) return absl::OkStatus();
    return invalid(what, " must be ", sliding_.rank(), "-dimensional, not ", shape.DebugString());
  }

  // `window` starts with a size for each axis. The output gets `depth` channels.
  absl::Status place(const tf::TensorShape& images, absl::Span<const int64_t> window, int64_t depth,
                     conv::Windows* w, tf::TensorShape* output) const {
    const int axes = sliding_.axes();
    *w = {images.dim_size(0), images.dim_size(axes + 1)};
    conv::Axis* const all[] = {&w->slices, &w->rows, &w->columns};
    absl::InlinedVector<int64_t, 5> sizes{w->batch};
    for (int i = 0; i < axes; ++i) {
      const conv::Axis axis = sliding_.axis(i, images.dim_size(i + 1), window[i]);
      if (axis.output < 0) {
        return invalid("Computed output size would be negative: a window of ",
                       absl::StrJoin(window.first(axes), "x"), " does not fit in images of shape ",
                       images.DebugString());
      }
      *all[3 - axes + i] = axis;
      sizes.push_back(axis.output);
    }
    sizes.push_back(depth);
    return tf::TensorShape::BuildTensorShape(sizes, output);
  }

  static std::vector<int64_t> sizes_in(const tf::Tensor& tensor) {
    const auto* sizes = static_cast<const int32_t*>(tensor.data());
    return {sizes, sizes + tensor.NumElements()};
  }

  // The shape of images without the margin that `sizes` includes.
  absl::Status shape_of_images(std::vector<int64_t> sizes, tf::TensorShape* images) const {
    if (int(sizes.size()) != sliding_.rank()) {
      return invalid("The input's sizes must be ", sliding_.rank(), " values, not ", sizes.size());
    }
    for (int i = 0; i < sliding_.axes(); ++i) sizes[i + 1] -= sliding_.margins(i);
    return tf::TensorShape::BuildTensorShape(sizes, images);
  }

  Sliding sliding_;
};

}  // namespace
}  // namespace tf1train
