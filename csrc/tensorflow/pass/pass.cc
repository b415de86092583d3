// The graph pass that puts the native kernels in when a session optimises its graph.
#include "common/instruction_sets.h"
#include "tensorflow/core/common_runtime/graph_constructor.h"
#include "tensorflow/core/common_runtime/optimization_registry.h"
#include "tensorflow/core/grappler/optimizers/custom_graph_optimizer.h"
#include "tensorflow/core/grappler/optimizers/custom_graph_optimizer_registry.h"
#include "tensorflow/core/public/session_options.h"
#include "tensorflow/pass/batch_norm.h"
#include "tensorflow/pass/einsum.h"
#include "tensorflow/pass/fusion/fuse.h"
#include "tensorflow/pass/gates.h"
#include "tensorflow/pass/later_outputs.h"
#include "tensorflow/pass/layout.h"
#include "tensorflow/pass/lstm.h"
#include "tensorflow/pass/nccl.h"
#include "tensorflow/pass/onednn.h"
#include "tensorflow/pass/products.h"
#include "tensorflow/pass/pruning.h"
#include "tensorflow/pass/resizing.h"
#include "tensorflow/pass/shortcuts.h"
#include "tensorflow/pass/softmax.h"
#include "tensorflow/pass/tensors.h"
#include "tensorflow/pass/updates.h"
#include "tensorflow/pass/windows.h"

namespace tf1train::pass {
namespace {

constexpr char kName[] = "tf1train_kernels";

using Settings = tf::RewriterConfig_CustomGraphOptimizer;

const WindowOp* as_window_op(const Node& node) {
  for (const WindowOp& op : kWindowOps) {
    if (node.op() == op.stock) return &op;
  }
  return nullptr;
}

bool is_claimed(const Node& node) {
  for (const char* mark : {"_XlaCompile", "_XlaScope", "_xla_compile_id", "_kernel"}) {
    if (node.attr().count(mark)) return true;
  }
  return false;
}

bool runs_in_float32_on_cpu(const Node& node) {
  return !is_claimed(node) && attr(node, "T", tf::DT_FLOAT) == tf::DT_FLOAT && runs_on_cpu(node);
}

bool is_candidate(const Node& node) {
  const bool has_kernel = as_window_op(node) || is_batch_norm(node) || is_batch_norm_grad(node);
  const bool multiplies = is_stock_product(node) || node.op() == "Einsum" || is_block_lstm(node);
  return (has_kernel || multiplies || is_resizing(node) || is_update(node) ||
          is_onednn_softmax(node)) &&
         runs_in_float32_on_cpu(node);
}

bool needs_other_layout(const Node& node) { return is_channels_first(node) && runs_on_cpu(node); }

bool has(const tf::GraphDef& graph, bool (*is_wanted)(const Node&)) {
  return std::any_of(graph.node().begin(), graph.node().end(), is_wanted);
}

bool is_free_tensor_op(const Node& node) {
  return is_float32_tensor_op(node) && !is_claimed(node) && runs_on_cpu(node);
}

bool has_work(const tf::GraphDef& graph) {
  return has(graph, is_candidate) || has(graph, is_free_tensor_op) ||
         has(graph, needs_other_layout);
}

// With none, the graph gets only TensorFlow's own ops.
std::string instruction_set_in(const Settings& settings) {
  const auto found = settings.parameter_map().find("instruction_set");
  return found == settings.parameter_map().end() ? "" : found->second.s();
}

void swap_in_native_ops(Graph& graph, const std::vector<Node*>& nodes) {
  for (Node* node : nodes) {
    if (const WindowOp* op = as_window_op(*node)) {
      swap_window_op(graph, *node, *op);
    } else if (is_batch_norm(*node)) {
      swap_batch_norm(graph, *node);
    } else if (is_batch_norm_grad(*node)) {
      swap_batch_norm_grad(graph, *node);
    } else if (is_resizing(*node)) {
      swap_resizing(graph, *node);
    } else if (node->op() == "Einsum") {
      swap_einsum(graph, *node);
    } else if (is_block_lstm(*node)) {
      swap_block_lstm(graph, *node);
    }
  }
  swap_updates(graph, nodes);
  swap_products(graph, nodes);
  // Batch norm has the first claim to a sum or a ReLU.
  for (Node* node : nodes) {
    if (node->op() == "Mul") swap_gate(graph, *node);
    if (node->op() == "Sum") swap_gate_grad(graph, *node);
  }
}

absl::Status rewrite(Item& item, const tf::OpRegistryInterface& ops,
                     const std::string& instruction_set) {
  prune(item, ops);
  if (has(item.graph, needs_other_layout)) {
    TF_RETURN_IF_ERROR(put_channels_last(item, ops));
    prune(item, ops);
  }
  std::vector<Node*> nodes;
  for (Node& node : *item.graph.mutable_node()) {
    if (runs_in_float32_on_cpu(node)) nodes.push_back(&node);
  }
  Graph graph(item, ops, instruction_set);
  graph.infer_shapes();
  if (instruction_set.empty()) {
    for (Node* node : nodes) avoid_reference_kernels(graph, *node);
  } else {
    swap_in_native_ops(graph, nodes);
    for (Node& node : *item.graph.mutable_node()) {
      if (is_free_tensor_op(node)) swap_tensor_op(graph, node);
    }
  }
  for (Node* node : nodes) {
    if (is_onednn_softmax(*node)) mend_softmax(graph, *node);
  }
  prune(item, ops);
  return absl::OkStatus();
}

class GrapplerPass : public tf::grappler::CustomGraphOptimizer {
 public:
  std::string name() const override { return kName; }
  bool UsesFunctionLibrary() const override { return false; }

  absl::Status Init(const Settings* settings) override {
    if (settings) instruction_set_ = instruction_set_in(*settings);
    return absl::OkStatus();
  }

  absl::Status Optimize(tf::grappler::Cluster*, const Item& given, tf::GraphDef* result) override {
    // A function's body, for which TensorFlow allows only differentiable ops, may yet be derived.
    if (!given.optimization_options().allow_non_differentiable_rewrites || given.fetch.empty() ||
        !has_work(given.graph)) {
      return absl::AbortedError("Nothing to do.");
    }
    Item item = given;
    const tf::FunctionLibraryDefinition ops(tf::OpRegistry::Global(), item.graph.library());
    TF_RETURN_IF_ERROR(rewrite(item, ops, instruction_set_));
    result->Swap(&item.graph);
    return absl::OkStatus();
  }

 private:
  std::string instruction_set_;
};

const Settings* settings_in(const tf::GraphOptimizationPassOptions& options) {
  if (!options.session_options || !options.graph || options.is_function_graph) return nullptr;
  const tf::GraphOptions& config = options.session_options->config.graph_options();
  for (const Settings& settings : config.rewrite_options().custom_optimizers()) {
    if (settings.name() == kName) return &settings;
  }
  return nullptr;
}

class ShieldPass : public tf::GraphOptimizationPass {
 public:
  absl::Status Run(const tf::GraphOptimizationPassOptions& options) override {
    return settings_in(options) ? shield_later_outputs(**options.graph) : absl::OkStatus();
  }
};

// For sessions that skip Grappler, as every InteractiveSession does. By now the feeds and the
// fetches are nodes of the graph.
class LatePass : public tf::GraphOptimizationPass {
 public:
  absl::Status Run(const tf::GraphOptimizationPassOptions& options) override {
    const Settings* settings = settings_if_grappler_is_skipped(options);
    if (!settings) return absl::OkStatus();
    std::unique_ptr<tf::Graph>& graph = *options.graph;
    Item item;
    graph->ToGraphDef(&item.graph);
    if (!has_work(item.graph)) return absl::OkStatus();
    for (const tf::Node* node : graph->op_nodes()) {
      const auto is_op = [](const tf::Edge* edge) { return edge->dst()->IsOp(); };
      const auto& edges = node->out_edges();
      if (std::none_of(edges.begin(), edges.end(), is_op)) item.fetch.push_back(node->name());
    }
    TF_RETURN_IF_ERROR(rewrite(item, *graph->op_registry(), instruction_set_in(*settings)));
    auto rewritten = std::make_unique<tf::Graph>(graph->flib_def().default_registry());
    tf::GraphConstructorOptions how;
    how.allow_internal_ops = how.expect_device_spec = true;
    TF_RETURN_IF_ERROR(tf::ConvertGraphDefToGraph(how, std::move(item.graph), rewritten.get()));
    graph = std::move(rewritten);
    return absl::OkStatus();
  }

 private:
  static const Settings* settings_if_grappler_is_skipped(
      const tf::GraphOptimizationPassOptions& options) {
    const Settings* settings = settings_in(options);
    if (!settings) return nullptr;
    const tf::GraphOptions& config = options.session_options->config.graph_options();
    const bool skips =
        config.place_pruned_graph() || config.rewrite_options().disable_meta_optimizer();
    return skips ? settings : nullptr;
  }
};

class FusionPass : public tf::GraphOptimizationPass {
 public:
  absl::Status Run(const tf::GraphOptimizationPassOptions& options) override {
    const Settings* settings = settings_in(options);
    if (!settings || instruction_set_in(*settings).empty()) return absl::OkStatus();
    const auto& optimizer = options.session_options->config.graph_options().optimizer_options();
    if (optimizer.cpu_global_jit()) return absl::OkStatus();
    return fuse(**options.graph, instruction_set_in(*settings), [](const tf::Node& node) {
      return !is_claimed(node.def()) &&
             absl::StrContains(node.assigned_device_name(), "device:CPU:");
    });
  }
};

class ShortcutPass : public tf::GraphOptimizationPass {
 public:
  absl::Status Run(const tf::GraphOptimizationPassOptions& options) override {
    const Settings* settings = settings_in(options);
    const std::string instruction_set = settings ? instruction_set_in(*settings) : "";
    if (!instruction_set.empty()) label_shortcuts(**options.graph, instruction_set, is_claimed);
    return absl::OkStatus();
  }
};

}  // namespace
}  // namespace tf1train::pass

namespace tensorflow::grappler {
using tf1train::pass::FusionPass;
using tf1train::pass::GrapplerPass;
using tf1train::pass::LatePass;
using tf1train::pass::ShieldPass;
using tf1train::pass::ShortcutPass;
REGISTER_GRAPH_OPTIMIZER_AS(GrapplerPass, tf1train::pass::kName);
REGISTER_OPTIMIZATION(OptimizationPassRegistry::POST_PLACEMENT, 0, ShieldPass);
REGISTER_OPTIMIZATION(OptimizationPassRegistry::POST_REWRITE_FOR_EXEC, 0, LatePass);
REGISTER_OPTIMIZATION(OptimizationPassRegistry::POST_REWRITE_FOR_EXEC, 4, FusionPass);
REGISTER_OPTIMIZATION(OptimizationPassRegistry::POST_REWRITE_FOR_EXEC, 6, ShortcutPass);
}  // namespace tensorflow::grappler

// For tf1train/native/kernels.py: the name of the processor's i-th fastest set, or null.
extern "C" __attribute__((visibility("default"))) const char* tf1train_instruction_set(int i) {
  const auto& sets = tf1train::cpu::instruction_sets();
  return size_t(i) < sets.size() ? name_of(sets[i]) : nullptr;
}
