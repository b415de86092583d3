// Optimizers' updates. Each op has a form for reference variables, and one for resource variables.
#pragma once

#include <algorithm>
#include <cmath>
#include <mutex>

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"
#include "tensorflow/native_op.h"
#include "updates/layouts.h"

namespace tf1train {

// The first N inputs are variables of one shape. A reference to the first is the output, if any.
class UpdateOp : public NativeOp {
 public:
  explicit UpdateOp(tf::OpKernelConstruction* c) : NativeOp(c) {
    OP_REQUIRES_OK(c, c->GetAttr("N", &variable_count_));
    OP_REQUIRES_OK(c, c->GetAttr("use_locking", &uses_locking_));
  }

 protected:
  using Variables = absl::InlinedVector<tf::Tensor, updates::kMostVariables>;

  virtual absl::Status update(tf::OpKernelContext*, const cpu::Executor&, const Variables&) = 0;

  absl::Status read_setting(tf::OpKernelContext* c, int i, float* value) const {
    if (c->input(i).dims()) {
      return invalid(requested_input(i), " is not a scalar: ", c->input(i).shape().DebugString());
    }
    *value = *floats(c->input(i));
    return absl::OkStatus();
  }

  int variable_count_;

 private:
  absl::Status run(tf::OpKernelContext* c, const cpu::Executor& executor) final {
    const bool are_references = c->input_is_ref(0);
    absl::InlinedVector<tf::core::RefCountPtr<tf::Var>, updates::kMostVariables> resources;
    absl::InlinedVector<tf::mutex*, updates::kMostVariables> mutexes;
    for (int i = 0; i < variable_count_; ++i) {
      if (!are_references) {
        TF_RETURN_IF_ERROR(look_up(c, i, &resources.emplace_back()));
        mutexes.push_back(resources[i]->mu());
      } else if (uses_locking_) {
        mutexes.push_back(c->input_ref_mutex(i));
      }
    }
    // All ops lock in the order of the addresses.
    std::sort(mutexes.begin(), mutexes.end(), std::less<>());
    mutexes.erase(std::unique(mutexes.begin(), mutexes.end()), mutexes.end());
    absl::InlinedVector<std::unique_lock<tf::mutex>, updates::kMostVariables> locks;
    for (tf::mutex* mutex : mutexes) locks.emplace_back(*mutex);

    Variables variables;
    for (int i = 0; i < variable_count_; ++i) {
      if (!are_references) TF_RETURN_IF_ERROR(make_writable(c, i, *resources[i]->tensor()));
      variables.push_back(are_references ? c->mutable_input(i, uses_locking_)
                                         : *resources[i]->tensor());
      TF_RETURN_IF_ERROR(expect_floats(i, variables[i]));
      TF_RETURN_IF_ERROR(expect_shape("An optimizer's slot", variables[i], variables[0].shape()));
    }
    TF_RETURN_IF_ERROR(update(c, executor, variables));
    if (are_references) c->forward_ref_input_to_ref_output(0, 0);
    return absl::OkStatus();
  }

  absl::Status look_up(tf::OpKernelContext* c, int i, tf::core::RefCountPtr<tf::Var>* found) const {
    if (c->input(i).NumElements() < 1) return invalid("A variable's handle is empty.");
    const auto& handle = *static_cast<const tf::ResourceHandle*>(c->input(i).data());
    const absl::Status status = tf::LookupResource(c, handle, found);
    return absl::IsNotFound(status) ? uninitialized(i) : status;
  }

  // Whoever has read a resource variable keeps the value that it had.
  absl::Status make_writable(tf::OpKernelContext* c, int i, tf::Tensor& value) const {
    TF_RETURN_IF_ERROR(expect_floats(i, value));
    if (value.RefCountIsOne()) return absl::OkStatus();
    tf::Tensor copy;
    TF_RETURN_IF_ERROR(c->allocate_temp(tf::DT_FLOAT, value.shape(), &copy));
    std::copy_n(floats(value), value.NumElements(), floats(copy));
    value = copy;
    return absl::OkStatus();
  }

  absl::Status expect_floats(int i, const tf::Tensor& value) const {
    if (!value.IsInitialized()) return uninitialized(i);
    if (value.dtype() == tf::DT_FLOAT) return absl::OkStatus();
    return invalid(requested_input(i), " must hold float32, as its gradient does.");
  }

  absl::Status uninitialized(int i) const {
    return absl::FailedPreconditionError(
        absl::StrCat("Attempting to use uninitialized variables: ", requested_input(i)));
  }

  bool uses_locking_;
};

// Takes the inputs of the op `stock`.
class DenseUpdateOp : public UpdateOp {
 public:
  explicit DenseUpdateOp(tf::OpKernelConstruction* c) : UpdateOp(c) {
    std::string stock;
    OP_REQUIRES_OK(c, c->GetAttr("stock", &stock));
    OP_REQUIRES_OK(c, c->GetAttr("use_nesterov", &uses_nesterov_));
    layout_ = updates::layout_of(stock);
    const bool fits = layout_ && variable_count_ == layout_->variables &&
                      num_inputs() == variable_count_ + layout_->settings + 1;
    OP_REQUIRES(c, fits, invalid("These are not the inputs of ", stock));
  }

 private:
  absl::Status update(tf::OpKernelContext* c, const cpu::Executor& executor,
                      const Variables& variables) override {
    const tf::Tensor& grad = c->input(layout_->grad);
    TF_RETURN_IF_ERROR(expect_shape("A variable's gradient", grad, variables[0].shape()));
    updates::Dense dense{layout_->rule, uses_nesterov_, grad.NumElements(), {}, {}, floats(grad)};
    std::transform(variables.begin(), variables.end(), dense.variables, floats);
    float* setting = dense.settings;
    for (int i = variable_count_; i < c->num_inputs(); ++i) {
      if (i != layout_->grad) TF_RETURN_IF_ERROR(read_setting(c, i, setting++));
    }
    updates::apply(executor, dense);
    return absl::OkStatus();
  }

  const updates::Layout* layout_;
  bool uses_nesterov_;
};

// After the variables come the rows, and then each average's decay and added values. The variables
// are one average alone, or else Adam's weights, mean and square, whose rate and epsilon come last.
class SparseUpdateOp : public UpdateOp {
 public:
  explicit SparseUpdateOp(tf::OpKernelConstruction* c) : UpdateOp(c) {
    const bool fits =
        variable_count_ == 1 ? num_inputs() == 4 : variable_count_ == 3 && num_inputs() == 10;
    OP_REQUIRES(c, fits, invalid("These are the inputs of neither one average nor Adam."));
  }

 private:
  absl::Status update(tf::OpKernelContext* c, const cpu::Executor& executor,
                      const Variables& variables) override {
    const tf::Tensor& table = variables[0];
    if (!table.dims()) return invalid("params must be at least 1-D, got shape []");
    const int64_t height = table.dim_size(0);
    std::vector<int64_t> rows;
    TF_RETURN_IF_ERROR(read_rows(c->input(variable_count_), height, rows));
    updates::Sparse sparse{height, height ? table.NumElements() / height : 0, int64_t(rows.size()),
                           rows.data()};
    const bool is_adam = variable_count_ > 1;
    tf::Tensor added[2];
    TF_RETURN_IF_ERROR(read_average(c, 0, variables[is_adam], added[0], sparse.mean));
    if (!is_adam) {
      updates::apply(executor, sparse);
      return absl::OkStatus();
    }
    TF_RETURN_IF_ERROR(read_average(c, 1, variables[2], added[1], sparse.square));
    TF_RETURN_IF_ERROR(read_setting(c, 9, &sparse.epsilon));
    if (c->input(8).dims()) return apply_with_rates(executor, sparse, c->input(8), table);
    sparse.rate = *floats(c->input(8));
    sparse.weights = floats(table);
    updates::apply(executor, sparse);
    return absl::OkStatus();
  }

  static absl::Status read_rows(const tf::Tensor& given, int64_t height,
                                std::vector<int64_t>& rows) {
    const auto take = [&](const auto* first) { rows.assign(first, first + given.NumElements()); };
    if (given.dtype() == tf::DT_INT32) {
      take(static_cast<const int32_t*>(given.data()));
    } else {
      take(static_cast<const int64_t*>(given.data()));
    }
    for (size_t i = 0; i < rows.size(); ++i) {
      if (rows[i] < 0 || rows[i] >= height) {
        return invalid("indices[", i, "] = ", rows[i], " is not in [0, ", height, ")");
      }
    }
    return absl::OkStatus();
  }

  absl::Status read_average(tf::OpKernelContext* c, int which, const tf::Tensor& table,
                            tf::Tensor& added, updates::Average& average) const {
    const int first = variable_count_ + 1 + 2 * which;
    TF_RETURN_IF_ERROR(read_setting(c, first, &average.decay));
    tf::TensorShape shape = c->input(variable_count_).shape();
    for (int i = 1; i < table.dims(); ++i) {
      TF_RETURN_IF_ERROR(shape.AddDimWithStatus(table.dim_size(i)));
    }
    added = c->input(first + 1);
    if (!added.dims()) {
      TF_RETURN_IF_ERROR(c->allocate_temp(tf::DT_FLOAT, shape, &added));
      std::fill_n(floats(added), added.NumElements(), *floats(c->input(first + 1)));
    }
    average.values = floats(table);
    average.added = floats(added);
    return expect_shape("What is added to the rows", added, shape);
  }

  // A rate from a placeholder of unknown shape is nearly always a scalar, but it may broadcast.
  static absl::Status apply_with_rates(const cpu::Executor& executor, updates::Sparse sparse,
                                       const tf::Tensor& rates, const tf::Tensor& weights) {
    const int extra_axes = weights.dims() - rates.dims();
    bool fits = extra_axes >= 0;
    for (int axis = 0; fits && axis < rates.dims(); ++axis) {
      const int64_t size = rates.dim_size(axis);
      fits = size == 1 || size == weights.dim_size(extra_axes + axis);
    }
    if (!fits)
      return invalid("A learning rate cannot have the shape ", rates.shape().DebugString());
    const updates::Average mean = sparse.mean, square = sparse.square;
    for (const updates::Average& average : {mean, square}) {
      sparse.mean = average;
      updates::apply(executor, sparse);
    }
    for (int64_t i = 0; i < weights.NumElements(); ++i) {
      int64_t at = 0, stride = 1, rest = i;
      for (int axis = rates.dims() - 1; axis >= 0; --axis) {
        const int64_t size = weights.dim_size(extra_axes + axis);
        at += rest % size % rates.dim_size(axis) * stride;
        stride *= rates.dim_size(axis);
        rest /= size;
      }
      floats(weights)[i] -=
          floats(rates)[at] * mean.values[i] / (std::sqrt(square.values[i]) + sparse.epsilon);
    }
    return absl::OkStatus();
  }
};

#define REGISTER_UPDATE_OP(name, variables) \
  REGISTER_NATIVE_OP(name).Attr("N: int").Attr("M: int").Attr("use_locking: bool").Input(variables)

#define REGISTER_UPDATE_OPS(name, Kernel, more)                                       \
  REGISTER_UPDATE_OP("Tf1trainApply" name, "variables: Ref(N * float)")               \
  more.Input("others: M * float")                                                     \
      .Output("first: Ref(float)")                                                    \
      .SetShapeFn(tf::shape_inference::UnchangedShape);                               \
  REGISTER_UPDATE_OP("Tf1trainResourceApply" name, "variables: N * resource")         \
  more.Input("others: M * float").SetShapeFn(tf::shape_inference::NoOutputs);         \
  REGISTER_KERNEL_BUILDER(Name("Tf1trainApply" name).Device(tf::DEVICE_CPU), Kernel); \
  REGISTER_KERNEL_BUILDER(Name("Tf1trainResourceApply" name).Device(tf::DEVICE_CPU), Kernel)

REGISTER_UPDATE_OPS("Dense", DenseUpdateOp, .Attr("stock: string").Attr("use_nesterov: bool"));
REGISTER_UPDATE_OPS("Sparse", SparseUpdateOp,
                    .Attr("Tindices: {int32, int64}").Input("rows: Tindices"));

}  // namespace tf1train
