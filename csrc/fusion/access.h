// Where in memory the elements of a tensor are, when they are taken in order. This one description
// serves broadcasts, slices, concatenations and the results of reductions.
#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <vector>

namespace tf1train::fusion {

using Shape = std::vector<int64_t>;

// A loop over elements must be split into nested loops at each of these counts, in rising order.
using Cuts = std::vector<int64_t>;

inline Cuts all_of(const Cuts& a, const Cuts& b) {
  Cuts both;
  std::set_union(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(both));
  return both;
}

inline bool can_nest(const Cuts& cuts) {
  const auto clash = [](int64_t inner, int64_t outer) { return outer % inner != 0; };
  return std::adjacent_find(cuts.begin(), cuts.end(), clash) == cuts.end();
}

struct Access {
  struct Axis {
    int64_t size, stride;
    bool operator==(const Axis& other) const {
      return size == other.size && stride == other.stride;
    }
  };

  int64_t offset = 0;
  std::vector<Axis> axes;  // From the innermost. As few as possible.

  static Access flat(int64_t count) {
    Access access;
    access.wrap({count, 1});
    return access;
  }

  // To a box of `sizes` in a tensor of the same rank, whose axes of size 1 are broadcast.
  static Access into(const Shape& tensor, const Shape& sizes, const Shape& begin = {}) {
    Access access;
    int64_t stride = 1;
    for (size_t i = tensor.size(); i-- > 0; stride *= tensor[i]) {
      access.wrap({sizes[i], tensor[i] == 1 ? 0 : stride});
      if (!begin.empty()) access.offset += begin[i] * stride;
    }
    return access;
  }

  // Adds an outermost axis.
  void wrap(Axis axis) {
    if (axis.size == 1) return;
    if (!axes.empty() && axis.stride == axes.back().size * axes.back().stride) {
      axes.back().size *= axis.size;
    } else {
      axes.push_back(axis);
    }
  }

  Cuts cuts() const {
    Cuts found;
    int64_t count = 1;
    for (size_t i = 0; i + 1 < axes.size(); ++i) found.push_back(count *= axes[i].size);
    return found;
  }

  // How far apart elements 0 and `index` are.
  int64_t distance_to(int64_t index) const {
    int64_t distance = 0;
    for (const Axis& axis : axes) {
      distance += index % axis.size * axis.stride;
      index /= axis.size;
    }
    return distance;
  }

  bool operator==(const Access& other) const {
    return offset == other.offset && axes == other.axes;
  }
};

}  // namespace tf1train::fusion
