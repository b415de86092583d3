// A graph that is being rewritten: who feeds whom, what shapes are known, and what must stay.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/core/framework/tensor.h"
#include "tensorflow/core/graph/tensor_id.h"
#include "tensorflow/core/grappler/costs/graph_properties.h"
#include "tensorflow/core/grappler/grappler_item.h"
#include "tensorflow/core/util/device_name_utils.h"
#include "tensorflow/integers.h"

namespace tf1train::pass {

namespace tf = tensorflow;
using Item = tf::grappler::GrapplerItem;
using Names = std::unordered_set<std::string>;
using Node = tf::NodeDef;
using Sizes = std::vector<int64_t>;

template <class T>
T attr(const Node& node, const char* name, T absent) {
  tf::TryGetNodeAttr(node, name, &absent);
  return absent;
}

template <class T>
void set_attr(Node& node, const char* name, const T& value) {
  tf::SetAttrValue(value, &(*node.mutable_attr())[name]);
}

inline bool is_control(const std::string& input) { return input[0] == '^'; }

inline int output_of(const std::string& input) { return tf::ParseTensorName(input).index(); }

inline std::string tensor_name(const Node& node, int output) {
  return output ? node.name() + ":" + std::to_string(output) : node.name();
}

inline std::vector<std::string> data_inputs(const Node& node) {
  return {node.input().begin(), std::find_if(node.input().begin(), node.input().end(), is_control)};
}

inline bool is_one_of(const Node& node, std::initializer_list<const char*> ops) {
  return std::find(ops.begin(), ops.end(), node.op()) != ops.end();
}

inline bool starts_with(const Node& node, const char* op) { return node.op().rfind(op, 0) == 0; }

inline bool runs_on_cpu(const Node& node) {
  tf::DeviceNameUtils::ParsedName device;
  return tf::DeviceNameUtils::ParseFullName(node.device(), &device) && device.type == "CPU";
}

// Stands for a Switch while shapes are inferred. A branch need not run, so what its ops demand of
// an unknown size must not be taken to hold outside it.
REGISTER_OP("_Tf1trainBranch")
    .Attr("T: type")
    .Input("data: T")
    .Input("predicate: bool")
    .Output("if_false: T")
    .Output("if_true: T")
    .SetShapeFn([](tf::shape_inference::InferenceContext* c) {
      tf::TensorShapeProto known;
      c->ShapeHandleToProto(c->input(0), &known);
      for (const int output : {0, 1}) {
        tf::shape_inference::ShapeHandle shape;
        TF_RETURN_IF_ERROR(c->MakeShapeFromShapeProto(known, &shape));
        c->set_output(output, shape);
      }
      return absl::OkStatus();
    });

class Graph {
 public:
  Graph(Item& item, const tf::OpRegistryInterface& ops, std::string instruction_set = "")
      : item_(item),
        ops_(ops),
        preserved_(item.NodesToPreserve()),
        properties_(item),
        instruction_set_(std::move(instruction_set)) {
    for (Node& node : *item.graph.mutable_node()) nodes_[node.name()] = &node;
    for (Node& node : *item.graph.mutable_node()) link(node);
    for (const auto& [tensor, value] : item.feed) {
      fed_[std::string(tf::ParseTensorName(tensor).node())].insert(output_of(tensor));
    }
  }

  // A session holds what is fed to a placeholder to that one's shape. Any other tensor may be fed
  // with another shape than it would have had. If this fails, no shape is known.
  void infer_shapes() {
    const auto feeds = item_.feed;
    item_.feed.clear();
    for (const auto& feed : feeds) {
      const Node* node = node_of(feed.first);
      const bool is_held = node && is_one_of(*node, {"Placeholder", "PlaceholderWithDefault"});
      if (!is_held) item_.feed.push_back(feed);
    }
    std::vector<Node*> switches;
    for (Node& node : *item_.graph.mutable_node()) {
      const tf::DataType type = attr(node, "T", tf::DT_INVALID);
      if (node.op() == "Switch" && tf::DataTypeCanUseMemcpy(type)) switches.push_back(&node);
    }
    for (Node* node : switches) node->set_op("_Tf1trainBranch");
    properties_.InferStatically(false, false, false).IgnoreError();
    for (Node* node : switches) node->set_op("Switch");
    item_.feed = feeds;
  }

  // Or -1, if it is not known.
  int rank(const std::string& tensor) const {
    const tf::TensorShapeProto* shape = inferred(tensor);
    return shape && !shape->unknown_rank() ? shape->dim_size() : -1;
  }

  // None, if the rank is not known. Below -1, equal numbers stand for equal unknown sizes.
  Sizes sizes(const std::string& tensor) const {
    Sizes found;
    for (int i = 0; i < rank(tensor); ++i) found.push_back(inferred(tensor)->dim(i).size());
    return found;
  }

  // The sizes of a tensor of rank 4.
  Sizes shape(const std::string& tensor) const {
    return rank(tensor) == 4 ? sizes(tensor) : Sizes(4, -1);
  }

  bool have_one_shape(const std::string& a, const std::string& b) const {
    const Sizes sizes = shape(a);
    return sizes == shape(b) && !std::count(sizes.begin(), sizes.end(), -1);
  }

  // Fetched or fed, so its outputs must keep their meaning, and may not be what it computes.
  bool is_preserved(const Node& node) const { return preserved_.count(node.name()); }

  bool has_fed_output(const std::string& name) const { return fed_.count(name); }

  bool is_fed(const std::string& tensor) const {
    const auto found = fed_.find(std::string(tf::ParseTensorName(tensor).node()));
    return found != fed_.end() && found->second.count(output_of(tensor));
  }

  bool is_stateful(const Node& node) const {
    const tf::OpDef* op;
    return !ops_.LookUpOpDef(node.op(), &op).ok() || op->is_stateful();
  }

  std::vector<tf::DataType> input_types(const Node& node) const { return types(node).first; }
  std::vector<tf::DataType> output_types(const Node& node) const { return types(node).second; }

  // The node whose first output is this input, if it is an `op` on the same device and not fed.
  Node* source(const Node& node, int input, const char* op) const {
    Node* from = node_of(node.input(input));
    const bool is_first = output_of(node.input(input)) == 0;
    const bool suits = from && is_first && from->op() == op && from->device() == node.device();
    return suits && !is_preserved(*from) ? from : nullptr;
  }

  // The values of an input that is a constant of integers, or else none.
  Sizes constant(const Node& node, int input) const {
    const Node* from = node_of(node.input(input));
    tf::Tensor value;
    if (!from || from->op() != "Const" || is_preserved(*from) ||
        !value.FromProto(from->attr().at("value").tensor())) {
      return {};
    }
    Sizes values;
    append_integers(value, values);
    return values;
  }

  // Those that read an output, once for each time that they do.
  std::vector<Node*> readers(const Node& node, int output = 0) {
    std::vector<Node*> found;
    for (const Edge& edge : followers_[&node]) {
      if (edge.output == output) found.push_back(edge.follower);
    }
    return found;
  }

  // Those that read any output, or wait for it.
  std::vector<Node*> followers(const Node& node) {
    std::vector<Node*> found;
    for (const Edge& edge : followers_[&node]) found.push_back(edge.follower);
    return found;
  }

  size_t follower_count(const Node& node) { return followers_[&node].size(); }

  bool has_no_follower_but(const Node& node, const Node& follower) {
    const auto& edges = followers_[&node];
    const auto is_the_one = [&](const Edge& edge) { return edge.follower == &follower; };
    return std::all_of(edges.begin(), edges.end(), is_the_one);
  }

  // Replaces all inputs.
  void relink(Node& node, const std::vector<std::string>& inputs) {
    for (const std::string& input : node.input()) {
      auto& edges = followers_[node_of(input)];
      const auto is_ours = [&](const Edge& edge) { return edge.follower == &node; };
      edges.erase(std::remove_if(edges.begin(), edges.end(), is_ours), edges.end());
    }
    node.mutable_input()->Assign(inputs.begin(), inputs.end());
    link(node);
  }

  // Replaces the data inputs. The control inputs stay.
  void set_inputs(Node& node, std::vector<std::string> inputs) {
    for (const std::string& input : node.input()) {
      if (is_control(input)) inputs.push_back(input);
    }
    relink(node, inputs);
  }

  void set_input(Node& node, int i, std::string input) {
    std::vector<std::string> inputs(node.input().begin(), node.input().end());
    inputs[i] = std::move(input);
    relink(node, inputs);
  }

  // Has `reader` read `tensor` wherever it reads that output of `node`.
  void redirect(Node& reader, const Node& node, int output, const std::string& tensor) {
    for (int i = 0; i < reader.input_size(); ++i) {
      const std::string& input = reader.input(i);
      if (node_of(input) == &node && output_of(input) == output) set_input(reader, i, tensor);
    }
  }

  void wait_for(Node& node, const std::string& input) {
    std::vector<std::string> inputs(node.input().begin(), node.input().end());
    const Node* awaited = node_of(input);
    const auto is_awaited = [&](const std::string& each) { return node_of(each) == awaited; };
    if (std::any_of(inputs.begin(), inputs.end(), is_awaited)) return;
    inputs.push_back("^" + awaited->name());
    relink(node, inputs);
  }

  // `node` takes over the work of `absorbed`, so it waits for the same nodes, and no longer for it.
  void inherit_waits(Node& node, const Node& absorbed) {
    std::vector<std::string> inputs;
    for (const std::string& input : node.input()) {
      if (input != "^" + absorbed.name()) inputs.push_back(input);
    }
    for (const std::string& input : absorbed.input()) {
      const bool is_new = !std::count(inputs.begin(), inputs.end(), input);
      if (is_control(input) && is_new && node_of(input) != &node) inputs.push_back(input);
    }
    relink(node, inputs);
  }

  // Gives a node another op. Of its attributes, only those for the runtime stay.
  void convert(Node& node, const char* op) {
    node.set_op(op);
    auto& attributes = *node.mutable_attr();
    for (auto each = attributes.begin(); each != attributes.end();) {
      const bool stays = each->first[0] == '_' && each->first != "_output_shapes";
      each = stays ? std::next(each) : attributes.erase(each);
    }
  }

  void convert_to_native(Node& node, const char* op) {
    convert(node, op);
    set_attr(node, "instruction_set", instruction_set_);
  }

  // Keeps a node's name for a value that another node now computes.
  void alias(Node& node, const std::string& tensor, tf::DataType type = tf::DT_FLOAT) {
    convert(node, "Identity");
    set_attr(node, "T", type);
    set_inputs(node, {tensor});
  }

  // For a node that nothing follows any more.
  void retire(Node& node) {
    convert(node, "NoOp");
    relink(node, {});
  }

  // A new node beside `owner`, on its device.
  Node& add(const Node& owner, const std::string& role, const char* op,
            const std::vector<std::string>& inputs) {
    std::string name = owner.name() + "/tf1train_" + role;
    while (nodes_.count(name)) name += "_";
    Node& node = *(nodes_[name] = item_.graph.add_node());
    node.set_name(name);
    node.set_op(op);
    node.set_device(owner.device());
    relink(node, inputs);
    return node;
  }

  Node& add_copy(const Node& node, const std::string& role) {
    Node& copy = add(node, role, node.op().c_str(), {node.input().begin(), node.input().end()});
    *copy.mutable_attr() = node.attr();
    return copy;
  }

  // A node that is alive just where `tensor` is, which the Switch that gives it would not be.
  Node& add_anchor(const Node& owner, const std::string& tensor, tf::DataType type) {
    Node& anchor = add(owner, "anchor", "Identity", {tensor});
    set_attr(anchor, "T", type);
    return anchor;
  }

  // A constant waits for an anchor in order to be in the same loop and branch as its reader.
  Node& add_integers(const Node& owner, const Sizes& values, const Node& anchor) {
    Node& node = add(owner, "integers", "Const", {"^" + anchor.name()});
    set_attr(node, "dtype", tf::DT_INT32);
    set_attr(node, "value", integers(values, tf::DT_INT32, {int64_t(values.size())}));
    return node;
  }

  Node* node_of(const std::string& input) const {
    const auto found = nodes_.find(std::string(tf::ParseTensorName(input).node()));
    return found == nodes_.end() ? nullptr : found->second;
  }

 private:
  struct Edge {
    Node* follower;
    int output;  // Negative for a control edge.
  };

  void link(Node& node) {
    for (const std::string& input : node.input()) {
      followers_[node_of(input)].push_back({&node, output_of(input)});
    }
  }

  const tf::TensorShapeProto* inferred(const std::string& tensor) const {
    const tf::TensorId id = tf::ParseTensorName(tensor);
    const auto& outputs = properties_.GetOutputProperties(std::string(id.node()));
    return size_t(id.index()) < outputs.size() ? &outputs[id.index()].shape() : nullptr;
  }

  // Of the inputs and of the outputs.
  using Types = std::pair<std::vector<tf::DataType>, std::vector<tf::DataType>>;

  Types types(const Node& node) const {
    const tf::OpDef* op;
    tf::DataTypeVector inputs, outputs;
    if (ops_.LookUpOpDef(node.op(), &op).ok()) {
      tf::InOutTypesForNode(node, *op, &inputs, &outputs).IgnoreError();
    }
    Types found;
    for (const tf::DataType type : inputs) found.first.push_back(tf::BaseType(type));
    for (const tf::DataType type : outputs) found.second.push_back(tf::BaseType(type));
    return found;
  }

  Item& item_;
  const tf::OpRegistryInterface& ops_;
  Names preserved_;
  tf::grappler::GraphProperties properties_;
  std::string instruction_set_;
  std::unordered_map<std::string, Node*> nodes_;
  std::unordered_map<const Node*, std::vector<Edge>> followers_;
  std::unordered_map<std::string, std::unordered_set<int>> fed_;
};

}  // namespace tf1train::pass
