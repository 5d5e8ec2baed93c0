#include "weir/formats/tensorflow/saved_gradients.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "weir/formats/tensorflow/output_names.h"
#include "weir/graph/hints.h"
#include "weir/graph/node.h"

namespace weir {
namespace {

using proto::FunctionDef;
using proto::NodeDef;

// A node, and the function that it is in, or null for the graph itself.
struct Site {
  FunctionDef* function;
  NodeDef* node;
};

// A value that a gradient function reads.
struct Capture {
  int object;
  proto::DataType dtype;
  const FunctionDef* owner;  // Null for the graph itself.
  std::string name;          // As the owner's nodes write it.

  std::string argument() const { return absl::StrCat("weir_capture_", object); }
  std::string NameIn(const FunctionDef* function) const {
    return function == owner ? name : argument();
  }
};

bool IsControlInput(const std::string& input) { return input.starts_with('^'); }
bool IsLoop(const NodeDef& node) { return node.op() == "While" || node.op() == "StatelessWhile"; }

int NumDataInputs(const NodeDef& node) {
  return node.input_size() - static_cast<int>(std::ranges::count_if(node.input(), IsControlInput));
}

bool HasArgument(const FunctionDef& function, std::string_view name) {
  return std::ranges::count(function.signature().input_arg(), name, &proto::OpDef::ArgDef::name) !=
         0;
}

// How a function's nodes write its tensor "node:1".
std::optional<std::string> NameIn(const FunctionDef& function, std::string_view tensor,
                                  const OpTable& ops) {
  const auto [name, index] = SplitOutputName(tensor);
  if (HasArgument(function, name)) return std::string(name);
  const auto node = std::ranges::find(function.node_def(), name, &NodeDef::name);
  if (node == function.node_def().end()) return std::nullopt;
  return NameInFunction(name, ops.Find(node->op()), index);
}

void AddInput(const Site& site, const Capture& capture) {
  NodeDef& node = *site.node;
  node.add_input(capture.NameIn(site.function));
  std::ranges::stable_partition(*node.mutable_input(), std::not_fn(IsControlInput));
  auto& attrs = *node.mutable_attr();
  const auto dtypes = attrs.find(IsLoop(node) || node.op() == "IdentityN" ? "T" : "Tin");
  if (dtypes != attrs.end()) dtypes->second.mutable_list()->add_type(capture.dtype);
  attrs.erase("_output_shapes");
  if (IsLoop(node)) attrs.erase("output_shapes");
}

void DeclareCapture(proto::OpDef::ArgDef& argument, const std::string& name,
                    proto::DataType dtype) {
  argument.set_name(name);
  argument.set_type(dtype);
}

class Attacher {
 public:
  Attacher(proto::MetaGraph& meta, const OpTable& ops)
      : objects_(meta.object_graph_def()), ops_(ops) {
    proto::GraphDef& graph = *meta.mutable_graph_def();
    for (FunctionDef& function : *graph.mutable_library()->mutable_function()) {
      functions_[function.signature().name()] = &function;
    }
    for (const proto::RegisteredGradient& entry : graph.library().registered_gradients()) {
      if (FunctionDef* function = Find(entry.gradient_func())) {
        gradients_[entry.registered_op_type()] = function;
        is_gradient_.insert(function);
      }
    }
    for (NodeDef& node : *graph.mutable_node()) Note({nullptr, &node});
    for (FunctionDef& function : *graph.mutable_library()->mutable_function()) {
      for (NodeDef& node : *function.mutable_node_def()) Note({&function, &node});
    }
  }

  std::map<int, std::string> Run() && {
    for (const auto& [site, gradient] : customised_) Attach(site, *gradient);
    return std::move(variables_);
  }

 private:
  FunctionDef* Find(std::string_view name) const {
    const auto found = functions_.find(name);
    return found == functions_.end() ? nullptr : found->second;
  }

  std::vector<FunctionDef*> CalleesOf(const NodeDef& node) const {
    std::vector<FunctionDef*> callees = {Find(node.op())};
    for (const auto& [name, attr] : node.attr()) {
      if (attr.has_func()) callees.push_back(Find(attr.func().name()));
      for (const auto& item : attr.list().func()) callees.push_back(Find(item.name()));
    }
    std::erase(callees, nullptr);
    return callees;
  }

  void Note(const Site& site) {
    for (const FunctionDef* callee : CalleesOf(*site.node)) calls_[callee].push_back(site);
    const auto type = site.node->attr().find(kGradientTypeHint);
    if (site.node->op() != "IdentityN" || type == site.node->attr().end()) return;
    if (const auto gradient = gradients_.find(type->second.s()); gradient != gradients_.end()) {
      customised_.emplace_back(site, gradient->second);
      has_customised_.emplace(site.function, gradient->second);
    }
  }

  // The function takes a gradient for each of the node's outputs, and then its captures. It gives
  // one for each input, but for those that are None.
  void Attach(const Site& site, const FunctionDef& gradient) {
    const auto described = objects_.concrete_functions().find(gradient.signature().name());
    if (described == objects_.concrete_functions().end()) return;
    const auto& bound = described->second.bound_inputs();
    const int count = NumDataInputs(*site.node);
    if (gradient.signature().input_arg_size() != count + bound.size()) return;

    std::vector<Capture> captures;
    for (int i = 0; i < bound.size(); ++i) {
      const proto::DataType dtype = gradient.signature().input_arg(count + i).type();
      const std::optional<Capture> capture = CaptureOf(bound[i], dtype, site, gradient);
      if (!capture || !PassDown(*capture, site.function)) return;
      captures.push_back(*capture);
    }
    for (const Capture& capture : captures) AddInput(site, capture);

    auto& attrs = *site.node->mutable_attr();
    attrs[kGradientHint].mutable_func()->set_name(gradient.signature().name());
    attrs[kGradientSeedsHint].set_i(count);
    proto::AttrValue::ListValue& targets = *attrs[kGradientTargetsHint].mutable_list();
    for (int i = 0;
         const auto& result : described->second.output_signature().list_value().values()) {
      if (!result.has_none_value()) targets.add_i(i);
      ++i;
    }
  }

  std::optional<Capture> CaptureOf(int position, proto::DataType dtype, const Site& site,
                                   const FunctionDef& gradient) {
    if (position < 0 || position >= objects_.nodes_size()) return std::nullopt;
    const proto::ObjectGraph::Object& object = objects_.nodes(position);
    Capture capture{position, dtype, nullptr, object.constant().operation()};
    if (object.has_constant()) return capture;
    if (object.has_variable()) {
      capture.name = variables_[position] = capture.argument();
      return capture;
    }
    capture.owner = Find(object.captured_tensor().concrete_function());
    // TensorFlow copies a function to differentiate it, and names only one of the copies here.
    if (has_customised_.contains({capture.owner, &gradient})) capture.owner = site.function;
    if (capture.owner == nullptr) return std::nullopt;
    const std::optional<std::string> name =
        NameIn(*capture.owner, object.captured_tensor().name(), ops_);
    if (!name) return std::nullopt;
    capture.name = *name;
    return capture;
  }

  // Makes the capture an argument of each function between its owner and `reader`, and of the other
  // functions of their Ifs and Whiles. It changes nothing if `reader` can be reached in another
  // way.
  bool PassDown(const Capture& capture, FunctionDef* reader) {
    absl::flat_hash_set<FunctionDef*> takers;
    absl::flat_hash_map<const NodeDef*, Site> sites;
    for (std::vector<FunctionDef*> pending = {reader}; !pending.empty();) {
      FunctionDef* const function = pending.back();
      pending.pop_back();
      if (function == capture.owner) continue;
      if (function == nullptr || is_gradient_.contains(function)) return false;
      if (HasArgument(*function, capture.argument()) || !takers.insert(function).second) continue;
      for (const Site& site : calls_[function]) {
        if (!sites.emplace(site.node, site).second) continue;
        pending.push_back(site.function);
        std::ranges::copy(CalleesOf(*site.node), std::back_inserter(pending));
      }
    }
    for (FunctionDef* function : takers) {
      DeclareCapture(*function->mutable_signature()->add_input_arg(), capture.argument(),
                     capture.dtype);
      function->mutable_attr()->erase("_input_shapes");
    }
    for (const auto& [node, site] : sites) {
      AddInput(site, capture);
      const auto body = node->attr().find("body");
      if (IsLoop(*node) && body != node->attr().end())
        HandOn(capture, Find(body->second.func().name()));
    }
    return true;
  }

  // A loop's body gives back all its arguments.
  static void HandOn(const Capture& capture, FunctionDef* body) {
    const std::string result = capture.argument() + "_next";
    if (body != nullptr && body->mutable_ret()->emplace(result, capture.argument()).second) {
      DeclareCapture(*body->mutable_signature()->add_output_arg(), result, capture.dtype);
    }
  }

  const proto::ObjectGraph& objects_;
  const OpTable& ops_;
  absl::flat_hash_map<std::string, FunctionDef*> functions_;
  absl::flat_hash_map<std::string, const FunctionDef*> gradients_;  // By the type that nodes name.
  absl::flat_hash_set<const FunctionDef*> is_gradient_;
  absl::flat_hash_map<const FunctionDef*, std::vector<Site>> calls_;
  std::vector<std::pair<Site, const FunctionDef*>> customised_;  // With their gradient functions.
  absl::flat_hash_set<std::pair<const FunctionDef*, const FunctionDef*>> has_customised_;
  std::map<int, std::string> variables_;
};

}  // namespace

std::map<int, std::string> AttachCustomGradients(proto::MetaGraph& meta, const OpTable& ops) {
  if (meta.graph_def().library().registered_gradients().empty()) return {};
  return Attacher(meta, ops).Run();
}

}  // namespace weir
