// Whole windows, read in place from a padded copy of the images.
#pragma once

#include <cstring>
#include <vector>

#include "conv/tiling.h"

namespace tf1train::conv {

// A copy, with its padding, of the pixels that some rows of the output read. Entry e of window w is
// at base + starts[w] + entries[e], so a product reads the windows in place.
struct Strip {
  // `rows` are counted through the batch, and `filters` picks the groups.
  Strip(const Kernels& kernels, const Convolution& c, const float* x, Range rows, Range filters) {
    const Axis &down = c.rows, &across = c.columns;
    const int64_t depth = c.channels / c.groups, group = c.filters / c.groups;
    const Range channels{filters.begin / group * depth, ceil_div(filters.end, group) * depth};
    const int64_t pixel = c.groups > 1 ? odd_lines(channels.size()) : depth;
    const int64_t height = (down.window - 1) * down.dilation + 1;
    const int64_t width = across.source(across.output - 1, across.window - 1) + across.before + 1;
    const int64_t left = std::min(across.before, width),
                  used = std::min(across.input, width - left);
    const int64_t images = (rows.end - 1) / down.output - rows.begin / down.output + 1;
    const int64_t most_lines = rows.size() * std::min(down.stride, height) + images * height;
    float* line = Scratch::of_this_thread().left.reserve(most_lines * width * pixel);
    base = line;
    starts.reserve(rows.size() * across.output);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t image = row / down.output, top = down.source(row % down.output, 0);
      const bool follows = row > rows.begin && row % down.output > 0;
      for (int64_t y = top + (follows ? std::max<int64_t>(height - down.stride, 0) : 0);
           y < top + height; ++y, line += width * pixel) {
        const int64_t copied = down.holds(y) ? used : 0;
        std::fill(line, line + left * pixel, 0.f);
        std::fill(line + (left + copied) * pixel, line + width * pixel, 0.f);
        if (!copied) continue;
        const float* from = x + (image * down.input + y) * across.input * c.channels;
        if (c.groups == 1) {
          std::memcpy(line + left * pixel, from, copied * pixel * sizeof(float));
        } else {
          kernels.pack({from + channels.begin, c.channels}, copied, channels.size(),
                       line + left * pixel, pixel);
        }
      }
      for (int64_t column = 0; column < across.output; ++column) {
        starts.push_back(line - base + (column * across.stride - height * width) * pixel);
      }
    }
    entries.reserve(c.taps() * depth);
    for (int64_t r = 0; r < down.window; ++r) {
      for (int64_t s = 0; s < across.window; ++s) {
        const int64_t tap = (r * down.dilation * width + s * across.dilation) * pixel;
        for (int64_t channel = 0; channel < depth; ++channel) entries.push_back(tap + channel);
      }
    }
  }

  const float* base;
  std::vector<int64_t> starts, entries;
};

inline int64_t window_size(const Convolution& c) { return c.taps() * (c.channels / c.groups); }

}  // namespace tf1train::conv
