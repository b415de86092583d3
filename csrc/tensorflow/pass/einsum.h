// Swaps in the native product for an Einsum of two tensors that needs no transposed copy.
#pragma once

#include <array>
#include <set>

#include "absl/strings/str_split.h"
#include "tensorflow/pass/graph.h"

namespace tf1train::pass {

// Those of the two sides and of the result.
using Labels = std::array<std::string, 3>;

inline bool has_label(const std::string& labels, char label) {
  return labels.find(label) != std::string::npos;
}

// The axes of an ellipsis become digits, the last of which is 9.
inline std::optional<Labels> labels_of(const Graph& graph, const Node& einsum) {
  const std::vector<std::string> parts =
      absl::StrSplit(attr<std::string>(einsum, "equation", ""), absl::ByAnyChar(",>"));
  if (parts.size() != 3 || parts[1].empty() || parts[1].back() != '-') return std::nullopt;
  Labels labels{parts[0], parts[1].substr(0, parts[1].size() - 1), parts[2]};
  const std::string digits = "0123456789";
  int most = 0;
  for (const int i : {0, 1, 2}) {
    std::string& own = labels[i];
    const size_t ellipsis = own.find("...");
    if (ellipsis != std::string::npos) own.erase(ellipsis, 3);
    const std::set<char> distinct(own.begin(), own.end());
    if (distinct.size() < own.size() || !std::all_of(own.begin(), own.end(), absl::ascii_isalpha)) {
      return std::nullopt;
    }
    if (ellipsis == std::string::npos) {
      if (i == 2 && most > 0) return std::nullopt;
      continue;
    }
    const int count = i == 2 ? most : graph.rank(einsum.input(i)) - int(own.size());
    if (count < 0 || count > int(digits.size())) return std::nullopt;
    own.insert(ellipsis, digits.substr(digits.size() - count));
    most = std::max(most, count);
  }
  return labels;
}

// The longest run of `own` that ends with `last`, stands in `other` too, and is not in `third`.
inline std::string shared_run(char last, const std::string& own, const std::string& other,
                              const std::string& third) {
  std::string run;
  for (size_t end = own.find(last) + 1; end > 0; --end) {
    const std::string longer = own[end - 1] + run;
    if (has_label(third, own[end - 1]) || other.find(longer) == std::string::npos) break;
    run = longer;
  }
  return run;
}

inline void swap_einsum(Graph& graph, Node& node) {
  std::optional<Labels> labels = attr(node, "N", 0) == 2 ? labels_of(graph, node) : std::nullopt;
  if (!labels) return;
  auto& [a, b, out] = *labels;
  if (a.empty() || b.empty() || out.empty()) return;
  // The result's last axis is that of the columns, which come from the second side.
  const bool swaps = has_label(a, out.back());
  if (swaps) std::swap(a, b);
  std::string depth, rows;
  for (const char label : a + b + out) {
    if (has_label(a, label) + has_label(b, label) + has_label(out, label) < 2) return;
  }
  for (const char label : a) {
    if (!has_label(out, label)) depth += label;
    if (!has_label(b, label)) rows = shared_run(label, a, out, b);
  }
  const std::string columns = shared_run(out.back(), out, b, a);
  const auto is_run_of = [&](const std::string& side) { return side.find(depth) != side.npos; };
  if (depth.empty() || columns.empty() || !is_run_of(a) || !is_run_of(b)) return;
  // Each side must be consecutive along one of its matrices' two axes.
  if (!has_label(rows + depth, a.back()) || !has_label(columns + depth, b.back())) return;
  graph.convert_to_native(node, "Tf1trainEinsum");
  set_attr(node, "labels", std::vector<std::string>{a, b, out});
  set_attr(node, "groups", std::vector<std::string>{rows, depth, columns});
  if (swaps) graph.set_inputs(node, {node.input(1), node.input(0)});
}

}  // namespace tf1train::pass
