// MatMul and BatchMatMul, with the transposes around them and the sum and the ReLU that follow.
#pragma once

#include "conv/matmul.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/native_op.h"

namespace tf1train {
namespace {

// The permutation of a Transpose. An empty one changes nothing.
using AxisOrder = std::vector<int64_t>;

absl::Status infer_product_shape(tf::shape_inference::InferenceContext* c) {
  using tf::shape_inference::ShapeHandle;
  const auto reorder = [&](const char* name, ShapeHandle& shape) {
    AxisOrder order;
    TF_RETURN_IF_ERROR(c->GetAttr(name, &order));
    if (order.empty()) return absl::OkStatus();
    TF_RETURN_IF_ERROR(c->WithRank(shape, order.size(), &shape));
    std::vector<tf::shape_inference::DimensionHandle> sizes;
    for (const int64_t axis : order) sizes.push_back(c->Dim(shape, axis));
    shape = c->MakeShape(sizes);
    return absl::OkStatus();
  };
  std::string batches, sum;
  bool transpose_a, transpose_b;
  TF_RETURN_IF_ERROR(c->GetAttr("batches", &batches));
  TF_RETURN_IF_ERROR(c->GetAttr("sum", &sum));
  TF_RETURN_IF_ERROR(c->GetAttr("transpose_a", &transpose_a));
  TF_RETURN_IF_ERROR(c->GetAttr("transpose_b", &transpose_b));
  ShapeHandle sides[] = {c->input(0), c->input(1)}, leading[2], out;
  for (const int i : {0, 1}) {
    TF_RETURN_IF_ERROR(reorder(i ? "order_b" : "order_a", sides[i]));
    if (batches == "none") TF_RETURN_IF_ERROR(c->WithRank(sides[i], 2, &sides[i]));
    TF_RETURN_IF_ERROR(c->WithRankAtLeast(sides[i], 2, &sides[i]));
    TF_RETURN_IF_ERROR(c->Subshape(sides[i], 0, -2, &leading[i]));
  }
  const auto broadcast = tf::shape_inference::BroadcastBinaryOpOutputShapeFnHelper;
  TF_RETURN_IF_ERROR(broadcast(c, leading[0], leading[1], true, &out));
  const ShapeHandle matrix =
      c->Matrix(c->Dim(sides[0], transpose_a ? -1 : -2), c->Dim(sides[1], transpose_b ? -2 : -1));
  TF_RETURN_IF_ERROR(c->Concatenate(out, matrix, &out));
  TF_RETURN_IF_ERROR(reorder("order_out", out));
  if (sum == "broadcast") TF_RETURN_IF_ERROR(broadcast(c, out, c->input(2), true, &out));
  c->set_output(0, out);
  return absl::OkStatus();
}

// `batches` is how the leading axes must match, as in MatMul, BatchMatMul and BatchMatMulV2. `sum`
// is how the addend must, as in BiasAdd, AddN and Add. No order moves the last axis, and there is
// no addend together with `order_out`.
REGISTER_NATIVE_OP("Tf1trainProduct")
    .Attr("transpose_a: bool")
    .Attr("transpose_b: bool")
    .Attr("batches: {'none', 'equal', 'broadcast'}")
    .Attr("order_a: list(int) = []")
    .Attr("order_b: list(int) = []")
    .Attr("order_out: list(int) = []")
    .Attr("sum: {'none', 'bias', 'equal', 'broadcast'} = 'none'")
    .Attr("addends: int >= 0 = 0")
    .Attr("relu: bool = false")
    .Input("a: float")
    .Input("b: float")
    .Input("addend: addends * float")
    .Output("product: float")
    .SetShapeFn(infer_product_shape);

// A tensor's axes, counted from the last. As in broadcasting, it has any number more of size 1.
class TrailingAxes {
 public:
  explicit TrailingAxes(const tf::TensorShape& shape) {
    int64_t stride = 1;
    for (int axis = shape.dims() - 1; axis >= 0; stride *= shape.dim_size(axis--)) {
      axes_.push_back({shape.dim_size(axis), stride});
    }
  }

  // As if after a Transpose, or if `is_undone` before it.
  void reorder(const AxisOrder& order, bool is_undone = false) {
    const auto stored = axes_;
    for (size_t i = 0; i < order.size(); ++i) {
      const size_t after = order.size() - 1 - i, before = order.size() - 1 - order[i];
      axes_[is_undone ? before : after] = stored[is_undone ? after : before];
    }
  }

  void transpose() { std::swap(axes_[0], axes_[1]); }
  int rank() const { return axes_.size(); }
  int64_t size(int i) const { return i < rank() ? axes_[i].first : 1; }
  int64_t stride(int i) const { return i < rank() ? axes_[i].second : 0; }
  int64_t broadcast_stride(int i) const { return size(i) == 1 ? 0 : stride(i); }

 private:
  absl::InlinedVector<std::pair<int64_t, int64_t>, 6> axes_;
};

class ProductOp : public NativeOp {
 public:
  explicit ProductOp(tf::OpKernelConstruction* c) : NativeOp(c) {
    OP_REQUIRES_OK(c, c->GetAttr("transpose_a", &transposes_[0]));
    OP_REQUIRES_OK(c, c->GetAttr("transpose_b", &transposes_[1]));
    OP_REQUIRES_OK(c, c->GetAttr("order_a", &orders_[0]));
    OP_REQUIRES_OK(c, c->GetAttr("order_b", &orders_[1]));
    OP_REQUIRES_OK(c, c->GetAttr("order_out", &order_out_));
    OP_REQUIRES_OK(c, c->GetAttr("batches", &batches_));
    OP_REQUIRES_OK(c, c->GetAttr("sum", &sum_));
    OP_REQUIRES_OK(c, c->GetAttr("relu", &relu_));
  }

 private:
  using Sizes = absl::InlinedVector<int64_t, 6>;

  absl::Status run(tf::OpKernelContext* c, const cpu::Executor& executor) override {
    TrailingAxes sides[] = {TrailingAxes(c->input(0).shape()), TrailingAxes(c->input(1).shape())};
    for (const int i : {0, 1}) {
      const int rank = sides[i].rank();
      if (rank < 2 || (rank > 2 && batches_ == "none")) {
        return invalid("In[", i, "] is not a matrix. Its shape is ", shape_of(c, i));
      }
      TF_RETURN_IF_ERROR(expect_order(orders_[i], rank));
      sides[i].reorder(orders_[i]);
      if (transposes_[i]) sides[i].transpose();
    }
    const TrailingAxes &a = sides[0], &b = sides[1];
    tf::TensorShape shape;
    TF_RETURN_IF_ERROR(find_shape(c, a, b, shape));
    TrailingAxes out(shape);
    out.reorder(order_out_, true);
    conv::MatMul m{a.size(1),
                   a.size(0),
                   b.size(0),
                   {floats(c->input(0)), a.stride(1), a.stride(0)},
                   {floats(c->input(1)), b.stride(1), b.stride(0)},
                   nullptr,
                   out.stride(1)};

    const bool is_bias = c->num_inputs() > 2 && c->input(2).shape() == tf::TensorShape{m.columns};
    const bool is_whole = c->num_inputs() > 2 && c->input(2).shape() == shape;
    if (sum_ == "bias" && !is_bias) return expect_shape("The bias", c->input(2), {m.columns});
    if (sum_ == "equal" && !is_whole) return expect_shape("What is added", c->input(2), shape);
    std::vector<conv::BatchAxis> batch;
    for (int i = out.rank() - 1; i >= 2; --i) {
      batch.push_back({out.size(i), a.broadcast_stride(i), b.broadcast_stride(i), out.stride(i),
                       is_whole ? out.stride(i) : 0});
    }
    if (sum_ == "broadcast" && !is_bias && !is_whole) {
      tf::Tensor product;
      TF_RETURN_IF_ERROR(c->allocate_temp(tf::DT_FLOAT, shape, &product));
      m.out = floats(product);
      conv::multiply_matrices(executor, m, std::move(batch));
      return add_by_broadcasting(c, product, c->input(2));
    }
    m.addend = optional_input(c, 2), m.addend_stride = is_whole ? m.out_stride : 0, m.relu = relu_;
    tf::Tensor* result;
    TF_RETURN_IF_ERROR(is_whole ? c->forward_input_or_allocate_output({2}, 0, shape, &result)
                                : c->allocate_output(0, shape, &result));
    m.out = floats(*result);
    conv::multiply_matrices(executor, m, std::move(batch));
    return absl::OkStatus();
  }

  static std::string shape_of(tf::OpKernelContext* c, int i) {
    return c->input(i).shape().DebugString();
  }

  static absl::Status expect_order(const AxisOrder& order, size_t rank) {
    if (order.empty() || order.size() == rank) return absl::OkStatus();
    return invalid("A transpose of ", order.size(), " axes got a tensor with ", rank);
  }

  // The sizes of the axes from `last` on, the leading one first. False if they do not broadcast.
  static bool broadcast(const TrailingAxes& a, const TrailingAxes& b, int last, Sizes& sizes) {
    for (int i = std::max(a.rank(), b.rank()) - 1; i >= last; --i) {
      if (a.size(i) != b.size(i) && a.size(i) != 1 && b.size(i) != 1) return false;
      sizes.push_back(a.size(i) == 1 ? b.size(i) : a.size(i));
    }
    return true;
  }

  absl::Status find_shape(tf::OpKernelContext* c, const TrailingAxes& a, const TrailingAxes& b,
                          tf::TensorShape& shape) const {
    Sizes sizes;
    bool fits = broadcast(a, b, 2, sizes) && a.size(0) == b.size(1);
    if (batches_ == "equal") {
      fits &= a.rank() == b.rank();
      for (int i = 2; i < a.rank(); ++i) fits &= a.size(i) == b.size(i);
    }
    if (!fits) {
      return invalid("Matrix size-incompatible: In[0]: ", shape_of(c, 0),
                     ", In[1]: ", shape_of(c, 1));
    }
    sizes.insert(sizes.end(), {a.size(1), b.size(0)});
    TF_RETURN_IF_ERROR(expect_order(order_out_, sizes.size()));
    const Sizes unordered = sizes;
    for (size_t i = 0; i < order_out_.size(); ++i) sizes[i] = unordered[order_out_[i]];
    return tf::TensorShape::BuildTensorShape(sizes, &shape);
  }

  // The pass expects a bias or an equal shape, but an Add takes more than those.
  absl::Status add_by_broadcasting(tf::OpKernelContext* c, const tf::Tensor& product,
                                   const tf::Tensor& addend) const {
    const TrailingAxes a(product.shape()), b(addend.shape());
    Sizes sizes;
    if (!broadcast(a, b, 0, sizes)) {
      return invalid("Incompatible shapes: ", product.shape().DebugString(), " vs. ",
                     addend.shape().DebugString());
    }
    tf::TensorShape shape;
    tf::Tensor* result;
    TF_RETURN_IF_ERROR(tf::TensorShape::BuildTensorShape(sizes, &shape));
    TF_RETURN_IF_ERROR(c->allocate_output(0, shape, &result));
    const TrailingAxes out(shape);
    const int64_t width = out.size(0), step_a = a.broadcast_stride(0),
                  step_b = b.broadcast_stride(0);
    for (int64_t start = 0; start < shape.num_elements(); start += width) {
      const float *row_a = floats(product), *row_b = floats(addend);
      for (int i = 1; i < out.rank(); ++i) {
        const int64_t at = start / out.stride(i) % out.size(i);
        row_a += at * a.broadcast_stride(i), row_b += at * b.broadcast_stride(i);
      }
      float* row = floats(*result) + start;
      for (int64_t i = 0; i < width; ++i) {
        const float sum = row_a[i * step_a] + row_b[i * step_b];
        row[i] = relu_ && sum < 0 ? 0 : sum;
      }
    }
    return absl::OkStatus();
  }

  bool transposes_[2], relu_;
  AxisOrder orders_[2], order_out_;
  std::string batches_, sum_;
};

REGISTER_KERNEL_BUILDER(Name("Tf1trainProduct").Device("CPU"), ProductOp);

}  // namespace
}  // namespace tf1train
