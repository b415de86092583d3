#include "conv/matmul.h"

#include "conv/products.h"

namespace tf1train::conv {
namespace {

// With more rows than this, a strip of the right side is read often enough to be worth packing.
constexpr int64_t kManyRows = 96;
// Multiples of the heights of the register tiles, in both instruction sets.
constexpr int64_t kTileRows = 12, kDotRows = 15;

int64_t lanes_of(const Kernels& kernels) { return kernels.strip < kPanel ? 8 : 16; }

MatMul part_of(MatMul m, Range rows, Range depth, Range columns) {
  m.rows = rows.size(), m.depth = depth.size(), m.columns = columns.size();
  m.left = m.left.from(rows.begin, depth.begin);
  m.right = m.right.from(depth.begin, columns.begin);
  m.out += rows.begin * m.out_stride + columns.begin;
  m.addend = shifted(m.addend, rows.begin * m.addend_stride + columns.begin);
  return m;
}

// Calls visit(part, range) for blocks of the depth, of which each adds to the one before it.
template <class Visit>
void for_each_depth(const MatMul& m, int64_t most, Visit visit) {
  if (m.depth <= most * 5 / 4) return visit(m, Range{0, m.depth});
  Blocks::of_at_most(most, {0, m.depth}, kLine).each([&](Range depth) {
    MatMul part = part_of(m, {0, m.rows}, depth, {0, m.columns});
    if (depth.begin > 0) part.addend = m.out, part.addend_stride = m.out_stride;
    part.relu &= depth.end == m.depth;
    visit(part, depth);
  });
}

// Rows that lie a multiple of this far apart crowd into a few of a cache's sets.
bool crowds_cache(int64_t stride) { return stride % 256 == 0; }

// The left side of `m` as it is best read, which may be from a copy.
Operand readable_left(const Kernels& kernels, const MatMul& m) {
  const bool is_turned = m.left.column_stride != 1;
  const int64_t stride = is_turned ? m.left.column_stride : m.left.row_stride;
  if (!crowds_cache(stride) || m.columns < (is_turned ? 256 : 1024)) return m.left;
  const int64_t height = is_turned ? m.depth : m.rows, width = is_turned ? m.rows : m.depth;
  float* copy = Scratch::of_this_thread().left.reserve(height * odd_lines(width));
  kernels.pack({m.left.base, stride}, height, width, copy, odd_lines(width));
  return Operand::stored(copy, odd_lines(width), is_turned);
}

// Has `p`, which is a strip of `m`, prefetch its share of what comes next on the left side.
void fetch_left_ahead(const MatMul& m, int64_t column, bool goes_deeper, Product& p) {
  if (m.left.column_stride == 1) {
    p.rows_ahead = column == 0 && m.rows > kManyRows && m.depth >= 2 * kLine ? 2 * kTileRows : 0;
  } else if (goes_deeper) {
    const int64_t lines = ceil_div(m.rows, kLine), first = lines * column / m.columns;
    const int64_t end = lines * (column + p.columns) / m.columns;
    p.next_left = {m.left.from(first * kLine, m.depth).base, m.depth, m.left.column_stride,
                   (end - first) * kLine};
  }
}

// Register tiles whose vectors run along the columns. They read the right side where it lies, if
// its columns are consecutive.
void multiply_in_tiles(const Kernels& kernels, const MatMul& whole, int64_t most_depth) {
  const int64_t lanes = lanes_of(kernels), stride = whole.right.row_stride;
  const bool is_plain = whole.right.column_stride == 1;
  const int64_t strip = whole.rows <= 2 && is_plain ? 8 * lanes : kernels.strip;
  const bool copies = stride > strip && whole.rows > (crowds_cache(stride) ? kTileRows : kManyRows);
  float* panel = Scratch::of_this_thread().panel.reserve(kDeepest * (strip + kLine));
  for_each_depth(whole, most_depth, [&](const MatMul& m, Range depth) {
    const Operand left = readable_left(kernels, m);
    const bool is_turned = left.column_stride != 1;
    Offsets offsets;
    for (int64_t i = 0; is_turned && i < m.depth; ++i) offsets[i] = i * left.column_stride;
    Product p{{left.base, left.row_stride}, is_turned ? offsets.data() : kConsecutive.data()};
    p.rows = m.rows, p.depth = m.depth, p.relu = m.relu;

    for (int64_t column = 0; column < m.columns; column += p.columns) {
      const bool is_last = m.columns - column <= strip + lanes;
      p.columns = is_last ? m.columns - column : strip;
      p.out = {m.out + column, m.out_stride};
      p.addend = {shifted(m.addend, column), m.addend_stride};
      const float* right = m.right.from(0, column).base;
      // Whole vectors would reach past the end of the last row.
      const bool overruns = p.columns % lanes && (whole.depth - depth.end) * m.columns < lanes;
      if (is_plain && !overruns) {
        p.panel = right, p.panel_stride = stride, p.copy = copies ? panel : nullptr;
      } else {
        p.panel = panel, p.panel_stride = 0, p.copy = nullptr;
        const int64_t step = is_plain ? stride : m.right.column_stride;
        Weights{right, step, !is_plain}.pack(kernels, {0, m.depth}, {0, p.columns}, panel);
      }
      if (is_plain) {
        const float* next = is_last ? m.right.from(m.depth, 0).base : right + strip;
        // A line that two strips share comes with the first of them.
        p.next_panel = is_last && depth.end == whole.depth ? nullptr : next + kLine - 1;
        p.next_stride = stride;
      }
      // A narrow product uses its left side too briefly to wait for it.
      if (m.columns <= 2 * kPanel) fetch_left_ahead(m, column, depth.end < whole.depth, p);
      kernels.multiply(p);
    }
  });
}

// Inner products of rows. The rows of `left` are consecutive, and `right` is turned if need be.
void multiply_by_dots(const Kernels& kernels, const MatMul& whole, int64_t most_depth) {
  for_each_depth(whole, most_depth, [&](const MatMul& m, Range) {
    Rows<const float> right{m.right.base, m.right.column_stride};
    if (m.right.row_stride != 1) {
      const int64_t stride = round_up(m.depth, kLine);
      float* turned = Scratch::of_this_thread().panel.reserve(m.columns * stride);
      kernels.pack_transposed(m.right.base, m.right.row_stride, m.columns, m.depth, turned);
      right = {turned, stride};
    }
    // The longer side is read once, and the shorter one again and again from the cache.
    const int64_t step = m.rows > m.columns && m.columns > 4 ? kDotRows : m.rows;
    for (int64_t row = 0; row < m.rows; row += step) {
      kernels.multiply_rows({{m.left.from(row, 0).base, m.left.row_stride},
                             right,
                             {shifted(m.addend, row * m.addend_stride), m.addend_stride},
                             {m.out + row * m.out_stride, m.out_stride},
                             std::min(step, m.rows - row),
                             m.depth,
                             m.columns,
                             m.relu});
    }
  });
}

// Writes the result from the value of each element's sum.
template <class Sum>
void finish(const MatMul& m, Sum sum) {
  for (int64_t row = 0; row < m.rows; ++row) {
    for (int64_t column = 0; column < m.columns; ++column) {
      float value = sum(row, column);
      if (m.addend) value += m.addend[row * m.addend_stride + column];
      m.out[row * m.out_stride + column] = m.relu && value < 0 ? 0 : value;
    }
  }
}

// Tiles of the result's transpose, for a result that is too narrow to fill vectors.
void multiply_in_turned_tiles(const Kernels& kernels, const MatMul& m, int64_t most_depth) {
  float* turned = Scratch::of_this_thread().out.reserve(m.columns * m.rows);
  multiply_in_tiles(
      kernels,
      {m.columns, m.depth, m.rows, m.right.transposed(), m.left.transposed(), turned, m.rows},
      most_depth);
  finish(m, [&](int64_t row, int64_t column) { return turned[column * m.rows + row]; });
}

enum class Way { kTiles, kDots, kTurnedTiles };

// Costs are in the time of one multiplication of vectors.
Way cheapest_way(const Kernels& kernels, const MatMul& m) {
  const double lanes = lanes_of(kernels), rows = m.rows, depth = m.depth, columns = m.columns;
  const auto vectors = [&](int64_t floats) { return double(ceil_div(floats, lanes_of(kernels))); };
  constexpr double kToTurnVector = 10, kToSumLanes = 4, kToTurnFloat = 4;
  // Dots with wide vectors wait for the second-level cache.
  const double slowdown = lanes > 8 ? 1.1 : 1;
  const double turning = depth * columns / lanes * kToTurnVector;
  const double tiles =
      rows * depth * vectors(m.columns) + (m.right.column_stride == 1 ? 0 : turning);
  if (m.left.column_stride == 1) {
    const double dots = rows * columns * (vectors(m.depth) * slowdown + kToSumLanes);
    if (dots + (m.right.row_stride == 1 ? 0 : turning) < tiles) return Way::kDots;
  }
  const double turned = columns * (depth * vectors(m.rows) + rows * kToTurnFloat);
  return m.left.row_stride == 1 && turned < 0.8 * tiles ? Way::kTurnedTiles : Way::kTiles;
}

// All that decides the order of a sum, and so must follow from the shape alone.
struct Plan {
  Plan(const Kernels& kernels, const MatMul& m, int64_t batch) : way(cheapest_way(kernels, m)) {
    // Dots gain if the left side stays in the first-level cache, unless that makes them short.
    constexpr int64_t kFloatsInCache = 8 << 10, kShortestDot = 384, kLongestDot = 1024;
    const int64_t fitting = kFloatsInCache / m.rows;
    const int64_t dot_depth =
        fitting >= kShortestDot ? std::min(fitting, kLongestDot) : kLongestDot;
    most_depth = way == Way::kDots ? dot_depth : panel_depth(kernels);
    // A small result has too few blocks for the threads, so a deep one is summed in slices.
    constexpr int64_t kFloatsInAllSlices = 300'000, kMostSlices = 32, kLeastDepth = 512;
    const int64_t most = std::min({kFloatsInAllSlices / (batch * m.rows * m.columns),
                                   kMostSlices / batch, m.depth / kLeastDepth});
    while (2 * slices <= most) slices *= 2;
  }

  void compute(const Kernels& kernels, const MatMul& m) const {
    switch (way) {
      case Way::kTiles: return multiply_in_tiles(kernels, m, most_depth);
      case Way::kDots: return multiply_by_dots(kernels, m, most_depth);
      case Way::kTurnedTiles: return multiply_in_turned_tiles(kernels, m, most_depth);
    }
  }

  Way way;
  int64_t most_depth, slices = 1;
};

// Blocks of the result that fit the second-level cache, and are enough for the threads.
std::pair<Blocks, Blocks> cut(const Kernels& kernels, const MatMul& m, Way way, int64_t threads) {
  int64_t row_grain = way == Way::kDots ? kDotRows : kTileRows;
  if (way == Way::kTurnedTiles) row_grain = kernels.strip;
  const int64_t column_grain = way == Way::kDots ? kLine : kernels.strip;
  constexpr int64_t kFloats = 96 << 10;
  const int64_t most_rows = std::max(4 * kManyRows, kFloats / 2 / (m.depth + m.columns));
  int64_t downs = ceil_div(m.rows, most_rows);
  const int64_t tasks = threads > 1 ? 3 * threads : 1;
  int64_t acrosses = ceil_div(m.columns, kFloats / ceil_div(m.rows, downs));
  while (downs * acrosses < tasks) {
    const int64_t height = m.rows / downs, width = m.columns / acrosses;
    const bool cuts_rows = height >= 2 * row_grain, cuts_columns = 2 * width >= 3 * column_grain;
    if (!cuts_rows && !cuts_columns) break;
    (cuts_rows && (!cuts_columns || height > width) ? downs : acrosses) *= 2;
  }
  return {Blocks({0, m.rows}, downs, row_grain), Blocks({0, m.columns}, acrosses, column_grain)};
}

MatMul member_of(MatMul m, const std::vector<BatchAxis>& batch, int64_t index) {
  for (auto axis = batch.rbegin(); axis != batch.rend(); index /= axis->size, ++axis) {
    const int64_t at = index % axis->size;
    m.left.base += at * axis->left, m.right.base += at * axis->right, m.out += at * axis->out;
    m.addend = shifted(m.addend, at * axis->addend);
  }
  return m;
}

// Products that share their right side, and whose rows follow each other, are one product.
void fold_into_rows(MatMul& m, std::vector<BatchAxis>& batch) {
  for (; !batch.empty() && m.left.column_stride == 1; batch.pop_back()) {
    const BatchAxis& axis = batch.back();
    const bool follows = axis.left == m.rows * m.left.row_stride &&
                         axis.out == m.rows * m.out_stride &&
                         axis.addend == m.rows * m.addend_stride;
    if (axis.size != 1 && (axis.right != 0 || !follows)) return;
    m.rows *= axis.size;
  }
}

// Adds up the slices of one product's sums.
void join(const Kernels& kernels, const MatMul& m, float* sums, int64_t slices) {
  const int64_t size = m.rows * m.columns;
  for (int64_t slice = 1; slice < slices; ++slice) kernels.add(sums + slice * size, size, sums);
  // A product with a factor of one brings the addend and the ReLU in whole vectors.
  static constexpr float kOne = 1;
  for (int64_t row = 0; row < m.rows; ++row) {
    MatMul last = part_of(m, {row, row + 1}, {0, 1}, {0, m.columns});
    last.left = Operand::stored(&kOne, 1);
    last.right = Operand::stored(sums + row * m.columns, m.columns);
    multiply_in_tiles(kernels, last, 1);
  }
}

}  // namespace

void multiply_matrices(const Executor& executor, MatMul m, std::vector<BatchAxis> batch) {
  fold_into_rows(m, batch);
  int64_t count = 1;
  for (const BatchAxis& axis : batch) count *= axis.size;
  if (count == 0 || m.rows == 0 || m.columns == 0) return;
  if (m.depth == 0) {
    for (int64_t i = 0; i < count; ++i) finish(member_of(m, batch, i), [](auto...) { return 0.f; });
    return;
  }
  const Kernels& kernels = kernels_of(executor);
  const Plan plan(kernels, m, count);
  // A thin product takes the time of its loads.
  const double work = double(count) * (m.rows + 8) * (m.depth + 8) * (m.columns + 8);
  constexpr double kVectorsForThread = 1 << 16;
  const int64_t threads =
      std::clamp<double>(work / lanes_of(kernels) / kVectorsForThread, 1, executor.threads);
  const auto grid = cut(kernels, m, plan.way, ceil_div(threads, count * plan.slices));
  const Blocks &down = grid.first, &across = grid.second, slices({0, m.depth}, plan.slices, kLine);

  const int64_t size = m.rows * m.columns, blocks = down.count() * across.count();
  Buffer buffer;
  float* sums = plan.slices > 1 ? buffer.reserve(count * plan.slices * size) : nullptr;
  executor.for_each(count * plan.slices * blocks, threads, [&](int64_t task) {
    if (!sums && blocks == 1) return plan.compute(kernels, member_of(m, batch, task));
    const int64_t slice = task / blocks, block = task % blocks;
    MatMul one = member_of(m, batch, slice / plan.slices);
    if (sums) {
      one = {m.rows, m.depth, m.columns, one.left, one.right, sums + slice * size, m.columns};
    }
    // Each thread gets a part of the larger side, and finds it in its cache when a loop comes back.
    const bool by_columns = m.columns >= m.rows;
    const Range rows = down[by_columns ? block % down.count() : block / across.count()];
    const Range columns = across[by_columns ? block / down.count() : block % across.count()];
    plan.compute(kernels, part_of(one, rows, slices[slice % plan.slices], columns));
  });
  for (int64_t i = 0; sums && i < count; ++i) {
    join(kernels, member_of(m, batch, i), sums + i * plan.slices * size, plan.slices);
  }
}

}  // namespace tf1train::conv
