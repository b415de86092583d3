// How Winograd's method cuts a batch of images into tiles.
#pragma once

#include "conv/tiling.h"

namespace tf1train::conv {

template <class T>
struct Images {
  T* base;
  int64_t height, width, channels;

  // The first channel of a pixel, or `outside` for a place in the padding.
  T* pixel(int64_t image, int64_t y, int64_t x, T* outside) const {
    const bool is_inside = y >= 0 && y < height && x >= 0 && x < width;
    return is_inside ? base + ((image * height + y) * width + x) * channels : outside;
  }
};

template <class T>
Images<T> inputs(const Convolution& c, T* base) {
  return {base, c.rows.input, c.columns.input, c.channels};
}

template <class T>
Images<T> outputs(const Convolution& c, T* base) {
  return {base, c.rows.output, c.columns.output, c.filters};
}

// Images with `up` rows and `left` columns of zeros before them, and any number after. The windows
// that read them have sides of 2 or 3.
struct Padded {
  Images<const float> images;
  int64_t up, left;
  int64_t window_height = 3, window_width = 3;

  const float* pixel(int64_t image, int64_t y, int64_t x, const float* zeros) const {
    return images.pixel(image, y - up, x - left, zeros);
  }
};

struct Place {
  int64_t image, y, x;
};

// A tile, and a bit for each pixel of its patch that is to be read as zeros.
struct ChosenTile {
  int64_t number;
  uint64_t hidden;
};

// The 4x4 tiles that cover a batch of outputs, counted by rows.
struct Tiles {
  Tiles(int64_t batch, int64_t height, int64_t width)
      : batch(batch),
        height(height),
        width(width),
        down(ceil_div(height, kTile)),
        across(ceil_div(width, kTile)),
        count(batch * down * across) {}

  Place corner(int64_t tile) const {
    return {tile / across / down, tile / across % down * kTile, tile % across * kTile};
  }

  // Points to each pixel of the square that starts at a tile's corner, or else to `outside`.
  template <int kSide, class Source, class T>
  void locate(int64_t tile, const Source& source, T* outside, T* (&pixels)[kSide * kSide]) const {
    const Place at = corner(tile);
    for (int64_t r = 0; r < kSide; ++r) {
      for (int64_t s = 0; s < kSide; ++s) {
        pixels[r * kSide + s] = source.pixel(at.image, at.y + r, at.x + s, outside);
      }
    }
  }

  // The rows of pixels that the tiles of `block` reach and earlier ones do not, if each reaches to
  // `reach` rows below its top.
  template <class T>
  Region new_rows(Range block, const Images<T>& images, int64_t reach, Range channels) const {
    const auto end_of = [&](int64_t tiles) {
      const int64_t band = (std::min(tiles, count) - 1) / across;
      const int64_t rows = std::clamp<int64_t>(band % down * kTile + reach, 0, images.height);
      return tiles ? (band / down * images.height + rows) * images.width : 0;
    };
    const int64_t first = end_of(block.begin);
    return {images.base + first * images.channels + channels.begin, end_of(block.end) - first,
            images.channels, channels.size()};
  }

  int64_t batch, height, width, down, across, count;
};

}  // namespace tf1train::conv
