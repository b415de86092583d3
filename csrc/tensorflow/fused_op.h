// The op that stands for a cluster of element-wise ops, reductions and their arithmetic on shapes.
#pragma once

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/fusion/recipes.h"
#include "tensorflow/native_op.h"

namespace tf1train::fusion {
namespace {

// `nodes` are NodeDefs, whose inputs are the numbers of slots, as `results` are.
REGISTER_NATIVE_OP("Tf1trainFused")
    .Attr("nodes: list(string)")
    .Attr("output_counts: list(int)")
    .Attr("results: list(int)")
    .Attr("Tin: list(type) >= 0")
    .Attr("Tout: list(type) >= 0")
    .Input("inputs: Tin")
    .Output("outputs: Tout")
    .SetShapeFn(tf::shape_inference::UnknownShape);

// The memory of one call.
class Call {
 public:
  Call(tf::OpKernelContext* c, const Plan& plan)
      : c_(c), plan_(plan), memory_(plan.homes.size()), tensors_(plan.tensor_count) {
    if (plan.arena_floats) arena_.reset(new Line[plan.arena_floats / kLine]);
    for (size_t t = 0; t < memory_.size(); ++t) {
      const Plan::Home& home = plan.homes[t];
      if (home.kind == Plan::Home::kInput) {
        memory_[t] = c->input(home.index).data();
      } else if (home.kind == Plan::Home::kConstants) {
        memory_[t] = const_cast<float*>(&plan.constants[home.index]);
      } else if (home.kind == Plan::Home::kArena) {
        memory_[t] = &arena_[home.index / kLine];
      }
    }
  }

  absl::Status run(const cpu::Executor& executor) {
    for (const Plan::Stage& stage : plan_.stages) {
      for (const Plan::Birth& birth : stage.births) TF_RETURN_IF_ERROR(provide(birth));
      stage.loop.run(executor, memory_.data());
      for (const int t : stage.deaths) tensors_[plan_.homes[t].index].reset();
    }
    return absl::OkStatus();
  }

  const tf::Tensor& tensor(int term) const {
    const Plan::Home& home = plan_.homes[term];
    return home.kind == Plan::Home::kInput ? c_->input(home.index) : *tensors_[home.index];
  }

 private:
  absl::Status provide(const Plan::Birth& birth) {
    const Plan::Home& home = plan_.homes[birth.term];
    const tf::TensorShape shape{home.count};
    std::optional<tf::Tensor>& tensor = tensors_[home.index];
    for (size_t i = 0; !tensor && i < birth.donors.size(); ++i) {
      const Plan::Home& donor = plan_.homes[birth.donors[i]];
      if (donor.kind == Plan::Home::kTensor) {
        tensor.swap(tensors_[donor.index]);
      } else if (const auto input =
                     c_->forward_input(donor.index, tf::OpKernelContext::Params::kNoReservation,
                                       tf::DT_FLOAT, shape, tf::DEVICE_MEMORY, {})) {
        tensor = std::move(*input);
      }
    }
    if (!tensor) {
      const tf::DataType type = home.is_bool ? tf::DT_BOOL : tf::DT_FLOAT;
      TF_RETURN_IF_ERROR(c_->allocate_temp(type, shape, &tensor.emplace()));
    }
    memory_[birth.term] = tensor->data();
    return absl::OkStatus();
  }

  tf::OpKernelContext* c_;
  const Plan& plan_;
  absl::InlinedVector<void*, 64> memory_;
  absl::InlinedVector<std::optional<tf::Tensor>, 8> tensors_;
  std::unique_ptr<Line[]> arena_;
};

class FusedOp : public NativeOp {
 public:
  explicit FusedOp(tf::OpKernelConstruction* c) : NativeOp(c) {
    OP_REQUIRES_OK(c, subgraph_.read(c));
  }

 private:
  absl::Status run(tf::OpKernelContext* c, const cpu::Executor& executor) override {
    const std::shared_ptr<const Recipe> recipe =
        recipes_.for_call(c, subgraph_, kernels_for(executor.instruction_set));
    if (!recipe->plan) return subgraph_.run(c);
    Call call(c, *recipe->plan);
    TF_RETURN_IF_ERROR(call.run(executor));
    for (int i = 0; i < c->num_outputs(); ++i) {
      const Recipe::Output& output = recipe->outputs[i];
      if (output.place.term < 0) {
        c->set_output(i, output.known);
        continue;
      }
      c->set_output(i, part_of(call.tensor(output.place.term), output.place.offset, output.shape));
    }
    return absl::OkStatus();
  }

  static tf::Tensor part_of(const tf::Tensor& whole, int64_t offset, const tf::TensorShape& shape) {
    tf::Tensor part;
    if (part.CopyFrom(whole, shape)) return part;
    const tf::Tensor flat = part_of(whole, 0, {whole.NumElements()});
    return part_of(flat.Slice(offset, offset + shape.num_elements()), 0, shape);
  }

  Subgraph subgraph_;
  Recipes recipes_;
};

REGISTER_KERNEL_BUILDER(Name("Tf1trainFused").Device("CPU"), FusedOp);

}  // namespace
}  // namespace tf1train::fusion
