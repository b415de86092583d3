// Groups the nodes that one fused op will stand for.
//
// A node's depth is the most edges on a way to it that fusion cannot cross. A cluster's nodes have
// one depth, so they become ready at about one time, and every edge between clusters leads to a
// greater depth, so no cycle arises.
#pragma once

#include <map>
#include <numeric>
#include <set>

#include "tensorflow/pass/fusion/flow.h"

namespace tf1train::pass {

// A plan's cost grows faster than its cluster.
constexpr int kMostInCluster = 256;

inline bool are_on_one_device(const Vertex& a, const Vertex& b) {
  return a.node->assigned_device_name_index() == b.node->assigned_device_name_index();
}

class Clustering {
 public:
  explicit Clustering(Flow& flow)
      : flow_(flow), depths_(flow.size()), leaders_(flow.size()), sizes_(flow.size(), 1) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
  }

  void mark() {
    for (const Vertex& vertex : flow_) {
      join_sources(vertex);
      if (vertex.is_fusable()) join_other_readers(vertex);
    }
    for (Vertex& vertex : flow_) {
      if (vertex.is_fusable()) vertex.cluster = leader(vertex.order);
    }
  }

 private:
  static bool may_share(const Vertex& a, const Vertex& b) {
    return a.is_fusable() && b.is_fusable() && a.context == b.context && are_on_one_device(a, b);
  }

  void join_sources(const Vertex& vertex) {
    int& depth = depths_[vertex.order];
    for_each_source(flow_, vertex, [&](int source) {
      depth = std::max(depth, depths_[source] + !may_share(flow_[source], vertex));
    });
    std::set<int> clusters;
    int size = 1;
    for_each_source(flow_, vertex, [&](int source) {
      if (depths_[source] == depth && clusters.insert(leader(source)).second) {
        size += sizes_[leader(source)];
      }
    });
    if (size > kMostInCluster) {
      ++depth;
      return;
    }
    for (const int cluster : clusters) unite(cluster, vertex.order);
  }

  // Readers of one large tensor can share a pass over it.
  void join_other_readers(const Vertex& vertex) {
    for (const Port& input : vertex.inputs) {
      if (flow_[input.vertex].is_minor) continue;
      const std::tuple key(input, depths_[vertex.order], vertex.context);
      const int other = first_readers_.try_emplace(key, vertex.order).first->second;
      const bool fits = sizes_[leader(other)] + sizes_[leader(vertex.order)] <= kMostInCluster;
      if (fits && may_share(flow_[other], vertex)) unite(other, vertex.order);
    }
  }

  int leader(int v) {
    for (; leaders_[v] != v; v = leaders_[v]) leaders_[v] = leaders_[leaders_[v]];
    return v;
  }

  void unite(int a, int b) {
    a = leader(a);
    b = leader(b);
    if (a == b) return;
    leaders_[b] = a;
    sizes_[a] += sizes_[b];
  }

  Flow& flow_;
  std::vector<int> depths_, leaders_, sizes_;
  std::map<std::tuple<Port, int, int>, int> first_readers_;
};

}  // namespace tf1train::pass
