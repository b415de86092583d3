// BlockLSTM, its gradient and LSTMBlockCell. They keep the inputs and outputs of TensorFlow's ops.
#pragma once

#include "conv/lstm.h"
#include "tensorflow/native_op.h"

namespace tf1train {
namespace {

// Without a length, it is one step, and no tensor has an axis for the steps.
REGISTER_NATIVE_OP("Tf1trainLstm")
    .Attr("lengths: int >= 0")
    .Attr("use_peephole: bool")
    .Attr("forget_gate_is_second: bool")
    .Attr("forget_bias: float")
    .Attr("cell_clip: float")
    .Input("seq_len_max: lengths * int64")
    .Input("x: float")
    .Input("cs_prev: float")
    .Input("h_prev: float")
    .Input("w: float")
    .Input("wci: float")
    .Input("wcf: float")
    .Input("wco: float")
    .Input("b: float")
    .Output("i: float")
    .Output("cs: float")
    .Output("f: float")
    .Output("o: float")
    .Output("ci: float")
    .Output("co: float")
    .Output("h: float")
    .SetShapeFn([](tf::shape_inference::InferenceContext* c) {
      const int lengths = c->num_inputs() - 8;
      tf::shape_inference::ShapeHandle x, state, shape;
      TF_RETURN_IF_ERROR(c->WithRank(c->input(lengths), 2 + lengths, &x));
      TF_RETURN_IF_ERROR(c->WithRank(c->input(lengths + 1), 2, &state));
      TF_RETURN_IF_ERROR(c->ReplaceDim(x, -1, c->Dim(state, 1), &shape));
      for (int i = 0; i < c->num_outputs(); ++i) c->set_output(i, shape);
      return absl::OkStatus();
    });

// The inputs after the length are those of Tf1trainLstm, its outputs, and the gradients of cs and
// h.
REGISTER_NATIVE_OP("Tf1trainLstmGrad")
    .Attr("inputs: int")
    .Attr("outputs: int")
    .Attr("use_peephole: bool")
    .Attr("forget_gate_is_second: bool")
    .Input("seq_len_max: int64")
    .Input("tensors: inputs * float")
    .Output("gradients: outputs * float")
    .SetShapeFn([](tf::shape_inference::InferenceContext* c) {
      for (int i = 0; i < c->num_outputs(); ++i) c->set_output(i, c->input(i + 1));
      return absl::OkStatus();
    });

class LstmOpBase : public NativeOp {
 protected:
  enum Input { kX, kCsPrev, kHPrev, kW, kWci, kWcf, kWco, kBias, kInputs };

  explicit LstmOpBase(tf::OpKernelConstruction* c) : NativeOp(c) {
    OP_REQUIRES_OK(c, c->GetAttr("use_peephole", &use_peephole_));
    OP_REQUIRES_OK(c, c->GetAttr("forget_gate_is_second", &forget_gate_is_second_));
    lengths_ = c->input_type(0) == tf::DT_INT64;
  }

  const tf::Tensor& input(tf::OpKernelContext* c, int i) const { return c->input(lengths_ + i); }

  // Fills in all that the inputs tell, and the shape of the states of all steps.
  absl::Status describe(tf::OpKernelContext* c, conv::Lstm& l, tf::TensorShape& states) const {
    const tf::Tensor &x = input(c, kX), &cs_prev = input(c, kCsPrev);
    if (x.dims() != 2 + lengths_ || cs_prev.dims() != 2) {
      return invalid("x must have ", 2 + lengths_, " axes and cs_prev 2, but their shapes are ",
                     x.shape().DebugString(), " and ", cs_prev.shape().DebugString());
    }
    l = {1, x.dim_size(lengths_), x.dim_size(lengths_ + 1), cs_prev.dim_size(1),
         forget_gate_is_second_};
    if (lengths_) {
      TF_RETURN_IF_ERROR(expect_shape("seq_len_max", c->input(0), {}));
      l.steps = c->input(0).scalar<int64_t>()();
      if (l.steps < 0 || l.steps > x.dim_size(0)) {
        return invalid("seq_len_max is ", l.steps, ", but x has ", x.dim_size(0), " steps");
      }
    }
    tf::TensorShape state, weights;
    TF_RETURN_IF_ERROR(tf::TensorShape::BuildTensorShape({l.batch, l.units}, &state));
    TF_RETURN_IF_ERROR(
        tf::TensorShape::BuildTensorShape({l.inputs + l.units, 4 * l.units}, &weights));
    TF_RETURN_IF_ERROR(expect_shape("cs_prev", cs_prev, state));
    TF_RETURN_IF_ERROR(expect_shape("h_prev", input(c, kHPrev), state));
    TF_RETURN_IF_ERROR(expect_shape("w", input(c, kW), weights));
    TF_RETURN_IF_ERROR(expect_shape("b", input(c, kBias), {4 * l.units}));
    l.x = floats(x), l.cs_prev = floats(cs_prev);
    l.h_prev = floats(input(c, kHPrev)), l.w = floats(input(c, kW));
    if (use_peephole_) {
      for (const int i : {kWci, kWcf, kWco}) {
        TF_RETURN_IF_ERROR(expect_shape("A peephole", input(c, i), {l.units}));
      }
      l.wci = floats(input(c, kWci)), l.wcf = floats(input(c, kWcf)),
      l.wco = floats(input(c, kWco));
    }
    states = x.shape();
    return states.SetDimWithStatus(lengths_ + 1, l.units);
  }

  static std::array<float**, 7> states_of(conv::Lstm& l) {
    return {&l.i, &l.cs, &l.f, &l.o, &l.ci, &l.co, &l.h};
  }

  // An output that is zero from element `written` on.
  static absl::Status allocate(tf::OpKernelContext* c, int i, const tf::TensorShape& shape,
                               int64_t written, float*& data) {
    tf::Tensor* output;
    TF_RETURN_IF_ERROR(c->allocate_output(i, shape, &output));
    data = floats(*output);
    std::fill(data + written, data + shape.num_elements(), 0.f);
    return absl::OkStatus();
  }

 private:
  int lengths_;
  bool use_peephole_, forget_gate_is_second_;
};

class LstmOp : public LstmOpBase {
 public:
  explicit LstmOp(tf::OpKernelConstruction* c) : LstmOpBase(c) {
    OP_REQUIRES_OK(c, c->GetAttr("forget_bias", &forget_bias_));
    OP_REQUIRES_OK(c, c->GetAttr("cell_clip", &cell_clip_));
  }

 private:
  absl::Status run(tf::OpKernelContext* c, const cpu::Executor& executor) override {
    conv::Lstm l;
    tf::TensorShape shape;
    TF_RETURN_IF_ERROR(describe(c, l, shape));
    int output = 0;
    for (float** state : states_of(l)) {
      TF_RETURN_IF_ERROR(allocate(c, output++, shape, l.steps * l.batch * l.units, *state));
    }
    conv::lstm(executor, l, floats(input(c, kBias)), forget_bias_, cell_clip_);
    return absl::OkStatus();
  }

  float forget_bias_, cell_clip_;
};

class LstmGradOp : public LstmOpBase {
 public:
  explicit LstmGradOp(tf::OpKernelConstruction* c) : LstmOpBase(c) {}

 private:
  absl::Status run(tf::OpKernelContext* c, const cpu::Executor& executor) override {
    conv::Lstm l;
    tf::TensorShape shape;
    TF_RETURN_IF_ERROR(describe(c, l, shape));
    for (int i = 1 + kInputs; i < c->num_inputs(); ++i) {
      TF_RETURN_IF_ERROR(expect_shape("A state or its gradient", c->input(i), shape));
    }
    int next = kInputs;
    for (float** state : states_of(l)) *state = floats(input(c, next++));
    conv::LstmGrad g{floats(input(c, next)), floats(input(c, next + 1))};
    float** outputs[] = {&g.x, &g.cs_prev, &g.h_prev, &g.w, &g.wci, &g.wcf, &g.wco, &g.bias};
    for (int i = 0; i < kInputs; ++i) {
      const int64_t written = i == kX ? l.steps * l.batch * l.inputs : 0;
      TF_RETURN_IF_ERROR(allocate(c, i, input(c, i).shape(), written, *outputs[i]));
    }
    conv::lstm_grad(executor, l, g);
    return absl::OkStatus();
  }
};

REGISTER_KERNEL_BUILDER(Name("Tf1trainLstm").Device("CPU"), LstmOp);
REGISTER_KERNEL_BUILDER(Name("Tf1trainLstmGrad").Device("CPU"), LstmGradOp);

}  // namespace
}  // namespace tf1train
