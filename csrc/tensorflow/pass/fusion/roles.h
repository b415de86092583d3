// Which nodes a fused op can stand for. tensorflow/fusion/lowering.h has a rule for each of them.
#pragma once

#include "fusion/kernels.h"
#include "tensorflow/core/graph/graph.h"
#include "tensorflow/pass/graph.h"

namespace tf1train::pass {

enum class Role {
  kNone,
  kConstant,  // So small that each fused op gets a copy.
  kMap,       // Computes element by element.
  kReduce,
  kView,     // Gives its input's elements another shape, or repeats them.
  kCut,      // Takes a part.
  kJoin,     // Concatenates.
  kMeasure,  // Reads only a shape.
  kSizes,    // Computes with integers, which may be shapes.
  kWait,     // Only passes on control dependencies.
};

inline bool is_measure(const Node& node) { return is_one_of(node, {"Shape", "ShapeN", "Size"}); }

inline bool has_small_value(const tf::Node& constant) {
  const tf::DataType type = constant.output_type(0);
  const tf::TensorShape shape(constant.attrs().Find("value")->tensor().tensor_shape());
  return (type == tf::DT_FLOAT || is_integer(type)) && shape.num_elements() <= 16;
}

// Or an empty tensor, if the input is no constant.
inline tf::Tensor constant_input(const tf::Node& node, int input) {
  const tf::Node* source;
  tf::Tensor value;
  if (node.input_node(input, &source).ok() && source->IsConstant()) {
    tf::GetNodeAttr(source->attrs(), "value", &value).IgnoreError();
  }
  return value;
}

inline bool has_small_whole_exponent(const tf::Node& power) {
  const tf::Tensor value = constant_input(power, 1);
  if (value.dims()) return false;
  const float exponent = *static_cast<const float*>(value.data());
  return exponent == 2 || exponent == 3 || exponent == 4;
}

inline bool skips_nothing(const tf::Node& strided_slice) {
  Sizes strides;
  append_integers(constant_input(strided_slice, 3), strides);
  return !strides.empty() && strides == Sizes(strides.size(), 1);
}

inline Role role_among_integers(const tf::Node& node) {
  static const Names kOps = {"Add",          "AddV2",    "BroadcastGradientArgs",
                             "ConcatOffset", "ConcatV2", "DynamicStitch",
                             "ExpandDims",   "FloorDiv", "FloorMod",
                             "GatherV2",     "Identity", "Maximum",
                             "Mul",          "Pack",     "Prod",
                             "Reshape",      "Slice",    "Squeeze",
                             "StridedSlice", "Sub",      "Unpack"};
  const std::string& op = node.type_string();
  const bool is_cast =
      op == "Cast" && (node.output_type(0) == tf::DT_FLOAT || is_integer(node.output_type(0)));
  return is_cast || kOps.count(op) ? Role::kSizes : Role::kNone;
}

inline Role role_among_floats(const tf::Node& node, const fusion::Kernels& kernels) {
  const Node& def = node.def();
  if (attr<std::string>(def, "data_format", "NHWC") != "NHWC") return Role::kNone;
  if (kernels.find(def.op()) || is_one_of(def, {"AddN", "BiasAdd", "Select"})) return Role::kMap;
  if (def.op() == "Pow") return has_small_whole_exponent(node) ? Role::kMap : Role::kNone;
  if (is_one_of(def, {"Sum", "Mean", "Max", "Min", "BiasAddGrad", "L2Loss"})) return Role::kReduce;
  if (is_one_of(def, {"Identity", "StopGradient", "Reshape", "ExpandDims", "Squeeze", "BroadcastTo",
                      "Tile", "Fill", "ZerosLike", "OnesLike"})) {
    return Role::kView;
  }
  if (is_one_of(def, {"Split", "SplitV", "Slice"})) return Role::kCut;
  if (def.op() == "StridedSlice") return skips_nothing(node) ? Role::kCut : Role::kNone;
  if (def.op() == "ConcatV2") return Role::kJoin;
  return is_measure(def) ? Role::kMeasure : Role::kNone;
}

// As far as the node alone tells.
inline Role role_of(const tf::Node& node, const fusion::Kernels& kernels) {
  const Node& def = node.def();
  const auto& inputs = node.input_types();
  if (node.IsConstant()) return has_small_value(node) ? Role::kConstant : Role::kNone;
  if (def.op() == "NoOp") return Role::kWait;
  if (inputs.empty()) return Role::kNone;
  if (std::all_of(inputs.begin(), inputs.end(), is_integer)) return role_among_integers(node);
  if (def.op() == "Cast") {
    const std::pair types(inputs[0], node.output_type(0));
    const bool is_truth = types == std::pair(tf::DT_BOOL, tf::DT_FLOAT) ||
                          types == std::pair(tf::DT_FLOAT, tf::DT_BOOL);
    return is_truth ? Role::kMap : Role::kNone;
  }
  if (is_one_of(def, {"LogicalAnd", "LogicalOr", "LogicalNot"})) return Role::kMap;
  const bool has_floats = attr(def, "T", tf::DT_INVALID) == tf::DT_FLOAT;
  return has_floats ? role_among_floats(node, kernels) : Role::kNone;
}

}  // namespace tf1train::pass
