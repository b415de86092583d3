// What a fused op does for each set of shapes that it has met.
#pragma once

#include <atomic>
#include <map>
#include <optional>

#include "fusion/plan.h"
#include "tensorflow/fusion/lowering.h"

namespace tf1train::fusion {

// A plan, and where the op's outputs come from.
struct Recipe {
  struct Output {
    Formula::Place place{-1};
    tf::TensorShape shape;
    tf::Tensor known;  // If it has no place.
  };

  Recipe(tf::OpKernelContext* c, const Subgraph& subgraph, const Kernels& kernels) {
    try {
      Formula formula(kernels);
      Lowering lowering(c, subgraph, formula);
      std::vector<int> terms;
      outputs.resize(c->num_outputs());
      for (int i = 0; i < c->num_outputs(); ++i) {
        const int slot = subgraph.results()[i];
        const tf::DataType type = c->expected_output_dtype(i);
        if (is_integer(type)) {
          outputs[i].known = lowering.known(slot);
          continue;
        }
        const Value& value = lowering.value(slot);
        outputs[i].shape = tf::TensorShape(value.shape);
        outputs[i].place = formula.output(value, type == tf::DT_BOOL);
        terms.push_back(outputs[i].place.term);
      }
      formula.pair_up(terms);
      plan.emplace(formula, terms);
    } catch (const Unsuited&) {
      outputs.clear();
    }
  }

  // About how much memory it takes.
  size_t bytes() const {
    size_t sum = 1024 + 256 * outputs.size();
    if (!plan) return sum;
    for (const Plan::Stage& stage : plan->stages) sum += stage.loop.bytes();
    return sum + plan->homes.size() * sizeof(Plan::Home);
  }

  std::vector<Output> outputs;
  std::optional<Plan> plan;  // None, if the call is left to TensorFlow's kernels.
};

class Recipes {
 public:
  ~Recipes() {
    for (const auto& [key, recipe] : recipes_) bytes_in_process_ -= recipe->bytes();
  }

  std::shared_ptr<const Recipe> for_call(tf::OpKernelContext* c, const Subgraph& subgraph,
                                         const Kernels& kernels) {
    Key key;
    for (int i = 0; i < c->num_inputs(); ++i) {
      const tf::Tensor& input = c->input(i);
      key.push_back(input.dims());
      for (int axis = 0; axis < input.dims(); ++axis) key.push_back(input.dim_size(axis));
      append_integers(input, key);
    }
    const std::lock_guard lock(mutex_);
    const auto next = recipes_.lower_bound(key);
    if (next != recipes_.end() && next->first == key) return next->second;
    if (recipes_.size() >= kAlwaysKept && bytes_in_process_ > kMostBytes) {
      // Where shapes grow step by step and start again, the last one is needed latest.
      const auto dropped = next == recipes_.begin() ? next : std::prev(next);
      bytes_in_process_ -= dropped->second->bytes();
      recipes_.erase(dropped);
    }
    const auto recipe = std::make_shared<const Recipe>(c, subgraph, kernels);
    bytes_in_process_ += recipe->bytes();
    return recipes_[key] = recipe;
  }

 private:
  // The inputs' shapes, and the values of those that are integers.
  using Key = absl::InlinedVector<int64_t, 64>;
  static constexpr size_t kAlwaysKept = 3, kMostBytes = 32 << 20;

  static inline std::atomic<size_t> bytes_in_process_{0};
  std::mutex mutex_;
  std::map<Key, std::shared_ptr<const Recipe>> recipes_;
};

}  // namespace tf1train::fusion
