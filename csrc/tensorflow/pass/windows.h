// Swaps convolutions and pools, and folds in the Pad before them and the Slice that undoes it.
#pragma once

#include <cstring>

#include "tensorflow/pass/residual.h"

namespace tf1train::pass {

struct WindowOp {
  const char *stock, *native;
  // Which inputs hold images or their gradients, the images' sizes, and the filter; or -1.
  int images, grad, sizes, filter;
  bool yields_images;

  bool has_in_name(const char* word) const { return std::strstr(stock, word); }
  bool pools() const { return has_in_name("Pool"); }
  bool yields_input_grad() const { return grad >= 0 && yields_images; }
};

constexpr WindowOp kWindowOps[] = {
    {"Conv2D", "Tf1trainConv", 0, -1, -1, 1, true},
    {"Conv", "Tf1trainConv", 0, -1, -1, 1, true},
    {"Conv2DBackpropInput", "Tf1trainConvInputGrad", -1, 2, 0, 1, true},
    {"Conv2DBackpropFilter", "Tf1trainConvFilterGrad", 0, 2, -1, -1, false},
    {"Conv3D", "Tf1trainConv", 0, -1, -1, 1, true},
    {"Conv3DBackpropInputV2", "Tf1trainConvInputGrad", -1, 2, 0, 1, true},
    {"Conv3DBackpropFilterV2", "Tf1trainConvFilterGrad", 0, 2, -1, -1, false},
    {"DepthwiseConv2dNative", "Tf1trainConv", 0, -1, -1, 1, true},
    {"DepthwiseConv2dNativeBackpropInput", "Tf1trainConvInputGrad", -1, 2, 0, 1, true},
    {"DepthwiseConv2dNativeBackpropFilter", "Tf1trainConvFilterGrad", 0, 2, -1, -1, false},
    {"MaxPool", "Tf1trainMaxPool", 0, -1, -1, -1, true},
    {"MaxPoolGrad", "Tf1trainMaxPoolGrad", 0, 2, -1, -1, true},
    {"MaxPool3D", "Tf1trainMaxPool", 0, -1, -1, -1, true},
    {"MaxPool3DGrad", "Tf1trainMaxPoolGrad", 0, 2, -1, -1, true},
    {"AvgPool", "Tf1trainAvgPool", 0, -1, -1, -1, true},
    {"AvgPoolGrad", "Tf1trainAvgPoolGrad", -1, 1, 0, -1, true},
    {"AvgPool3D", "Tf1trainAvgPool", 0, -1, -1, -1, true},
    {"AvgPool3DGrad", "Tf1trainAvgPoolGrad", -1, 1, 0, -1, true},
};

// Below this, most lanes of a vector would idle.
constexpr int64_t kFewestChannels = 8;

inline bool is_few(int64_t channels) { return channels >= 0 && channels < kFewestChannels; }

// The `per_axis` values for each axis between the batch and the channels, if the others are all
// `neutral`.
inline std::optional<Sizes> spatial(Sizes values, size_t per_axis, int64_t neutral,
                                    size_t axes = 2) {
  if (values.empty()) values.assign((axes + 2) * per_axis, neutral);
  if (values.size() != (axes + 2) * per_axis) return std::nullopt;
  const auto first = values.begin() + per_axis;
  const Sizes chosen(first, first + axes * per_axis);
  values.erase(first, first + axes * per_axis);
  const bool is_plain = values == Sizes(2 * per_axis, neutral);
  const bool is_valid = *std::min_element(chosen.begin(), chosen.end()) >= neutral;
  return is_plain && is_valid ? std::optional(chosen) : std::nullopt;
}

inline bool gains(const Graph& graph, const Node& node, const WindowOp& op) {
  if (op.pools() || op.has_in_name("Depthwise")) return true;
  const std::string& images = op.images < 0 ? node.name() : node.input(op.images);
  const int64_t channels = graph.shape(images)[3];
  const Sizes filter = graph.shape(op.filter < 0 ? node.name() : node.input(op.filter));
  const int64_t groups = filter[2] > 0 ? channels / filter[2] : 1;
  return groups <= 1 || filter[2] == 1 || !(is_few(filter[2]) || is_few(filter[3] / groups));
}

// The zeros that a Pad adds around each image, if it adds no others.
inline std::optional<Sizes> margin_of_pad(const Graph& graph, const Node* pad) {
  // A Pad of a variable holds the values that it had then.
  if (!pad || may_be_variable(graph, pad->input(0))) return std::nullopt;
  const Sizes amounts = graph.constant(*pad, 1);
  return amounts.empty() ? std::nullopt : spatial(amounts, 2, 0);
}

// The border that a Slice cuts from each image, if it cuts nothing else.
inline std::optional<Sizes> margin_of_slice(const Graph& graph, const Node* slice) {
  if (!slice) return std::nullopt;
  const Sizes begin = graph.constant(*slice, 1);
  const Sizes whole = graph.shape(slice->input(0)), part = graph.shape(slice->name());
  Sizes amounts;
  for (size_t i = 0; i < begin.size() && begin.size() == 4; ++i) {
    const bool is_known = (whole[i] >= 0 && part[i] >= 0) || (whole[i] == part[i] && part[i] != -1);
    if (!is_known) return std::nullopt;
    amounts.insert(amounts.end(), {begin[i], whole[i] - part[i] - begin[i]});
  }
  return amounts.empty() ? std::nullopt : spatial(amounts, 2, 0);
}

inline Sizes fold_margin(Graph& graph, Node& node, const WindowOp& op) {
  Node* pad = op.images < 0 ? nullptr : graph.source(node, op.images, "Pad");
  Node* slice = nullptr;
  if (op.yields_input_grad() && !graph.is_preserved(node)) {
    const std::vector<Node*> readers = graph.readers(node);
    if (readers.size() == 1 && readers[0]->op() == "Slice") slice = readers[0];
  }
  const auto padded = margin_of_pad(graph, pad), sliced = margin_of_slice(graph, slice);
  const auto margin = op.images < 0 ? sliced : padded;
  if (!margin || (op.yields_input_grad() && sliced != margin)) return Sizes(4, 0);
  if (pad) {
    graph.set_input(node, op.images, pad->input(0));
    graph.inherit_waits(node, *pad);
    graph.inherit_waits(node, *graph.node_of(pad->input(1)));
  }
  if (slice) {
    const std::vector<std::string> inputs = data_inputs(*slice);
    graph.alias(*slice, node.name());
    for (const std::string& input : inputs) graph.wait_for(*slice, input);
  }
  return *margin;
}

// The gradient of a ReLU whose output is pooled needs only the largest pixels.
inline bool absorb_relu_grad_after(Graph& graph, const Node& pool_grad) {
  Node* relu = only_reader(graph, pool_grad);
  if (!relu || relu->op() != "ReluGrad" || relu->input(1) != pool_grad.input(0)) return false;
  if (may_be_variable(graph, relu->input(1))) return false;
  graph.alias(*relu, pool_grad.name());
  return true;
}

inline void swap_window_op(Graph& graph, Node& node, const WindowOp& op) {
  const std::string layout = attr<std::string>(node, "data_format", "NHWC");
  const bool is_same = attr<std::string>(node, "padding", "") == "SAME";
  const Sizes all_strides = attr<Sizes>(node, "strides", {});
  const size_t axes = all_strides.size() == 5 ? 3 : 2;
  const auto strides = spatial(all_strides, 1, 1, axes);
  const auto dilations = spatial(attr<Sizes>(node, "dilations", {}), 1, 1, axes);
  const auto window = spatial(attr<Sizes>(node, "ksize", {}), 1, 1, axes);
  const auto pads = spatial(attr<Sizes>(node, "explicit_paddings", {}), 2, 0, axes);
  const bool is_known = layout == "NHWC" || layout == "NDHWC" || layout == "CHANNELS_LAST";
  const bool is_plain = attr<int64_t>(node, "batch_dims", 1) == 1 &&
                        attr(node, "Tshape", tf::DT_INT32) == tf::DT_INT32 &&
                        attr(node, "TInput", tf::DT_FLOAT) == tf::DT_FLOAT;
  if (!is_known || !is_plain || !strides || !dilations || !window || !pads) return;
  const Sizes no_zeros(2 * axes, 0);
  // Explicit padding could leave a pool's window with no pixel at all.
  if ((op.pools() && *pads != no_zeros) || !gains(graph, node, op)) return;

  graph.convert_to_native(node, op.native);
  set_attr(node, "strides", *strides);
  set_attr(node, "dilations", *dilations);
  set_attr(node, "same", is_same);
  set_attr(node, "pads", *pads);
  const bool takes_zeros = axes == 2 && !op.has_in_name("Avg");
  set_attr(node, "margin", takes_zeros ? fold_margin(graph, node, op) : no_zeros);
  if (op.pools()) {
    set_attr(node, "window", *window);
  } else {
    set_attr(node, "depthwise", op.has_in_name("Depthwise"));
  }
  if (node.op() == "Tf1trainMaxPoolGrad") {
    set_attr(node, "relu", axes == 2 && absorb_relu_grad_after(graph, node));
  }
}

}  // namespace tf1train::pass
