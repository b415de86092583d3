// Convolution, with its gradients.
#pragma once

#include "tensorflow/sliding_op.h"

namespace tf1train {
namespace {

// The last two axes of a depthwise filter count the channels, and the filters of each.
#define REGISTER_CONVOLUTION_OP(name) REGISTER_WINDOW_OP(name).Attr("depthwise: bool")

REGISTER_CONVOLUTION_OP("Tf1trainConv")
    .Input("images: float")
    .Input("filter: float")
    .Output("output: float")
    .SetShapeFn([](InferenceContext* c) {
      Sliding sliding;
      bool is_depthwise;
      TF_RETURN_IF_ERROR(sliding.read(c));
      TF_RETURN_IF_ERROR(c->GetAttr("depthwise", &is_depthwise));
      const ShapeHandle filter = c->input(1);
      if (c->Rank(filter) != sliding.rank()) return tf::shape_inference::UnknownShape(c);
      std::vector<int64_t> window;
      for (int i = 0; i < sliding.axes(); ++i) window.push_back(c->Value(c->Dim(filter, i)));
      DimensionHandle depth = c->Dim(filter, -1);
      if (is_depthwise) TF_RETURN_IF_ERROR(c->Multiply(depth, c->Dim(filter, -2), &depth));
      return sliding.infer(c, window, depth);
    });

REGISTER_CONVOLUTION_OP("Tf1trainConvInputGrad")
    .Input("sizes: int32")
    .Input("filter: float")
    .Input("grad: float")
    .Output("images_grad: float")
    .SetShapeFn(shape_from_sizes);

REGISTER_CONVOLUTION_OP("Tf1trainConvFilterGrad")
    .Input("images: float")
    .Input("sizes: int32")
    .Input("grad: float")
    .Output("filter_grad: float")
    .SetShapeFn([](InferenceContext* c) {
      ShapeHandle shape;
      TF_RETURN_IF_ERROR(c->MakeShapeFromShapeTensor(1, &shape));
      c->set_output(0, shape);
      return absl::OkStatus();
    });

class ConvolutionOp : public WindowOp {
 public:
  explicit ConvolutionOp(tf::OpKernelConstruction* c) : WindowOp(c) {
    OP_REQUIRES_OK(c, c->GetAttr("depthwise", &is_depthwise_));
  }

 protected:
  absl::Status describe(const tf::TensorShape& images, const tf::TensorShape& filter,
                        conv::Convolution* p, tf::TensorShape* output) const {
    TF_RETURN_IF_ERROR(expect_rank("The input", images));
    TF_RETURN_IF_ERROR(expect_rank("The filter", filter));
    const int last = sliding_.rank() - 1;
    const int64_t channels = images.dim_size(last), depth = filter.dim_size(last - 1);
    p->filters = filter.dim_size(last);
    p->groups = depth ? channels / depth : 0;
    const bool divides = p->groups && channels % depth == 0 && p->filters % p->groups == 0;
    if (is_depthwise_ ? channels != depth : !divides) {
      return invalid("A filter of shape ", filter.DebugString(),
                     " does not suit the depth of an input of shape ", images.DebugString());
    }
    if (is_depthwise_) p->filters *= channels, p->groups = std::max<int64_t>(channels, 1);
    return place(images, filter.dim_sizes(), p->filters, p, output);
  }

 private:
  bool is_depthwise_;
};

class ConvOp : public ConvolutionOp {
  using ConvolutionOp::ConvolutionOp;

  absl::Status run(tf::OpKernelContext* c, const cpu::Executor& executor) override {
    const tf::Tensor &images = c->input(0), &filter = c->input(1);
    conv::Convolution p;
    tf::TensorShape shape;
    tf::Tensor* out;
    TF_RETURN_IF_ERROR(describe(images.shape(), filter.shape(), &p, &shape));
    TF_RETURN_IF_ERROR(c->allocate_output(0, shape, &out));
    conv::convolve(executor, p, floats(images), floats(filter), floats(*out));
    return absl::OkStatus();
  }
};

class ConvInputGradOp : public ConvolutionOp {
  using ConvolutionOp::ConvolutionOp;

  absl::Status run(tf::OpKernelContext* c, const cpu::Executor& executor) override {
    const tf::Tensor &filter = c->input(1), &grad = c->input(2);
    TF_RETURN_IF_ERROR(expect_rank("The filter", filter.shape()));
    TF_RETURN_IF_ERROR(expect_rank("The gradient", grad.shape()));
    std::vector<int64_t> sizes = sizes_in(c->input(0));
    if (sizes.size() == 2) sizes = {grad.dim_size(0), sizes[0], sizes[1], filter.dim_size(2)};
    conv::Convolution p;
    tf::TensorShape images, output;
    tf::Tensor* out;
    TF_RETURN_IF_ERROR(shape_of_images(sizes, &images));
    TF_RETURN_IF_ERROR(describe(images, filter.shape(), &p, &output));
    TF_RETURN_IF_ERROR(expect_shape("The gradient", grad, output));
    TF_RETURN_IF_ERROR(c->allocate_output(0, images, &out));
    conv::input_grad(executor, p, floats(grad), floats(filter), floats(*out));
    return absl::OkStatus();
  }
};

class ConvFilterGradOp : public ConvolutionOp {
  using ConvolutionOp::ConvolutionOp;

  absl::Status run(tf::OpKernelContext* c, const cpu::Executor& executor) override {
    const tf::Tensor &images = c->input(0), &grad = c->input(2);
    conv::Convolution p;
    tf::TensorShape filter, output;
    tf::Tensor* out;
    TF_RETURN_IF_ERROR(tf::TensorShape::BuildTensorShape(sizes_in(c->input(1)), &filter));
    TF_RETURN_IF_ERROR(describe(images.shape(), filter, &p, &output));
    TF_RETURN_IF_ERROR(expect_shape("The gradient", grad, output));
    TF_RETURN_IF_ERROR(c->allocate_output(0, filter, &out));
    conv::filter_grad(executor, p, floats(images), floats(grad), floats(*out));
    return absl::OkStatus();
  }
};

REGISTER_KERNEL_BUILDER(Name("Tf1trainConv").Device("CPU"), ConvOp);
REGISTER_KERNEL_BUILDER(Name("Tf1trainConvInputGrad").Device("CPU"), ConvInputGradOp);
REGISTER_KERNEL_BUILDER(Name("Tf1trainConvFilterGrad").Device("CPU"), ConvFilterGradOp);

}  // namespace
}  // namespace tf1train
