// What the ops that stand in for TensorFlow's own have in common. Only the graph pass creates them,
// after gradients have been taken, so they need no gradient and appear in no saved graph.
#pragma once

#include <string>

#include "conv/conv.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/executor.h"

namespace tf1train {

namespace tf = tensorflow;

#define REGISTER_NATIVE_OP(name) REGISTER_OP(name).Attr("instruction_set: string")

inline absl::Status read_instruction_set(tf::OpKernelConstruction* c, const char* attribute,
                                         cpu::InstructionSet* found) {
  std::string name;
  TF_RETURN_IF_ERROR(c->GetAttr(attribute, &name));
  const auto set = cpu::find_instruction_set(name);
  if (!set || set == cpu::InstructionSet::kGeneric) {
    return absl::InvalidArgumentError(
        absl::StrCat("This processor cannot run tf1train's kernels for '", name, "'."));
  }
  *found = *set;
  return absl::OkStatus();
}

class NativeOp : public tf::OpKernel {
 public:
  explicit NativeOp(tf::OpKernelConstruction* c) : OpKernel(c) {
    OP_REQUIRES_OK(c, read_instruction_set(c, "instruction_set", &instruction_set_));
  }

  void Compute(tf::OpKernelContext* c) final {
    cpu::Executor executor = executor_of(c);
    executor.instruction_set = instruction_set_;
    OP_REQUIRES_OK(c, run(c, executor));
  }

 protected:
  // It trusts no shape, since a graph may leave any of them unknown.
  virtual absl::Status run(tf::OpKernelContext*, const cpu::Executor&) = 0;

  template <class... Words>
  static absl::Status invalid(const Words&... words) {
    return absl::InvalidArgumentError(absl::StrCat(words...));
  }

  static absl::Status expect_rank_4(const char* what, const tf::TensorShape& shape) {
    if (shape.dims() == 4) return absl::OkStatus();
    return invalid(what, " must be 4-dimensional, not ", shape.DebugString());
  }

  static absl::Status expect_shape(const char* what, const tf::Tensor& tensor,
                                   const tf::TensorShape& shape) {
    if (tensor.shape() == shape) return absl::OkStatus();
    return invalid(what, " must have the shape ", shape.DebugString(), ", not ",
                   tensor.shape().DebugString());
  }

  // From the attributes `relu` and `relu6`.
  static absl::Status read_activation(tf::OpKernelConstruction* c, conv::Activation* activation) {
    bool is_relu, is_relu6;
    TF_RETURN_IF_ERROR(c->GetAttr("relu", &is_relu));
    TF_RETURN_IF_ERROR(c->GetAttr("relu6", &is_relu6));
    *activation = conv::Activation::kNone;
    if (is_relu) *activation = conv::Activation::kRelu;
    if (is_relu6) *activation = conv::Activation::kRelu6;
    return absl::OkStatus();
  }

  static float* floats(const tf::Tensor& tensor) { return static_cast<float*>(tensor.data()); }

  static const float* optional_input(tf::OpKernelContext* c, int i) {
    return i < c->num_inputs() ? floats(c->input(i)) : nullptr;
  }

 private:
  cpu::InstructionSet instruction_set_;
};

}  // namespace tf1train
