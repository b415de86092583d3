// Runs every operator on seeded random shapes, in arrays of exactly their size,
// for the sanitizers. Outputs start as NaN, so one that is not written shows.
// Each must be the same on 1 and 5 threads.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <thread>
#include <vector>

#include "conv/conv.h"
#include "conv/lstm.h"
#include "conv/matmul.h"
#include "tensors/tensors.h"
#include "updates/layouts.h"

using namespace tf1train;
using Array = std::vector<float>;

std::mt19937 generator(1);
cpu::InstructionSet instruction_set;

int64_t between(int64_t low, int64_t high) { return low + generator() % (high - low + 1); }

Array noise(int64_t size) {
  Array values(size);
  for (float& value : values) value = between(-1000, 1000) / 1000.f;
  return values;
}

// Noise in which runs of pixels are zeros, plain, hot or a repeat.
Array pictures(int64_t pixels, int64_t channels) {
  Array values = noise(pixels * channels);
  for (int64_t runs = between(0, 8); runs > 0; --runs) {
    const int64_t kind = between(0, 3), first = between(0, pixels - 1);
    const int64_t end = std::min(pixels, first + between(1, kind == 2 ? 2 : 200));
    for (int64_t i = first * channels; i < end * channels; ++i) {
      const float changed[] = {0, values[i % channels], 100 * values[i],
                               values[i - first * channels]};
      values[i] = changed[kind];
    }
  }
  return values;
}

void require(bool holds, const char* what) {
  if (!holds) std::printf("failed: %s\n", what), std::exit(1);
}

template <class Operator>
Array result_of(int64_t size, Operator compute) {
  Array results[2] = {Array(size, NAN), Array(size, NAN)};
  std::vector<std::thread> helpers;
  const auto start = [&](std::function<void()> work) { helpers.emplace_back(work); };
  compute(cpu::Executor{1, start, instruction_set}, results[0].data());
  compute(cpu::Executor{5, start, instruction_set}, results[1].data());
  for (std::thread& helper : helpers) helper.join();
  require(results[0] == results[1], "every output is written, whatever the number of threads");
  return results[0];
}

// Whether two inner products agree, to the rounding that their terms allow.
bool agree(const Array& a, const Array& b, const Array& c, const Array& d) {
  double gap = 0, squares = 0;
  for (size_t i = 0; i < a.size(); ++i) gap += double(a[i]) * b[i], squares += a[i] * a[i];
  for (size_t i = 0; i < c.size(); ++i) gap -= double(c[i]) * d[i], squares += c[i] * c[i];
  return std::abs(gap) <= 1e-4 * std::sqrt(squares);
}

conv::Axis axis(int64_t input, int64_t window, int64_t stride, int64_t dilation, int64_t padding) {
  const int64_t before = between(0, padding), after = between(0, padding);
  const int64_t span = (window - 1) * dilation + 1;
  input = std::max(input, span - before - after);
  return {input, (input + before + after - span) / stride + 1, window, stride, dilation, before};
}

enum Kind {
  kWinograd,
  kWideWinograd,
  kFewChannels,
  kGroups,
  kAny,
  kDepthwise,
  kVolume,
  kFewFilters,
  kPieces,
  kSparse,
  kKinds
};

conv::Convolution random_convolution(int kind) {
  const auto any = [&] {
    if (kind <= kWideWinograd) return axis(between(5, kind == kWinograd ? 36 : 14), 3, 1, 1, 3);
    const int64_t longest = kind == kFewChannels || kind == kDepthwise ? 40 : 12;
    return axis(between(1, longest), between(1, 5), between(1, 3), between(1, 2), 4);
  };
  if (kind == kDepthwise) {
    const int64_t channels = between(1, 70);
    return {{between(1, 4), channels, any(), any()}, channels * between(1, 2), channels};
  }
  if (kind == kVolume) {
    const int64_t groups = between(1, 2);
    return {{between(1, 2), groups * between(1, 9), any(), any(), any()},
            groups * between(1, 20),
            groups};
  }
  if (kind == kFewFilters) {
    const auto long_axis = [] { return axis(between(8, 30), between(1, 4), between(1, 2), 1, 3); };
    return {{between(1, 3), between(16, 50), long_axis(), long_axis()}, between(1, 5), 1};
  }
  if (kind == kPieces || kind == kSparse) {
    const auto wide = [] { return axis(between(12, 26), between(4, 6), between(1, 2), 1, 3); };
    const int64_t least = kind == kPieces ? 64 : 20;
    return {{2, between(least, 90), wide(), wide()}, between(least, 90), 1};
  }
  const int64_t groups = kind == kGroups ? between(2, 5) : 1;
  const int64_t most = kind == kWideWinograd ? 290 : 80;
  const int64_t depth = between(1, kind == kFewChannels ? 15 : most);
  return {{between(1, 4), groups * depth, any(), any()},
          groups * between(1, kind == kAny ? 300 : most),
          groups};
}

void convolve_at_random(int kind) {
  const conv::Convolution c = random_convolution(kind);
  const Array x = pictures(c.input_pixels(), c.channels), filter = noise(c.filter_size());
  Array grad = pictures(c.output_pixels(), c.filters);
  for (float& value : grad) value *= kind != kSparse || between(0, 15) == 0;
  const Array y = result_of(grad.size(), [&](auto executor, float* out) {
    conv::convolve(executor, c, x.data(), filter.data(), out);
  });
  const Array x_grad = result_of(x.size(), [&](auto executor, float* out) {
    conv::input_grad(executor, c, grad.data(), filter.data(), out);
  });
  const Array filter_grad = result_of(filter.size(), [&](auto executor, float* out) {
    conv::filter_grad(executor, c, x.data(), grad.data(), out);
  });
  require(agree(y, grad, x_grad, x), "the input's gradient is the transpose");
  require(agree(y, grad, filter_grad, filter), "the filter's gradient is the transpose");
}

void multiply_at_random() {
  const auto any = [] { return between(1, std::array{3, 20, 100, 400}[between(0, 3)]); };
  const int64_t rows = any(), depth = any() * between(1, 4), columns = any(), batch = between(1, 2);
  const Array left = noise(batch * rows * depth), right = noise(depth * columns);
  const Array bias = noise(columns);
  const bool turns_left = between(0, 1), turns_right = between(0, 1);
  conv::MatMul m{rows,
                 depth,
                 columns,
                 conv::Operand::stored(left.data(), turns_left ? rows : depth, turns_left),
                 conv::Operand::stored(right.data(), turns_right ? depth : columns, turns_right),
                 nullptr,
                 columns,
                 bias.data()};
  const Array product = result_of(batch * rows * columns, [&](auto executor, float* out) {
    m.out = out;
    conv::multiply_matrices(executor, m, {{batch, rows * depth, 0, rows * columns, 0}});
  });
  for (int trial = 0; trial < 20; ++trial) {
    const int64_t row = between(0, rows - 1), column = between(0, columns - 1);
    double sum = bias[column];
    for (int64_t i = 0; i < depth; ++i) {
      sum += *m.left.from(row, i).base * *m.right.from(i, column).base;
    }
    require(std::abs(sum - product[row * columns + column]) < 1e-3, "a product is its sum");
  }
}

void recur_at_random() {
  const int64_t steps = between(1, 9), batch = between(1, 90), inputs = between(1, 30);
  const int64_t units = between(1, 40), size = steps * batch * units;
  const Array x = noise(steps * batch * inputs), start = noise(batch * units), grad = noise(size);
  const Array w = noise((inputs + units) * 4 * units), bias = noise(4 * units);
  const Array peephole = noise(units);
  const float* p = between(0, 1) ? peephole.data() : nullptr;
  Array i(size), cs(size), f(size), o(size), ci(size), co(size);
  conv::Lstm l{steps,        batch,        inputs,   units,    false,     x.data(),
               start.data(), start.data(), w.data(), p,        p,         p,
               i.data(),     cs.data(),    f.data(), o.data(), ci.data(), co.data()};
  Array h = result_of(size, [&](auto executor, float* out) {
    l.h = out;
    conv::lstm(executor, l, bias.data(), 1, 3);
  });
  l.h = h.data();
  result_of(x.size(), [&](auto executor, float* out) {
    Array to_cs(start.size()), to_h(start.size()), to_w(w.size()), to_p(units), to_bias(4 * units);
    conv::lstm_grad(executor, l,
                    {grad.data(), grad.data(), out, to_cs.data(), to_h.data(), to_w.data(),
                     to_p.data(), to_p.data(), to_p.data(), to_bias.data()});
  });
}

void pool_at_random() {
  const auto any = [] { return axis(between(1, 50), between(1, 4), between(1, 3), 1, 2); };
  const conv::Pool p{{between(1, 4), between(1, 90), any(), any()}, {2, 2, 2, 2}};
  const Array x = noise(p.input_pixels() * p.channels),
              grad = noise(p.output_pixels() * p.channels);
  const Array y = result_of(
      grad.size(), [&](auto executor, float* out) { conv::max_pool(executor, p, x.data(), out); });
  const Array x_grad = result_of(x.size(), [&](auto executor, float* out) {
    conv::max_pool_grad(executor, p, x.data(), grad.data(), false, out);
  });
  require(agree(y, grad, x_grad, x), "the pool's gradient goes to the largest");
}

void pool_volumes_at_random() {
  const auto any = [] {
    const int64_t window = between(1, 4);
    return axis(between(1, 16), window, between(1, 3), 1, window / 2);
  };
  const conv::Pool p{{between(1, 4), between(1, 70), any(), any(), any()}, {}};
  const Array x = noise(p.input_pixels() * p.channels);
  const Array grad = noise(p.output_pixels() * p.channels);
  const Array largest = result_of(
      grad.size(), [&](auto executor, float* out) { conv::max_pool(executor, p, x.data(), out); });
  result_of(x.size(), [&](auto executor, float* out) {
    conv::max_pool_grad_to_ties(executor, p, x.data(), largest.data(), grad.data(), out);
  });
  const Array y = result_of(grad.size(), [&](auto executor, float* out) {
    conv::average_pool(executor, p, x.data(), out);
  });
  const Array x_grad = result_of(x.size(), [&](auto executor, float* out) {
    conv::average_pool_grad(executor, p, grad.data(), out);
  });
  require(agree(y, grad, x_grad, x), "the average's gradient is the transpose");
}

void resize_at_random() {
  const auto side = [] { return between(1, 50); };
  const int64_t placement = between(0, 2), images = between(1, 3), depth = between(1, 70);
  const conv::Resizing r{images, depth,  side(),         side(),
                         side(), side(), placement == 1, placement == 2};
  const Array x = noise(images * r.height * r.width * depth);
  const Array grad = noise(images * r.new_height * r.new_width * depth);
  const Array y = result_of(grad.size(), [&](auto executor, float* out) {
    conv::resize_bilinear(executor, r, x.data(), out);
  });
  const Array x_grad = result_of(x.size(), [&](auto executor, float* out) {
    conv::resize_bilinear_grad(executor, r, grad.data(), out);
  });
  require(agree(y, grad, x_grad, x), "the resizing's gradient is the transpose");
  result_of(x.size(), [&](auto executor, float* out) {
    conv::resize_nearest_grad(executor, r, grad.data(), out);
  });
}

void normalize_at_random() {
  const int64_t pixels = between(1, 3000), channels = between(1, 100), size = pixels * channels;
  const Array x = noise(size), grad = noise(size), gamma = noise(channels);
  const conv::BatchNorm n{pixels, channels, x.data(), gamma.data(), 1e-3f};
  Array mean(channels), variance(channels), total(size), gamma_grad(channels), beta_grad(channels);
  const Array y = result_of(size, [&](auto executor, float* out) {
    conv::batch_moments(executor, n, mean.data(), variance.data());
    conv::batch_norm(executor, n, mean.data(), variance.data(), n.gamma, n.x,
                     conv::Activation::kRelu, out);
  });
  result_of(size, [&](auto executor, float* out) {
    conv::batch_norm_grad(executor, n,
                          {{grad.data(), n.x, y.data(), total.data()},
                           mean.data(),
                           variance.data(),
                           true,
                           out,
                           gamma_grad.data(),
                           beta_grad.data()});
  });
}

void gate_at_random() {
  const int64_t batch = between(1, 4), pixels = between(1, 1500), channels = between(1, 100);
  const Array x = noise(batch * pixels * channels), grad = noise(x.size());
  const Array gates = noise(batch * channels);
  const conv::Gated g{batch, pixels, channels, x.data()};
  const Array y = result_of(x.size(), [&](auto executor, float* out) {
    conv::gate(executor, g, gates.data(), nullptr, nullptr, conv::Activation::kRelu, out);
  });
  Array total(x.size());
  const Array gates_grad = result_of(gates.size(), [&](auto executor, float* out) {
    conv::gates_grad(executor, g, {grad.data(), nullptr, y.data(), total.data()}, out);
  });
  require(agree(y, grad, gates_grad, gates), "the gates' gradient is the transpose");
  result_of(x.size(), [&](auto executor, float* out) {
    conv::gate(executor, g, gates.data(), gates.data(), grad.data(), conv::Activation::kNone, out);
  });
}

void update_at_random() {
  const int64_t height = between(1, 300), width = between(1, between(0, 3) ? 40 : 3000);
  const Array start = noise(height * width), grad = noise(start.size());
  const updates::Layout& layout = updates::kLayouts[between(0, std::size(updates::kLayouts) - 1)];
  result_of(start.size(), [&](auto executor, float* weights) {
    std::copy(start.begin(), start.end(), weights);
    std::vector<Array> slots(layout.variables - 1, Array(start.size(), 0.25f));
    updates::Dense dense{layout.rule, true, height * width, {weights}, {}, grad.data()};
    for (size_t i = 0; i < slots.size(); ++i) dense.variables[i + 1] = slots[i].data();
    std::fill_n(dense.settings, layout.settings, 0.5f);
    updates::apply(executor, dense);
  });
  std::vector<int64_t> rows(between(0, 50));
  for (int64_t& row : rows) row = between(0, height - 1);
  const Array added = noise(rows.size() * width), squares(added.size(), 0.5f);
  result_of(start.size(), [&](auto executor, float* weights) {
    std::copy(start.begin(), start.end(), weights);
    Array mean(start.size()), square(start.size());
    updates::apply(executor, {height,
                              width,
                              int64_t(rows.size()),
                              rows.data(),
                              {mean.data(), 0.9f, added.data()},
                              {square.data(), 0.9f, squares.data()},
                              weights,
                              0.1f,
                              1e-8f});
  });
}

void score_at_random() {
  const int64_t rows = between(1, 900), classes = between(2, 150), size = rows * classes;
  const Array x = noise(size);
  const tensors::Logits logits{x.data(), rows, classes};
  std::vector<int64_t> labels(rows);
  for (int64_t& label : labels) label = between(0, classes - 1);
  Array losses(rows);
  result_of(size, [&](auto executor, float* out) { tensors::softmax(executor, logits, out); });
  result_of(size, [&](auto executor, float* out) { tensors::log_softmax(executor, logits, out); });
  result_of(size, [&](auto executor, float* out) {
    tensors::cross_entropy(executor, logits, x.data(), losses.data(), out);
  });
  result_of(size, [&](auto executor, float* out) {
    tensors::sparse_cross_entropy(executor, logits, labels.data(), losses.data(), out);
  });
  result_of(size,
            [&](auto executor, float* out) { tensors::power(executor, x.data(), size, 3, out); });
  const tensors::Responses r{x.data(), rows, classes, between(0, 9), 1, 0.5f, 0.75f};
  const Array y = result_of(
      size, [&](auto executor, float* out) { tensors::normalize_locally(executor, r, out); });
  result_of(size, [&](auto executor, float* out) {
    tensors::normalize_locally_grad(executor, r, y.data(), x.data(), out);
  });
  const int64_t k = between(1, std::min(classes, tensors::kMostRanked));
  std::vector<int32_t> places(rows * k);
  result_of(rows * k, [&](auto executor, float* out) {
    require(!tensors::has_nan(executor, x.data(), size), "noise has no NaN");
    tensors::top_k(executor, logits, k, out, places.data());
  });
  result_of(classes * classes, [&](auto executor, float* out) {
    tensors::sum_rows(executor, {rows, classes, x.data(), labels.data()}, classes, out);
  });
}

void permute_at_random() {
  std::vector<int64_t> sizes, order;
  int64_t size = 1;
  for (int64_t rank = between(1, 4), axis = 0; axis < rank; ++axis) {
    sizes.push_back(between(1, rank < 3 ? 700 : 40));
    order.push_back(axis), size *= sizes.back();
  }
  std::shuffle(order.begin(), order.end(), generator);
  const Array x = result_of(size, [&](auto executor, float* out) {
    tensors::fill_uniformly(executor, {1, 2, 3}, size, out);
  });
  result_of(size, [&](auto executor, float* out) {
    tensors::permute(executor, sizes, order, x.data(), out);
  });
}

int main(int, char** arguments) {
  instruction_set = *cpu::find_instruction_set(arguments[1]);
  const int rounds = std::atoi(arguments[2]);
  for (int round = 0; round < rounds; ++round) {
    for (int kind = 0; kind < kKinds; ++kind) convolve_at_random(kind);
    for (int i = 0; i < 10; ++i) multiply_at_random();
    recur_at_random();
    pool_at_random();
    pool_volumes_at_random();
    resize_at_random();
    score_at_random();
    permute_at_random();
    normalize_at_random();
    gate_at_random();
    update_at_random();
  }
  std::printf("%d rounds passed\n", rounds);
}
