// Swaps softmax, LRN, transposes and uniform random numbers.
#pragma once

#include <numeric>

#include "tensorflow/pass/timing.h"

namespace tf1train::pass {

inline bool is_softmax(const Node& node) { return is_one_of(node, {"Softmax", "LogSoftmax"}); }

inline bool is_lrn(const Node& node) { return is_one_of(node, {"LRN", "LRNGrad"}); }

inline bool is_transpose(const Node& node) {
  return is_one_of(node, {"Transpose", "ConjugateTranspose"});
}

inline bool is_float32_tensor_op(const Node& node) {
  if (node.op() == "RandomUniform") return attr(node, "dtype", tf::DT_INVALID) == tf::DT_FLOAT;
  const bool has_kernel = is_softmax(node) || is_lrn(node) || is_transpose(node);
  return has_kernel && attr(node, "T", tf::DT_FLOAT) == tf::DT_FLOAT;
}

inline void swap_lrn(Graph& graph, Node& node) {
  const int64_t radius = attr<int64_t>(node, "depth_radius", 5);
  const float bias = attr(node, "bias", 1.f), alpha = attr(node, "alpha", 1.f),
              beta = attr(node, "beta", 0.5f);
  if (radius < 0 || !(bias > 0 && alpha >= 0 && beta > 0)) return;
  graph.convert_to_native(node, ("Tf1train" + node.op()).c_str());
  set_attr(node, "depth_radius", radius);
  set_attr(node, "bias", bias);
  set_attr(node, "alpha", alpha);
  set_attr(node, "beta", beta);
}

inline void swap_transpose(Graph& graph, Node& node) {
  const std::vector<std::string> inputs = data_inputs(node);
  const Sizes order = graph.constant(node, 1), sizes = graph.sizes(inputs[0]);
  Sizes axes(order.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (order == axes || graph.rank(inputs[1]) != 1) return;
  if (!std::is_permutation(order.begin(), order.end(), axes.begin())) return;
  // Where only axes of size 1 move, TensorFlow's result shares the memory of a variable.
  const bool moves_values = !sizes.empty() && *std::min_element(sizes.begin(), sizes.end()) > 1;
  if (!moves_values && may_be_variable(graph, inputs[0])) return;
  graph.convert_to_native(node, "Tf1trainTranspose");
  set_attr(node, "order", order);
  graph.set_inputs(node, {inputs[0]});
  graph.wait_for(node, inputs[1]);
}

// A session keeps one kernel for each name of an op with state, so all its steps share one stream.
inline void swap_random_uniform(Graph& graph, Node& node) {
  const int64_t seed = attr<int64_t>(node, "seed", 0), seed2 = attr<int64_t>(node, "seed2", 0);
  const tf::DataType sizes = attr(node, "T", tf::DT_INT32);
  graph.convert_to_native(node, "Tf1trainRandomUniform");
  set_attr(node, "seed", seed);
  set_attr(node, "seed2", seed2);
  set_attr(node, "Tshape", sizes);
}

inline void swap_tensor_op(Graph& graph, Node& node) {
  if (is_softmax(node)) return graph.convert_to_native(node, ("Tf1train" + node.op()).c_str());
  if (is_lrn(node)) return swap_lrn(graph, node);
  if (is_transpose(node)) return swap_transpose(graph, node);
  swap_random_uniform(graph, node);
}

}  // namespace tf1train::pass
