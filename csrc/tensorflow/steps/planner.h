// Makes the plan for a graph, or finds that only TensorFlow's own executor can run it.
#pragma once

#include <algorithm>
#include <map>
#include <string>

#include "absl/strings/match.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/graph/graph.h"
#include "tensorflow/steps/accesses.h"
#include "tensorflow/steps/plan.h"

namespace tf1train::steps {

inline bool mentions(const tf::Node& node, std::initializer_list<const char*> words) {
  const auto is_in_op = [&](const char* word) {
    return absl::StrContains(node.type_string(), word);
  };
  return std::any_of(words.begin(), words.end(), is_in_op);
}

// A stack's kernels are asynchronous only for the sake of GPUs.
inline bool is_stack_op(const tf::Node& node) { return mentions(node, {"StackPush", "StackPop"}); }

inline bool may_wait(const tf::Node& node, tf::OpKernel& kernel) {
  if (is_stack_op(node)) return false;
  if (kernel.AsAsync() || mentions(node, {"PyFunc", "Dataset"})) return true;
  return node.op_def().is_stateful() &&
         !mentions(node, {"_Arg", "_Retval", "Apply", "Assert", "HashTable", "LookupTable",
                          "Multinomial", "Print", "Random", "ResourceGather", "ResourceScatter",
                          "Sampler", "Stack", "TensorArray", "Tf1train", "TruncatedNormal",
                          "VarHandle", "Variable", "VarIsInitialized"});
}

// These talk to other devices, or need a service that only TensorFlow's executor gives.
inline bool is_beyond_plans(const tf::Node& node) {
  return node.IsSend() || node.IsRecv() || node.type_string() == "Restore" ||
         mentions(node, {"Collective", "Nccl", "RestoreSlice", "ScopedAllocator", "Xla"});
}

// Of a node in a loop: whether results could change if turns overlapped, or it serves a gradient.
inline bool needs_turns_in_order(const tf::Node& node) {
  if (node.IsControlFlow() || node.IsIdentity()) return false;
  const auto& types = node.input_types();
  if (std::any_of(types.begin(), types.end(), tf::IsRefType)) return true;
  if (mentions(node, {"TensorArrayGrad", "TensorListPopBack"})) return true;
  if (!node.op_def().is_stateful()) return false;
  const tf::AttrValue *seed = node.attrs().Find("seed"), *seed2 = node.attrs().Find("seed2");
  if (seed && seed2) return seed->i() || seed2->i();
  return !mentions(node,
                   {"Assert", "LookupTableFind", "ReadVariable", "ResourceGather", "TensorArray"});
}

class Planner {
 public:
  Planner(const tf::Graph& graph, Plan& plan)
      : graph_(graph), plan_(plan), places_(graph.num_node_ids()) {}

  // Even if it fails, the plan owns the kernels that were made.
  bool make() {
    for (const tf::Node* node : graph_.op_nodes()) {
      if (is_beyond_plans(*node)) return false;
    }
    if (!find_loops()) return false;
    for (const tf::Node* node : graph_.op_nodes()) {
      if (!add_node(*node)) return false;
    }
    for (const tf::Node* node : graph_.op_nodes()) {
      if (!add_edges(*node)) return false;
    }
    for (const tf::Node* node : graph_.op_nodes()) {
      if (node->type_string() == "StackV2") adopt_stack(*node);
    }
    return order_tasks();
  }

 private:
  // A loop's task stands for the loop, and null for what is outside all loops.
  struct Place {
    bool is_found = false;
    Task* loop = nullptr;                       // An Enter and an Exit are inside theirs.
    Task *reader = nullptr, *writer = nullptr;  // They differ only for a loop's invariant.
  };

  Task& add_task(Kind kind, Task* loop, int inputs) {
    Task& task = plan_.tasks.emplace_back();
    task.kind = kind;
    task.index = plan_.tasks.size() - 1;
    task.first_slot = plan_.slots;
    task.inputs = inputs;
    plan_.slots += inputs;
    loop_of_.push_back(loop);
    return task;
  }

  bool find_loops() {
    std::map<std::pair<Task*, std::string>, Task*> loops;
    std::vector<const tf::Node*> open;
    const auto reach = [&](const tf::Node& node, Task* loop) {
      if (node.IsEnter()) {
        Task*& inner = loops[{loop, tf::GetNodeAttrString(node.attrs(), "frame_name")}];
        if (!inner) inner = &add_task(Kind::kLoop, loop, 0);
        loop = inner;
      }
      Place& place = places_[node.id()];
      if (!place.is_found) {
        place = {true, loop};
        open.push_back(&node);
      }
      return place.loop == loop && (loop || !(node.IsExit() || node.IsNextIteration()));
    };
    for (const tf::Node* node : graph_.op_nodes()) {
      const auto& edges = node->in_edges();
      const auto is_from_op = [](const tf::Edge* edge) { return edge->src()->IsOp(); };
      if (std::none_of(edges.begin(), edges.end(), is_from_op) && !reach(*node, nullptr)) {
        return false;
      }
    }
    while (!open.empty()) {
      const tf::Node* node = open.back();
      open.pop_back();
      Task* loop = places_[node->id()].loop;
      if (node->IsExit()) loop = loop_of_[loop->index];
      for (const tf::Edge* edge : node->out_edges()) {
        if (edge->dst()->IsOp() && !reach(*edge->dst(), loop)) return false;
      }
    }
    return true;
  }

  static Kind kind_of(const tf::Node& node, tf::OpKernel& kernel) {
    const std::string& op = node.type_string();
    if (node.IsExit()) return Kind::kExit;
    if (node.IsNextIteration()) return Kind::kNextIteration;
    if (node.IsEnter() || node.IsIdentity()) return Kind::kIdentity;
    if (op == "Switch") return Kind::kSwitch;
    if (op == "NoOp" || node.IsControlTrigger()) return Kind::kNothing;
    if (kernel.const_tensor()) return Kind::kConstant;
    const auto& edges = node.out_edges();
    const auto reads_index = [](const tf::Edge* edge) { return edge->src_output() == 1; };
    if (op == "Merge" && std::none_of(edges.begin(), edges.end(), reads_index)) return Kind::kMerge;
    return may_wait(node, kernel) ? Kind::kWaiting : Kind::kKernel;
  }

  bool add_node(const tf::Node& node) {
    Place& place = places_[node.id()];
    if (!place.is_found) return false;
    Task& task = add_task(Kind::kKernel, place.loop, node.num_inputs());
    place.reader = place.writer = &task;
    if (!plan_.params.create_kernel(node.properties(), &task.kernel).ok()) {
      task.kernel = nullptr;
      return false;
    }
    task.kind = kind_of(node, *task.kernel);
    for (const tf::DataType type : node.input_types()) task.takes_references |= tf::IsRefType(type);
    task.is_merge = node.IsMerge();
    task.is_switch = node.IsSwitch();
    task.takes_uninitialized = node.op_def().allows_uninitialized_input();
    task.is_native = mentions(node, {"Tf1train"}) || node.attrs().Find("_instruction_set");
    task.uses_threads = task.is_native || mentions(node, {"_Mkl", "MatMul", "Conv"});
    if (plan_.output_attributes.size() < size_t(node.num_outputs())) {
      plan_.output_attributes.resize(node.num_outputs());
    }
    if (node.IsExit()) place.loop->exits.push_back(&task);
    if (node.IsEnter()) add_enter(node, place);
    if (place.loop && needs_turns_in_order(node)) plan_.keeps_turns_in_order = true;
    // Only overlapping turns can hide a wait.
    return !(place.loop && task.kind == Kind::kWaiting);
  }

  void add_enter(const tf::Node& node, Place& place) {
    bool is_constant = false;
    int turns = 1;
    tf::TryGetNodeAttr(node.attrs(), "is_constant", &is_constant);
    tf::TryGetNodeAttr(node.attrs(), "parallel_iterations", &turns);
    place.loop->may_overlap_turns = turns > 1;
    place.loop->enters.push_back(place.reader);
    if (!is_constant) return;
    place.writer = &add_task(Kind::kInvariant, place.loop, 1);
    place.reader->edges.push_back({0, place.writer->first_slot, true});
  }

  bool add_edges(const tf::Node& node) {
    const Place& from = places_[node.id()];
    std::vector<const tf::Edge*> edges;
    for (const tf::Edge* edge : node.out_edges()) {
      if (edge->dst()->IsOp()) edges.push_back(edge);
    }
    // A set of edges has the order of their addresses.
    std::sort(edges.begin(), edges.end(), [](const tf::Edge* a, const tf::Edge* b) {
      return std::pair(a->src_output(), a->id()) < std::pair(b->src_output(), b->id());
    });
    const bool is_first_turn_only = node.IsEnter() && from.reader == from.writer;
    for (size_t i = 0; i < edges.size(); ++i) {
      const tf::Edge& edge = *edges[i];
      const Place& to = places_[edge.dst()->id()];
      const bool is_merged = edge.dst()->IsMerge() && !edge.IsControlEdge();
      if ((node.IsNextIteration() || is_first_turn_only) && !is_merged) return false;
      if (!edge.IsControlEdge()) {
        const bool is_last =
            i + 1 == edges.size() || edges[i + 1]->src_output() != edge.src_output();
        from.writer->edges.push_back(
            {edge.src_output(), to.reader->first_slot + edge.dst_input(), is_last});
      } else if (!edge.dst()->IsMerge() && !edge.dst()->IsControlTrigger()) {
        from.writer->controlled.push_back(to.reader->index);
      }
      Task* earlier = node.IsExit() ? from.loop : from.writer;
      Task* later = edge.dst()->IsEnter() ? to.loop : to.reader;
      // The Merge must have taken this turn's value before it is given the next.
      if (node.IsNextIteration()) std::swap(earlier, later);
      earlier->followers.push_back(later);
      ++later->awaited;
    }
    return true;
  }

  // A loop's gradient keeps the forward values on stacks, which kernels would look up by name at
  // each turn. The step holds a stack itself if it has no limit, and all its users are in sight.
  void adopt_stack(const tf::Node& stack) {
    const tf::Node* limit;
    if (places_[stack.id()].loop || !stack.input_node(0, &limit).ok()) return;
    const tf::Tensor* most = places_[limit->id()].reader->kernel->const_tensor();
    if (!most || most->dims() || most->scalar<int32_t>()() >= 0) return;
    const tf::DataType type = stack.def().attr().at("elem_type").type();
    std::vector<const tf::Node*> open{&stack}, users;
    while (!open.empty()) {
      const tf::Node* node = open.back();
      open.pop_back();
      for (const tf::Edge* edge : node->out_edges()) {
        const tf::Node* user = edge->dst();
        if (edge->IsControlEdge()) continue;
        if (edge->dst_input() != 0) return;
        if (user->IsEnter() || user->IsSwitch() || user->IsIdentity()) {
          open.push_back(user);
        } else if (is_stack_op(*user) && user->output_type(0) == type) {
          users.push_back(user);
        } else {
          return;
        }
      }
    }
    for (const tf::Node* user : users) {
      Task& task = *places_[user->id()].reader;
      task.kind = task.inputs == 1 ? Kind::kPop : Kind::kPush;
      task.stack = plan_.stacks;
    }
    ++plan_.stacks;
  }

  // Each task comes as early as it can, as in TensorFlow. It fails on a cycle, as where a loop
  // needs one of its own results.
  bool order_tasks() {
    std::vector<int> awaited;
    std::vector<Task*> ordered;
    std::vector<bool> is_enter(plan_.tasks.size());
    for (Task& task : plan_.tasks) {
      awaited.push_back(task.awaited);
      if (!task.awaited) ordered.push_back(&task);
      for (const Task* enter : task.enters) is_enter[enter->index] = true;
    }
    for (size_t i = 0; i < ordered.size(); ++i) {
      Task* task = ordered[i];
      Task* loop = loop_of_[task->index];
      if (loop && !is_enter[task->index]) loop->body.push_back(task);
      if (!loop && !task->awaited) plan_.first_tasks.push_back(task);
      for (Task* follower : task->followers) {
        if (!--awaited[follower->index]) ordered.push_back(follower);
      }
    }
    if (ordered.size() != plan_.tasks.size()) return false;
    AccessOrder(ordered, [&](const tf::Node& node) { return outermost_task(node); }).impose(graph_);
    return true;
  }

  Task* outermost_task(const tf::Node& node) const {
    Task* task = places_[node.id()].reader;
    while (loop_of_[task->index]) task = loop_of_[task->index];
    return task;
  }

  const tf::Graph& graph_;
  Plan& plan_;
  std::vector<Place> places_;   // By node.
  std::vector<Task*> loop_of_;  // By task.
};

}  // namespace tf1train::steps
