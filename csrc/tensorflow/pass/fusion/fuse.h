// Replaces clusters of element-wise ops and reductions by fused ops. This comes after all other
// rewrites, when feeds and fetches are nodes too, and needs no shape to be known.
#pragma once

#include "tensorflow/core/framework/node_def_builder.h"
#include "tensorflow/core/lib/strings/proto_serialization.h"
#include "tensorflow/pass/fusion/contexts.h"
#include "tensorflow/pass/fusion/deferral.h"
#include "tensorflow/pass/fusion/races.h"

namespace tf1train::pass {

class Replacement {
 public:
  Replacement(tf::Graph& graph, Flow& flow, std::string instruction_set)
      : graph_(graph), flow_(flow), instruction_set_(std::move(instruction_set)) {}

  absl::Status run() {
    choose_clusters();
    find_results();
    for (auto& [number, cluster] : clusters_) TF_RETURN_IF_ERROR(add_op(cluster));
    for (const auto& [number, cluster] : clusters_) connect_inputs(cluster);
    is_replaced_.resize(graph_.num_node_ids());
    for (const Vertex& vertex : flow_) is_replaced_[vertex.node->id()] = vertex.cluster >= 0;
    for (const Vertex& vertex : flow_) {
      if (vertex.cluster >= 0 && !vertex.is_copy) hand_over_followers(vertex);
    }
    remove_replaced();
    return absl::OkStatus();
  }

 private:
  // Fewer nodes that compute nothing are quicker as they are.
  static constexpr size_t kFewestIdleNodes = 4;

  struct Cluster {
    std::vector<int> members;
    std::vector<Port> inputs;
    std::map<Port, int> results;  // With the number of each among the outputs.
    tf::Node* op = nullptr;
  };

  void choose_clusters() {
    for (size_t v = 0; v < flow_.size(); ++v) {
      if (flow_[v].cluster >= 0) clusters_[flow_[v].cluster].members.push_back(v);
    }
    const auto computes = [&](int v) {
      return flow_[v].role == Role::kMap || flow_[v].role == Role::kReduce || flow_[v].is_repeated;
    };
    const auto is_earlier = [&](int a, int b) { return flow_[a].order < flow_[b].order; };
    for (auto each = clusters_.begin(); each != clusters_.end();) {
      std::vector<int>& members = each->second.members;
      std::sort(members.begin(), members.end(), is_earlier);
      if (members.size() >= kFewestIdleNodes ||
          std::any_of(members.begin(), members.end(), computes)) {
        ++each;
        continue;
      }
      for (const int v : members) flow_[v].cluster = -1;
      each = clusters_.erase(each);
    }
  }

  void find_results() {
    const auto add = [&](const Port& port) {
      auto& results = clusters_[flow_[port.vertex].cluster].results;
      results.try_emplace(port, results.size());
    };
    for (size_t v = 0; v < flow_.size(); ++v) {
      const Vertex& vertex = flow_[v];
      for (const Port& input : vertex.inputs) {
        const int source = flow_[input.vertex].cluster;
        if (source >= 0 && source != vertex.cluster) add(input);
      }
      // A target is computed, although nothing reads it.
      if (vertex.cluster >= 0 && vertex.followers.empty() && vertex.node->num_outputs()) {
        add({int(v), 0});
      }
    }
  }

  absl::Status add_op(Cluster& cluster) {
    std::map<Port, int> slots;
    std::set<int> constants;
    for (const int v : cluster.members) {
      for (const Port& input : flow_[v].inputs) {
        const Vertex& source = flow_[input.vertex];
        if (source.role == Role::kConstant) {
          constants.insert(input.vertex);
        } else if (source.cluster != flow_[v].cluster &&
                   slots.try_emplace(input, slots.size()).second) {
          cluster.inputs.push_back(input);
        }
      }
    }
    std::vector<int> nodes(constants.begin(), constants.end()), output_counts;
    nodes.insert(nodes.end(), cluster.members.begin(), cluster.members.end());
    std::vector<std::string> definitions;
    for (const int v : nodes) {
      const tf::Node& node = *flow_[v].node;
      if (!node.num_outputs()) continue;
      Node definition = node.def();
      definition.clear_input();
      definition.clear_experimental_debug_info();
      for (const Port& input : flow_[v].inputs) {
        definition.add_input(std::to_string(slots.at(input)));
      }
      for (int i = 0; i < node.num_outputs(); ++i) slots.try_emplace({v, i}, slots.size());
      tf::SerializeToStringDeterministic(definition, &definitions.emplace_back());
      output_counts.push_back(node.num_outputs());
    }

    std::vector<tf::NodeDefBuilder::NodeOut> inputs;
    for (const Port& input : cluster.inputs) {
      inputs.emplace_back(flow_[input.vertex].node->name(), input.output, type_of(input));
    }
    std::vector<int> results(cluster.results.size());
    tf::DataTypeVector types(results.size());
    for (const auto& [port, output] : cluster.results) {
      results[output] = slots.at(port);
      types[output] = type_of(port);
    }
    const tf::Node& last = *flow_[cluster.members.back()].node;
    Node definition;
    TF_RETURN_IF_ERROR(
        tf::NodeDefBuilder(graph_.NewName(last.name() + "/tf1train_fused"), "Tf1trainFused")
            .Device(last.assigned_device_name())
            .Input(inputs)
            .Attr("instruction_set", instruction_set_)
            .Attr("nodes", definitions)
            .Attr("output_counts", output_counts)
            .Attr("results", results)
            .Attr("Tout", types)
            .Finalize(&definition));
    TF_ASSIGN_OR_RETURN(cluster.op, graph_.AddNode(std::move(definition)));
    cluster.op->set_assigned_device_name(last.assigned_device_name());
    return absl::OkStatus();
  }

  void connect_inputs(const Cluster& cluster) {
    std::unordered_set<const tf::Node*> followed{cluster.op};
    for (size_t i = 0; i < cluster.inputs.size(); ++i) {
      const Port& input = cluster.inputs[i];
      graph_.AddEdge(node_for(input.vertex), output_for(input), cluster.op, i);
      followed.insert(node_for(input.vertex));
    }
    for (const int v : cluster.members) {
      for (const int awaited : flow_[v].waits) {
        if (followed.insert(node_for(awaited)).second) {
          graph_.AddControlEdge(node_for(awaited), cluster.op, true);
        }
      }
    }
  }

  // To those that stay as they are.
  void hand_over_followers(const Vertex& vertex) {
    tf::Node* op = node_for(vertex.order);
    const std::vector<const tf::Edge*> edges(vertex.node->out_edges().begin(),
                                             vertex.node->out_edges().end());
    for (const tf::Edge* edge : edges) {
      tf::Node* follower = edge->dst();
      const int input = edge->dst_input(), output = edge->src_output();
      if (is_replaced_[follower->id()] || !follower->IsOp()) continue;
      graph_.RemoveEdge(edge);
      if (input != tf::Graph::kControlSlot) {
        graph_.AddEdge(op, output_for({vertex.order, output}), follower, input);
      } else if (waits_.emplace(op, follower).second) {
        graph_.AddControlEdge(op, follower, true);
      }
    }
  }

  void remove_replaced() {
    std::vector<tf::Node*> constants;
    for (const Vertex& vertex : flow_) {
      if (vertex.role == Role::kConstant && is_followed(*vertex.node)) {
        constants.push_back(vertex.node);
      }
    }
    for (const Vertex& vertex : flow_) {
      if (vertex.cluster >= 0 && !vertex.is_copy) graph_.RemoveNode(vertex.node);
    }
    for (tf::Node* constant : constants) {
      if (!is_followed(*constant)) graph_.RemoveNode(constant);
    }
    tf::FixupSourceAndSinkEdges(&graph_);
  }

  static bool is_followed(const tf::Node& node) {
    const auto followers = node.out_nodes();
    return std::any_of(followers.begin(), followers.end(),
                       [](const tf::Node* each) { return each->IsOp(); });
  }

  tf::DataType type_of(const Port& port) const {
    return tf::BaseType(flow_[port.vertex].node->output_type(port.output));
  }

  tf::Node* node_for(int v) const {
    return flow_[v].cluster < 0 ? flow_[v].node : clusters_.at(flow_[v].cluster).op;
  }

  int output_for(const Port& port) const {
    const int cluster = flow_[port.vertex].cluster;
    return cluster < 0 ? port.output : clusters_.at(cluster).results.at(port);
  }

  tf::Graph& graph_;
  Flow& flow_;
  const std::string instruction_set_;
  std::map<int, Cluster> clusters_;
  std::vector<bool> is_replaced_;  // By a node's id.
  std::set<std::pair<const tf::Node*, const tf::Node*>> waits_;
};

// `is_eligible` tells whether a node may run on a native kernel at all.
inline absl::Status fuse(tf::Graph& graph, const std::string& instruction_set,
                         bool (*is_eligible)(const tf::Node&)) {
  const auto set = cpu::find_instruction_set(instruction_set);
  if (!set || set == cpu::InstructionSet::kGeneric) return absl::OkStatus();
  const fusion::Kernels& kernels = fusion::kernels_for(*set);
  tf::FixupSourceAndSinkEdges(&graph);
  Flow flow = flow_of(graph);
  if (int(flow.size()) != graph.num_op_nodes() || has_loop_that_awaits_itself(flow))
    return absl::OkStatus();
  for (Vertex& vertex : flow) {
    if (is_eligible(*vertex.node)) vertex.role = role_of(*vertex.node, kernels);
  }
  Races(flow).mark();
  settle(flow);
  Contexts(flow).mark();
  Clustering(flow).mark();
  Deferral(flow, kernels).run();
  return Replacement(graph, flow, instruction_set).run();
}

}  // namespace tf1train::pass
