// Has a native op take over the sum and the ReLU that end a residual block, or their gradients.
#pragma once

#include "tensorflow/pass/timing.h"

namespace tf1train::pass {

// The one node that reads the values of the first output, if that is on the same device.
inline Node* only_reader(Graph& graph, const Node& node) {
  std::vector<Node*> readers = graph.readers(node);
  const auto reads_shape = [](Node* each) {
    return each->op() == "Shape" || each->op() == "ShapeN";
  };
  readers.erase(std::remove_if(readers.begin(), readers.end(), reads_shape), readers.end());
  const bool is_alone = readers.size() == 1 && !graph.is_preserved(node);
  return is_alone && readers[0]->device() == node.device() ? readers[0] : nullptr;
}

inline bool adds_two(const Node& node) {
  return node.op() == "Add" || node.op() == "AddV2" ||
         (node.op() == "AddN" && attr(node, "N", 0) == 2);
}

// `inputs` are the node's own. Returns whether it took a sum over, whose other term follows them.
inline bool absorb_sum_and_relu(Graph& graph, Node& node, std::vector<std::string> inputs) {
  const size_t own = inputs.size();
  Node* next = only_reader(graph, node);
  if (next && adds_two(*next)) {
    const std::string other = next->input(graph.node_of(next->input(0)) == &node ? 1 : 0);
    const bool is_apart = graph.node_of(other) != &node && graph.have_one_shape(other, node.name());
    if (is_apart && can_wait_for_inputs(graph, node, *next)) {
      inputs.push_back(other);
      graph.set_inputs(node, inputs);
      graph.inherit_waits(node, *next);
      graph.alias(*next, node.name());
      next = only_reader(graph, *next);
    }
  }
  const bool has_relu = next && next->op() == "Relu";
  const bool has_relu6 = next && next->op() == "Relu6";
  if (has_relu || has_relu6) graph.alias(*next, next->input(0));
  set_attr(node, "sides", int(inputs.size() - own));
  set_attr(node, "relu", has_relu);
  set_attr(node, "relu6", has_relu6);
  return inputs.size() > own;
}

// The first of `inputs` is the gradient. The ReLU's own becomes the node's output `total`.
inline void absorb_relu_grad(Graph& graph, Node& node, std::vector<std::string> inputs, int total) {
  const size_t own = inputs.size();
  Node* relu = graph.source(node, 0, "ReluGrad");
  if (!relu) relu = graph.source(node, 0, "Relu6Grad");
  if (relu && !can_wait_for_inputs(graph, *relu, node)) relu = nullptr;
  if (relu && std::count(inputs.begin(), inputs.end(), inputs[0]) > 1) relu = nullptr;
  set_attr(node, "relu6", relu && relu->op() == "Relu6Grad");
  Node* sum = relu ? graph.source(*relu, 0, "AddN") : nullptr;
  if (sum && (!adds_two(*sum) || graph.follower_count(*sum) != 1)) sum = nullptr;
  if (relu) {
    inputs[0] = (sum ? sum : relu)->input(0);
    inputs.push_back(relu->input(1));
    if (sum) inputs.push_back(sum->input(1));
  }
  graph.set_inputs(node, inputs);
  if (relu) graph.inherit_waits(node, *relu);
  if (sum) graph.inherit_waits(node, *sum);
  const bool keeps_total = relu && graph.follower_count(*relu) > 0;
  if (keeps_total) {
    graph.alias(*relu, tensor_name(node, total));
  } else if (relu) {
    graph.retire(*relu);
  }
  if (sum) graph.retire(*sum);
  set_attr(node, "extras", int(inputs.size() - own));
  set_attr(node, "keeps_total", keeps_total);
}

}  // namespace tf1train::pass
