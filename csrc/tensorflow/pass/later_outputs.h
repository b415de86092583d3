// Some of Grappler's arithmetic takes any output of a node for its first. So `max(sqrt(x))` reads
// the wrong part if x is the second of a split, and `x + x` has no value in a true branch. Before
// Grappler runs, such an x goes through an op that it does not look past.
#pragma once

#include "tensorflow/core/framework/node_def_builder.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/graph/graph.h"
#include "tensorflow/pass/graph.h"

namespace tf1train::pass {

// The edge that gives this input, once Grappler has removed the ops that only hand it on.
inline const tf::Edge& origin_of(const tf::Node& node, int input) {
  const tf::Edge* edge;
  TF_CHECK_OK(node.input_edge(input, &edge));
  while (is_one_of(edge->src()->def(), {"Identity", "PreventGradient", "StopGradient"})) {
    TF_CHECK_OK(edge->src()->input_edge(0, &edge));
  }
  return *edge;
}

// Grappler also merges equal nodes, so those that differ now may yet be one.
inline bool may_repeat_a_later_output(const tf::Node& node) {
  const tf::Edge& first = origin_of(node, 0);
  for (int i = 1; i < node.num_inputs(); ++i) {
    const tf::Edge& other = origin_of(node, i);
    if (other.src_output() != first.src_output() ||
        other.src()->type_string() != first.src()->type_string()) {
      return false;
    }
  }
  return node.num_inputs() > 1 && first.src_output() > 0;
}

inline bool picks_extremes(const Node& node) {
  return starts_with(node, "MaxPool") || node.op() == "FractionalMaxPool" ||
         is_one_of(node, {"ArgMax", "ArgMin", "Max", "Min", "SegmentMax", "SegmentMin",
                          "UnsortedSegmentMax", "UnsortedSegmentMin"});
}

// The node whose first input Grappler might mistake when it rewrites `node`, if there is one.
inline tf::Node* endangered_by(tf::Node& node) {
  if (is_one_of(node.def(), {"Add", "AddN", "AddV2", "Pack"})) {
    return may_repeat_a_later_output(node) ? &node : nullptr;
  }
  if (!picks_extremes(node.def())) return nullptr;
  tf::Node* function = origin_of(node, 0).src();
  const bool is_unary = function->num_inputs() == 1 && !function->IsControlFlow();
  return is_unary && origin_of(*function, 0).src_output() > 0 ? function : nullptr;
}

inline absl::Status shield_first_input(tf::Graph& graph, tf::Node& node) {
  const tf::Edge* edge;
  TF_RETURN_IF_ERROR(node.input_edge(0, &edge));
  Node definition;
  TF_RETURN_IF_ERROR(
      tf::NodeDefBuilder(graph.NewName(node.name() + "/tf1train_shield"), "EnsureShape")
          .Device(node.assigned_device_name())
          .Input(edge->src()->name(), edge->src_output(), tf::BaseType(node.input_type(0)))
          .Attr("shape", tf::PartialTensorShape())
          .Finalize(&definition));
  tf::DeviceNameUtils::ParsedName device;
  if (!tf::DeviceNameUtils::ParseFullName(node.assigned_device_name(), &device) ||
      !tf::KernelDefAvailable(tf::DeviceType(device.type), definition)) {
    return absl::OkStatus();
  }
  TF_ASSIGN_OR_RETURN(tf::Node * shield, graph.AddNode(std::move(definition)));
  shield->set_assigned_device_name(node.assigned_device_name());
  graph.AddEdge(edge->src(), edge->src_output(), shield, 0);
  return graph.UpdateEdge(shield, 0, &node, 0);
}

inline absl::Status shield_later_outputs(tf::Graph& graph) {
  const std::vector<tf::Node*> nodes(graph.op_nodes().begin(), graph.op_nodes().end());
  for (tf::Node* node : nodes) {
    if (tf::Node* reader = endangered_by(*node)) {
      TF_RETURN_IF_ERROR(shield_first_input(graph, *reader));
    }
  }
  return absl::OkStatus();
}

}  // namespace tf1train::pass
