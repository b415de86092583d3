// Softmax, local response normalisation, transposes and random numbers.
#pragma once

#include <numeric>

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/tensor_util.h"
#include "tensorflow/core/util/guarded_philox_random.h"
#include "tensorflow/native_op.h"
#include "tensors/tensors.h"

namespace tf1train {
namespace {

REGISTER_NATIVE_OP("Tf1trainSoftmax")
    .Input("logits: float")
    .Output("softmax: float")
    .SetShapeFn(tf::shape_inference::UnchangedShape);

REGISTER_NATIVE_OP("Tf1trainLogSoftmax")
    .Input("logits: float")
    .Output("logarithms: float")
    .SetShapeFn(tf::shape_inference::UnchangedShape);

#define REGISTER_RESPONSE_OP(name)    \
  REGISTER_NATIVE_OP(name)            \
      .Attr("depth_radius: int >= 0") \
      .Attr("bias: float")            \
      .Attr("alpha: float")           \
      .Attr("beta: float")            \
      .SetShapeFn(tf::shape_inference::UnchangedShape)

REGISTER_RESPONSE_OP("Tf1trainLRN").Input("x: float").Output("y: float");

REGISTER_RESPONSE_OP("Tf1trainLRNGrad")
    .Input("grad: float")
    .Input("x: float")
    .Input("y: float")
    .Output("x_grad: float");

REGISTER_NATIVE_OP("Tf1trainTranspose")
    .Attr("order: list(int)")
    .Input("x: float")
    .Output("y: float")
    .SetShapeFn([](tf::shape_inference::InferenceContext* c) {
      std::vector<int64_t> order;
      tf::shape_inference::ShapeHandle x;
      TF_RETURN_IF_ERROR(c->GetAttr("order", &order));
      TF_RETURN_IF_ERROR(c->WithRank(c->input(0), order.size(), &x));
      std::vector<tf::shape_inference::DimensionHandle> sizes;
      for (const int64_t axis : order) sizes.push_back(c->Dim(x, axis));
      c->set_output(0, c->MakeShape(sizes));
      return absl::OkStatus();
    });

REGISTER_NATIVE_OP("Tf1trainRandomUniform")
    .Attr("seed: int")
    .Attr("seed2: int")
    .Attr("Tshape: {int32, int64}")
    .Input("shape: Tshape")
    .Output("numbers: float")
    .SetIsStateful()
    .SetShapeFn(tf::shape_inference::RandomShape);

template <auto kCompute>
class SoftmaxOp : public NativeOp {
  using NativeOp::NativeOp;

  absl::Status run(tf::OpKernelContext* c, const cpu::Executor& executor) override {
    const tf::TensorShape shape = c->input(0).shape();
    if (shape.dims() == 0) return invalid("logits must have >= 1 dimension, got []");
    const int64_t classes = shape.dim_size(shape.dims() - 1);
    const tensors::Logits logits{floats(c->input(0)), classes ? shape.num_elements() / classes : 0,
                                 classes};
    tf::Tensor* out;
    TF_RETURN_IF_ERROR(c->forward_input_or_allocate_output({0}, 0, shape, &out));
    kCompute(executor, logits, floats(*out));
    return absl::OkStatus();
  }
};

template <bool kIsGrad>
class ResponseOp : public NativeOp {
 public:
  explicit ResponseOp(tf::OpKernelConstruction* c) : NativeOp(c) {
    OP_REQUIRES_OK(c, c->GetAttr("depth_radius", &settings_.radius));
    OP_REQUIRES_OK(c, c->GetAttr("bias", &settings_.bias));
    OP_REQUIRES_OK(c, c->GetAttr("alpha", &settings_.alpha));
    OP_REQUIRES_OK(c, c->GetAttr("beta", &settings_.beta));
  }

 private:
  absl::Status run(tf::OpKernelContext* c, const cpu::Executor& executor) override {
    const tf::Tensor& x = c->input(kIsGrad);
    TF_RETURN_IF_ERROR(expect_rank_4("The input", x.shape()));
    for (int i = 0; i < c->num_inputs(); ++i) {
      TF_RETURN_IF_ERROR(expect_shape("What meets the input", c->input(i), x.shape()));
    }
    tensors::Responses r = settings_;
    r.x = floats(x);
    r.pixels = x.dim_size(0) * x.dim_size(1) * x.dim_size(2);
    r.channels = x.dim_size(3);
    tf::Tensor* out;
    TF_RETURN_IF_ERROR(c->allocate_output(0, x.shape(), &out));
    if (kIsGrad) {
      tensors::normalize_locally_grad(executor, r, floats(c->input(2)), floats(c->input(0)),
                                      floats(*out));
    } else {
      tensors::normalize_locally(executor, r, floats(*out));
    }
    return absl::OkStatus();
  }

  tensors::Responses settings_{};
};

class TransposeOp : public NativeOp {
 public:
  explicit TransposeOp(tf::OpKernelConstruction* c) : NativeOp(c) {
    OP_REQUIRES_OK(c, c->GetAttr("order", &order_));
    std::vector<int64_t> axes(order_.size());
    std::iota(axes.begin(), axes.end(), 0);
    OP_REQUIRES(c, std::is_permutation(order_.begin(), order_.end(), axes.begin()),
                invalid("A transpose's order must name each axis once."));
  }

 private:
  absl::Status run(tf::OpKernelContext* c, const cpu::Executor& executor) override {
    const tf::Tensor& x = c->input(0);
    if (size_t(x.dims()) != order_.size()) {
      return invalid("transpose expects a vector of size ", x.dims(),
                     ". But input(1) is a vector of size ", order_.size());
    }
    tf::TensorShape shape;
    std::vector<int64_t> sizes, long_axes;
    for (const int64_t axis : order_) {
      sizes.push_back(x.dim_size(sizes.size()));
      TF_RETURN_IF_ERROR(shape.AddDimWithStatus(x.dim_size(axis)));
      if (x.dim_size(axis) != 1) long_axes.push_back(axis);
    }
    tf::Tensor* y;
    const bool moves_nothing = std::is_sorted(long_axes.begin(), long_axes.end());
    if (moves_nothing && c->forward_input_to_output_with_shape(0, 0, shape, &y))
      return absl::OkStatus();
    TF_RETURN_IF_ERROR(c->allocate_output(0, shape, &y));
    tensors::permute(executor, sizes, order_, floats(x), floats(*y));
    return absl::OkStatus();
  }

  std::vector<int64_t> order_;
};

class RandomUniformOp : public NativeOp {
 public:
  explicit RandomUniformOp(tf::OpKernelConstruction* c) : NativeOp(c) {
    OP_REQUIRES_OK(c, generator_.Init(c));
  }

 private:
  absl::Status run(tf::OpKernelContext* c, const cpu::Executor& executor) override {
    tf::TensorShape shape;
    tf::Tensor* out;
    TF_RETURN_IF_ERROR(tf::tensor::MakeShape(c->input(0), &shape));
    TF_RETURN_IF_ERROR(c->allocate_output(0, shape, &out));
    // TensorFlow's op moves on by so many counters for each number.
    constexpr int kCountersEach = 256;
    const auto state = generator_.ReserveRandomOutputs(shape.num_elements(), kCountersEach);
    const auto pair = [](const auto& words, int i) {
      return words[i] | uint64_t{words[i + 1]} << 32;
    };
    tensors::fill_uniformly(
        executor, {pair(state.key(), 0), pair(state.counter(), 0), pair(state.counter(), 2)},
        shape.num_elements(), floats(*out));
    return absl::OkStatus();
  }

  tf::GuardedPhiloxRandom generator_;
};

REGISTER_KERNEL_BUILDER(Name("Tf1trainSoftmax").Device("CPU"), SoftmaxOp<tensors::softmax>);
REGISTER_KERNEL_BUILDER(Name("Tf1trainLogSoftmax").Device("CPU"), SoftmaxOp<tensors::log_softmax>);
REGISTER_KERNEL_BUILDER(Name("Tf1trainLRN").Device("CPU"), ResponseOp<false>);
REGISTER_KERNEL_BUILDER(Name("Tf1trainLRNGrad").Device("CPU"), ResponseOp<true>);
REGISTER_KERNEL_BUILDER(Name("Tf1trainTranspose").Device("CPU"), TransposeOp);
REGISTER_KERNEL_BUILDER(Name("Tf1trainRandomUniform").Device("CPU"), RandomUniformOp);

}  // namespace
}  // namespace tf1train
