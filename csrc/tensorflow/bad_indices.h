// For ops that a program put on a GPU and that run on the CPU. TensorFlow's CPU kernels refuse an
// index out of range, and its GPU kernels do not:
//
//   a gather gives zeros                   gather_functor_gpu.cu.h, gather_nd_op_gpu.cu.cc
//   a scatter or a segment op skips it     scatter_functor_gpu.cu.h, scatter_nd_op_gpu.cu.cc,
//                                          segment_reduction_ops_gpu.cu.cc
//   the sparse cross entropy gives NaN     sparse_xent_op.h
//
// A node chooses this kernel by its label. It reads the indices once, and then runs the stock one.
#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"
#include "tensorflow/core/framework/tensor_util.h"

namespace tf1train::bad_indices {

namespace tf = tensorflow;
using Sizes = std::vector<int64_t>;

inline char* bytes_of(const tf::Tensor& tensor) { return static_cast<char*>(tensor.data()); }

inline bool holds_indices(const tf::Tensor& tensor) {
  return tensor.dtype() == tf::DT_INT32 || tensor.dtype() == tf::DT_INT64;
}

inline int64_t integer_at(const tf::Tensor& tensor, int64_t i) {
  return tensor.dtype() == tf::DT_INT32 ? static_cast<const int32_t*>(tensor.data())[i]
                                        : static_cast<const int64_t*>(tensor.data())[i];
}

// A row of `indices` has an index for each of the limits.
inline Sizes rows_out_of_range(const tf::Tensor& indices, const Sizes& limits) {
  Sizes rows;
  const auto scan = [&](const auto* index) {
    const int64_t count = indices.NumElements() / limits.size();
    for (int64_t row = 0; row < count; ++row) {
      bool is_bad = false;
      for (const int64_t limit : limits) is_bad |= uint64_t(int64_t(*index++)) >= uint64_t(limit);
      if (is_bad) rows.push_back(row);
    }
  };
  if (indices.dtype() == tf::DT_INT32) {
    scan(static_cast<const int32_t*>(indices.data()));
  } else {
    scan(static_cast<const int64_t*>(indices.data()));
  }
  return rows;
}

// Takes `tensor` for `count` rows.
inline void fill_rows(tf::Tensor& tensor, int64_t count, const Sizes& rows, int byte) {
  const size_t size = tensor.TotalBytes() / count;
  if (size == 0) return;
  for (const int64_t row : rows) std::memset(bytes_of(tensor) + row * size, byte, size);
}

// The first `axes` axes count the rows, and become one.
inline tf::Tensor without_rows(const tf::Tensor& tensor, int axes, const Sizes& rows) {
  int64_t count = 1;
  for (int axis = 0; axis < axes; ++axis) count *= tensor.dim_size(axis);
  tf::TensorShape shape = tensor.shape();
  shape.RemoveDimRange(0, axes);
  shape.InsertDim(0, count - rows.size());
  tf::Tensor kept(tensor.dtype(), shape);
  const size_t size = tensor.TotalBytes() / count;
  for (int64_t row = 0, dropped = 0; row < count && size; ++row) {
    if (size_t(dropped) < rows.size() && rows[dropped] == row) {
      ++dropped;
    } else {
      std::memcpy(bytes_of(kept) + (row - dropped) * size, bytes_of(tensor) + row * size, size);
    }
  }
  return kept;
}

class AsOnGpu : public tf::OpKernel {
 public:
  explicit AsOnGpu(tf::OpKernelConstruction* c) : OpKernel(c) {
    tf::NodeDef plain = def();
    plain.mutable_attr()->erase("_kernel");
    absl::Status status;
    stock_ = tf::CreateOpKernel(c->device_type(), c->device(), c->device()->GetAllocator({}), plain,
                                c->graph_def_version(), &status);
    OP_REQUIRES_OK(c, status);
    const auto is = [&](const char* part) { return absl::StrContains(type_string(), part); };
    kind_ = is("Gather") ? kGather : is("Scatter") ? kScatter : is("Segment") ? kSegment : kLoss;
    is_nd_ = is("Nd") || is("TensorScatter");
    makes_its_target_ = type_string() == "ScatterNd";
    indices_at_ = makes_its_target_ ? 0 : 1;
    tf::TryGetNodeAttr(def(), "batch_dims", &batch_axes_);
  }

  void Compute(tf::OpKernelContext* c) override {
    const tf::Tensor& indices = c->input(indices_at_);
    const Sizes limits = holds_indices(indices) ? limits_of(c, indices) : Sizes{};
    const Sizes bad = limits.empty() ? Sizes{} : rows_out_of_range(indices, limits);
    if (bad.empty()) return stock_->Compute(c);

    std::vector<tf::Tensor> inputs;
    for (int i = 0; i < c->num_inputs(); ++i) inputs.push_back(value_of(c, i));
    if (kind_ == kScatter || kind_ == kSegment) {
      skip_rows(c, inputs, bad);
    } else {
      replace_results(c, inputs, limits, bad);
    }
  }

 private:
  enum Kind { kGather, kScatter, kSegment, kLoss };

  static tf::Tensor value_of(tf::OpKernelContext* c, int i) {
    return c->input_is_ref(i) ? c->mutable_input(i, /*lock_held=*/false) : c->input(i);
  }

  // Of the tensor that the indices point into.
  Sizes target_sizes(tf::OpKernelContext* c) const {
    if (kind_ == kSegment || makes_its_target_) {
      const tf::Tensor& given = c->input(2);
      Sizes sizes(holds_indices(given) ? given.NumElements() : 0);
      for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = integer_at(given, i);
      return sizes;
    }
    tf::TensorShape shape;
    if (c->input_dtype(0) == tf::DT_RESOURCE) {
      tf::core::RefCountPtr<tf::Var> variable;
      const tf::Tensor& handle = c->input(0);
      if (handle.NumElements() == 0 ||
          !tf::LookupResource(c, handle.flat<tf::ResourceHandle>()(0), &variable).ok()) {
        return {};
      }
      const tf::tf_shared_lock lock(*variable->mu());
      shape = variable->tensor()->shape();
    } else if (const tf::Tensor target = value_of(c, 0); target.IsInitialized()) {
      shape = target.shape();
    }
    const auto sizes = shape.dim_sizes();
    return {sizes.begin(), sizes.end()};
  }

  // The first axis that the indices count along.
  int64_t axis_of(tf::OpKernelContext* c, const tf::Tensor& indices, int rank) const {
    if (kind_ == kLoss) return 1;
    if (kind_ != kGather || c->num_inputs() < 3) return batch_axes(indices);
    const tf::Tensor& given = c->input(2);
    if (!holds_indices(given) || given.NumElements() != 1) return -1;
    const int64_t axis = integer_at(given, 0);
    return axis < 0 ? axis + rank : axis;
  }

  int batch_axes(const tf::Tensor& indices) const {
    return batch_axes_ < 0 ? batch_axes_ + indices.dims() : batch_axes_;
  }

  // None if the inputs do not fit together, which the stock kernel then reports.
  Sizes limits_of(tf::OpKernelContext* c, const tf::Tensor& indices) const {
    const Sizes sizes = target_sizes(c);
    const int64_t rank = sizes.size(), axis = axis_of(c, indices, rank);
    const int64_t depth =
        index_axes(indices) < indices.dims() ? indices.dim_size(indices.dims() - 1) : 1;
    if (axis < 0 || axis > rank || depth > rank - axis) return {};
    return {sizes.begin() + axis, sizes.begin() + axis + depth};
  }

  // How many axes of the indices count rows. To ScatterNd, a vector is a column of single indices.
  int index_axes(const tf::Tensor& indices) const {
    const bool has_depth = is_nd_ && indices.dims() > (kind_ == kScatter ? 1 : 0);
    return indices.dims() - has_depth;
  }

  void skip_rows(tf::OpKernelContext* c, std::vector<tf::Tensor>& inputs, const Sizes& bad) {
    tf::Tensor& indices = inputs[indices_at_];
    tf::Tensor& values = inputs[kind_ == kSegment ? 0 : indices_at_ + 1];
    const int axes = index_axes(indices);
    const bool is_one_for_all = kind_ == kScatter && !is_nd_ && values.dims() == 0;
    if (!is_one_for_all) {
      for (int axis = 0; axis < axes; ++axis) {
        const bool fits = axis < values.dims() && values.dim_size(axis) == indices.dim_size(axis);
        if (!fits) return stock_->Compute(c);
      }
      values = without_rows(values, axes, bad);
    }
    indices = without_rows(indices, axes, bad);
    run_stock(c, inputs);
  }

  // Runs with zeros for the bad indices, and then overwrites what those gave.
  void replace_results(tf::OpKernelContext* c, std::vector<tf::Tensor>& inputs, const Sizes& limits,
                       const Sizes& bad) {
    tf::Tensor& indices = inputs[1] = tf::tensor::DeepCopy(inputs[1]);
    const int64_t count = indices.NumElements() / limits.size();
    fill_rows(indices, count, bad, 0);
    const Sizes sizes = target_sizes(c);
    const int64_t axis = axis_of(c, indices, sizes.size());
    if (kind_ == kGather && !is_nd_ && limits[0] == 0 && inputs[0].dtype() != tf::DT_RESOURCE) {
      // Even index 0 is out of range, so there must be something to gather and overwrite.
      tf::TensorShape shape = inputs[0].shape();
      shape.set_dim(axis, 1);
      inputs[0] = tf::Tensor(inputs[0].dtype(), shape);
    }
    if (!run_stock(c, inputs)) return;
    if (kind_ == kLoss) {
      // With all bits set, a float of any size is a NaN.
      for (const int i : {0, 1}) fill_rows(*c->mutable_output(i), count, bad, 0xff);
      return;
    }
    // The result's rows are ordered by batch, then by the axes before `axis`, then by index.
    int64_t batches = 1, between = 1;
    for (int i = 0; i < axis; ++i) (i < batch_axes(indices) ? batches : between) *= sizes[i];
    if (c->mutable_output(0)->NumElements() == 0) return;
    // ResourceGather does not check that the indices have as many batches.
    const int64_t in_batch = std::max<int64_t>(count / batches, 1);
    Sizes rows;
    for (const int64_t row : bad) {
      for (int64_t i = 0; i < between; ++i) {
        rows.push_back((row / in_batch * between + i) * in_batch + row % in_batch);
      }
    }
    fill_rows(*c->mutable_output(0), count * between, rows, 0);
  }

  // On other inputs. The copy of a reference shares its buffer, so the variable is still updated.
  bool run_stock(tf::OpKernelContext* c, std::vector<tf::Tensor>& inputs) {
    std::vector<tf::TensorValue> values;
    for (int i = 0; i < c->num_inputs(); ++i) {
      values.emplace_back(c->input_is_ref(i) ? c->input_ref_mutex(i) : nullptr, &inputs[i]);
    }
    const std::vector<tf::AllocatorAttributes> on_host(num_inputs() + num_outputs());
    tf::OpKernelContext::Params params;
    params.op_kernel = stock_.get();
    params.device = c->device();
    params.resource_manager = c->resource_manager();
    params.step_container = c->step_container();
    params.runner = c->runner();
    params.inputs = values;
    params.input_alloc_attrs = on_host;
    params.output_attr_array = on_host.data();
    tf::OpKernelContext inner(&params, num_outputs());
    stock_->Compute(&inner);
    if (!inner.status().ok()) {
      c->SetStatus(inner.status());
      return false;
    }
    for (int i = 0; i < num_outputs(); ++i) {
      if (tf::IsRefType(output_type(i))) {
        c->forward_ref_input_to_ref_output(0, i);
      } else {
        c->set_output(i, *inner.mutable_output(i));
      }
    }
    return true;
  }

  std::unique_ptr<tf::OpKernel> stock_;
  Kind kind_ = kGather;
  bool is_nd_ = false, makes_its_target_ = false;
  int indices_at_ = 1, batch_axes_ = 0;
};

// The same ops as in tf1train/compat/repairs/bad_indices.py.
inline std::vector<std::string> forgiving_ops() {
  std::vector<std::string> ops = {"Gather",
                                  "GatherV2",
                                  "GatherNd",
                                  "ResourceGather",
                                  "ResourceGatherNd",
                                  "ScatterNd",
                                  "ScatterNdNonAliasingAdd",
                                  "SparseSoftmaxCrossEntropyWithLogits"};
  for (const std::string update : {"Update", "Add", "Sub", "Min", "Max"}) {
    for (const char* scatter :
         {"Scatter", "ScatterNd", "ResourceScatter", "ResourceScatterNd", "TensorScatter"}) {
      ops.push_back(scatter + update);
    }
  }
  for (const std::string update : {"Mul", "Div"}) {
    for (const char* scatter : {"Scatter", "ResourceScatter"}) ops.push_back(scatter + update);
  }
  for (const std::string how : {"Sum", "Prod", "Min", "Max"})
    ops.push_back("UnsortedSegment" + how);
  return ops;
}

static const bool kAreRegistered = [] {
  for (const std::string& op : forgiving_ops()) {
    tf::KernelDefBuilder kernel(op.c_str());
    tf::kernel_factory::OpKernelRegistrar(
        kernel.Device(tf::DEVICE_CPU).Label("tf1train_as_on_gpu").Build(), "AsOnGpu",
        [](tf::OpKernelConstruction* c) -> tf::OpKernel* { return new AsOnGpu(c); });
  }
  return true;
}();

}  // namespace tf1train::bad_indices
