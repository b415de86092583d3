// Max and average pooling, with their gradients.
#pragma once

#include "tensorflow/sliding_op.h"

namespace tf1train {
namespace {

#define REGISTER_POOL_OP(name) REGISTER_WINDOW_OP(name).Attr("window: list(int)")

template <class Context>
absl::Status read_window(Context* c, const Sliding& sliding, std::vector<int64_t>* window) {
  TF_RETURN_IF_ERROR(c->GetAttr("window", window));
  if (sliding.has(*window, 1, 1)) return absl::OkStatus();
  return absl::InvalidArgumentError("A pool's window must have a positive size on each axis.");
}

absl::Status pooled_shape(InferenceContext* c) {
  Sliding sliding;
  std::vector<int64_t> window;
  ShapeHandle images;
  TF_RETURN_IF_ERROR(sliding.read(c));
  TF_RETURN_IF_ERROR(read_window(c, sliding, &window));
  TF_RETURN_IF_ERROR(c->WithRank(c->input(0), sliding.rank(), &images));
  return sliding.infer(c, window, c->Dim(images, -1));
}

REGISTER_POOL_OP("Tf1trainMaxPool")
    .Input("images: float")
    .Output("output: float")
    .SetShapeFn(pooled_shape);

// With `relu`, it is also the gradient of a ReLU whose output the images are.
REGISTER_POOL_OP("Tf1trainMaxPoolGrad")
    .Attr("relu: bool")
    .Input("images: float")
    .Input("output: float")
    .Input("grad: float")
    .Output("images_grad: float")
    .SetShapeFn(tf::shape_inference::UnchangedShape);

REGISTER_POOL_OP("Tf1trainAvgPool")
    .Input("images: float")
    .Output("output: float")
    .SetShapeFn(pooled_shape);

REGISTER_POOL_OP("Tf1trainAvgPoolGrad")
    .Input("sizes: int32")
    .Input("grad: float")
    .Output("images_grad: float")
    .SetShapeFn(shape_from_sizes);

class PoolingOp : public WindowOp {
 public:
  explicit PoolingOp(tf::OpKernelConstruction* c) : WindowOp(c) {
    if (c->status().ok()) OP_REQUIRES_OK(c, read_window(c, sliding_, &window_));
  }

 protected:
  absl::Status describe(const tf::TensorShape& images, conv::Pool* p,
                        tf::TensorShape* output) const {
    TF_RETURN_IF_ERROR(expect_rank("The input", images));
    const auto margin = sliding_.margin.end() - 4;
    p->zeros = {margin[0], margin[1], margin[2], margin[3]};
    return place(images, window_, images.dim_size(sliding_.rank() - 1), p, output);
  }

 private:
  std::vector<int64_t> window_;
};

template <bool kAverages>
class PoolOp : public PoolingOp {
  using PoolingOp::PoolingOp;

  absl::Status run(tf::OpKernelContext* c, const cpu::Executor& executor) override {
    conv::Pool p;
    tf::TensorShape shape;
    tf::Tensor* out;
    TF_RETURN_IF_ERROR(describe(c->input(0).shape(), &p, &shape));
    TF_RETURN_IF_ERROR(c->allocate_output(0, shape, &out));
    if (kAverages) {
      conv::average_pool(executor, p, floats(c->input(0)), floats(*out));
    } else {
      conv::max_pool(executor, p, floats(c->input(0)), floats(*out));
    }
    return absl::OkStatus();
  }
};

class MaxPoolGradOp : public PoolingOp {
 public:
  explicit MaxPoolGradOp(tf::OpKernelConstruction* c) : PoolingOp(c) {
    OP_REQUIRES_OK(c, c->GetAttr("relu", &relu_));
  }

 private:
  absl::Status run(tf::OpKernelContext* c, const cpu::Executor& executor) override {
    const tf::Tensor &images = c->input(0), &largest = c->input(1), &grad = c->input(2);
    conv::Pool p;
    tf::TensorShape output;
    tf::Tensor* out;
    TF_RETURN_IF_ERROR(describe(images.shape(), &p, &output));
    TF_RETURN_IF_ERROR(expect_shape("The gradient", grad, output));
    TF_RETURN_IF_ERROR(c->allocate_output(0, images.shape(), &out));
    if (sliding_.axes() == 2) {
      conv::max_pool_grad(executor, p, floats(images), floats(grad), relu_, floats(*out));
      return absl::OkStatus();
    }
    TF_RETURN_IF_ERROR(expect_shape("The pool's output", largest, output));
    conv::max_pool_grad_to_ties(executor, p, floats(images), floats(largest), floats(grad),
                                floats(*out));
    return absl::OkStatus();
  }

  bool relu_;
};

class AvgPoolGradOp : public PoolingOp {
  using PoolingOp::PoolingOp;

  absl::Status run(tf::OpKernelContext* c, const cpu::Executor& executor) override {
    conv::Pool p;
    tf::TensorShape images, output;
    tf::Tensor* out;
    TF_RETURN_IF_ERROR(shape_of_images(sizes_in(c->input(0)), &images));
    TF_RETURN_IF_ERROR(describe(images, &p, &output));
    TF_RETURN_IF_ERROR(expect_shape("The gradient", c->input(1), output));
    TF_RETURN_IF_ERROR(c->allocate_output(0, images, &out));
    conv::average_pool_grad(executor, p, floats(c->input(1)), floats(*out));
    return absl::OkStatus();
  }
};

REGISTER_KERNEL_BUILDER(Name("Tf1trainMaxPool").Device("CPU"), PoolOp<false>);
REGISTER_KERNEL_BUILDER(Name("Tf1trainMaxPoolGrad").Device("CPU"), MaxPoolGradOp);
REGISTER_KERNEL_BUILDER(Name("Tf1trainAvgPool").Device("CPU"), PoolOp<true>);
REGISTER_KERNEL_BUILDER(Name("Tf1trainAvgPoolGrad").Device("CPU"), AvgPoolGradOp);

}  // namespace
}  // namespace tf1train
