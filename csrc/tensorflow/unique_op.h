// Unique for integers, with which an optimizer finds the rows of a sparse gradient.
#pragma once

#include <vector>

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace tf1train {

namespace tf = tensorflow;

template <class T>
class UniqueOp : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* c) override {
    const tf::Tensor& given = c->input(0);
    const int64_t count = given.NumElements();
    OP_REQUIRES(c, given.dims() == 1 && count <= INT32_MAX,
                absl::InvalidArgumentError("unique expects a 1D vector of under 2^31 elements."));
    tf::Tensor *places, *distinct;
    OP_REQUIRES_OK(c, c->allocate_output(1, given.shape(), &places));
    const std::vector<T> found =
        number(static_cast<const T*>(given.data()), count, static_cast<int32_t*>(places->data()));
    OP_REQUIRES_OK(c, c->allocate_output(0, {int64_t(found.size())}, &distinct));
    std::copy(found.begin(), found.end(), static_cast<T*>(distinct->data()));
  }

 private:
  // Numbers the values as they first appear. The hash table is at most a quarter full.
  static std::vector<T> number(const T* values, int64_t count, int32_t* places) {
    const int bits = 66 - __builtin_clzll(count | 1);
    const uint64_t last = (uint64_t{1} << bits) - 1;
    std::vector<int32_t> table(last + 1, -1);
    std::vector<T> found;
    found.reserve(count);
    for (int64_t i = 0; i < count; ++i) {
      const T value = values[i];
      uint64_t at = uint64_t(value) * 0x9e3779b97f4a7c15 >> (64 - bits);
      // Growing steps, unlike equal ones, get out of a crowded stretch.
      for (uint64_t step = 1; table[at] >= 0 && found[table[at]] != value; ++step) {
        at = (at + step) & last;
      }
      if (table[at] < 0) {
        table[at] = found.size();
        found.push_back(value);
      }
      places[i] = table[at];
    }
    return found;
  }
};

REGISTER_OP("Tf1trainUnique")
    .Attr("T: {int32, int64}")
    .Input("values: T")
    .Output("distinct: T")
    .Output("places: int32")
    .SetShapeFn([](tf::shape_inference::InferenceContext* c) {
      c->set_output(0, c->Vector(c->UnknownDim()));
      c->set_output(1, c->input(0));
      return absl::OkStatus();
    });
REGISTER_KERNEL_BUILDER(Name("Tf1trainUnique").Device(tf::DEVICE_CPU).TypeConstraint<int32_t>("T"),
                        UniqueOp<int32_t>);
REGISTER_KERNEL_BUILDER(Name("Tf1trainUnique").Device(tf::DEVICE_CPU).TypeConstraint<int64_t>("T"),
                        UniqueOp<int64_t>);

}  // namespace tf1train
