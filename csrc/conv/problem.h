// The shapes of a convolution and of a pool. Images are NHWC and filters HWIO, all float32.
// Volumes have an axis of slices before the height.
#pragma once

#include <cstdint>

namespace tf1train::conv {

// How a window slides along one axis.
struct Axis {
  int64_t input, output, window, stride, dilation;
  int64_t before;  // Pixels of padding. What comes after follows from the sizes.

  // The input position under one tap of one output's window. It may lie in the padding.
  int64_t source(int64_t at, int64_t tap) const { return at * stride + tap * dilation - before; }
  bool holds(int64_t position) const { return position >= 0 && position < input; }
};

struct Windows {
  int64_t batch, channels;
  Axis rows, columns;
  Axis slices = {1, 1, 1, 1, 1, 0};

  int64_t taps() const { return slices.window * rows.window * columns.window; }
  int64_t input_pixels() const { return batch * slices.input * rows.input * columns.input; }
  int64_t output_pixels() const { return batch * slices.output * rows.output * columns.output; }
  bool is_flat() const { return slices.input == 1 && slices.output == 1 && slices.window == 1; }
};

// `channels` and `filters` count those of all groups.
struct Convolution : Windows {
  int64_t filters, groups;

  int64_t filter_size() const { return taps() * (channels / groups) * filters; }
};

// Pixels of zeros around each image, which unlike other padding can be a window's largest value.
struct Margin {
  int64_t top, bottom, left, right;
};

struct Pool : Windows {
  Margin zeros;
};

// Images of one size, and where TensorFlow's resizing ops place the pixels of another among theirs.
struct Resizing {
  int64_t batch, channels, height, width, new_height, new_width;
  bool aligns_corners, has_half_pixel_centers;
};

enum class Activation { kNone, kRelu, kRelu6 };

}  // namespace tf1train::conv
