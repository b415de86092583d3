// An Einsum that is a batch of matrix products, with both sides read where they lie.
#pragma once

#include <array>

#include "conv/matmul.h"
#include "tensorflow/native_op.h"

namespace tf1train {
namespace {

// `labels` names the axes of a, b and the result. A digit is an axis of the ellipsis, and so may
// broadcast. `groups` has the labels of the rows, the depth and the columns, which are adjacent
// wherever they stand. All others are batch axes.
REGISTER_NATIVE_OP("Tf1trainEinsum")
    .Attr("labels: list(string)")
    .Attr("groups: list(string)")
    .Input("a: float")
    .Input("b: float")
    .Output("product: float")
    .SetShapeFn([](tf::shape_inference::InferenceContext* c) {
      std::vector<std::string> labels;
      TF_RETURN_IF_ERROR(c->GetAttr("labels", &labels));
      tf::shape_inference::ShapeHandle sides[2];
      for (const int i : {0, 1}) {
        TF_RETURN_IF_ERROR(c->WithRank(c->input(i), labels[i].size(), &sides[i]));
      }
      std::vector<tf::shape_inference::DimensionHandle> sizes;
      for (const char label : labels[2]) {
        const size_t in_a = labels[0].find(label), in_b = labels[1].find(label);
        if (in_a == std::string::npos) {
          sizes.push_back(c->Dim(sides[1], in_b));
        } else {
          const bool may_grow = std::isdigit(label) && in_b != std::string::npos;
          sizes.push_back(may_grow ? c->UnknownDim() : c->Dim(sides[0], in_a));
        }
      }
      c->set_output(0, c->MakeShape(sizes));
      return absl::OkStatus();
    });

class EinsumOp : public NativeOp {
 public:
  explicit EinsumOp(tf::OpKernelConstruction* c) : NativeOp(c) {
    OP_REQUIRES_OK(c, c->GetAttr("labels", &labels_));
    OP_REQUIRES_OK(c, c->GetAttr("groups", &groups_));
  }

 private:
  absl::Status run(tf::OpKernelContext* c, const cpu::Executor& executor) override {
    std::array<int64_t, 128> sizes;
    sizes.fill(-1);
    for (const int side : {0, 1}) {
      const tf::TensorShape& shape = c->input(side).shape();
      bool fits = size_t(shape.dims()) == labels_[side].size();
      for (int i = 0; fits && i < shape.dims(); ++i) {
        const char label = labels_[side][i];
        const int64_t size = shape.dim_size(i), other = sizes[label];
        fits = other < 0 || other == size || (std::isdigit(label) && (size == 1 || other == 1));
        if (other < 0 || other == 1) sizes[label] = size;
      }
      if (!fits) {
        return invalid("The shapes ", c->input(0).shape().DebugString(), " and ",
                       c->input(1).shape().DebugString(), " do not fit the einsum's ", labels_[0],
                       " and ", labels_[1]);
      }
    }
    tf::TensorShape shape;
    for (const char label : labels_[2]) TF_RETURN_IF_ERROR(shape.AddDimWithStatus(sizes[label]));
    tf::Tensor* result;
    TF_RETURN_IF_ERROR(c->allocate_output(0, shape, &result));

    const tf::Tensor* tensors[] = {&c->input(0), &c->input(1), result};
    const auto stride = [&](int tensor, char label) -> int64_t {
      const size_t at = labels_[tensor].find(label);
      if (at == std::string::npos || tensors[tensor]->dim_size(at) != sizes[label]) return 0;
      int64_t product = 1;
      for (int i = at + 1; i < tensors[tensor]->dims(); ++i)
        product *= tensors[tensor]->dim_size(i);
      return product;
    };
    const auto axis_of = [&](const std::string& group) {
      const char last = group.empty() ? ' ' : group.back();
      conv::BatchAxis axis{1, stride(0, last), stride(1, last), stride(2, last), 0};
      for (const char label : group) axis.size *= sizes[label];
      return axis;
    };
    const auto rows = axis_of(groups_[0]), depth = axis_of(groups_[1]),
               columns = axis_of(groups_[2]);
    std::vector<conv::BatchAxis> batch;
    for (const char label : labels_[2]) {
      if ((groups_[0] + groups_[2]).find(label) == std::string::npos)
        batch.push_back(axis_of({label}));
    }
    conv::multiply_matrices(executor,
                            {rows.size,
                             depth.size,
                             columns.size,
                             {floats(c->input(0)), rows.left, depth.left},
                             {floats(c->input(1)), depth.right, columns.right},
                             floats(*result),
                             rows.out},
                            std::move(batch));
    return absl::OkStatus();
  }

  std::vector<std::string> labels_, groups_;
};

REGISTER_KERNEL_BUILDER(Name("Tf1trainEinsum").Device("CPU"), EinsumOp);

}  // namespace
}  // namespace tf1train
