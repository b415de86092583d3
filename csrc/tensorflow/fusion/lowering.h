// Turns a fused op's nodes into a formula for the shapes of one call. All arithmetic on shapes is
// done here, so a sum over no axes or a reshape costs nothing later.
#pragma once

#include <map>

#include "fusion/formula.h"
#include "tensorflow/core/util/strided_slice_op.h"
#include "tensorflow/fusion/subgraph.h"
#include "tensorflow/integers.h"

namespace tf1train::fusion {

// Throws Unsuited.
class Lowering {
 public:
  Lowering(tf::OpKernelContext* c, const Subgraph& subgraph, Formula& formula)
      : context_(c), formula_(formula), known_(subgraph.slots(c)), values_(known_.size()) {
    for (int i = 0; i < c->num_inputs(); ++i) {
      const tf::Tensor& input = c->input(i);
      if (is_integer(input.dtype())) continue;
      values_[i] = formula.input(i, sizes_of(input.shape()), input.dtype() == tf::DT_BOOL);
      known_[i] = {};
    }
    for (const Subgraph::Node& node : subgraph.nodes()) {
      node_ = &node;
      lower();
    }
  }

  // Integers are known by now. All else is a value of the formula.
  const tf::Tensor& known(int slot) const { return known_[slot]; }

  const Value& value(int slot) {
    if (values_[slot].term >= 0) return values_[slot];
    const tf::Tensor& tensor = known_[slot];
    require(tensor.dtype() == tf::DT_FLOAT);
    values_[slot] =
        formula_.constant(static_cast<const float*>(tensor.data()), sizes_of(tensor.shape()));
    return values_[slot];
  }

 private:
  using Rule = Value (Lowering::*)();

  void lower() {
    static const auto* const kRules = new std::map<std::string, Rule>{
        {"AddN", &Lowering::add_all},
        {"BiasAdd", &Lowering::add_bias},
        {"BiasAddGrad", &Lowering::bias_gradient},
        {"BroadcastTo", &Lowering::broadcast},
        {"Cast", &Lowering::cast},
        {"ConcatV2", &Lowering::concatenate},
        {"ExpandDims", &Lowering::expand_dims},
        {"Fill", &Lowering::fill},
        {"Identity", &Lowering::identity},
        {"L2Loss", &Lowering::l2_loss},
        {"Max", &Lowering::reduce},
        {"Mean", &Lowering::reduce},
        {"Min", &Lowering::reduce},
        {"OnesLike", &Lowering::fill_like},
        {"Pow", &Lowering::power},
        {"Reshape", &Lowering::reshape},
        {"Select", &Lowering::select},
        {"Slice", &Lowering::slice},
        {"Squeeze", &Lowering::squeeze},
        {"StopGradient", &Lowering::identity},
        {"StridedSlice", &Lowering::strided_slice},
        {"Sum", &Lowering::reduce},
        {"Tile", &Lowering::tile},
        {"ZerosLike", &Lowering::fill_like},
    };
    const auto has_integers = [&](int slot) { return is_integer(known_[slot].dtype()); };
    if (std::all_of(node_->inputs.begin(), node_->inputs.end(), has_integers)) {
      return require(Subgraph::run_node(context_, *node_, known_).ok());
    }
    if (op() == "Shape" || op() == "ShapeN" || op() == "Size") return measure();
    if (op() == "Split") return split_evenly();
    if (op() == "SplitV") return split_by_sizes();
    const auto rule = kRules->find(op());
    values_[node_->first_output] = rule == kRules->end() ? map() : (this->*rule->second)();
  }

  Value map() {
    std::vector<Value> operands = inputs();
    // Gradients do not broadcast.
    if (absl::EndsWith(op(), "Grad")) require(operands[0].shape == operands[1].shape);
    if (absl::StartsWith(op(), "LeakyRelu")) {
      operands.push_back(formula_.scalar(attr<float>("alpha")));
    }
    return formula_.map(op(), std::move(operands));
  }

  Value add_all() {
    Value sum = in(0);
    for (size_t i = 1; i < node_->inputs.size(); ++i) {
      require(in(i).shape == sum.shape);
      sum = formula_.map("Add", {sum, in(i)});
    }
    return sum;
  }

  Value add_bias() {
    require(in(0).shape.size() >= 2 && in(1).shape == Shape{in(0).shape.back()});
    return formula_.map("Add", inputs());
  }

  Value cast() {
    if (attr<tf::DataType>("SrcT") == tf::DT_BOOL) return in(0);
    return formula_.map("NotEqual", {in(0), formula_.scalar(0)});
  }

  Value power() {
    const tf::Tensor& given = known_[node_->inputs[1]];
    require(given.NumElements() == 1 && given.dims() == 0);
    const float exponent = *static_cast<const float*>(given.data());
    require(exponent == 2 || exponent == 3 || exponent == 4);
    const Value square = formula_.map("Square", {in(0)});
    return exponent == 2 ? square : formula_.map("Mul", {square, exponent == 3 ? in(0) : square});
  }

  // The condition may be one value, or one for each index of the first axis.
  Value select() {
    std::vector<Value> operands = inputs();
    const Shape shape = in(1).shape, given = in(0).shape;
    require(in(2).shape == shape);
    if (!given.empty() && given != shape) {
      require(!shape.empty() && given == Shape{shape[0]});
      Shape column(shape.size(), 1);
      column[0] = shape[0];
      operands[0] = formula_.reshape(in(0), column);
    }
    return formula_.map("SelectV2", std::move(operands));
  }

  Value reduce() {
    const Shape shape = in(0).shape;
    Shape kept = shape, rest;
    std::vector<bool> is_reduced(shape.size());
    require(known_[node_->inputs[1]].dims() <= 1);
    for (const int64_t given : integers(1)) {
      const size_t axis = axis_in(shape.size(), given);
      require(!is_reduced[axis]);
      is_reduced[axis] = true;
      kept[axis] = 1;
    }
    for (size_t i = 0; i < shape.size(); ++i) {
      if (!is_reduced[i]) rest.push_back(shape[i]);
    }
    const Kernels& kernels = formula_.kernels();
    const Reduction& how = op() == "Max" ? kernels.max : op() == "Min" ? kernels.min : kernels.sum;
    const int64_t divisor = op() == "Mean" ? count_of(shape) / count_of(kept) : 1;
    const Value result = kept == shape ? in(0) : formula_.reduce(how, in(0), kept, divisor);
    return attr<bool>("keep_dims") ? result : formula_.reshape(result, rest);
  }

  Value bias_gradient() {
    Shape kept = in(0).shape;
    require(kept.size() >= 2);
    std::fill(kept.begin(), kept.end() - 1, 1);
    return formula_.reshape(formula_.reduce(formula_.kernels().sum, in(0), kept), {kept.back()});
  }

  Value l2_loss() {
    const Value squares = formula_.map("Square", {in(0)});
    const Shape kept(squares.shape.size(), 1);
    return formula_.reshape(formula_.reduce(formula_.kernels().sum, squares, kept, 2), {});
  }

  Value identity() { return in(0); }

  Value reshape() {
    Shape shape = vector(1);
    const auto open = std::find(shape.begin(), shape.end(), -1);
    if (open != shape.end()) {
      *open = 1;
      *open = count_of(in(0).shape) / count_of(shape);
    }
    return formula_.reshape(in(0), shape);
  }

  Value expand_dims() {
    Shape shape = in(0).shape;
    shape.insert(shape.begin() + axis_in(shape.size() + 1, number(1)), 1);
    return formula_.reshape(in(0), shape);
  }

  Value squeeze() {
    Shape shape = in(0).shape;
    const auto axes = attr<Shape>("squeeze_dims");
    for (const int64_t given : axes) {
      int64_t& size = shape[axis_in(shape.size(), given)];
      require(size == 1);
      size = 0;
    }
    shape.erase(std::remove(shape.begin(), shape.end(), axes.empty() ? 1 : 0), shape.end());
    return formula_.reshape(in(0), shape);
  }

  Value broadcast() { return formula_.broadcast(in(0), vector(1)); }

  Value fill() {
    require(in(1).shape.empty());
    return formula_.broadcast(in(1), vector(0));
  }

  Value fill_like() { return formula_.broadcast(formula_.scalar(op() == "OnesLike"), in(0).shape); }

  // Each axis gets another before it, along which it is broadcast.
  Value tile() {
    const Shape shape = in(0).shape, multiples = vector(1);
    require(multiples.size() == shape.size());
    Shape spread, repeated, tiled;
    bool is_broadcast = true;
    for (size_t i = 0; i < shape.size(); ++i) {
      spread.insert(spread.end(), {1, shape[i]});
      repeated.insert(repeated.end(), {multiples[i], shape[i]});
      tiled.push_back(count_of({multiples[i], shape[i]}));
      is_broadcast &= multiples[i] == 1 || shape[i] == 1;
    }
    if (is_broadcast) return formula_.broadcast(in(0), tiled);
    return formula_.reshape(formula_.broadcast(formula_.reshape(in(0), spread), repeated), tiled);
  }

  Value slice() {
    const Shape shape = in(0).shape, begin = vector(1);
    Shape sizes = vector(2);
    require(begin.size() == shape.size() && sizes.size() == shape.size());
    for (size_t i = 0; i < shape.size(); ++i) {
      if (sizes[i] == -1 && begin[i] >= 0) sizes[i] = shape[i] - begin[i];
    }
    return formula_.slice(in(0), begin, sizes);
  }

  Value strided_slice() {
    const auto given = [&](int i) -> const tf::Tensor& { return known_[node_->inputs[i]]; };
    const auto mask = [&](const char* name) { return attr<int32_t>(name); };
    tf::TensorShape box, result;
    bool unused;
    absl::InlinedVector<int64_t, 4> begin, end, strides;
    require(tf::ValidateStridedSliceOp(&given(1), &given(2), given(3), tf::TensorShape(in(0).shape),
                                       mask("begin_mask"), mask("end_mask"), mask("ellipsis_mask"),
                                       mask("new_axis_mask"), mask("shrink_axis_mask"), &box,
                                       &result, &unused, &unused, &unused, &begin, &end, &strides)
                .ok());
    for (const int64_t stride : strides) require(stride == 1);
    const Value part = formula_.slice(in(0), {begin.begin(), begin.end()}, sizes_of(box));
    return formula_.reshape(part, sizes_of(result));
  }

  void split_evenly() {
    const size_t axis = axis_in(in(1).shape.size(), number(0));
    const auto parts = attr<int64_t>("num_split");
    require(known_[node_->inputs[0]].dims() == 0);
    split(in(1), axis, Shape(parts, in(1).shape[axis] / parts));
  }

  void split_by_sizes() {
    const size_t axis = axis_in(in(0).shape.size(), number(2));
    const int64_t whole = in(0).shape[axis];
    Shape lengths = vector(1);
    require(int64_t(lengths.size()) == attr<int64_t>("num_split"));
    int64_t rest = whole;
    for (const int64_t length : lengths) {
      require(length >= -1 && length <= whole);
      if (length > 0) rest -= length;
    }
    std::replace(lengths.begin(), lengths.end(), int64_t{-1}, rest);
    split(in(0), axis, lengths);
  }

  void split(const Value& whole, size_t axis, const Shape& lengths) {
    Shape sizes = whole.shape, begin(sizes.size());
    for (size_t i = 0; i < lengths.size(); ++i, begin[axis] += sizes[axis]) {
      sizes[axis] = lengths[i];
      values_[node_->first_output + i] = formula_.slice(whole, begin, sizes);
    }
    require(begin[axis] == whole.shape[axis]);
  }

  Value concatenate() {
    std::vector<Value> parts;
    for (size_t i = 0; i + 1 < node_->inputs.size(); ++i) parts.push_back(in(i));
    return formula_.concatenate(parts, axis_in(parts[0].shape.size(), number(parts.size())));
  }

  void measure() {
    const auto type = attr<tf::DataType>("out_type");
    for (size_t i = 0; i < node_->inputs.size(); ++i) {
      const bool is_count = op() == "Size";
      const Shape sizes = is_count ? Shape{count_of(in(i).shape)} : in(i).shape;
      for (const int64_t size : sizes) require(type == tf::DT_INT64 || size <= INT32_MAX);
      const auto shape = is_count ? tf::TensorShape() : tf::TensorShape{int64_t(sizes.size())};
      known_[node_->first_output + i] = tf1train::integers(sizes, type, shape);
    }
  }

  const std::string& op() const { return node_->def.op(); }
  const Value& in(size_t i) { return value(node_->inputs[i]); }

  std::vector<Value> inputs() {
    std::vector<Value> all;
    for (const int slot : node_->inputs) all.push_back(value(slot));
    return all;
  }

  template <class T>
  T attr(const char* name) const {
    T found;
    require(tf::GetNodeAttr(node_->def, name, &found).ok());
    return found;
  }

  Shape integers(size_t i) const {
    const tf::Tensor& tensor = known_[node_->inputs[i]];
    require(is_integer(tensor.dtype()));
    Shape values;
    append_integers(tensor, values);
    return values;
  }

  Shape vector(size_t i) const {
    require(known_[node_->inputs[i]].dims() == 1);
    return integers(i);
  }

  int64_t number(size_t i) const {
    const tf::Tensor& tensor = known_[node_->inputs[i]];
    require(tensor.dims() <= 1 && tensor.NumElements() == 1);
    return integers(i)[0];
  }

  static size_t axis_in(int64_t rank, int64_t axis) {
    require(axis >= -rank && axis < rank);
    return axis < 0 ? axis + rank : axis;
  }

  static Shape sizes_of(const tf::TensorShape& shape) {
    const auto sizes = shape.dim_sizes();
    return {sizes.begin(), sizes.end()};
  }

  tf::OpKernelContext* context_;
  Formula& formula_;
  Tensors known_;
  std::vector<Value> values_;
  const Subgraph::Node* node_ = nullptr;
};

}  // namespace tf1train::fusion
