// The ways to compute a convolution, of which conv.cc picks one. None takes an empty tensor.
#pragma once

#include <vector>

#include "conv/conv.h"

namespace tf1train::conv {

struct Method {
  decltype(conv::convolve)* convolve;
  decltype(conv::input_grad)* input_grad;
  decltype(conv::filter_grad)* filter_grad;
};

// Any flat convolution: a matrix product for each tap, over the pixels where it misses the padding.
extern const Method by_taps;
// Any flat convolution: one product over whole windows, read from a padded copy of the images. For
// groups with too few channels to make a product for each tap.
extern const Method by_windows;
// One group, 3x3, no stride or dilation: 36 multiplications for each 4x4 tile, instead of 144.
// What it would not keep exact it leaves to by_taps.
extern const Method by_winograd;
// Groups of one channel, whose vectors run across the groups.
extern const Method by_channels;
// Volumes: a flat convolution of images whose channels are those of all the slices under a window.
extern const Method by_slices;

// Only one that is `whole`, and no part of a batch, may get by_winograd,
// which must see all windows to find the equal ones.
const Method& method_for(const Convolution&, bool whole = true);

// Some of the products of one pixel of a result. Bit i stands for the i-th pixel that it reads.
struct Terms {
  int64_t pixel;
  uint16_t reads;
  bool replaces;  // What the pixel holds, instead of adding to it.
};

// Those of a 3x3 convolution's output, or backward of its input's gradient. No pixel stands twice.
void add_by_taps(const Executor&, const Convolution&, bool is_backward, const float* from,
                 const float* filter, const std::vector<Terms>&, float* to);

}  // namespace tf1train::conv
