// The nodes that a fused op stands for, which TensorFlow's own kernels can still run one by one.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/public/version.h"

namespace tf1train::fusion {

namespace tf = tensorflow;
using Tensors = std::vector<tf::Tensor>;

// Tensors are in numbered slots: first the op's inputs, then each node's outputs in turn.
class Subgraph {
 public:
  struct Node {
    tf::NodeDef def;
    std::vector<int> inputs;
    int first_output;
    tf::Tensor value;  // Of a constant.

    mutable std::once_flag created;
    mutable std::unique_ptr<tf::OpKernel> kernel;
    mutable absl::Status status;
  };

  absl::Status read(tf::OpKernelConstruction* c) {
    std::vector<std::string> definitions;
    std::vector<int> output_counts;
    TF_RETURN_IF_ERROR(c->GetAttr("nodes", &definitions));
    TF_RETURN_IF_ERROR(c->GetAttr("output_counts", &output_counts));
    TF_RETURN_IF_ERROR(c->GetAttr("results", &results_));
    nodes_ = std::vector<Node>(definitions.size());
    slot_count_ = c->num_inputs();
    const auto exists = [&](int slot) { return slot >= 0 && slot < slot_count_; };
    bool is_valid = output_counts.size() == nodes_.size() && results_.size() == c->num_outputs();
    for (size_t i = 0; is_valid && i < nodes_.size(); ++i) {
      Node& node = nodes_[i];
      is_valid = node.def.ParseFromString(definitions[i]);
      for (const std::string& input : node.def.input()) {
        node.inputs.push_back(std::atoi(input.c_str()));
        is_valid &= exists(node.inputs.back());
      }
      if (node.def.op() == "Const") TF_RETURN_IF_ERROR(GetNodeAttr(node.def, "value", &node.value));
      node.first_output = slot_count_;
      slot_count_ += output_counts[i];
    }
    if (is_valid && std::all_of(results_.begin(), results_.end(), exists)) return absl::OkStatus();
    return absl::InvalidArgumentError("The nodes of this fused op are damaged.");
  }

  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<int>& results() const { return results_; }

  // Slots with the op's inputs.
  Tensors slots(tf::OpKernelContext* c) const {
    Tensors all(slot_count_);
    for (int i = 0; i < c->num_inputs(); ++i) all[i] = c->input(i);
    return all;
  }

  absl::Status run(tf::OpKernelContext* c) const {
    Tensors all = slots(c);
    std::vector<int> uses(all.size());
    for (const int slot : results_) ++uses[slot];
    for (const Node& node : nodes_) {
      for (const int slot : node.inputs) ++uses[slot];
    }
    for (const Node& node : nodes_) {
      TF_RETURN_IF_ERROR(run_node(c, node, all));
      for (const int slot : node.inputs) {
        if (--uses[slot] == 0) all[slot] = {};
      }
    }
    for (size_t i = 0; i < results_.size(); ++i) c->set_output(i, all[results_[i]]);
    return absl::OkStatus();
  }

  static absl::Status run_node(tf::OpKernelContext* c, const Node& node, Tensors& slots) {
    if (node.def.op() == "Const") {
      slots[node.first_output] = node.value;
      return absl::OkStatus();
    }
    std::call_once(node.created, [&] {
      node.kernel = tf::CreateOpKernel(tf::DEVICE_CPU, c->device(), c->get_allocator({}), node.def,
                                       TF_GRAPH_DEF_VERSION, &node.status);
    });
    TF_RETURN_IF_ERROR(node.status);
    // With a second reference to each input, the kernel does not write over it.
    Tensors inputs;
    for (const int slot : node.inputs) inputs.push_back(slots[slot]);
    std::vector<tf::TensorValue> values(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) values[i].tensor = &inputs[i];
    const std::vector<tf::AllocatorAttributes> attributes(node.kernel->num_outputs());
    tf::OpKernelContext::Params params;
    params.device = c->device();
    params.op_kernel = node.kernel.get();
    params.inputs = values;
    params.output_attr_array = attributes.data();
    tf::OpKernelContext own(&params);
    node.kernel->Compute(&own);
    // Python finds the failed op by the first name in the message.
    if (!own.status().ok()) return tf::AttachDef(own.status(), node.def);
    for (int i = 0; i < own.num_outputs(); ++i) {
      slots[node.first_output + i] = *own.mutable_output(i);
    }
    return absl::OkStatus();
  }

 private:
  std::vector<Node> nodes_;
  std::vector<int> results_;
  int slot_count_ = 0;
};

}  // namespace tf1train::fusion
