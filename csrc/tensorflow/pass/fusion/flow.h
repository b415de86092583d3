// A graph's nodes in an order in which they could run, with what clustering must know of each.
#pragma once

#include "tensorflow/core/graph/algorithm.h"
#include "tensorflow/pass/fusion/roles.h"

namespace tf1train::pass {

// One output of a vertex.
struct Port {
  int vertex, output;
  bool operator<(const Port& other) const {
    return std::tie(vertex, output) < std::tie(other.vertex, other.output);
  }
};

struct Vertex {
  tf::Node* node;
  int order;  // Above that of all that it depends on, apart from the last turn of a loop.
  Role role = Role::kNone;
  std::vector<Port> inputs;
  std::vector<int> waits;      // Its control inputs, and those of the constants that it will copy.
  std::vector<int> followers;  // Those that read it or wait for it.

  bool is_sizes = false;  // Its values follow from shapes.
  bool is_fixed = false;  // Its values follow from constants.
  bool is_minor = false;  // It is probably small: made of reductions, variables and constants.
  bool reads_variable = false;  // One that the same step changes in place.
  int context = 0;              // See contexts.h.
  int cluster = -1;
  bool is_repeated = false;  // A later cluster computes its node again,
  bool is_copy = false;      // with a vertex of its own.

  bool is_fusable() const { return role != Role::kNone && role != Role::kConstant; }
};

using Flow = std::vector<Vertex>;

// Calls visit(vertex) for all that `vertex` follows, but for constants that it will copy.
template <class Visit>
void for_each_source(const Flow& flow, const Vertex& vertex, Visit visit) {
  for (const Port& input : vertex.inputs) {
    if (!vertex.is_fusable() || flow[input.vertex].role != Role::kConstant) visit(input.vertex);
  }
  for (const int awaited : vertex.waits) visit(awaited);
}

// Without the edges that lead back to the start of a loop. The order follows from the names alone.
inline Flow flow_of(const tf::Graph& graph) {
  const auto is_forward = [](const tf::Edge& edge) { return !edge.src()->IsNextIteration(); };
  std::vector<tf::Node*> nodes;
  tf::GetReversePostOrder(graph, &nodes, tf::NodeComparatorName(), is_forward);
  Flow flow;
  std::vector<int> vertex_of(graph.num_node_ids(), -1);
  for (tf::Node* node : nodes) {
    if (!node->IsOp()) continue;
    vertex_of[node->id()] = flow.size();
    Vertex vertex{node, int(flow.size())};
    vertex.inputs.resize(node->num_inputs(), {-1, 0});
    for (const tf::Edge* edge : node->in_edges()) {
      const int source = is_forward(*edge) ? vertex_of[edge->src()->id()] : -1;
      if (source < 0) continue;
      if (edge->IsControlEdge()) {
        vertex.waits.push_back(source);
      } else {
        vertex.inputs[edge->dst_input()] = {source, edge->src_output()};
      }
    }
    const auto is_missing = [](const Port& port) { return port.vertex < 0; };
    auto& inputs = vertex.inputs;
    inputs.erase(std::remove_if(inputs.begin(), inputs.end(), is_missing), inputs.end());
    std::sort(vertex.waits.begin(), vertex.waits.end());
    flow.push_back(std::move(vertex));
  }
  return flow;
}

// Takes away the role of nodes that are better left alone for what is around them.
inline void settle_role(const Flow& flow, Vertex& vertex) {
  const tf::Node& node = *vertex.node;
  const auto is_sizes = [&](const Port& port) { return flow[port.vertex].is_sizes; };
  const auto is_map = [&](const Port& port) { return flow[port.vertex].role == Role::kMap; };
  const auto is_variable = [&](const Port& port) {
    return tf::IsRefType(flow[port.vertex].node->output_type(port.output));
  };
  const std::vector<Port>& inputs = vertex.inputs;
  bool suits = int(inputs.size()) == node.num_inputs();
  if (vertex.role == Role::kSizes) {
    // Other integers, such as a loop's counter, would need a new plan for each value.
    suits &= node.type_string() == "BroadcastGradientArgs" ||
             std::all_of(inputs.begin(), inputs.end(), is_sizes);
  } else if (vertex.role == Role::kCut) {
    // TensorFlow's kernels may hand on a part of the variable itself.
    suits &= !vertex.reads_variable;
    suits &=
        node.type_string() == "Split" || std::all_of(inputs.begin() + 1, inputs.end(), is_sizes);
  } else if (vertex.role == Role::kJoin) {
    suits &= std::any_of(inputs.begin(), inputs.end(), is_map);
  } else if (vertex.role == Role::kView) {
    suits &= std::none_of(inputs.begin(), inputs.end(), is_variable);
  }
  if (vertex.is_fixed) {
    // TensorFlow will compute it once. Only a fill or the like is cheaper to repeat than to store.
    const auto is_taken = [&](const Port& port) { return flow[port.vertex].role != Role::kNone; };
    suits &= std::all_of(inputs.begin(), inputs.end(), is_taken);
  }
  if (!suits) vertex.role = Role::kNone;
}

inline bool follows_from_constants(const Flow& flow, const Vertex& vertex) {
  const tf::Node& node = *vertex.node;
  if (vertex.inputs.empty()) return node.IsConstant();
  const auto is_fixed = [&](const Port& port) { return flow[port.vertex].is_fixed; };
  return !node.op_def().is_stateful() && !node.IsControlFlow() &&
         std::all_of(vertex.inputs.begin(), vertex.inputs.end(), is_fixed);
}

inline bool is_probably_small(const Flow& flow, const Vertex& vertex) {
  const tf::Node& node = *vertex.node;
  const bool is_parameter =
      node.IsVariable() || node.IsConstant() || node.type_string() == "ReadVariableOp";
  if (is_parameter || vertex.is_sizes || vertex.role == Role::kReduce) return true;
  const bool keeps_size = vertex.role == Role::kMap || node.IsEnter() || node.IsIdentity() ||
                          is_one_of(node.def(), {"Reshape", "Squeeze", "ExpandDims"});
  const auto is_minor = [&](const Port& port) { return flow[port.vertex].is_minor; };
  return keeps_size && std::all_of(vertex.inputs.begin(), vertex.inputs.end(), is_minor);
}

// Fills in what follows from the roles.
inline void settle(Flow& flow) {
  for (Vertex& vertex : flow) {
    vertex.is_fixed = follows_from_constants(flow, vertex);
    settle_role(flow, vertex);
    const bool is_number = vertex.role == Role::kSizes || vertex.role == Role::kConstant;
    vertex.is_sizes = is_number || is_measure(vertex.node->def());
    vertex.is_minor = is_probably_small(flow, vertex);
    if (!vertex.is_fusable()) continue;
    for (const Port& input : vertex.inputs) {
      const Vertex& source = flow[input.vertex];
      if (source.role != Role::kConstant) continue;
      vertex.waits.insert(vertex.waits.end(), source.waits.begin(), source.waits.end());
    }
  }
  // A constant that is only copied follows nothing any more.
  for (int v = flow.size(); v-- > 0;) {
    if (flow[v].role == Role::kConstant && flow[v].followers.empty()) continue;
    for_each_source(flow, flow[v], [&](int source) { flow[source].followers.push_back(v); });
  }
}

}  // namespace tf1train::pass
