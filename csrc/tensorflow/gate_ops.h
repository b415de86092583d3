// The product of images and a factor for each image and channel, with the sum and the ReLU that
// follow it, and the factors' gradient.
#pragma once

#include "tensorflow/native_op.h"

namespace tf1train {
namespace {

// `side` has the shape of x or of the gates.
REGISTER_NATIVE_OP("Tf1trainGate")
    .Attr("sides: int >= 0")
    .Attr("relu: bool")
    .Attr("relu6: bool")
    .Input("x: float")
    .Input("gates: float")
    .Input("side: sides * float")
    .Output("y: float")
    .SetShapeFn([](tf::shape_inference::InferenceContext* c) {
      c->set_output(0, c->input(0));
      return absl::OkStatus();
    });

// `before_relu` is as for Tf1trainBatchNormGrad.
REGISTER_NATIVE_OP("Tf1trainGateGrad")
    .Attr("extras: int >= 0")
    .Attr("keeps_total: bool")
    .Attr("relu6: bool")
    .Attr("keep_dims: bool")
    .Input("grad: float")
    .Input("x: float")
    .Input("before_relu: extras * float")
    .Output("gates_grad: float")
    .Output("total: float")
    .SetShapeFn([](tf::shape_inference::InferenceContext* c) {
      bool keep_dims, keeps_total;
      TF_RETURN_IF_ERROR(c->GetAttr("keep_dims", &keep_dims));
      TF_RETURN_IF_ERROR(c->GetAttr("keeps_total", &keeps_total));
      tf::shape_inference::ShapeHandle x;
      TF_RETURN_IF_ERROR(c->WithRank(c->input(1), 4, &x));
      const auto batch = c->Dim(x, 0), channels = c->Dim(x, 3);
      c->set_output(0,
                    keep_dims ? c->MakeShape({batch, 1, 1, channels}) : c->Matrix(batch, channels));
      c->set_output(1, keeps_total ? x : c->Vector(0));
      return absl::OkStatus();
    });

class GatingOp : public NativeOp {
 protected:
  using NativeOp::NativeOp;

  static conv::Gated describe(const tf::Tensor& x) {
    return {x.dim_size(0), x.dim_size(1) * x.dim_size(2), x.dim_size(3), floats(x)};
  }
};

class GateOp : public GatingOp {
 public:
  explicit GateOp(tf::OpKernelConstruction* c) : GatingOp(c) {
    OP_REQUIRES_OK(c, read_activation(c, &activation_));
  }

 private:
  absl::Status run(tf::OpKernelContext* c, const cpu::Executor& executor) override {
    const tf::TensorShape shape = c->input(0).shape();
    TF_RETURN_IF_ERROR(expect_rank_4("The input", shape));
    const conv::Gated g = describe(c->input(0));
    TF_RETURN_IF_ERROR(expect_shape("The gates", c->input(1), {g.batch, 1, 1, g.channels}));
    const float *side = optional_input(c, 2), *offsets = nullptr;
    if (c->num_inputs() > 2 && c->input(2).shape() != shape) {
      TF_RETURN_IF_ERROR(expect_shape("What is added", c->input(2), c->input(1).shape()));
      std::swap(side, offsets);
    }
    tf::Tensor* y;
    TF_RETURN_IF_ERROR(c->forward_input_or_allocate_output({0}, 0, shape, &y));
    conv::gate(executor, g, floats(c->input(1)), offsets, side, activation_, floats(*y));
    return absl::OkStatus();
  }

  conv::Activation activation_;
};

class GateGradOp : public GatingOp {
 public:
  explicit GateGradOp(tf::OpKernelConstruction* c) : GatingOp(c) {
    OP_REQUIRES_OK(c, c->GetAttr("keeps_total", &keeps_total_));
    OP_REQUIRES_OK(c, c->GetAttr("relu6", &is_relu6_));
    OP_REQUIRES_OK(c, c->GetAttr("keep_dims", &keep_dims_));
  }

 private:
  absl::Status run(tf::OpKernelContext* c, const cpu::Executor& executor) override {
    const tf::TensorShape shape = c->input(1).shape();
    TF_RETURN_IF_ERROR(expect_rank_4("The input", shape));
    for (int i = 0; i < c->num_inputs(); ++i) {
      TF_RETURN_IF_ERROR(expect_shape("What meets the input", c->input(i), shape));
    }
    const conv::Gated g = describe(c->input(1));
    conv::ResidualGrad residual{floats(c->input(0)), optional_input(c, 3), optional_input(c, 2)};
    residual.is_relu6 = is_relu6_;
    const auto sizes = keep_dims_ ? tf::TensorShape{g.batch, 1, 1, g.channels}
                                  : tf::TensorShape{g.batch, g.channels};
    tf::Tensor *sums, *total;
    TF_RETURN_IF_ERROR(c->allocate_output(0, sizes, &sums));
    if (keeps_total_) {
      TF_RETURN_IF_ERROR(c->forward_input_or_allocate_output({0}, 1, shape, &total));
      residual.total = floats(*total);
    } else {
      TF_RETURN_IF_ERROR(c->allocate_output(1, {0}, &total));
    }
    conv::gates_grad(executor, g, residual, floats(*sums));
    return absl::OkStatus();
  }

  bool keeps_total_, is_relu6_, keep_dims_;
};

REGISTER_KERNEL_BUILDER(Name("Tf1trainGate").Device("CPU"), GateOp);
REGISTER_KERNEL_BUILDER(Name("Tf1trainGateGrad").Device("CPU"), GateGradOp);

}  // namespace
}  // namespace tf1train
