// Convolution of volumes. Each slice of the output is a flat convolution of one stacked image,
// which holds for each group the channels of all the slices under its window.
#include <cstring>

#include "conv/methods.h"
#include "conv/sliding.h"

namespace tf1train::conv {
namespace {

// Images are stacked all at once up to the first number of floats, and else in smaller parts.
constexpr int64_t kMostFloats = 32 << 20, kFloatsInPart = 4 << 20;

constexpr Method kBest = {convolve, input_grad, filter_grad};

class Stacks {
 public:
  Stacks(const Executor& executor, const Convolution& c)
      : executor_(executor),
        c_(c),
        depth_(c.channels / c.groups),
        row_size_(c.columns.input * c.channels),
        image_size_(c.rows.input * row_size_ * c.slices.window),
        count_(c.batch * c.slices.output),
        is_whole_(count_ * image_size_ <= kMostFloats) {}

  // Calls visit(method, flat convolution, images, their offset in the output) for each part.
  template <class Visit>
  void each(Visit visit) const {
    Blocks::of_at_most(is_whole_ ? count_ : kFloatsInPart / image_size_, {0, count_})
        .each([&](Range images) {
          const Convolution flat{
              {images.size(), c_.channels * c_.slices.window, c_.rows, c_.columns},
              c_.filters,
              c_.groups};
          visit(is_whole_ ? kBest : method_for(executor_, flat, false), flat, images,
                images.begin * c_.rows.output * c_.columns.output * c_.filters);
        });
  }

  float* room_for(Range images) { return buffer_.reserve(images.size() * image_size_); }

  const float* stack(Range images, const float* x) {
    float* stacked = room_for(images);
    const int64_t taps = c_.slices.window, height = c_.rows.input;
    for_each_rows(executor_, images.size() * height, taps * row_size_, [&](Range rows) {
      const float* zeros = Scratch::of_this_thread().zero_pixel(row_size_);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        for (int64_t tap = 0; tap < taps; ++tap) {
          const int64_t slice = slice_under(images.begin + row / height, tap);
          const float* from = slice < 0 ? zeros : x + (slice * height + row % height) * row_size_;
          float* to = stacked + row * taps * row_size_ + tap * depth_;
          if (depth_ == 1) {
            for (int64_t at = 0; at < row_size_; ++at) to[at * taps] = from[at];
            continue;
          }
          for (int64_t at = 0; at < row_size_; at += depth_) {
            std::memcpy(to + at * taps, from + at, depth_ * sizeof(float));
          }
        }
      }
    });
    return stacked;
  }

  // Windows share slices, so a task is one row of all of them.
  void add_unstacked(Range images, const float* stacked, float* x_grad) const {
    const auto add = kernels_of(executor_).add;
    const int64_t taps = c_.slices.window, height = c_.rows.input;
    for_each_rows(executor_, height, images.size() * taps * row_size_, [&](Range rows) {
      for (int64_t image = 0; image < images.size(); ++image) {
        for (int64_t tap = 0; tap < taps; ++tap) {
          const int64_t slice = slice_under(images.begin + image, tap);
          if (slice < 0) continue;
          const float* from = stacked + image * image_size_ + tap * depth_;
          float* to = x_grad + slice * height * row_size_;
          for (int64_t at = rows.begin * row_size_; at < rows.end * row_size_; at += depth_) {
            depth_ == 1 ? void(to[at] += from[at * taps]) : add(from + at * taps, depth_, to + at);
          }
        }
      }
    });
  }

  // Calls visit(offset in the filter, offset in the flat filter, floats) for each tap.
  template <class Visit>
  void for_each_tap(Visit visit) const {
    const int64_t size = depth_ * c_.filters, flat_taps = c_.rows.window * c_.columns.window;
    for (int64_t tap = 0; tap < c_.taps(); ++tap) {
      visit(tap * size, (tap % flat_taps * c_.slices.window + tap / flat_taps) * size, size);
    }
  }

  const float* flatten(const float* filter) {
    float* flat = filter_.reserve(c_.filter_size());
    for_each_tap([&](int64_t at, int64_t flat_at, int64_t size) {
      std::copy_n(filter + at, size, flat + flat_at);
    });
    return flat;
  }

 private:
  // Counted through the batch, or -1 in the padding.
  int64_t slice_under(int64_t image, int64_t tap) const {
    const int64_t z = c_.slices.source(image % c_.slices.output, tap);
    return c_.slices.holds(z) ? image / c_.slices.output * c_.slices.input + z : -1;
  }

  const Executor& executor_;
  const Convolution& c_;
  int64_t depth_, row_size_, image_size_, count_;
  bool is_whole_;
  Buffer buffer_, filter_;
};

void forward(const Executor& executor, const Convolution& c, const float* x, const float* filter,
             float* y) {
  Stacks stacks(executor, c);
  const float* weights = stacks.flatten(filter);
  stacks.each([&](const Method& method, const Convolution& flat, Range images, int64_t at) {
    method.convolve(executor, flat, stacks.stack(images, x), weights, y + at);
  });
}

void backward(const Executor& executor, const Convolution& c, const float* y_grad,
              const float* filter, float* x_grad) {
  Stacks stacks(executor, c);
  const float* weights = stacks.flatten(filter);
  std::fill_n(x_grad, c.input_pixels() * c.channels, 0.f);
  stacks.each([&](const Method& method, const Convolution& flat, Range images, int64_t at) {
    float* stacked = stacks.room_for(images);
    method.input_grad(executor, flat, y_grad + at, weights, stacked);
    stacks.add_unstacked(images, stacked, x_grad);
  });
}

void sum_over_parts(const Executor& executor, const Convolution& c, const float* x,
                    const float* y_grad, float* filter_grad) {
  Stacks stacks(executor, c);
  Buffer buffer;
  float* part = buffer.reserve(c.filter_size());
  std::fill_n(filter_grad, c.filter_size(), 0.f);
  stacks.each([&](const Method&, const Convolution& flat, Range images, int64_t at) {
    // A sum over windows need not see the equal ones together.
    kBest.filter_grad(executor, flat, stacks.stack(images, x), y_grad + at, part);
    stacks.for_each_tap([&](int64_t to, int64_t from, int64_t size) {
      kernels_of(executor).add(part + from, size, filter_grad + to);
    });
  });
}

}  // namespace

const Method by_slices = {forward, backward, sum_over_parts};

}  // namespace tf1train::conv
