// Whether work may move to another node, and so to another moment of the step.
#pragma once

#include <deque>
#include <set>

#include "tensorflow/pass/graph.h"

namespace tf1train::pass {

// It never hands on an input's memory.
inline bool has_own_memory(const Node& node) {
  static const Names kComputes = {
      "Add",    "AddV2",   "AvgPool",     "BiasAdd", "ConcatV2", "Conv2D", "Conv3D",   "GatherV2",
      "MatMul", "MaxPool", "Mul",         "RealDiv", "Relu",     "Relu6",  "ReluGrad", "Shape",
      "ShapeN", "Sigmoid", "SigmoidGrad", "Softmax", "Sub",      "Tanh",   "TanhGrad"};
  if (starts_with(node, "Tf1trainApply")) return false;
  return starts_with(node, "Tf1train") || starts_with(node, "FusedBatchNorm") ||
         kComputes.count(node.op());
}

// A reference variable changes in place, under every tensor that shares its memory. So it matters
// when such a tensor is read.
inline bool may_be_variable(const Graph& graph, const std::string& tensor) {
  std::vector<const Node*> open{graph.node_of(tensor)};
  std::unordered_set<const Node*> seen;
  while (!open.empty()) {
    const Node* node = open.back();
    open.pop_back();
    if (!node || !seen.insert(node).second) continue;
    if (has_own_memory(*node)) continue;
    if (is_one_of(*node, {"Variable", "VariableV2", "TemporaryVariable"})) return true;
    for (const std::string& input : node->input()) {
      if (!is_control(input)) open.push_back(graph.node_of(input));
    }
  }
  return false;
}

// Of an op with state.
inline bool never_waits(const Node& node) {
  for (const char* harmless : {"Var", "Random", "Stack", "TensorArray"}) {
    if (node.op().find(harmless) != std::string::npos) return true;
  }
  return false;
}

// A partial run may feed it later. Or it has state, and may wait for another node as a queue does.
inline bool may_come_late(const Graph& graph, const Node& node) {
  return graph.has_fed_output(node.name()) || (!never_waits(node) && graph.is_stateful(node));
}

// Whether all that follows `node` would still run, and with the same feeds, if `node` also waited
// for these inputs of `follower`. They must not depend on `node`, on anything that may come late,
// or on a branch, unless `node` depends on that already. The answer is no if it takes more than the
// `horizon` nearest nodes on either side to tell.
inline bool can_wait_for(Graph& graph, const Node& node, const Node& follower,
                         const std::vector<std::string>& inputs, size_t horizon) {
  if (graph.has_no_follower_but(node, follower)) return true;
  using Branch = std::pair<std::string, int>;
  const auto branch_of = [&](const std::string& input) -> std::optional<Branch> {
    const Node* from = graph.node_of(input);
    if (!is_one_of(*from, {"Switch", "RefSwitch", "_SwitchN"})) return std::nullopt;
    return Branch{from->input(1), output_of(input)};
  };

  std::set<Branch> taken;
  // A way back to `follower` leads to an earlier turn of its loop.
  std::unordered_set<const Node*> settled{&follower};
  std::deque<std::string> open(node.input().begin(), node.input().end());
  while (!open.empty() && settled.size() < horizon) {
    const Node* from = graph.node_of(open.front());
    if (const auto branch = branch_of(open.front())) taken.insert(*branch);
    open.pop_front();
    // A Merge needs only one of its inputs.
    if (!settled.insert(from).second || is_one_of(*from, {"Merge", "RefMerge"})) continue;
    open.insert(open.end(), from->input().begin(), from->input().end());
  }

  open.assign(inputs.begin(), inputs.end());
  for (size_t seen = 0; !open.empty();) {
    const Node* from = graph.node_of(open.back());
    const auto branch = branch_of(open.back());
    open.pop_back();
    if (from == &node || (branch && !taken.count(*branch))) return false;
    if (!settled.insert(from).second) continue;
    if (++seen > horizon || may_come_late(graph, *from)) return false;
    open.insert(open.end(), from->input().begin(), from->input().end());
  }
  return true;
}

inline bool can_wait_for_inputs(Graph& graph, const Node& node, const Node& follower) {
  std::vector<std::string> others;
  for (const std::string& input : follower.input()) {
    if (graph.node_of(input) != &node) others.push_back(input);
  }
  return can_wait_for(graph, node, follower, others, SIZE_MAX);
}

}  // namespace tf1train::pass
