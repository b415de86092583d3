// Swaps softmax, LRN, transposes and uniform random numbers, and labels the ops that have a
// shortcut.
#pragma once

#include <cmath>
#include <numeric>

#include "tensorflow/pass/timing.h"

namespace tf1train::pass {

inline bool is_softmax(const Node& node) { return is_one_of(node, {"Softmax", "LogSoftmax"}); }

inline bool is_lrn(const Node& node) { return is_one_of(node, {"LRN", "LRNGrad"}); }

inline bool is_transpose(const Node& node) {
  return is_one_of(node, {"Transpose", "ConjugateTranspose"});
}

inline bool has_shortcut(const Node& node) {
  return is_one_of(node, {"ArgMax", "Pow", "ScatterNd", "SoftmaxCrossEntropyWithLogits",
                          "SparseSoftmaxCrossEntropyWithLogits", "SparseTensorDenseMatMul",
                          "TopKV2", "UnsortedSegmentSum"});
}

// Whether it is one of these ops, in float32 on the CPU. A shortcut also goes before the kernel of
// bad_indices.h, which then gets the cases that it leaves.
inline bool is_tensor_op(const Node& node, bool is_claimed) {
  const bool is_random = node.op() == "RandomUniform";
  if (!is_random && !is_softmax(node) && !is_lrn(node) && !is_transpose(node) &&
      !has_shortcut(node))
    return false;
  const bool forgives = attr<std::string>(node, "_kernel", "") == "tf1train_as_on_gpu";
  const tf::DataType type = attr(node, is_random ? "dtype" : "T", tf::DT_INVALID);
  return (!is_claimed || forgives) && type == tf::DT_FLOAT && runs_on_cpu(node);
}

// A constant whole exponent is left to the fusion of element-wise ops.
inline bool is_general_power(const Graph& graph, const Node& node) {
  if (graph.rank(node.input(0)) == 0 || graph.rank(node.input(1)) != 0) return false;
  const Node* exponent = graph.node_of(node.input(1));
  tf::Tensor value;
  if (exponent->op() != "Const" || !value.FromProto(exponent->attr().at("value").tensor()))
    return true;
  return value.NumElements() == 1 && std::fmod(*static_cast<const float*>(value.data()), 1) != 0;
}

inline void label_shortcut(const Graph& graph, Node& node) {
  if (node.op() == "Pow" && !is_general_power(graph, node)) return;
  set_attr(node, "_stock_kernel", attr<std::string>(node, "_kernel", ""));
  set_attr(node, "_kernel", "tf1train_shortcut");
  set_attr(node, "_instruction_set", graph.instruction_set());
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
  if (has_shortcut(node)) return label_shortcut(graph, node);
  swap_random_uniform(graph, node);
}

}  // namespace tf1train::pass
