// What a fused op computes from inputs of given shapes, as terms over flat arrays.
#pragma once

#include <string_view>

#include "fusion/access.h"
#include "fusion/kernels.h"

namespace tf1train::fusion {

// The shapes are wrong, empty or unusual. TensorFlow's own kernels then give the result or error.
struct Unsuited {};

inline void require(bool condition) {
  if (!condition) throw Unsuited();
}

int64_t count_of(const Shape& shape);

struct Term {
  enum Kind {
    kInput,     // The op's input of the number `input`.
    kConstant,  // `values`.
    kMap,       // `function` of the operands, element by element.
    kView,      // Reads its operand through `access`.
    kReduce,    // Accumulates its operand through `access`, and divides the totals by `divisor`.
    kPart,      // Writes its operand through `access` into the term `whole`.
    kWhole,     // Is made of its operands, which are parts.
  };

  Kind kind;
  int64_t count;
  std::vector<int> operands;  // Earlier terms.
  Cuts cuts;                  // What a loop that computes this term needs.
  Access access;
  const Function* function = nullptr;
  const Reduction* reduction = nullptr;
  double divisor = 1;
  int input = -1, whole = -1;
  std::vector<float> values;
  bool is_bool = false;  // Bytes, which only an input or an output can be.
};

// A tensor. Broadcasts are put off, so its term has the shape `held`, in which any size may be 1.
struct Value {
  Shape shape, held;
  int term = -1;
};

class Formula {
 public:
  explicit Formula(const Kernels& kernels) : kernels_(kernels) {}

  Value input(int number, const Shape& shape, bool is_bool);
  Value constant(const float* values, const Shape& shape);
  Value scalar(float value) { return constant(&value, {}); }

  // Broadcasts the operands as NumPy does.
  Value map(std::string_view function, std::vector<Value> operands);
  Value broadcast(Value value, const Shape& shape);
  Value reshape(const Value& value, const Shape& shape);
  // To `shape`, in which the reduced axes have the size 1.
  Value reduce(const Reduction& how, const Value& value, const Shape& shape, double divisor = 1);
  Value slice(const Value& value, const Shape& begin, const Shape& sizes);
  Value concatenate(const std::vector<Value>& parts, size_t axis);

  // A term that holds all of a value as a tensor does, from `offset` on.
  struct Place {
    int term;
    int64_t offset = 0;
  };
  Place output(const Value& value, bool is_bool);

  // Joins pairs of additions and multiplications where only the second needs the first. Call it
  // last.
  void pair_up(const std::vector<int>& outputs);

  const Kernels& kernels() const { return kernels_; }
  const std::vector<Term>& terms() const { return terms_; }

 private:
  int add(Term term);
  int apply(const Function& function, std::vector<int> operands);
  int copy(int term) { return apply(*kernels_.find("copy"), {term}); }
  int view(int term, const Access& access, int64_t count);
  int expand(const Value& value, const Shape& shape);
  int storable(int term) { return terms_[term].kind == Term::kView ? copy(term) : term; }
  int apart(int term) { return view(term, Access::flat(terms_[term].count), terms_[term].count); }
  Term writer(Term::Kind kind, const Value& value, const Access& access);

  const Kernels& kernels_;
  std::vector<Term> terms_;
  std::vector<int> views_, reductions_;  // So that none is made twice.
};

}  // namespace tf1train::fusion
