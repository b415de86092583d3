// Clusters hold each node as early as it can run, which leaves tensors in memory for later
// clusters, above all for the gradients'. This moves or copies nodes to their readers where that
// saves one.
#pragma once

#include "tensorflow/pass/fusion/clusters.h"

namespace tf1train::pass {

class Deferral {
 public:
  Deferral(Flow& flow, const fusion::Kernels& kernels)
      : flow_(flow), kernels_(kernels), reads_(flow.size()), sizes_(flow.size()) {
    for (const Vertex& vertex : flow) {
      if (vertex.cluster >= 0) note_member(vertex);
    }
  }

  void run() {
    for (int v = flow_.size(); v-- > 0;) {
      if (flow_[v].cluster < 0) continue;
      std::set<int> clusters;
      for (const int follower : flow_[v].followers) clusters.insert(flow_[follower].cluster);
      for (const int cluster : clusters) {
        if (cluster < 0 || cluster == flow_[v].cluster || !has_room(cluster, v)) continue;
        if (clusters.size() == 1 && is_worth_moving(flow_[v], cluster)) {
          flow_[v].cluster = cluster;
          note_member(flow_[v]);
        } else if (reads_[cluster].count({v, 0}) && !flow_[v].is_minor &&
                   can_repeat(flow_[v], cluster, kLongestRepeat)) {
          copy_into(cluster, v);
        }
      }
    }
  }

 private:
  static constexpr int kLongestRepeat = 3;

  void note_member(const Vertex& vertex) {
    ++sizes_[vertex.cluster];
    reads_[vertex.cluster].insert(vertex.inputs.begin(), vertex.inputs.end());
  }

  // A cluster has the number of one of its first nodes.
  bool has_room(int cluster, int v) const {
    return sizes_[cluster] < 2 * kMostInCluster && are_on_one_device(flow_[cluster], flow_[v]);
  }

  bool is_at_hand(const Port& port, int cluster) const {
    return flow_[port.vertex].is_minor || reads_[cluster].count(port);
  }

  // It must not keep more large tensors alive than the one that it no longer has to store.
  bool is_worth_moving(const Vertex& vertex, int cluster) const {
    if (vertex.role == Role::kSizes || vertex.role == Role::kWait) return true;
    if (vertex.role != Role::kMap && vertex.role != Role::kView && vertex.role != Role::kCut) {
      return false;
    }
    std::set<Port> added;
    for (const Port& input : vertex.inputs) {
      if (!is_at_hand(input, cluster)) added.insert(input);
    }
    return added.size() <= 1;
  }

  // Whether a few cheap steps lead to it from what the cluster reads anyway.
  bool can_repeat(const Vertex& vertex, int cluster, int steps) const {
    if (!steps || vertex.reads_variable) return false;
    const fusion::Function* function = kernels_.find(vertex.node->type_string());
    const bool is_cheap = vertex.role == Role::kMap && (!function || function->cost == 1);
    if (!is_cheap && vertex.role != Role::kView) return false;
    return std::all_of(vertex.inputs.begin(), vertex.inputs.end(), [&](const Port& input) {
      return is_at_hand(input, cluster) || can_repeat(flow_[input.vertex], cluster, steps - 1);
    });
  }

  // The copy waits for the original, and so for all that this depends on.
  void copy_into(int cluster, int v) {
    const int added = flow_.size();
    flow_[v].is_repeated = true;
    Vertex copy = flow_[v];
    copy.cluster = cluster;
    copy.is_copy = true;
    copy.waits = {v};
    copy.followers.clear();
    for (const int follower : flow_[v].followers) {
      if (flow_[follower].cluster != cluster) continue;
      copy.followers.push_back(follower);
      for (Port& input : flow_[follower].inputs) {
        if (input.vertex == v) input.vertex = added;
      }
    }
    for (const Port& input : copy.inputs) flow_[input.vertex].followers.push_back(added);
    note_member(copy);
    flow_.push_back(std::move(copy));
  }

  Flow& flow_;
  const fusion::Kernels& kernels_;
  std::vector<std::set<Port>> reads_;
  std::vector<int> sizes_;
};

}  // namespace tf1train::pass
