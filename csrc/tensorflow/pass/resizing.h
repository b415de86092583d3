// Swaps bilinear resizing, and the gradients of bilinear and nearest-neighbour resizing.
#pragma once

#include "tensorflow/pass/windows.h"

namespace tf1train::pass {

inline bool is_resizing(const Node& node) {
  return is_one_of(node, {"ResizeBilinear", "ResizeBilinearGrad", "ResizeNearestNeighborGrad"});
}

inline void swap_resizing(Graph& graph, Node& node) {
  const bool aligns = attr(node, "align_corners", false);
  const bool has_centers = attr(node, "half_pixel_centers", false);
  // TensorFlow refuses both at once, and has a kernel of its own for photos.
  if (aligns && has_centers) return;
  if (node.op() == "ResizeBilinear" && graph.shape(node.input(0))[3] < kFewestChannels) return;
  graph.convert_to_native(node, ("Tf1train" + node.op()).c_str());
  set_attr(node, "align_corners", aligns);
  set_attr(node, "half_pixel_centers", has_centers);
}

}  // namespace tf1train::pass
