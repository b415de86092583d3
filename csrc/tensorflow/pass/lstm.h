// Swaps in the native LSTM for TensorFlow's block ops.
#pragma once

#include "tensorflow/pass/graph.h"

namespace tf1train::pass {

inline bool is_block_lstm(const Node& node) {
  return is_one_of(
      node, {"LSTMBlockCell", "BlockLSTM", "BlockLSTMV2", "BlockLSTMGrad", "BlockLSTMGradV2"});
}

inline void swap_block_lstm(Graph& graph, Node& node) {
  const Node stock = node;
  const bool is_gradient = starts_with(stock, "BlockLSTMGrad");
  graph.convert_to_native(node, is_gradient ? "Tf1trainLstmGrad" : "Tf1trainLstm");
  set_attr(node, "use_peephole", attr(stock, "use_peephole", false));
  const bool is_v2 = is_one_of(stock, {"BlockLSTMV2", "BlockLSTMGradV2"});
  set_attr(node, "forget_gate_is_second", is_v2);
  if (is_gradient) {
    set_attr(node, "inputs", int(graph.input_types(stock).size()) - 1);
    set_attr(node, "outputs", int(graph.output_types(stock).size()));
  } else {
    set_attr(node, "lengths", stock.op() == "LSTMBlockCell" ? 0 : 1);
    set_attr(node, "forget_bias", attr(stock, "forget_bias", is_v2 ? 0.f : 1.f));
    set_attr(node, "cell_clip", attr(stock, "cell_clip", is_v2 ? 0.f : 3.f));
  }
}

}  // namespace tf1train::pass
