// Faster kernels for the usual cases of some stock ops. A node chooses them by its label. All other
// cases, and so every error, go to the kernel that the node would have had.
#pragma once

#include <cmath>
#include <memory>
#include <optional>

#include "tensorflow/core/framework/tensor_util.h"
#include "tensorflow/native_op.h"
#include "tensors/tensors.h"

namespace tf1train::shortcuts {
namespace {

using Indices = std::vector<int64_t>;

const float* floats(const tf::Tensor& tensor) { return static_cast<const float*>(tensor.data()); }

// None, unless they are int32 or int64.
Indices integers_in(const tf::Tensor& tensor) {
  const auto as = [&](const auto* first) { return Indices(first, first + tensor.NumElements()); };
  if (tensor.dtype() == tf::DT_INT32) return as(static_cast<const int32_t*>(tensor.data()));
  return tensor.dtype() == tf::DT_INT64 ? as(static_cast<const int64_t*>(tensor.data()))
                                        : Indices{};
}

bool is_below(int64_t index, int64_t limit) { return index >= 0 && index < limit; }

bool are_below(const Indices& indices, int64_t limit) {
  const auto fits = [&](int64_t index) { return is_below(index, limit); };
  return !indices.empty() && std::all_of(indices.begin(), indices.end(), fits);
}

// Or -1, if it is none.
int64_t scalar_in(const tf::Tensor& tensor) {
  const Indices all = integers_in(tensor);
  return tensor.dims() == 0 && !all.empty() ? all[0] : -1;
}

// One run of a node. No input is empty.
struct Call {
  tf::OpKernelContext* c;
  cpu::Executor executor;

  const tf::Tensor& input(int i) const { return c->input(i); }

  // Null if there is no memory, which then is the op's error. It may take the place of input
  // `spare`.
  template <class T = float>
  T* output(int i, const tf::TensorShape& shape, std::vector<int> spare = {}) const {
    tf::Tensor* out;
    c->SetStatus(c->forward_input_or_allocate_output(spare, i, shape, &out));
    return c->status().ok() ? static_cast<T*>(out->data()) : nullptr;
  }

  bool flag(const char* name) const {
    bool value = false;
    tf::TryGetNodeAttr(c->op_kernel().def(), name, &value);
    return value;
  }
};

// Each of these tells whether it took the case.

bool cross_entropy(const Call& call) {
  const tf::TensorShape shape = call.input(0).shape();
  if (shape.dims() != 2 || call.input(1).shape() != shape) return false;
  const tensors::Logits logits{floats(call.input(0)), shape.dim_size(0), shape.dim_size(1)};
  float *losses = call.output(0, {logits.rows}), *grad = call.output(1, shape, {0});
  if (grad) tensors::cross_entropy(call.executor, logits, floats(call.input(1)), losses, grad);
  return true;
}

bool sparse_cross_entropy(const Call& call) {
  const tf::TensorShape shape = call.input(0).shape();
  if (shape.dims() != 2 || call.input(1).shape() != tf::TensorShape{shape.dim_size(0)})
    return false;
  const tensors::Logits logits{floats(call.input(0)), shape.dim_size(0), shape.dim_size(1)};
  const Indices labels = integers_in(call.input(1));
  if (!are_below(labels, logits.classes)) return false;
  float *losses = call.output(0, {logits.rows}), *grad = call.output(1, shape, {0});
  if (grad) tensors::sparse_cross_entropy(call.executor, logits, labels.data(), losses, grad);
  return true;
}

// The rows of `data` go to those of a result whose leading `sizes` the targets count through.
bool sum_rows(const Call& call, const tf::Tensor& data, int row_axes, Indices sizes,
              const Indices& targets) {
  for (int axis = row_axes; axis < data.dims(); ++axis) sizes.push_back(data.dim_size(axis));
  tf::TensorShape shape;
  if (!tf::TensorShape::BuildTensorShape(sizes, &shape).ok()) return false;
  const int64_t count = targets.size(), width = data.NumElements() / count;
  if (float* out = call.output(0, shape)) {
    tensors::sum_rows(call.executor, {count, width, floats(data), targets.data()},
                      shape.num_elements() / width, out);
  }
  return true;
}

bool unsorted_segment_sum(const Call& call) {
  const tf::Tensor &data = call.input(0), &ids = call.input(1);
  const Indices targets = integers_in(ids);
  const int64_t segments = scalar_in(call.input(2));
  return tf::TensorShapeUtils::StartsWith(data.shape(), ids.shape()) &&
         are_below(targets, segments) && sum_rows(call, data, ids.dims(), {segments}, targets);
}

bool scatter_nd(const Call& call) {
  const tf::Tensor &points = call.input(0), &updates = call.input(1);
  const Indices coordinates = integers_in(points), sizes = integers_in(call.input(2));
  tf::TensorShape shape;
  if (coordinates.empty() || points.dims() < 2 || call.input(2).dims() != 1) return false;
  if (!tf::TensorShape::BuildTensorShape(sizes, &shape).ok()) return false;
  const int row_axes = points.dims() - 1;
  const size_t depth = points.dim_size(row_axes);
  if (depth > sizes.size()) return false;
  const auto given = points.shape().dim_sizes(), found = updates.shape().dim_sizes();
  Indices wanted(given.begin(), given.end() - 1);
  wanted.insert(wanted.end(), sizes.begin() + depth, sizes.end());
  if (wanted != Indices(found.begin(), found.end())) return false;
  Indices targets(coordinates.size() / depth);
  const int64_t* coordinate = coordinates.data();
  for (int64_t& target : targets) {
    for (size_t axis = 0; axis < depth; ++axis) {
      if (!is_below(*coordinate, sizes[axis])) return false;
      target = target * sizes[axis] + *coordinate++;
    }
  }
  return sum_rows(call, updates, row_axes, {sizes.begin(), sizes.begin() + depth}, targets);
}

bool sparse_product(const Call& call) {
  const tf::Tensor &values = call.input(1), &dense = call.input(3);
  const int64_t count = values.NumElements();
  const bool has_shapes = values.dims() == 1 && dense.dims() == 2 &&
                          call.input(0).shape() == tf::TensorShape{count, 2} &&
                          call.input(2).shape() == tf::TensorShape{2};
  if (!has_shapes || call.flag("adjoint_b")) return false;
  const Indices pairs = integers_in(call.input(0)), sizes = integers_in(call.input(2));
  const int outer = call.flag("adjoint_a"), inner = 1 - outer;
  Indices targets(count), sources(count);
  for (int64_t i = 0; i < count; ++i)
    targets[i] = pairs[2 * i + outer], sources[i] = pairs[2 * i + inner];
  if (!are_below(targets, sizes[outer]) || !are_below(sources, sizes[inner])) return false;
  const int64_t width = dense.dim_size(1);
  tf::TensorShape shape;
  if (sizes[inner] != dense.dim_size(0) ||
      !tf::TensorShape::BuildTensorShape({sizes[outer], width}, &shape).ok()) {
    return false;
  }
  if (float* out = call.output(0, shape)) {
    tensors::sum_rows(call.executor,
                      {count, width, floats(dense), targets.data(), sources.data(), floats(values)},
                      sizes[outer], out);
  }
  return true;
}

bool power(const Call& call) {
  const tf::Tensor& bases = call.input(0);
  const float exponent = *floats(call.input(1));
  if (bases.dims() == 0 || call.input(1).dims() != 0 || !std::isfinite(exponent)) return false;
  if (float* out = call.output(0, bases.shape(), {0})) {
    tensors::power(call.executor, floats(bases), bases.NumElements(), exponent, out);
  }
  return true;
}

// The rows of the last axis, if they can be ranked.
std::optional<tensors::Logits> scores_in(const Call& call) {
  const tf::Tensor& x = call.input(0);
  if (x.dims() == 0 || tensors::has_nan(call.executor, floats(x), x.NumElements()))
    return std::nullopt;
  const int64_t classes = x.dim_size(x.dims() - 1);
  return tensors::Logits{floats(x), x.NumElements() / classes, classes};
}

bool top_k(const Call& call) {
  const int64_t k = scalar_in(call.input(1));
  const bool is_plain = call.flag("sorted") && call.c->expected_output_dtype(1) == tf::DT_INT32;
  if (!is_plain || k < 1 || k > tensors::kMostRanked) return false;
  const auto scores = scores_in(call);
  if (!scores || k >= scores->classes || scores->classes > INT32_MAX) return false;
  tf::TensorShape shape = call.input(0).shape();
  shape.set_dim(shape.dims() - 1, k);
  float* values = call.output(0, shape);
  if (auto* places = call.output<int32_t>(1, shape))
    tensors::top_k(call.executor, *scores, k, values, places);
  return true;
}

// TensorFlow is slow only on short rows.
bool arg_max(const Call& call) {
  constexpr int64_t kMostClasses = 64;
  tf::TensorShape shape = call.input(0).shape();
  const Indices axis = call.input(1).dims() ? Indices{} : integers_in(call.input(1));
  const int last = shape.dims() - 1;
  if (last < 0 || last > 5 || (axis != Indices{last} && axis != Indices{-1})) return false;
  if (shape.dim_size(last) > kMostClasses) return false;
  const tf::DataType type = call.c->expected_output_dtype(0);
  const auto scores = type == tf::DT_INT32 || type == tf::DT_INT64 ? scores_in(call) : std::nullopt;
  if (!scores) return false;
  std::vector<int32_t> places(scores->rows);
  tensors::top_k(call.executor, *scores, 1, nullptr, places.data());
  shape.RemoveLastDims(1);
  const auto put = [&](auto* out) {
    if (out) std::copy(places.begin(), places.end(), out);
  };
  type == tf::DT_INT32 ? put(call.output<int32_t>(0, shape)) : put(call.output<int64_t>(0, shape));
  return true;
}

template <bool (*kShortcut)(const Call&)>
class ShortcutOp : public tf::OpKernel {
 public:
  explicit ShortcutOp(tf::OpKernelConstruction* c) : OpKernel(c) {
    OP_REQUIRES_OK(c, read_instruction_set(c, "_instruction_set", &instruction_set_));
    tf::NodeDef stock = def();
    OP_REQUIRES_OK(c, c->GetAttr("_stock_kernel", (*stock.mutable_attr())["_kernel"].mutable_s()));
    absl::Status status;
    stock_ = tf::CreateOpKernel(c->device_type(), c->device(), c->device()->GetAllocator({}), stock,
                                c->graph_def_version(), &status);
    OP_REQUIRES_OK(c, status);
  }

  void Compute(tf::OpKernelContext* c) override {
    Call call{c, executor_of(c)};
    call.executor.instruction_set = instruction_set_;
    bool has_empty_input = false;
    for (int i = 0; i < c->num_inputs(); ++i) has_empty_input |= c->input(i).NumElements() == 0;
    if (has_empty_input || !kShortcut(call)) stock_->Compute(c);
  }

 private:
  cpu::InstructionSet instruction_set_;
  std::unique_ptr<tf::OpKernel> stock_;
};

#define REGISTER_SHORTCUT(op, shortcut)                                             \
  REGISTER_KERNEL_BUILDER(                                                          \
      Name(op).Device("CPU").TypeConstraint<float>("T").Label("tf1train_shortcut"), \
      ShortcutOp<shortcut>)

REGISTER_SHORTCUT("SoftmaxCrossEntropyWithLogits", cross_entropy);
REGISTER_SHORTCUT("SparseSoftmaxCrossEntropyWithLogits", sparse_cross_entropy);
REGISTER_SHORTCUT("UnsortedSegmentSum", unsorted_segment_sum);
REGISTER_SHORTCUT("ScatterNd", scatter_nd);
REGISTER_SHORTCUT("SparseTensorDenseMatMul", sparse_product);
REGISTER_SHORTCUT("Pow", power);
REGISTER_SHORTCUT("TopKV2", top_k);
REGISTER_SHORTCUT("ArgMax", arg_max);

}  // namespace
}  // namespace tf1train::shortcuts
