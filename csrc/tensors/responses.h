// The loops of local response normalisation.
#pragma once

#include "common/elementary.h"
#include "tensors/tensors.h"

namespace tf1train::tensors {
namespace {

// Calls visit(offset in the tensor, offset in the rows with zeros between them, lanes).
template <class Visit>
TF1TRAIN_INLINE void for_each_response(const Responses& r, Visit visit) {
  for (int64_t pixel = 0; pixel < r.pixels; ++pixel) {
    cpu::for_each_vector(r.channels, [&](int64_t channel, auto lanes) {
      const int64_t at = pixel * r.channels + channel;
      visit(at, at + (pixel + 1) * r.radius, lanes);
    });
  }
}

template <class Lanes>
TF1TRAIN_INLINE cpu::Vec<float> sum_around(const float* middle, int64_t radius, Lanes lanes) {
  cpu::Vec<float> sum = lanes.load(middle - radius);
  for (int64_t i = 1 - radius; i <= radius; ++i) sum += lanes.load(middle + i);
  return sum;
}

// Calls visit(those two offsets, lanes, the base of the power, the power).
template <class Visit>
TF1TRAIN_INLINE void for_each_norm(const Responses& r, float* squares, Visit visit) {
  for_each_response(r, [&](int64_t at, int64_t in_rows, auto lanes) {
    lanes.store(squares + in_rows, lanes.load(r.x + at) * lanes.load(r.x + at));
  });
  for_each_response(r, [&](int64_t at, int64_t in_rows, auto lanes) {
    const auto norm = r.bias + r.alpha * sum_around(squares + in_rows, r.radius, lanes);
    visit(at, in_rows, lanes, norm, cpu::elementary::exp(-r.beta * cpu::elementary::log(norm)));
  });
}

void normalize_locally(const Responses& given, float* rows, float* y) {
  const Responses r = given;
  for_each_norm(r, rows, [&](int64_t at, int64_t, auto lanes, auto, auto factor) {
    lanes.store(y + at, lanes.load(r.x + at) * factor);
  });
}

void normalize_locally_grad(const Responses& given, float* rows, float* shares, const float* y,
                            const float* y_grad, float* x_grad) {
  const Responses r = given;
  for_each_norm(r, rows, [&](int64_t at, int64_t in_rows, auto lanes, auto norm, auto factor) {
    const auto grad = lanes.load(y_grad + at);
    lanes.store(shares + in_rows, grad * lanes.load(y + at) / norm);
    lanes.store(x_grad + at, grad * factor);
  });
  for_each_response(r, [&](int64_t at, int64_t in_rows, auto lanes) {
    const auto through_norms = lanes.load(r.x + at) * sum_around(shares + in_rows, r.radius, lanes);
    lanes.store(x_grad + at, lanes.load(x_grad + at) - 2 * r.alpha * r.beta * through_norms);
  });
}

}  // namespace
}  // namespace tf1train::tensors
