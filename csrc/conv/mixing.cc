// Average pooling and resizing. Both are linear along each axis by itself, so a row of the result
// comes from one weighted sum of whole rows, and then from weighted sums of that one's pixels.
#include <cmath>
#include <numeric>
#include <vector>

#include "conv/sliding.h"

namespace tf1train::conv {
namespace {

struct Link {
  int64_t input, output;
  float weight;
};

// The links of one axis, sorted by the side that is computed.
struct Mixing {
  Mixing(const std::vector<Link>& links, int64_t inputs, int64_t outputs, bool is_backward)
      : from(is_backward ? outputs : inputs),
        to(is_backward ? inputs : outputs),
        starts(to + 1),
        sources(links.size()),
        weights(links.size()) {
    for (const Link& link : links) ++starts[(is_backward ? link.input : link.output) + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    std::vector<int64_t> next = starts;
    for (const Link& link : links) {
      const int64_t place = next[is_backward ? link.input : link.output]++;
      sources[place] = is_backward ? link.output : link.input;
      weights[place] = link.weight;
    }
  }

  int64_t from, to;
  std::vector<int64_t> starts, sources;
  std::vector<float> weights;
};

struct Mixings {
  int64_t batch, channels;
  Mixing slices, rows, columns;
  bool averages = false;
};

void mix(const Executor& executor, const Mixings& m, const float* from, float* to) {
  const auto mix = sliding_kernels_of(executor).mix;
  const Mixing &slices = m.slices, &rows = m.rows, &columns = m.columns;
  const int64_t from_size = columns.from * m.channels, to_size = columns.to * m.channels;
  const int64_t count = m.batch * slices.to * rows.to;
  if (count == 0) return;
  const int64_t reads = ceil_div(slices.sources.size() * rows.sources.size(), slices.to * rows.to);
  for_each_rows(executor, count, reads * from_size + to_size, [&](Range block) {
    float* sum = Scratch::of_this_thread().out.reserve(from_size);
    std::vector<int64_t> sources;
    std::vector<float> weights;
    for (int64_t row = block.begin; row < block.end; ++row) {
      const int64_t y = row % rows.to, z = row / rows.to % slices.to;
      const int64_t image = row / rows.to / slices.to;
      sources.clear(), weights.clear();
      for (int64_t i = slices.starts[z]; i < slices.starts[z + 1]; ++i) {
        for (int64_t j = rows.starts[y]; j < rows.starts[y + 1]; ++j) {
          sources.push_back((image * slices.from + slices.sources[i]) * rows.from +
                            rows.sources[j]);
          weights.push_back(slices.weights[i] * rows.weights[j]);
        }
      }
      const int64_t entries[] = {0, int64_t(sources.size())};
      mix({entries, sources.data(), weights.data()}, 1, from, from_size, 0, sum);
      mix({columns.starts.data(), columns.sources.data(), columns.weights.data()}, columns.to, sum,
          m.channels, m.averages ? entries[1] : 0, to + row * to_size);
    }
  });
}

// Forward, one division at the end keeps the mean of whole numbers exact.
Mixing pooling(const Axis& axis, bool is_backward) {
  std::vector<Link> links;
  for (int64_t at = 0; at < axis.output; ++at) {
    const int64_t first = std::max<int64_t>(axis.source(at, 0), 0);
    const int64_t end = std::min(axis.source(at, axis.window), axis.input);
    const float weight = is_backward ? 1.f / (end - first) : 1;
    for (int64_t input = first; input < end; ++input) links.push_back({input, at, weight});
  }
  return {links, axis.input, axis.output, is_backward};
}

Mixings pooling(const Windows& w, bool is_backward) {
  return {w.batch,
          w.channels,
          pooling(w.slices, is_backward),
          pooling(w.rows, is_backward),
          pooling(w.columns, is_backward),
          !is_backward};
}

// Positions are rounded to float32 at each step, as TensorFlow rounds them.
float position(const Resizing& r, int64_t size, int64_t new_size, int64_t at) {
  const bool aligns = r.aligns_corners && new_size > 1;
  const float scale = aligns ? (size - 1) / float(new_size - 1) : size / float(new_size);
  return (r.has_half_pixel_centers ? at + 0.5f : float(at)) * scale;
}

std::vector<sliding::Between> neighbours(const Resizing& r, int64_t size, int64_t new_size) {
  std::vector<sliding::Between> all;
  for (int64_t at = 0; at < new_size; ++at) {
    const float place = position(r, size, new_size, at) - (r.has_half_pixel_centers ? 0.5f : 0);
    const auto within = [&](float whole) { return std::clamp<int64_t>(whole, 0, size - 1); };
    all.push_back({within(std::floor(place)), within(std::ceil(place)), place - std::floor(place)});
  }
  return all;
}

Mixing bilinear_grad(const Resizing& r, int64_t size, int64_t new_size) {
  std::vector<Link> links;
  int64_t at = 0;
  for (const sliding::Between& pair : neighbours(r, size, new_size)) {
    links.push_back({pair.first, at, 1 - pair.fraction});
    links.push_back({pair.second, at++, pair.fraction});
  }
  return {links, size, new_size, true};
}

Mixing nearest_grad(const Resizing& r, int64_t size, int64_t new_size) {
  std::vector<Link> links;
  for (int64_t at = 0; at < new_size; ++at) {
    const float place = position(r, size, new_size, at);
    const int64_t nearest = r.aligns_corners ? std::round(place) : std::floor(place);
    links.push_back({std::min(nearest, size - 1), at, 1});
  }
  return {links, size, new_size, true};
}

Mixings resizing(const Resizing& r, Mixing (*along)(const Resizing&, int64_t, int64_t)) {
  const Mixing one_slice({{0, 0, 1}}, 1, 1, true);
  return {r.batch, r.channels, one_slice, along(r, r.height, r.new_height),
          along(r, r.width, r.new_width)};
}

}  // namespace

void average_pool(const Executor& executor, const Windows& w, const float* x, float* y) {
  mix(executor, pooling(w, false), x, y);
}

void average_pool_grad(const Executor& executor, const Windows& w, const float* y_grad,
                       float* x_grad) {
  mix(executor, pooling(w, true), y_grad, x_grad);
}

void resize_bilinear(const Executor& executor, const Resizing& r, const float* x, float* y) {
  if (r.height == r.new_height && r.width == r.new_width) {
    return void(std::copy_n(x, r.batch * r.height * r.width * r.channels, y));
  }
  const auto rows = neighbours(r, r.height, r.new_height);
  const auto columns = neighbours(r, r.width, r.new_width);
  const int64_t row_size = r.width * r.channels, new_row_size = r.new_width * r.channels;
  for_each_rows(executor, r.batch * r.new_height, new_row_size, [&](Range block) {
    for (int64_t row = block.begin; row < block.end; ++row) {
      const float* image = x + row / r.new_height * r.height * row_size;
      const sliding::Between pair = rows[row % r.new_height];
      sliding_kernels_of(executor).interpolate(
          image + pair.first * row_size, image + pair.second * row_size, pair.fraction,
          columns.data(), r.new_width, r.channels, y + row * new_row_size);
    }
  });
}

void resize_bilinear_grad(const Executor& executor, const Resizing& r, const float* y_grad,
                          float* x_grad) {
  mix(executor, resizing(r, bilinear_grad), y_grad, x_grad);
}

void resize_nearest_grad(const Executor& executor, const Resizing& r, const float* y_grad,
                         float* x_grad) {
  mix(executor, resizing(r, nearest_grad), y_grad, x_grad);
}

}  // namespace tf1train::conv
