// Whether a node runs, and how late, is decided by the gates before it: branches, loops, the feeds
// of a partial run, queues. Nodes behind the same gates have one context, and may be fused.
#pragma once

#include <map>

#include "tensorflow/pass/fusion/flow.h"
#include "tensorflow/pass/timing.h"

namespace tf1train::pass {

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
    // All that enters a loop counts as arriving together.
    if (node.IsEnter()) return {gate("loop " + attr<std::string>(node.def(), "frame_name", ""))};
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
