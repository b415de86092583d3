// Tensors of int32 or int64, as shapes and axes are.
#pragma once

#include <algorithm>
#include <vector>

#include "tensorflow/core/framework/tensor.h"

namespace tf1train {

namespace tf = tensorflow;

inline bool is_integer(tf::DataType type) { return type == tf::DT_INT32 || type == tf::DT_INT64; }

inline tf::Tensor integers(const std::vector<int64_t>& values, tf::DataType type,
                           const tf::TensorShape& shape) {
  tf::Tensor tensor(type, shape);
  if (type == tf::DT_INT32) {
    std::copy(values.begin(), values.end(), static_cast<int32_t*>(tensor.data()));
  } else {
    std::copy(values.begin(), values.end(), static_cast<int64_t*>(tensor.data()));
  }
  return tensor;
}

// Adds nothing if the tensor has another type.
template <class List>
void append_integers(const tf::Tensor& tensor, List& list) {
  const auto from = [&](auto* first) {
    list.insert(list.end(), first, first + tensor.NumElements());
  };
  if (tensor.dtype() == tf::DT_INT32) from(static_cast<const int32_t*>(tensor.data()));
  if (tensor.dtype() == tf::DT_INT64) from(static_cast<const int64_t*>(tensor.data()));
}

}  // namespace tf1train
