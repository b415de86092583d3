// Whether a node runs, and how late, is decided by the gates before it: branches, loops, the feeds
// of a partial run, queues. Nodes behind the same gates have one context, and may be fused.
#pragma once

#include <map>

#include "tensorflow/pass/fusion/flow.h"
#include "tensorflow/pass/timing.h"

namespace tf1train::pass {

inline std::string loop_of(const Vertex& enter) {
  return attr<std::string>(enter.node->def(), "frame_name", "");
}

// Contexts take all that enters a loop to arrive together. That is false where one input waits for
// the loop's own result, as its gradient's counter does under `tf.control_dependencies([loss])`.
// Fused, such a loop would never end its first turn, and the step would silently skip the rest.
inline bool has_loop_that_awaits_itself(const Flow& flow) {
  // All Enters of a loop count as its first one. Then the graph has a cycle, or else an order.
  std::unordered_map<std::string, int> first_enters;
  std::vector<int> merged(flow.size()), awaited(flow.size());
  std::vector<std::vector<int>> followers(flow.size());
  for (const Vertex& vertex : flow) {
    int& self = merged[vertex.order] = vertex.order;
    if (vertex.node->IsEnter())
      self = first_enters.try_emplace(loop_of(vertex), self).first->second;
    const auto follow = [&](int source) {
      followers[merged[source]].push_back(self);
      ++awaited[self];
    };
    for (const Port& input : vertex.inputs) follow(input.vertex);
    for (const int source : vertex.waits) follow(source);
  }
  std::vector<int> ordered;
  for (const Vertex& vertex : flow) {
    if (!awaited[vertex.order]) ordered.push_back(vertex.order);
  }
  for (size_t i = 0; i < ordered.size(); ++i) {
    for (const int follower : followers[ordered[i]]) {
      if (!--awaited[follower]) ordered.push_back(follower);
    }
  }
  return ordered.size() < flow.size();
}

class Contexts {
 public:
  explicit Contexts(Flow& flow) : flow_(flow) { intern({}); }

  void mark() {
    for (Vertex& vertex : flow_) vertex.context = intern(gates_before(vertex));
  }

 private:
  using Gates = std::set<int>;
  // With more, the node becomes a gate itself, which stands for all that are before it.
  static constexpr size_t kMostGates = 24;

  Gates gates_before(const Vertex& vertex) {
    const tf::Node& node = *vertex.node;
    if (node.IsEnter()) return {gate("loop " + loop_of(vertex))};
    Gates gates;
    for_each_source(flow_, vertex, [&](int source) {
      const Gates& earlier = *sets_[flow_[source].context];
      gates.insert(earlier.begin(), earlier.end());
    });
    for (const Port& input : vertex.inputs) {
      const Vertex& source = flow_[input.vertex];
      if (!source.node->IsSwitch()) continue;
      const Port predicate = source.inputs.back();
      gates.insert(gate(
          absl::StrCat("branch ", predicate.vertex, ":", predicate.output, " ", input.output)));
    }
    if (is_gate(vertex) || gates.size() > kMostGates) return {gate("node " + node.name())};
    return gates;
  }

  static bool is_gate(const Vertex& vertex) {
    const tf::Node& node = *vertex.node;
    const bool ends_branches = node.IsMerge() && vertex.inputs.size() > 1;
    if (ends_branches || node.IsControlTrigger()) return true;
    // A whole run has its feeds from the start. Those of a partial run are received.
    return !node.IsArg() && node.op_def().is_stateful() && !never_waits(node.def());
  }

  int gate(const std::string& name) {
    return gates_.try_emplace(name, gates_.size()).first->second;
  }

  int intern(const Gates& gates) {
    const auto [found, is_new] = numbers_.try_emplace(gates, sets_.size());
    if (is_new) sets_.push_back(&found->first);
    return found->second;
  }

  Flow& flow_;
  std::unordered_map<std::string, int> gates_;
  std::map<Gates, int> numbers_;
  std::vector<const Gates*> sets_;
};

}  // namespace tf1train::pass
