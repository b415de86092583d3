// What the CPU and CUDA kernels are asked to do.
#pragma once

#include <cstdint>

namespace tf1train {

enum class Element { kFloat32, kFloat64, kFloat16, kBfloat16 };
// kLegacy is kBorder with a linspace(-1, 1) output grid, and zeros on the last row and column.
enum class Padding { kZeros, kBorder, kReflection, kLegacy };

// Images, outputs and output gradients are NHWC arrays of `element`. Coordinates, their gradient
// and the images' gradient are "real": double for kFloat64, and float otherwise.
struct Problem {
  int64_t batch, height, width, channels, out_height, out_width;
  Element element;
  Padding padding;
  bool align_corners;
  bool affine;
  // Theta, [batch, 2, 3], if `affine`; else a grid, [batch, out_height, out_width, 2].
  const void* coordinates;
};

constexpr int kThetaSize = 6;

// Why the kernels cannot take these sizes, or null. A tensor may be of any size, but within one
// image pixels are counted in int32, and along a side in float32.
inline const char* size_error(const Problem& p) {
  constexpr int64_t kMaxSide = 1 << 24;
  const auto fits = [](int64_t height, int64_t width) {
    return height >= 0 && width >= 0 && height <= kMaxSide && width <= kMaxSide &&
           height * width <= INT32_MAX;
  };
  if (p.height < 1 || p.width < 1) return "images must be at least 1x1";
  if (!fits(p.height, p.width)) return "images must have under 2^31 pixels each, and 2^24 a side";
  if (p.affine && (p.out_height < 1 || p.out_width < 1)) return "out_size must be positive";
  if (fits(p.out_height, p.out_width)) return nullptr;
  return p.affine ? "out_size must be under 2^31 pixels, and 2^24 a side"
                  : "grid must have under 2^31 points an image, and 2^24 a side";
}

}  // namespace tf1train
