// A rotated row crosses the image in a way that the hardware's prefetcher does not follow, and a
// sampler that waits for memory runs at a third of its speed. Prefetches are spread through the
// inner loops, because a burst of them stalls as the loads would have.
#pragma once

#include "sampler/geometry.h"

namespace tf1train::cpu {
namespace {

constexpr int kCacheLine = 64;
// How far ahead to fetch an array that is read or written in order.
constexpr int kStreamAhead = 2048;

// The address is an integer because it may lie outside any array.
SAMPLER_INLINE void prefetch(const void* base, int64_t bytes) {
  __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(base) + bytes));
}

// Memory is fastest in order. So where two images fit the cache, and most of each is likely to be
// used, each output pixel fetches its share of the next image.
class NextImage {
 public:
  template <class T>
  NextImage(const Problem& p, int64_t index, const T* image) : address_(uintptr_t(image)) {
    const int64_t pixels = p.height * p.width, out_pixels = p.out_height * p.out_width;
    const int64_t bytes = pixels * p.channels * sizeof(T);
    if (index + 1 < p.batch && bytes <= 1 << 20 && pixels <= 4 * out_pixels && out_pixels > 0) {
      address_ += bytes;
      share_ = (bytes << kFractionBits) / out_pixels;
    }
  }

  bool active() const { return share_ > 0; }
  int64_t bytes_per_pixel() const { return share_ >> kFractionBits; }

  // The same, with output pixels counted from `pixel`.
  NextImage from(int64_t pixel) const {
    NextImage moved = *this;
    moved.address_ += pixel * share_ >> kFractionBits;
    return moved;
  }

  // Fetches one line, into the outer caches only.
  SAMPLER_INLINE void fetch(int pixel, int64_t bytes = 0) const {
    const uintptr_t address = address_ + (pixel * share_ >> kFractionBits) + bytes;
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
  }

 private:
  static constexpr int kFractionBits = 8;
  uintptr_t address_;
  int64_t share_ = 0;
};

}  // namespace
}  // namespace tf1train::cpu
