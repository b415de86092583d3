// Swaps in the optimizers' updates. For sparse gradients, Adam and its kin are chains of ops:
//
//   mean = mean * decay;  mean[rows] += added;   and the same for the square
//   weights -= rate * mean / (sqrt(square) + epsilon)
//
// The first line becomes one op wherever it is found, and two of those join the second line.
#pragma once

#include "tensorflow/pass/graph.h"
#include "updates/layouts.h"

namespace tf1train::pass {

inline bool is_dense_update(const Node& node) {
  return updates::layout_of(node.op()) && attr(node, "update_slots", true);
}

inline bool is_scattered_sum(const Node& node) {
  return node.op() == "ScatterAdd" ||
         (node.op() == "ResourceScatterAdd" && attr(node, "dtype", tf::DT_INVALID) == tf::DT_FLOAT);
}

inline bool is_subtraction_from_variable(const Node& node) {
  return is_one_of(node, {"AssignSub", "AssignSubVariableOp"});
}

inline void convert_to_update(Graph& graph, Node& node, const std::string& kind, int variables,
                              int others, bool uses_locking) {
  const bool has_resources = graph.input_types(node)[0] == tf::DT_RESOURCE;
  const std::string op = (has_resources ? "Tf1trainResourceApply" : "Tf1trainApply") + kind;
  graph.convert_to_native(node, op.c_str());
  set_attr(node, "N", variables);
  set_attr(node, "M", others);
  set_attr(node, "use_locking", uses_locking);
}

inline void swap_dense_update(Graph& graph, Node& node) {
  const Node stock = node;
  const updates::Layout& layout = *updates::layout_of(stock.op());
  convert_to_update(graph, node, "Dense", layout.variables, layout.settings + 1,
                    attr(stock, "use_locking", false));
  set_attr(node, "stock", stock.op());
  set_attr(node, "use_nesterov", attr(stock, "use_nesterov", false));
}

// Nodes whose work moves into one that follows them all, the heir, which gets new inputs.
class Bequest {
 public:
  Bequest(Graph& graph, Node& heir, std::vector<Node*> nodes, std::vector<std::string> inputs)
      : graph_(graph), heir_(heir), earlier_(nodes), nodes_(nodes), inputs_(std::move(inputs)) {}

  // Only if nothing else reads them, and whatever waits for them also waits for the heir.
  bool is_safe() {
    std::unordered_set<const Node*> later;
    for (const Node* follower : graph_.followers(heir_)) {
      later.insert(follower);
      if (follower->op() != "ReadVariableOp") continue;
      for (const Node* next : graph_.followers(*follower)) later.insert(next);
    }
    for (size_t i = 0; i < nodes_.size(); ++i) {
      const Node& node = *nodes_[i];
      if (graph_.is_preserved(node) || node.device() != heir_.device()) return false;
      const std::vector<Node*> readers = graph_.readers(node);
      for (Node* follower : graph_.followers(node)) {
        if (follower == &heir_ || std::count(nodes_.begin(), nodes_.end(), follower)) continue;
        if (std::count(readers.begin(), readers.end(), follower)) return false;
        if (later.count(follower) || is_constant_for(*follower, later)) continue;
        // Python reads a resource variable after each change, if only to have something to wait
        // for.
        if (follower->op() != "ReadVariableOp") return false;
        nodes_.push_back(follower);
      }
    }
    return std::none_of(inputs_.begin(), inputs_.end(), [&](const std::string& input) {
      return std::count(nodes_.begin(), nodes_.end(), graph_.node_of(input));
    });
  }

  // The nodes stay as NoOps, so that everything still waits for what it did.
  void hand_over() {
    graph_.set_inputs(heir_, inputs_);
    for (Node* node : nodes_) {
      graph_.convert(*node, "NoOp");
      graph_.set_inputs(*node, {});
    }
    for (const Node* node : earlier_) graph_.wait_for(heir_, node->name());
  }

 private:
  bool is_constant_for(const Node& node, const std::unordered_set<const Node*>& users) {
    const std::vector<Node*> followers = graph_.followers(node);
    const auto is_user = [&](const Node* follower) { return users.count(follower); };
    return node.op() == "Const" && std::all_of(followers.begin(), followers.end(), is_user);
  }

  Graph& graph_;
  Node& heir_;
  const std::vector<Node*> earlier_;
  std::vector<Node*> nodes_;  // Those, and the idle reads that follow them.
  const std::vector<std::string> inputs_;
};

inline bool is_read_of(const Node& node, const Node& variable, const Graph& graph) {
  return is_one_of(node, {"Identity", "ReadVariableOp"}) && !graph.is_preserved(node) &&
         graph.node_of(node.input(0)) == &variable && attr(node, "T", tf::DT_FLOAT) == tf::DT_FLOAT;
}

// The variable that `node` changes, unless that comes by way of a loop, a branch or a feed.
inline Node* variable_of(const Graph& graph, const Node& node) {
  Node* variable = graph.node_of(node.input(0));
  const bool is_plain = is_one_of(*variable, {"VariableV2", "VarHandleOp"});
  return is_plain && !graph.has_fed_output(variable->name()) ? variable : nullptr;
}

// The only two nodes of the step that change a variable are `first` and `last`.
inline bool has_no_other_writer(Graph& graph, const Node& variable, const Node& first,
                                const Node& last) {
  for (const Node* reader : graph.readers(variable)) {
    const bool reads = is_read_of(*reader, variable, graph) || reader->op() == "ResourceGather";
    if (!reads && reader != &first && reader != &last) return false;
  }
  return true;
}

// Directly, or through a read of a resource variable.
inline bool waits_for(Graph& graph, const Node& node, const Node& awaited) {
  for (const std::string& input : node.input()) {
    const Node& from = *graph.node_of(input);
    if (&from == &awaited) return true;
    const auto& earlier = from.input();
    if (from.op() == "ReadVariableOp" &&
        std::count(earlier.begin(), earlier.end(), "^" + awaited.name())) {
      return true;
    }
  }
  return false;
}

inline void swap_decayed_sum(Graph& graph, Node& sum) {
  const Node* variable = variable_of(graph, sum);
  if (!variable) return;
  const std::vector<Node*> readers = graph.readers(*variable);
  const auto found = std::find_if(readers.begin(), readers.end(), [](const Node* reader) {
    return is_one_of(*reader, {"Assign", "AssignVariableOp"});
  });
  if (found == readers.end() || variable_of(graph, **found) != variable) return;
  Node& assignment = **found;
  Node* product = graph.source(assignment, 1, "Mul");
  if (!product || !waits_for(graph, sum, assignment) ||
      !has_no_other_writer(graph, *variable, assignment, sum)) {
    return;
  }
  const int side = is_read_of(*graph.node_of(product->input(1)), *variable, graph);
  Node& read = *graph.node_of(product->input(side));
  const std::string decay = product->input(1 - side);
  if (!is_read_of(read, *variable, graph) || graph.rank(decay) != 0) return;
  std::vector<Node*> absorbed{&assignment, product};
  if (graph.has_no_follower_but(read, *product)) absorbed.push_back(&read);
  Bequest bequest(graph, sum, absorbed, {sum.input(0), sum.input(1), decay, sum.input(2)});
  if (!bequest.is_safe()) return;

  const bool uses_locking =
      attr(sum, "use_locking", false) || attr(assignment, "use_locking", false);
  const tf::DataType index_type = attr(sum, "Tindices", tf::DT_INT32);
  convert_to_update(graph, sum, "Sparse", 1, 2, uses_locking);
  set_attr(sum, "Tindices", index_type);
  bequest.hand_over();
}

// The decayed sum whose result `tensor` is, if there is one. It and a read of it join `absorbed`.
inline Node* decayed_sum_behind(Graph& graph, const std::string& tensor,
                                std::vector<Node*>& absorbed) {
  const auto is_decayed_sum = [](const Node& node) {
    return is_one_of(node, {"Tf1trainApplySparse", "Tf1trainResourceApplySparse"}) &&
           attr(node, "N", 0) == 1;
  };
  Node* node = graph.node_of(tensor);
  if (is_decayed_sum(*node)) return absorbed.emplace_back(node);
  if (node->op() != "ReadVariableOp") return nullptr;
  for (Node* writer : graph.readers(*graph.node_of(node->input(0)))) {
    if (is_decayed_sum(*writer) && waits_for(graph, *node, *writer)) {
      absorbed.push_back(node);
      return absorbed.emplace_back(writer);
    }
  }
  return nullptr;
}

inline bool have_one_declared_shape(const Node& a, const Node& b) {
  const tf::PartialTensorShape shape(a.attr().at("shape").shape());
  return shape.IsFullyDefined() &&
         shape.IsIdenticalTo(tf::PartialTensorShape(b.attr().at("shape").shape()));
}

inline void swap_sparse_adam(Graph& graph, Node& node) {
  const Node* weights = variable_of(graph, node);
  Node* quotient = weights ? graph.source(node, 1, "RealDiv") : nullptr;
  if (!quotient) return;
  Node *product = graph.source(*quotient, 0, "Mul"), *sum = graph.source(*quotient, 1, "AddV2");
  if (!sum) sum = graph.source(*quotient, 1, "Add");
  if (!product || !sum) return;
  const int root_side = graph.source(*sum, 0, "Sqrt") ? 0 : 1;
  Node* root = graph.source(*sum, root_side, "Sqrt");
  if (!root) return;

  std::vector<Node*> absorbed{quotient, product, sum, root};
  const Node* square = decayed_sum_behind(graph, root->input(0), absorbed);
  int mean_side = 1;
  const Node* mean = decayed_sum_behind(graph, product->input(mean_side), absorbed);
  if (!mean) mean = decayed_sum_behind(graph, product->input(mean_side = 0), absorbed);
  const std::string rate = product->input(1 - mean_side), epsilon = sum->input(1 - root_side);
  if (!mean || !square || mean == square || mean->input(1) != square->input(1) ||
      graph.rank(rate) > 0 || graph.rank(epsilon) != 0) {
    return;
  }
  for (const Node* average : {mean, square}) {
    const Node& slot = *variable_of(graph, *average);
    if (&slot == weights || slot.op() != weights->op() ||
        !have_one_declared_shape(*weights, slot)) {
      return;
    }
  }
  const std::vector<std::string> inputs{
      node.input(0),  mean->input(0),   square->input(0), mean->input(1), mean->input(2),
      mean->input(3), square->input(2), square->input(3), rate,           epsilon};
  Bequest bequest(graph, node, absorbed, inputs);
  if (!bequest.is_safe()) return;

  const bool uses_locking = attr(node, "use_locking", false) || attr(*mean, "use_locking", false) ||
                            attr(*square, "use_locking", false);
  convert_to_update(graph, node, "Sparse", 3, 6, uses_locking);
  set_attr(node, "Tindices", attr(*mean, "Tindices", tf::DT_INT32));
  bequest.hand_over();
}

// An optimizer sums the rows that repeat, before it applies a sparse gradient.
inline void swap_unique_before(Graph& graph, const Node& segment_sum) {
  Node& node = *graph.node_of(segment_sum.input(1));
  const tf::DataType type = attr(node, "T", tf::DT_INVALID);
  if (node.op() != "Unique" || node.device() != segment_sum.device() ||
      attr(node, "out_idx", tf::DT_INT32) != tf::DT_INT32 ||
      (type != tf::DT_INT32 && type != tf::DT_INT64)) {
    return;
  }
  graph.convert(node, "Tf1trainUnique");
  set_attr(node, "T", type);
}

// A session keeps one kernel for each name of an op on resources, whatever the step. Another step
// may leave the chain as it is, and so needs TensorFlow's kernel under the old name.
inline void move_to_own_name(Graph& graph, Node& node) {
  const Node& moved = graph.add_copy(node, "sparse");
  graph.retire(node);
  graph.wait_for(node, moved.name());
}

inline bool is_update(const Node& node) { return is_dense_update(node) || is_scattered_sum(node); }

inline void swap_updates(Graph& graph, const std::vector<Node*>& nodes) {
  for (Node* node : nodes) {
    if (is_dense_update(*node)) swap_dense_update(graph, *node);
    if (node->op() == "UnsortedSegmentSum") swap_unique_before(graph, *node);
    if (is_scattered_sum(*node)) swap_decayed_sum(graph, *node);
  }
  for (Node* node : nodes) {
    if (is_subtraction_from_variable(*node)) swap_sparse_adam(graph, *node);
  }
  for (Node* node : nodes) {
    if (node->op() == "Tf1trainResourceApplySparse") move_to_own_name(graph, *node);
  }
}

}  // namespace tf1train::pass
