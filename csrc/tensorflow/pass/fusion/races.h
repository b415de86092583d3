// A reference variable changes in place. Where nothing orders a read of one and its update, the
// read usually wins by coming early, so it must not be fused with anything that could hold it up.
#pragma once

#include "tensorflow/pass/fusion/flow.h"
#include "tensorflow/pass/timing.h"

namespace tf1train::pass {

class Races {
 public:
  explicit Races(Flow& flow) : flow_(flow) {
    std::unordered_map<const tf::Node*, int> next_iterations;
    for (const Vertex& vertex : flow) {
      if (vertex.node->IsNextIteration()) next_iterations[vertex.node] = vertex.order;
    }
    for (const Vertex& vertex : flow) {
      const bool computes = vertex.role == Role::kMap ? vertex.node->type_string() != "Select"
                                                      : has_own_memory(vertex.node->def());
      for (const Port& input : vertex.inputs) {
        edges_.push_back({input.vertex, vertex.order, true, !computes});
      }
      for (const int awaited : vertex.waits) edges_.push_back({awaited, vertex.order});
      note_updates(vertex);
      if (!vertex.node->IsMerge()) continue;
      for (const tf::Node* source : vertex.node->in_nodes()) {
        const auto found = next_iterations.find(source);
        if (found != next_iterations.end()) back_edges_.push_back({found->second, vertex.order});
      }
    }
  }

  // Sets `reads_variable`, and takes the role from those that race.
  void mark() {
    for (size_t first = 0; first < updates_.size(); first += 64) mark(first);
  }

 private:
  struct Edge {
    int from, to;
    bool has_data = false, shares_memory = false;
  };

  struct Update {
    int vertex, variable;
    bool is_in_loop;
  };

  // For each vertex, a bit for each of 64 updates.
  using Bits = std::vector<uint64_t>;

  void note_updates(const Vertex& vertex) {
    const tf::Node& node = *vertex.node;
    if (node.IsControlFlow() || node.IsIdentity() ||
        node.type_string() == "IsVariableInitialized") {
      return;
    }
    for (size_t i = 0; i < vertex.inputs.size(); ++i) {
      const tf::DataType type = node.input_type(i);
      if (!tf::IsRefType(type) || type == tf::DT_STRING_REF) continue;
      Update update{vertex.order, vertex.inputs[i].vertex, false};
      while (!flow_[update.variable].inputs.empty()) {
        const Vertex& passed = flow_[update.variable];
        update.is_in_loop |= passed.node->IsEnter();
        update.variable = passed.inputs[0].vertex;
      }
      updates_.push_back(update);
    }
  }

  void mark(size_t first) {
    const size_t size = flow_.size();
    Bits shares(size), reads(size);  // The update's variable, in an output or in an input.
    Bits after(size), before(size);  // The update.
    uint64_t outside_loops = 0;
    for (size_t i = first; i < std::min(first + 64, updates_.size()); ++i) {
      const Update& update = updates_[i];
      const uint64_t bit = uint64_t{1} << (i - first);
      shares[update.variable] |= bit;
      after[update.vertex] |= bit;
      before[update.vertex] |= bit;
      if (!update.is_in_loop) outside_loops |= bit;
    }
    for (const Edge& edge : edges_) {
      after[edge.to] |= after[edge.from];
      if (edge.has_data) reads[edge.to] |= shares[edge.from];
      if (edge.shares_memory) shares[edge.to] |= shares[edge.from];
    }
    // Every turn of a loop comes before an update that follows the loop.
    for (bool grew = true; grew;) {
      grew = false;
      for (auto edge = edges_.rbegin(); edge != edges_.rend(); ++edge) {
        before[edge->from] |= before[edge->to];
      }
      for (const Edge& edge : back_edges_) {
        const uint64_t added = before[edge.to] & outside_loops & ~before[edge.from];
        before[edge.from] |= added;
        grew |= added != 0;
      }
    }
    for (size_t v = 0; v < size; ++v) {
      if (reads[v]) flow_[v].reads_variable = true;
      if (reads[v] & ~(after[v] | before[v])) flow_[v].role = Role::kNone;
    }
  }

  Flow& flow_;
  std::vector<Edge> edges_, back_edges_;  // In the order of their ends.
  std::vector<Update> updates_;
};

}  // namespace tf1train::pass
