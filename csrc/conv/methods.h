// The ways to compute a convolution, of which choice.cc picks one. None takes an empty tensor.
#pragma once

#include <vector>

#include "conv/conv.h"

namespace tf1train::conv {

struct Method {
  decltype(conv::convolve)* convolve;
  decltype(conv::input_grad)* input_grad;
  decltype(conv::filter_grad)* filter_grad;
};

// One group, 1x1, no stride or padding: a plain matrix product.
extern const Method by_matrices;
// Any flat convolution: a matrix product for each tap, over the pixels where it misses the padding.
extern const Method by_taps;
// Any flat convolution: one product over whole windows, read from a padded copy of the images. For
// groups with too few channels to make a product for each tap.
extern const Method by_windows;
// One group, 2x2 to 3x3, no stride or dilation: 36 multiplications for a 4x4 tile, instead of 144.
// What it would not keep exact it leaves to by_taps.
extern const Method by_winograd;
// One group, no dilation: the sum of convolutions that are small enough for by_winograd.
extern const Method by_pieces;
std::vector<Convolution> shapes_of_pieces(const Convolution&);
// Groups of one channel, whose vectors run across the groups.
extern const Method by_channels;
// Volumes: a flat convolution of images whose channels are those of all the slices under a window.
extern const Method by_slices;

// The next three lack an entry, and serve only where the functions below say so.
// One group: dot products over the channels that are read, for a result with very few.
extern const Method by_dots;
// One group: only the products of those gradients that are not zero.
extern const Method by_nonzeros;
// by_windows, with the two sides exchanged. It takes a convolution that `has_twin`.
extern const Method by_twin;
bool has_twin(const Convolution&);

// One with all three entries. Winograd's method must see all windows to find the equal ones, so a
// part of a batch, which is not `whole`, does not get it.
const Method& method_for(const Executor&, const Convolution&, bool whole = true);
const Method& method_for_output(const Executor&, const Convolution&);
const Method& method_for_input_grad(const Executor&, const Convolution&, const float* y_grad);
const Method& method_for_filter_grad(const Executor&, const Convolution&, const float* y_grad);

// Some of the products of one pixel of a result. Bit i stands for the i-th pixel that it reads.
struct Terms {
  int64_t pixel;
  uint16_t reads;
  bool replaces;  // What the pixel holds, instead of adding to it.
};

// Those of a small convolution's output, or backward of its input's gradient. No pixel stands
// twice.
void add_by_taps(const Executor&, const Convolution&, bool is_backward, const float* from,
                 const float* filter, const std::vector<Terms>&, float* to);

}  // namespace tf1train::conv
