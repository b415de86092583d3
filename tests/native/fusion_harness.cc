// Runs random formulas, each term in an allocation of its exact size, and compares them with the
// same terms computed one element at a time. Usage: a.out INSTRUCTION_SET ROUNDS
#include <cmath>
#include <cstdio>
#include <functional>
#include <memory>
#include <random>
#include <thread>

#include "fusion/plan.h"

using namespace tf1train;
using namespace tf1train::fusion;
using Floats = std::vector<float>;

std::mt19937 generator;

int64_t below(int64_t n) { return generator() % n; }

// Small whole numbers, and steps that keep them so, make every result exact.
struct Tensor {
  Value value;
  Floats wanted;
};

// Calls visit(i, j) for each element i of a box, and its place j in a tensor that may be broadcast.
void walk(const Shape& box, const Shape& tensor, const Shape& begin,
          const std::function<void(int64_t, int64_t)>& visit) {
  for (int64_t i = 0, count = count_of(box); i < count; ++i) {
    int64_t rest = i, j = 0, stride = 1;
    for (size_t axis = box.size(); axis-- > 0; stride *= tensor[axis]) {
      j += (rest % box[axis] + (begin.empty() ? 0 : begin[axis])) % tensor[axis] * stride;
      rest /= box[axis];
    }
    visit(i, j);
  }
}

class Round {
 public:
  explicit Round(const Kernels& kernels) : formula_(kernels) {
    constexpr int64_t kSizes[] = {1, 2, 3, 5, 16, 17, 40, 64, 300, 1025, 5000};
    Shape shape(1 + below(4));
    for (int64_t count = INT64_MAX; count > 50000;) {
      count = 1;
      for (int64_t& size : shape) count *= size = kSizes[below(std::size(kSizes))];
    }
    tensors_.push_back(input(shape));
    for (int i = 0; i < 10; ++i) tensors_.push_back(step(tensors_[i - below(std::min(i + 1, 2))]));
  }

  bool passes(const cpu::Executor& executor) {
    std::vector<int> outputs;
    std::vector<std::pair<Formula::Place, const Floats*>> checks;
    for (const Tensor& tensor : tensors_) {
      if (&tensor != &tensors_.back() && below(4)) continue;
      checks.emplace_back(formula_.output(tensor.value, false), &tensor.wanted);
      outputs.push_back(checks.back().first.term);
    }
    formula_.pair_up(outputs);
    Plan plan(formula_, outputs);

    std::vector<Floats> owned(plan.homes.size());
    std::vector<void*> memory(owned.size());
    for (size_t t = 0; t < owned.size(); ++t) {
      const Term& term = formula_.terms()[t];
      if (term.kind == Term::kInput) owned[t] = inputs_[term.input];
      if (term.kind == Term::kConstant) owned[t] = term.values;
      if (plan.homes[t].kind == Plan::Home::kArena) owned[t].assign(term.count, NAN);
      memory[t] = owned[t].data();
    }
    for (const Plan::Stage& stage : plan.stages) {
      for (const auto& [t, donors] : stage.births) {
        if (!donors.empty()) owned[t].swap(owned[donors[below(donors.size())]]);
        if (owned[t].empty()) owned[t].assign(plan.homes[t].count, NAN);
        memory[t] = owned[t].data();
      }
      stage.loop.run(executor, memory.data());
      for (const int t : stage.deaths) owned[t] = Floats();
    }
    return std::all_of(checks.begin(), checks.end(), [&](const auto& check) {
      const auto& [place, wanted] = check;
      return std::equal(wanted->begin(), wanted->end(), &owned[place.term][place.offset]);
    });
  }

 private:
  Tensor input(const Shape& shape) {
    Floats values(count_of(shape));
    for (float& value : values) value = below(7) - 3;
    inputs_.push_back(values);
    return {formula_.input(inputs_.size() - 1, shape, false), values};
  }

  static Shape narrowed(Shape shape) {
    for (int64_t& size : shape) size = below(2) ? size : 1;
    return shape;
  }

  Tensor step(const Tensor& x) {
    const Shape& shape = x.value.shape;
    switch (below(7)) {
      case 0: return arithmetic(x, input(narrowed(shape)));
      case 1: return arithmetic(input(shape), x);
      case 2:
      case 3: return arithmetic(x, reduce(x, narrowed(shape)));
      case 4: return {formula_.reshape(x.value, {shape.rbegin(), shape.rend()}), x.wanted};
      case 5: return regroup(x);
      default: return broadcast(reduce(x, narrowed(shape)), shape);
    }
  }

  // The sign of (a - b) * a + b.
  Tensor arithmetic(const Tensor& a, const Tensor& b) {
    const Value product = formula_.map("Mul", {formula_.map("Sub", {a.value, b.value}), a.value});
    Tensor y{formula_.map("Sign", {formula_.map("Add", {product, b.value})}), a.wanted};
    walk(a.value.shape, b.value.shape, {}, [&](int64_t i, int64_t j) {
      const double exact = (double(a.wanted[i]) - b.wanted[j]) * a.wanted[i] + b.wanted[j];
      y.wanted[i] = (exact > 0) - (exact < 0);
    });
    return y;
  }

  Tensor reduce(const Tensor& x, const Shape& shape) {
    const bool is_sum = below(3);
    const Kernels& kernels = formula_.kernels();
    const Value total = formula_.reduce(is_sum ? kernels.sum : kernels.max, x.value, shape);
    Floats totals(count_of(shape), is_sum ? 0 : -INFINITY);
    walk(x.value.shape, shape, {}, [&](int64_t i, int64_t j) {
      totals[j] = is_sum ? totals[j] + x.wanted[i] : std::max(totals[j], x.wanted[i]);
    });
    // The remainder by 4 shows any element that was missed, and keeps the numbers small.
    const Value quarter = formula_.map("Mul", {total, formula_.scalar(0.25)});
    const Value whole = formula_.map("Mul", {formula_.map("Floor", {quarter}), formula_.scalar(4)});
    for (float& each : totals) each -= 4 * std::floor(each / 4);
    return {formula_.map("Sub", {total, whole}), totals};
  }

  Tensor broadcast(const Tensor& x, const Shape& shape) {
    Tensor y{formula_.broadcast(x.value, shape), Floats(count_of(shape))};
    walk(shape, x.value.shape, {}, [&](int64_t i, int64_t j) { y.wanted[i] = x.wanted[j]; });
    return y;
  }

  // A slice of x beside itself, which is x rolled along one axis.
  Tensor regroup(const Tensor& x) {
    const Shape& shape = x.value.shape;
    const size_t axis = below(shape.size());
    Shape begin(shape.size());
    begin[axis] = below(shape[axis] + 1);
    Tensor y{formula_.slice(formula_.concatenate({x.value, x.value}, axis), begin, shape),
             x.wanted};
    walk(shape, shape, begin, [&](int64_t i, int64_t j) { y.wanted[i] = x.wanted[j]; });
    return y;
  }

  Formula formula_;
  std::vector<Floats> inputs_;
  std::vector<Tensor> tensors_;
};

int main(int, char** words) {
  const cpu::InstructionSet set = *cpu::find_instruction_set(words[1]);
  const int rounds = std::atoi(words[2]);
  for (int round = 0; round < rounds; ++round) {
    generator.seed(round);
    std::vector<std::thread> threads;
    const auto start = [&](std::function<void()> work) { threads.emplace_back(std::move(work)); };
    const bool passes = Round(kernels_for(set)).passes({1 + round % 3, start, set});
    for (std::thread& thread : threads) thread.join();
    if (passes) continue;
    std::printf("round %d failed\n", round);
    return 1;
  }
  std::printf("%d rounds passed\n", rounds);
}
