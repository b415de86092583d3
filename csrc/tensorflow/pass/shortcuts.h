// Gives nodes the label of shortcut_ops.h. That must come after Grappler, which may change a node's
// op and leave its label.
#pragma once

#include "tensorflow/core/graph/graph.h"
#include "tensorflow/pass/graph.h"

namespace tf1train::pass {

inline bool has_shortcut(const Node& node) {
  return is_one_of(node, {"ArgMax", "Pow", "ScatterNd", "SoftmaxCrossEntropyWithLogits",
                          "SparseSoftmaxCrossEntropyWithLogits", "SparseTensorDenseMatMul",
                          "TopKV2", "UnsortedSegmentSum"}) &&
         attr(node, "T", tf::DT_INVALID) == tf::DT_FLOAT;
}

inline void label_shortcuts(tf::Graph& graph, const std::string& instruction_set,
                            bool (*is_claimed)(const Node&)) {
  for (tf::Node* node : graph.op_nodes()) {
    const bool is_on_cpu = absl::StrContains(node->assigned_device_name(), "device:CPU:");
    if (!is_on_cpu || !has_shortcut(node->def())) continue;
    // The kernel of bad_indices.h then gets the cases that the shortcut leaves.
    const std::string label = attr<std::string>(node->def(), "_kernel", "");
    if (is_claimed(node->def()) && label != "tf1train_as_on_gpu") continue;
    node->AddAttr("_stock_kernel", label);
    node->AddAttr("_kernel", "tf1train_shortcut");
    node->AddAttr("_instruction_set", instruction_set);
  }
}

}  // namespace tf1train::pass
