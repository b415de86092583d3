// Swaps in the native matrix product, which takes over transposes, a sum and a ReLU around it.
#pragma once

#include <map>
#include <numeric>

#include "tensorflow/pass/residual.h"

namespace tf1train::pass {

constexpr char kProduct[] = "Tf1trainProduct";

inline bool is_stock_product(const Node& node) {
  for (const char* type : {"Ta", "Tb", "Tout"}) {
    if (attr(node, type, tf::DT_FLOAT) != tf::DT_FLOAT) return false;
  }
  return is_one_of(node, {"MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"});
}

inline void swap_product(Graph& graph, Node& node) {
  const bool is_plain = node.op() == "MatMul";
  const bool transpose_a = attr(node, is_plain ? "transpose_a" : "adj_x", false);
  const bool transpose_b = attr(node, is_plain ? "transpose_b" : "adj_y", false);
  const char* batches = is_plain ? "none" : node.op() == "BatchMatMul" ? "equal" : "broadcast";
  graph.convert_to_native(node, kProduct);
  set_attr(node, "transpose_a", transpose_a);
  set_attr(node, "transpose_b", transpose_b);
  set_attr(node, "batches", batches);
  for (const char* order : {"order_a", "order_b", "order_out"}) set_attr(node, order, Sizes{});
  set_attr(node, "sum", "none");
  set_attr(node, "addends", 0);
  set_attr(node, "relu", false);
}

// A product that has taken over nothing that follows it.
inline bool is_bare_product(const Node& node) {
  return node.op() == kProduct && !attr(node, "addends", 0) && !attr(node, "relu", false) &&
         attr(node, "order_out", Sizes{}).empty();
}

// The permutation of a Transpose that leaves the last axis where it is, or else none.
inline Sizes order_of_rows(const Graph& graph, const Node& transpose) {
  const Sizes order = transpose.op() == "Transpose" ? graph.constant(transpose, 1) : Sizes{};
  Sizes axes(order.size());
  std::iota(axes.begin(), axes.end(), 0);
  const bool is_valid = std::is_permutation(order.begin(), order.end(), axes.begin());
  return is_valid && order.size() > 2 && order.back() == axes.back() ? order : Sizes{};
}

// Has the products that read a Transpose read its input instead, if then no value of it is needed.
inline void absorb_into_products(Graph& graph, Node& transpose) {
  const Sizes order = order_of_rows(graph, transpose);
  if (order.empty() || graph.is_preserved(transpose)) return;
  const std::vector<Node*> readers = graph.readers(transpose);
  const auto is_product = [](const Node* reader) { return reader->op() == kProduct; };
  const auto can_do_without = [&](const Node* reader) {
    if (reader->device() != transpose.device()) return false;
    if (!is_product(reader)) return reader->op() == "Shape";
    const auto is_free = [&](int i, const char* side) {
      return graph.node_of(reader->input(i)) != &transpose || attr(*reader, side, Sizes{}).empty();
    };
    return is_bare_product(*reader) && is_free(0, "order_a") && is_free(1, "order_b");
  };
  if (std::none_of(readers.begin(), readers.end(), is_product)) return;
  if (!std::all_of(readers.begin(), readers.end(), can_do_without)) return;
  const std::string stored = transpose.input(0);
  if (may_be_variable(graph, stored)) return;
  for (Node* reader : readers) {
    if (is_product(reader)) {
      for (const int i : {0, 1}) {
        if (graph.node_of(reader->input(i)) != &transpose) continue;
        set_attr(*reader, i ? "order_b" : "order_a", order);
      }
      continue;
    }
    const tf::DataType type = attr(*reader, "out_type", tf::DT_INT32);
    const Node& sizes = graph.add_copy(*reader, "stored");
    const Node& axes = graph.add_integers(*reader, order, sizes);
    graph.convert(*reader, "Gather");
    set_attr(*reader, "Tparams", type);
    set_attr(*reader, "Tindices", tf::DT_INT32);
    set_attr(*reader, "validate_indices", true);
    graph.set_inputs(*reader, {sizes.name(), axes.name()});
  }
  const std::string permutation = transpose.input(1);
  graph.alias(transpose, stored);
  graph.wait_for(transpose, permutation);
}

inline void absorb_transpose_after(Graph& graph, Node& product) {
  const std::vector<Node*> readers = graph.readers(product);
  if (readers.size() != 1 || only_reader(graph, product) != readers[0]) return;
  Node& transpose = *readers[0];
  const Sizes order = order_of_rows(graph, transpose);
  if (order.empty()) return;
  set_attr(product, "order_out", order);
  const std::string permutation = transpose.input(1);
  graph.alias(transpose, product.name());
  graph.wait_for(transpose, permutation);
}

// Whether `tensor` is what `sum` gave in the last turn of a loop.
inline bool is_carried_from(const Graph& graph, const std::string& tensor, const Node& sum) {
  const auto behind_identities = [&](const std::string& input) {
    const Node* node = graph.node_of(input);
    while (node->op() == "Identity") node = graph.node_of(node->input(0));
    return node;
  };
  const Node* fork = behind_identities(tensor);
  const Node* merge = fork->op() == "Switch" ? graph.node_of(fork->input(0)) : nullptr;
  if (!merge || merge->op() != "Merge") return false;
  for (const std::string& input : data_inputs(*merge)) {
    const Node* next = graph.node_of(input);
    if (next->op() == "NextIteration" && behind_identities(next->input(0)) == &sum) return true;
  }
  return false;
}

// The search stays near the product, since an unrolled network has thousands of them.
inline bool can_wait_for_addend(Graph& graph, const Node& product, const Node& sum,
                                const std::string& addend) {
  return can_wait_for(graph, product, sum, {addend}, 200);
}

inline void add_to_product(Graph& graph, Node& product, const std::string& addend,
                           const char* kind) {
  graph.set_inputs(product, {product.input(0), product.input(1), addend});
  set_attr(product, "sum", kind);
  set_attr(product, "addends", 1);
}

// A bias, or the running total of a loop. Other sums are as well done by a chain that follows.
inline bool absorb_sum(Graph& graph, Node& product, Node& sum) {
  const bool is_bias_add =
      sum.op() == "BiasAdd" && attr<std::string>(sum, "data_format", "NHWC") == "NHWC";
  if (!is_bias_add && !adds_two(sum)) return false;
  const std::string addend = sum.input(graph.node_of(sum.input(0)) == &product ? 1 : 0);
  if (is_bias_add && graph.node_of(sum.input(0)) != &product) return false;
  if (!is_bias_add) {
    const Sizes own = graph.sizes(product.name()), other = graph.sizes(addend);
    const bool is_bias = !own.empty() && own.back() > 0 && other == Sizes{own.back()};
    // What reads the product's shape must not see that of a broadcast.
    const bool is_total = graph.readers(product).size() == 1 && is_carried_from(graph, addend, sum);
    if (!is_bias && !is_total) return false;
  }
  const bool sum_waits = is_control(sum.input(sum.input_size() - 1));
  if (sum_waits && may_be_variable(graph, addend)) return false;
  if (!can_wait_for_addend(graph, product, sum, addend)) return false;
  add_to_product(graph, product, addend,
                 is_bias_add          ? "bias"
                 : sum.op() == "AddN" ? "equal"
                                      : "broadcast");
  graph.alias(sum, product.name());
  return true;
}

// The length of the longest way of values to each node, which orders nodes as they would run.
class Depths {
 public:
  explicit Depths(const Graph& graph) : graph_(graph) {}

  int of(const std::string& tensor) {
    // Each node on the way, and the next of its inputs.
    std::vector<std::pair<const Node*, int>> way{{graph_.node_of(tensor), 0}};
    while (!way.empty()) {
      auto& [node, i] = way.back();
      int& depth = depths_[node];
      if (i == node->input_size() || is_control(node->input(i)) || node->op() == "NextIteration") {
        way.pop_back();
        continue;
      }
      const Node* input = graph_.node_of(node->input(i));
      if (const auto found = depths_.find(input); found != depths_.end()) {
        depth = std::max(depth, found->second + 1);
        ++i;
      } else {
        way.emplace_back(input, 0);
      }
    }
    return depths_[graph_.node_of(tensor)];
  }

 private:
  const Graph& graph_;
  std::unordered_map<const Node*, int> depths_;
};

// An unrolled network's weight has a product for each step in its gradient. Each adds to the one
// before it, in place, instead of waiting in memory for the AddN.
inline void chain_products(Graph& graph, Node& sum, Depths& depths) {
  const std::vector<std::string> inputs = data_inputs(sum);
  std::vector<std::string> terms;
  std::multimap<int, Node*> products;
  for (const std::string& term : inputs) {
    Node* product = graph.node_of(term);
    if (is_bare_product(*product) && graph.readers(*product).size() == 1 &&
        only_reader(graph, *product) == &sum) {
      products.emplace(depths.of(term), product);
    } else {
      terms.push_back(term);
    }
  }
  const size_t others = terms.size();
  for (const auto& [depth, product] : products) {
    // A product that waited longer might read a variable after its update.
    if (terms.size() > others && !may_be_variable(graph, product->input(0)) &&
        !may_be_variable(graph, product->input(1)) &&
        can_wait_for_addend(graph, *product, sum, terms.back())) {
      add_to_product(graph, *product, terms.back(), "equal");
      terms.pop_back();
    }
    terms.push_back(product->name());
  }
  if (terms.size() == inputs.size()) return;
  if (terms.size() == 1) return graph.alias(sum, terms[0]);
  graph.set_inputs(sum, terms);
  set_attr(sum, "N", int(terms.size()));
}

inline void absorb_followers(Graph& graph, Node& product) {
  Node* next = only_reader(graph, product);
  if (next && absorb_sum(graph, product, *next)) next = only_reader(graph, *next);
  if (next && next->op() == "Relu") {
    set_attr(product, "relu", true);
    graph.alias(*next, next->input(0));
  }
  if (is_bare_product(product)) absorb_transpose_after(graph, product);
}

inline void swap_products(Graph& graph, const std::vector<Node*>& nodes) {
  std::vector<Node*> products;
  std::copy_if(nodes.begin(), nodes.end(), std::back_inserter(products),
               [](const Node* node) { return is_stock_product(*node); });
  for (Node* product : products) swap_product(graph, *product);
  for (Node* node : nodes) absorb_into_products(graph, *node);
  for (Node* product : products) absorb_followers(graph, *product);
  Depths depths(graph);
  for (Node* node : nodes) {
    if (node->op() == "AddN") chain_products(graph, *node, depths);
  }
}

}  // namespace tf1train::pass
