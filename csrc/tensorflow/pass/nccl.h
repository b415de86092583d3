// Turns NCCL's ops into plain ones where `run` has marked them, because their members now share a
// GPU or have none. This comes before placement, which would find no kernel for them on the CPU.
#pragma once

#include <map>

#include "tensorflow/core/common_runtime/graph_constructor.h"
#include "tensorflow/core/common_runtime/optimization_registry.h"
#include "tensorflow/pass/graph.h"

namespace tf1train::pass {

constexpr char kWithoutNccl[] = "_tf1train_nccl";

// Reduces `parts` on the device of `owner`, and returns the result's name.
inline std::string add_reduction(Graph& graph, const Node& owner,
                                 const std::vector<std::string>& parts) {
  const std::map<std::string, const char*> ops = {
      {"sum", "AddV2"}, {"prod", "Mul"}, {"min", "Minimum"}, {"max", "Maximum"}};
  const char* op = ops.at(attr<std::string>(owner, "reduction", "sum"));
  std::string result = parts[0];
  for (size_t i = 1; i < parts.size(); ++i) {
    Node& step = graph.add(owner, "reduction", op, {result, parts[i]});
    set_attr(step, "T", attr(owner, "T", tf::DT_FLOAT));
    result = step.name();
  }
  return result;
}

inline absl::Status replace_nccl(Item& item, const tf::OpRegistryInterface& ops) {
  Graph graph(item, ops);
  std::vector<Node*> marked;
  for (Node& node : *item.graph.mutable_node()) {
    if (node.attr().count(kWithoutNccl)) marked.push_back(&node);
  }
  std::map<std::string, std::vector<Node*>> groups;
  for (Node* node : marked) {
    if (node->op() == "NcclAllReduce") {
      groups[attr<std::string>(*node, "shared_name", "")].push_back(node);
    } else {
      const tf::DataType type = attr(*node, "T", tf::DT_FLOAT);
      graph.alias(*node, add_reduction(graph, *node, data_inputs(*node)), type);
    }
  }
  for (const auto& [name, members] : groups) {
    const Node& first = *members[0];
    if (int(members.size()) != attr(first, "num_devices", 0)) {
      return absl::InvalidArgumentError("The all-reduce of " + first.name() +
                                        " needs each of its members once, so fetch them all.");
    }
    std::vector<std::string> parts;
    for (const Node* member : members) parts.push_back(member->input(0));
    const std::string result = add_reduction(graph, first, parts);
    const tf::DataType type = attr(first, "T", tf::DT_FLOAT);
    for (Node* member : members) graph.alias(*member, result, type);
  }
  for (Node* node : marked) node->mutable_attr()->erase(kWithoutNccl);
  return absl::OkStatus();
}

class NcclPass : public tf::GraphOptimizationPass {
 public:
  absl::Status Run(const tf::GraphOptimizationPassOptions& options) override {
    if (!options.graph || !has_marks(**options.graph)) return absl::OkStatus();
    std::unique_ptr<tf::Graph>& graph = *options.graph;
    Item item;
    graph->ToGraphDef(&item.graph);
    TF_RETURN_IF_ERROR(replace_nccl(item, *graph->op_registry()));
    auto rewritten = std::make_unique<tf::Graph>(graph->flib_def().default_registry());
    tf::GraphConstructorOptions how;
    how.allow_internal_ops = true;
    TF_RETURN_IF_ERROR(tf::ConvertGraphDefToGraph(how, std::move(item.graph), rewritten.get()));
    graph = std::move(rewritten);
    return absl::OkStatus();
  }

 private:
  static bool has_marks(const tf::Graph& graph) {
    for (const tf::Node* node : graph.op_nodes()) {
      if (node->def().attr().count(kWithoutNccl)) return true;
    }
    return false;
  }
};

}  // namespace tf1train::pass

namespace tensorflow {
REGISTER_OPTIMIZATION(OptimizationPassRegistry::PRE_PLACEMENT, 0, tf1train::pass::NcclPass);
}  // namespace tensorflow
