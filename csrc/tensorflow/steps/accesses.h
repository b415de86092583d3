// A graph often leaves open whether a variable is read before or after the same step changes it, as
// with `tf.gradients` and `apply_gradients`. TensorFlow lets the two race, and the one with the
// shorter way from the step's start usually wins. Here it always does, and a read wins a tie.
#pragma once

#include <algorithm>
#include <functional>
#include <tuple>
#include <unordered_set>

#include "tensorflow/core/graph/graph.h"
#include "tensorflow/steps/plan.h"

namespace tf1train::steps {

inline bool has_type_among(const tf::Node& node, std::initializer_list<const char*> ops) {
  return std::find(ops.begin(), ops.end(), node.type_string()) != ops.end();
}

// Whether the edge's end may hand on the memory or the handle that it gets.
inline bool is_handed_on(const tf::Edge& edge) {
  const tf::Node& node = *edge.dst();
  if (node.IsMerge()) return true;
  if (edge.dst_input() != (node.type_string() == "Split" ? 1 : 0)) return false;
  return node.IsControlFlow() || node.IsIdentity() ||
         (node.num_outputs() && tf::IsRefType(node.output_type(0))) ||
         has_type_among(node, {"ExpandDims", "Reshape", "Slice", "Split", "SplitV", "Squeeze",
                               "StopGradient", "StridedSlice", "Transpose", "Unpack"});
}

inline bool is_written_through(const tf::Edge& edge) {
  const tf::Node& node = *edge.dst();
  const tf::DataType type = node.input_type(edge.dst_input());
  if (!tf::IsRefType(type) && type != tf::DT_RESOURCE) return false;
  return !node.IsControlFlow() && !node.IsIdentity() &&
         !has_type_among(node, {"IsVariableInitialized", "ReadVariableOp", "ResourceGather",
                                "ResourceGatherNd", "VariableShape", "VarIsInitializedOp"});
}

class AccessOrder {
 public:
  // A node's own task, or else that of the outermost loop around it.
  using TaskOf = std::function<Task*(const tf::Node&)>;

  // `ordered` has all tasks, each after those that it awaits.
  AccessOrder(const std::vector<Task*>& ordered, TaskOf task_of)
      : task_of_(std::move(task_of)), moments_(ordered.size()) {
    int waits = 0;
    for (const Task* task : ordered) {
      Moment& moment = moments_[task->index];
      if (task->kind == Kind::kWaiting) moment.waits |= uint64_t{1} << std::min(waits++, kLastBit);
      for (const Task* follower : task->followers) {
        Moment& next = moments_[follower->index];
        next.depth = std::max(next.depth, moment.depth + 1);
        next.waits |= moment.waits;
      }
    }
  }

  void impose(const tf::Graph& graph) {
    std::vector<Accesses> by_variable;
    for (const tf::Node* node : graph.op_nodes()) {
      if (node->IsVariable() || node->type_string() == "VarHandleOp") {
        by_variable.push_back(accesses_of(*node));
      }
    }
    for (Accesses& accesses : by_variable) chain(accesses);
  }

 private:
  static constexpr int kLastBit = 63;

  struct Moment {
    int depth = 0;
    bool writes = false;  // To any variable.
    uint64_t waits = 0;   // A bit for each waiting task up to here. The last is for all the rest.
  };

  struct Access {
    Task* task;
    bool writes;
  };
  using Accesses = std::vector<Access>;

  Accesses accesses_of(const tf::Node& variable) {
    Accesses found;
    std::vector<const tf::Node*> open{&variable};
    std::unordered_set<const tf::Node*> seen;
    while (!open.empty()) {
      const tf::Node* node = open.back();
      open.pop_back();
      for (const tf::Edge* edge : node->out_edges()) {
        if (edge->IsControlEdge()) continue;
        const Access access{task_of_(*edge->dst()), is_written_through(*edge)};
        moments_[access.task->index].writes |= access.writes;
        found.push_back(access);
        if (is_handed_on(*edge) && seen.insert(edge->dst()).second) open.push_back(edge->dst());
      }
    }
    return found;
  }

  // All variables share one order, which agrees with the graph's, so no cycle arises.
  void chain(Accesses& accesses) {
    const auto place_of = [&](const Access& access) {
      const Moment& moment = moments_[access.task->index];
      return std::tuple(moment.depth, moment.writes, access.task->index, access.writes);
    };
    std::sort(accesses.begin(), accesses.end(),
              [&](const Access& a, const Access& b) { return place_of(a) < place_of(b); });
    Task* writer = nullptr;
    std::vector<Task*> readers;  // Since that one.
    for (const Access& access : accesses) {
      if (writer) link(*writer, *access.task);
      if (!access.writes) {
        readers.push_back(access.task);
        continue;
      }
      for (Task* reader : readers) link(*reader, *access.task);
      readers.clear();
      writer = access.task;
    }
  }

  // No task comes to wait for a queue or for Python that did not before, which could hang a step.
  void link(Task& earlier, Task& later) {
    const uint64_t waits = moments_[earlier.index].waits;
    const bool adds_a_wait = (waits & ~moments_[later.index].waits) || (waits >> kLastBit);
    if (&earlier == &later || adds_a_wait) return;
    earlier.followers.push_back(&later);
    ++later.awaited;
  }

  const TaskOf task_of_;
  std::vector<Moment> moments_;  // By task.
};

}  // namespace tf1train::steps
