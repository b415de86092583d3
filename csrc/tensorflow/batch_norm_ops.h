// Batch norm with the sum and the ReLU that follow it, and its gradient. Their first inputs and
// outputs are those of FusedBatchNormV3 and its gradient, so either works with the other's stock
// op.
#pragma once

#include "tensorflow/native_op.h"

namespace tf1train {
namespace {

REGISTER_NATIVE_OP("Tf1trainBatchNorm")
    .Attr("epsilon: float")
    .Attr("is_training: bool")
    .Attr("exponential_avg_factor: float")
    .Attr("sides: int >= 0")
    .Attr("relu: bool")
    .Attr("relu6: bool")
    .Input("x: float")
    .Input("gamma: float")
    .Input("beta: float")
    .Input("mean: float")
    .Input("variance: float")
    .Input("side: sides * float")
    .Output("y: float")
    .Output("moved_mean: float")
    .Output("moved_variance: float")
    .Output("used_mean: float")
    .Output("used_variance: float")
    .Output("unused: float")
    .SetShapeFn([](tf::shape_inference::InferenceContext* c) {
      for (int i = 0; i < 5; ++i) c->set_output(i, c->input(i ? 1 : 0));
      c->set_output(5, c->UnknownShape());
      return absl::OkStatus();
    });

// `before_relu` is the ReLU's output, and then perhaps a second gradient to add to the first.
REGISTER_NATIVE_OP("Tf1trainBatchNormGrad")
    .Attr("epsilon: float")
    .Attr("is_training: bool")
    .Attr("extras: int >= 0")
    .Attr("keeps_total: bool")
    .Attr("relu6: bool")
    .Input("grad: float")
    .Input("x: float")
    .Input("gamma: float")
    .Input("mean: float")
    .Input("variance: float")
    .Input("before_relu: extras * float")
    .Output("x_grad: float")
    .Output("gamma_grad: float")
    .Output("beta_grad: float")
    .Output("unused_1: float")
    .Output("unused_2: float")
    .Output("total: float")
    .SetShapeFn([](tf::shape_inference::InferenceContext* c) {
      bool keeps_total;
      TF_RETURN_IF_ERROR(c->GetAttr("keeps_total", &keeps_total));
      for (int i = 0; i < 3; ++i) c->set_output(i, c->input(i ? 2 : 1));
      for (int i = 3; i < 6; ++i) c->set_output(i, c->Vector(0));
      if (keeps_total) c->set_output(5, c->input(1));
      return absl::OkStatus();
    });

class NormalizingOp : public NativeOp {
 public:
  explicit NormalizingOp(tf::OpKernelConstruction* c) : NativeOp(c) {
    OP_REQUIRES_OK(c, c->GetAttr("epsilon", &epsilon_));
    OP_REQUIRES_OK(c, c->GetAttr("is_training", &is_training_));
  }

 protected:
  // `vectors` counts the inputs after x that hold a value for each channel.
  absl::Status describe(tf::OpKernelContext* c, int x_input, int vectors,
                        conv::BatchNorm* n) const {
    const tf::Tensor& x = c->input(x_input);
    TF_RETURN_IF_ERROR(expect_rank_4("The input", x.shape()));
    for (int i = 1; i <= vectors; ++i) {
      TF_RETURN_IF_ERROR(expect_shape("Each of the scale, the offset and the moments",
                                      c->input(x_input + i), {x.dim_size(3)}));
    }
    for (int i = 0; i < c->num_inputs(); ++i) {
      if (i < x_input || i >= kFirstExtra) {
        TF_RETURN_IF_ERROR(expect_shape("What meets the output", c->input(i), x.shape()));
      }
    }
    *n = {x.dim_size(0) * x.dim_size(1) * x.dim_size(2), x.dim_size(3), floats(x),
          floats(c->input(x_input + 1)), epsilon_};
    return absl::OkStatus();
  }

  static const float* extra(tf::OpKernelContext* c, int i) {
    return optional_input(c, kFirstExtra + i);
  }

  static constexpr int kFirstExtra = 5, kOutputs = 6;
  float epsilon_;
  bool is_training_;
};

class BatchNormOp : public NormalizingOp {
 public:
  explicit BatchNormOp(tf::OpKernelConstruction* c) : NormalizingOp(c) {
    OP_REQUIRES_OK(c, c->GetAttr("exponential_avg_factor", &rate_));
    OP_REQUIRES_OK(c, read_activation(c, &activation_));
  }

 private:
  absl::Status run(tf::OpKernelContext* c, const cpu::Executor& executor) override {
    const bool reads_moments = !is_training_ || rate_ != 1;
    conv::BatchNorm n;
    tf::Tensor* out[kOutputs];
    TF_RETURN_IF_ERROR(describe(c, 0, reads_moments ? 4 : 2, &n));
    const float* side = extra(c, 0);
    TF_RETURN_IF_ERROR(c->forward_input_or_allocate_output({0}, 0, c->input(0).shape(), &out[0]));
    for (int i = 1; i < kOutputs; ++i) {
      TF_RETURN_IF_ERROR(c->allocate_output(i, {i < 5 ? n.channels : 0}, &out[i]));
    }
    float *mean = floats(*out[3]), *variance = floats(*out[4]);
    if (is_training_) conv::batch_moments(executor, n, mean, variance);
    for (int moment = 0; moment < 2; ++moment) {
      const float* stored = floats(c->input(3 + moment));
      float *used = floats(*out[3 + moment]), *moved = floats(*out[1 + moment]);
      const float bessel = moment && n.pixels > 1 ? float(n.pixels) / (n.pixels - 1) : 1;
      for (int64_t i = 0; i < n.channels; ++i) {
        if (is_training_) {
          moved[i] = rate_ * bessel * used[i] + (reads_moments ? (1 - rate_) * stored[i] : 0);
        } else {
          moved[i] = used[i] = stored[i];
        }
      }
    }
    conv::batch_norm(executor, n, mean, variance, floats(c->input(2)), side, activation_,
                     floats(*out[0]));
    return absl::OkStatus();
  }

  float rate_;
  conv::Activation activation_;
};

class BatchNormGradOp : public NormalizingOp {
 public:
  explicit BatchNormGradOp(tf::OpKernelConstruction* c) : NormalizingOp(c) {
    OP_REQUIRES_OK(c, c->GetAttr("keeps_total", &keeps_total_));
    OP_REQUIRES_OK(c, c->GetAttr("relu6", &is_relu6_));
  }

 private:
  absl::Status run(tf::OpKernelContext* c, const cpu::Executor& executor) override {
    conv::BatchNorm n;
    tf::Tensor* out[kOutputs];
    TF_RETURN_IF_ERROR(describe(c, 1, 3, &n));
    const tf::TensorShape shape = c->input(1).shape();
    // The first pass writes the total over a gradient that nothing else reads, if there is one.
    const int total = keeps_total_ ? 5 : 0;
    const std::vector<int> spares = extra(c, 1) ? std::vector{0, kFirstExtra + 1} : std::vector{0};
    TF_RETURN_IF_ERROR(c->forward_input_or_allocate_output(spares, total, shape, &out[total]));
    if (keeps_total_)
      TF_RETURN_IF_ERROR(c->forward_input_or_allocate_output({1}, 0, shape, &out[0]));
    for (int i = 1; i < kOutputs; ++i) {
      if (i != total) TF_RETURN_IF_ERROR(c->allocate_output(i, {i < 3 ? n.channels : 0}, &out[i]));
    }
    const conv::ResidualGrad residual{floats(c->input(0)), extra(c, 1), extra(c, 0),
                                      extra(c, 0) ? floats(*out[total]) : nullptr, is_relu6_};
    conv::batch_norm_grad(executor, n,
                          {residual, floats(c->input(3)), floats(c->input(4)), is_training_,
                           floats(*out[0]), floats(*out[1]), floats(*out[2])});
    return absl::OkStatus();
  }

  bool keeps_total_, is_relu6_;
};

REGISTER_KERNEL_BUILDER(Name("Tf1trainBatchNorm").Device("CPU"), BatchNormOp);
REGISTER_KERNEL_BUILDER(Name("Tf1trainBatchNormGrad").Device("CPU"), BatchNormGradOp);

}  // namespace
}  // namespace tf1train
