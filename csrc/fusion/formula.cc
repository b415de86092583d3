#include "fusion/formula.h"

#include <tuple>

namespace tf1train::fusion {
namespace {

// More than memory holds. Since broadcasts are put off, no allocation might refuse such a tensor.
constexpr int64_t kMostElements = int64_t{1} << 36;

void raise_rank(Shape& shape, size_t rank) { shape.insert(shape.begin(), rank - shape.size(), 1); }

void widen(Shape& shape, const Shape& other) {
  for (size_t i = 0; i < shape.size(); ++i) {
    require(shape[i] == other[i] || shape[i] == 1 || other[i] == 1);
    shape[i] = std::max(shape[i], other[i]);
  }
}

}  // namespace

int64_t count_of(const Shape& shape) {
  require(shape.size() <= 16);
  int64_t count = 1;
  for (const int64_t size : shape) {
    require(size > 0 && size <= kMostElements / count);
    count *= size;
  }
  return count;
}

Value Formula::input(int number, const Shape& shape, bool is_bool) {
  Term term{Term::kInput, count_of(shape)};
  term.input = number;
  term.is_bool = is_bool;
  const int given = add(std::move(term));
  return {shape, shape, is_bool ? apply(*kernels_.find("from bool"), {given}) : given};
}

Value Formula::constant(const float* values, const Shape& shape) {
  Term term{Term::kConstant, count_of(shape)};
  term.values.assign(values, values + term.count);
  return {shape, shape, add(std::move(term))};
}

Value Formula::map(std::string_view name, std::vector<Value> operands) {
  const Function* function = kernels_.find(name);
  require(function && size_t(function->arity) == operands.size());
  size_t rank = 0;
  for (const Value& operand : operands) rank = std::max(rank, operand.shape.size());
  Value result{Shape(rank, 1), Shape(rank, 1)};
  for (Value& operand : operands) {
    raise_rank(operand.shape, rank);
    raise_rank(operand.held, rank);
    widen(result.shape, operand.shape);
    widen(result.held, operand.held);
  }
  count_of(result.shape);
  std::vector<int> terms;
  Cuts cuts;
  for (const Value& operand : operands) {
    terms.push_back(expand(operand, result.held));
    Cuts with_these = all_of(cuts, terms_[terms.back()].cuts);
    if (can_nest(with_these)) {
      cuts = std::move(with_these);
    } else {
      terms.back() = apart(terms.back());
    }
  }
  result.term = apply(*function, std::move(terms));
  return result;
}

Value Formula::broadcast(Value value, const Shape& shape) {
  count_of(shape);
  require(value.shape.size() <= shape.size());
  raise_rank(value.shape, shape.size());
  raise_rank(value.held, shape.size());
  widen(value.shape, shape);
  require(value.shape == shape);
  return value;
}

Value Formula::reshape(const Value& value, const Shape& shape) {
  if (shape == value.shape) return value;
  require(count_of(shape) == count_of(value.shape));
  if (terms_[value.term].count == 1) return {shape, Shape(shape.size(), 1), value.term};
  return {shape, shape, expand(value, value.shape)};
}

Value Formula::reduce(const Reduction& how, const Value& value, const Shape& shape,
                      double divisor) {
  Term term = writer(Term::kReduce, value, Access::into(shape, value.shape));
  term.count = count_of(shape);
  term.reduction = &how;
  term.divisor = divisor;
  for (const int t : reductions_) {
    const Term& other = terms_[t];
    if (std::tie(other.operands, other.access, other.reduction, other.divisor) ==
        std::tie(term.operands, term.access, term.reduction, term.divisor)) {
      return {shape, shape, t};
    }
  }
  return {shape, shape, reductions_.emplace_back(add(std::move(term)))};
}

Value Formula::slice(const Value& value, const Shape& begin, const Shape& sizes) {
  require(begin.size() == value.shape.size() && sizes.size() == value.shape.size());
  const int64_t count = count_of(sizes);
  for (size_t i = 0; i < sizes.size(); ++i) {
    require(begin[i] >= 0 && begin[i] <= value.shape[i] - sizes[i]);
  }
  if (sizes == value.shape) return value;
  const int whole = expand(value, value.shape);
  return {sizes, sizes, view(whole, Access::into(value.shape, sizes, begin), count)};
}

Value Formula::concatenate(const std::vector<Value>& parts, size_t axis) {
  Shape shape = parts[0].shape, begin(shape.size());
  shape[axis] = 0;
  for (const Value& part : parts) {
    require(part.shape.size() == shape.size());
    for (size_t i = 0; i < shape.size(); ++i) require(i == axis || part.shape[i] == shape[i]);
    shape[axis] += part.shape[axis];
  }
  Term whole{Term::kWhole, count_of(shape)};
  for (const Value& part : parts) {
    whole.operands.push_back(
        add(writer(Term::kPart, part, Access::into(shape, part.shape, begin))));
    begin[axis] += part.shape[axis];
  }
  for (const int part : whole.operands) terms_[part].whole = terms_.size();
  return {shape, shape, add(std::move(whole))};
}

Formula::Place Formula::output(const Value& value, bool is_bool) {
  const int whole = expand(value, value.shape);
  if (is_bool) {
    const int bytes = apply(*kernels_.find("to bool"), {storable(whole)});
    terms_[bytes].is_bool = true;
    return {bytes};
  }
  const Term& term = terms_[whole];
  if (term.kind == Term::kView) {
    // A slice in one piece needs no copy, unless it is of an input, which may be a variable.
    const Term::Kind source = terms_[term.operands[0]].kind;
    const bool is_ours = source != Term::kInput && source != Term::kConstant;
    const bool is_in_one_piece = term.access.axes == Access::flat(term.count).axes;
    if (is_ours && is_in_one_piece && term.access.offset % kLine == 0) {
      return {term.operands[0], term.access.offset};
    }
  }
  return {term.kind == Term::kView || term.kind == Term::kConstant ? copy(whole) : whole};
}

void Formula::pair_up(const std::vector<int>& outputs) {
  std::vector<int> uses(terms_.size());
  for (const int output : outputs) ++uses[output];
  for (int t = terms_.size(); t-- > 0;) {
    for (const int operand : terms_[t].operands) uses[operand] += uses[t] > 0;
  }
  const auto arithmetic = [&](const Term& term) -> const Pairs* {
    if (term.kind != Term::kMap) return nullptr;
    const std::string_view name = term.function->name;
    if (name == "Add" || name == "AddV2") return &kernels_.sums;
    if (name == "Mul" || name == "Square") return &kernels_.products;
    return name == "Sub" ? &kernels_.differences : nullptr;
  };
  for (Term& term : terms_) {
    const Pairs* second = term.operands.size() == 2 ? arithmetic(term) : nullptr;
    for (int side = 0; second && side < 2; ++side) {
      const Term& inner = terms_[term.operands[side]];
      const Pairs* first = uses[term.operands[side]] == 1 ? arithmetic(inner) : nullptr;
      if (!first) continue;
      if (second == &kernels_.differences) {
        term.function = side == 0 ? &first->minus : &first->taken_from;
      } else {
        term.function = second == &kernels_.sums ? &first->plus : &first->times;
      }
      term.operands = {inner.operands.front(), inner.operands.back(), term.operands[1 - side]};
      break;
    }
  }
}

int Formula::add(Term term) {
  terms_.push_back(std::move(term));
  return terms_.size() - 1;
}

int Formula::apply(const Function& function, std::vector<int> operands) {
  Term term{Term::kMap, terms_[operands[0]].count, std::move(operands)};
  term.function = &function;
  for (const int operand : term.operands) {
    if (!terms_[operand].cuts.empty()) term.cuts = all_of(term.cuts, terms_[operand].cuts);
  }
  return add(std::move(term));
}

int Formula::view(int source, const Access& access, int64_t count) {
  for (const int earlier : views_) {
    if (terms_[earlier].operands[0] == source && terms_[earlier].access == access) return earlier;
  }
  views_.push_back(add({Term::kView, count, {storable(source)}, access.cuts(), access}));
  return views_.back();
}

int Formula::expand(const Value& value, const Shape& shape) {
  if (value.held == shape) return value.term;
  return view(value.term, Access::into(value.held, shape), count_of(shape));
}

// Its result is read from memory, so it has no cuts of its own to pass on.
Term Formula::writer(Term::Kind kind, const Value& value, const Access& access) {
  int operand = expand(value, value.shape);
  const bool is_broadcast =
      terms_[operand].kind == Term::kView && terms_[operand].access.distance_to(1) == 0;
  if (is_broadcast) operand = copy(operand);
  if (!can_nest(all_of(terms_[operand].cuts, access.cuts()))) operand = apart(operand);
  return {kind, terms_[operand].count, {operand}, {}, access};
}

}  // namespace tf1train::fusion
