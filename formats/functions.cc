#include "weir/formats/functions.h"

#include <algorithm>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "weir/core/errors.h"
#include "weir/formats/node_proto.h"
#include "weir/formats/tensor_proto.h"
#include "weir/graph/node.h"

namespace weir {
namespace {

// Calls within calls multiply, so that a tiny file could ask for any number of nodes.
constexpr size_t kMostInlinedNodes = 1 << 20;
constexpr size_t kDeepestCall = 200;

// In a function an output is "node:name:index". These ops have several names, in this order. Any
// other that Weir has gives a single tensor or a single list.
constexpr std::pair<std::string_view, std::string_view> kOutputNames[] = {
    {"BroadcastGradientArgs", "r0 r1"},
    {"FusedBatchNormGrad",
     "x_backprop scale_backprop offset_backprop reserve_space_3 reserve_space_4"},
    {"FusedBatchNormGradV2",
     "x_backprop scale_backprop offset_backprop reserve_space_3 reserve_space_4"},
    {"FusedBatchNormGradV3",
     "x_backprop scale_backprop offset_backprop reserve_space_4 reserve_space_5"},
    {"FusedBatchNorm", "y batch_mean batch_variance reserve_space_1 reserve_space_2"},
    {"FusedBatchNormV2", "y batch_mean batch_variance reserve_space_1 reserve_space_2"},
    {"FusedBatchNormV3",
     "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3"},
    {"ListDiff", "out idx"},
    {"SoftmaxCrossEntropyWithLogits", "loss backprop"},
    {"SparseSoftmaxCrossEntropyWithLogits", "loss backprop"},
    {"StatelessRandomGetKeyCounter", "key counter"},
    {"TopKV2", "values indices"},
    {"Unique", "y idx"},
    {"UniqueWithCounts", "y idx count"},
};

bool IsControl(std::string_view input) { return input.starts_with('^'); }

// What an attribute that Weir does not decode holds, such as a function or a placeholder.
proto::AttrValue Undecoded(const Attr& attr) {
  proto::AttrValue value;
  const auto* opaque = std::get_if<OpaqueAttr>(&attr);
  if (opaque != nullptr && !value.ParseFromString(opaque->bytes)) value.Clear();
  return value;
}

class Inliner {
 public:
  explicit Inliner(const proto::FunctionDefLibrary& library) {
    for (const proto::FunctionDef& function : library.function()) {
      functions_[function.signature().name()].message = &function;
    }
  }

  Result<std::vector<NodeRecord>> Run(std::vector<NodeRecord> nodes) && {
    limit_ = nodes.size() + kMostInlinedNodes;
    for (const NodeRecord& node : nodes) names_.insert(node.name);
    for (NodeRecord& node : nodes) WEIR_RETURN_IF_ERROR(Add(std::move(node)));
    // Waiting for a call's effects need not keep its results, which would stop them being fused.
    for (NodeRecord& node : nodes_) {
      for (std::string& input : node.inputs) {
        if (const auto effects = effects_.find(input); effects != effects_.end())
          input = effects->second;
      }
    }
    return std::move(nodes_);
  }

 private:
  struct Function {
    const proto::FunctionDef* message = nullptr;
    std::vector<NodeRecord> body;  // Decoded once, so that the calls share their constants.
    bool being_inlined = false;
  };

  // What the names in a function's body stand for in one call.
  struct Scope {
    absl::flat_hash_map<std::string_view, std::string> arguments;
    absl::flat_hash_map<std::string_view, std::pair<std::string, const NodeRecord*>> nodes;
  };

  Function* CalleeOf(const NodeRecord& node) {
    std::string name = node.op;
    if (const auto f = node.attrs.find("f");
        f != node.attrs.end() && node.op.ends_with("PartitionedCall")) {
      name = Undecoded(f->second).func().name();
    }
    const auto found = functions_.find(name);
    return found == functions_.end() ? nullptr : &found->second;
  }

  std::string NewName(std::string name) {
    while (!names_.insert(name).second) name += "_";
    return name;
  }

  // The position of the first tensor of the output that has this name.
  int PositionOf(const NodeRecord& node, std::string_view output) const {
    std::vector<std::string_view> names;
    const auto* const row = std::ranges::find(
        kOutputNames, node.op, &std::pair<std::string_view, std::string_view>::first);
    if (row != std::end(kOutputNames)) names = absl::StrSplit(row->second, ' ');
    if (const auto callee = functions_.find(node.op); callee != functions_.end()) {
      for (const auto& result : callee->second.message->signature().output_arg()) {
        names.push_back(result.name());
      }
    }
    const auto found = std::ranges::find(names, output);
    return found == names.end() ? 0 : static_cast<int>(found - names.begin());
  }

  // A name that stands for nothing comes out as one that no node has.
  std::string Resolve(const Scope& scope, std::string_view input) const {
    const bool control = IsControl(input);
    const std::vector<std::string_view> parts = absl::StrSplit(input.substr(control), ':');
    const auto argument = scope.arguments.find(parts[0]);
    const auto node = scope.nodes.find(parts[0]);
    if (control && node != scope.nodes.end()) return "^" + node->second.first;
    if (argument != scope.arguments.end() && parts.size() < 3) {
      return control ? absl::StrCat("^", SplitOutputName(argument->second).first)
                     : argument->second;
    }
    int index = 0;
    if (node == scope.nodes.end() || parts.size() != 3 || !absl::SimpleAtoi(parts[2], &index) ||
        index < 0) {
      return absl::StrCat(input, " (in a function)");
    }
    const auto& [name, record] = node->second;
    return absl::StrCat(name, ":", int64_t{index} + PositionOf(*record, parts[1]));
  }

  Status Add(NodeRecord node) {
    if (nodes_.size() >= limit_) {
      return InvalidArgument("its functions come to over ", kMostInlinedNodes, " nodes");
    }
    Function* callee = CalleeOf(node);
    const auto arguments = std::ssize(node.inputs) - std::ranges::count_if(node.inputs, IsControl);
    if (callee == nullptr || callee->being_inlined || depth_ == kDeepestCall ||
        arguments != callee->message->signature().input_arg_size()) {
      nodes_.push_back(std::move(node));
      return {};
    }
    if (callee->body.empty()) {
      for (const proto::NodeDef& part : callee->message->node_def())
        callee->body.push_back(DecodeNode(part));
    }
    callee->being_inlined = true;
    ++depth_;
    Status status = Inline(std::move(node), *callee);
    --depth_;
    callee->being_inlined = false;
    return status;
  }

  Status Inline(NodeRecord call, const Function& callee) {
    const proto::OpDef& signature = callee.message->signature();
    const auto controls = std::ranges::stable_partition(call.inputs, std::not_fn(IsControl));
    Scope scope;
    for (int i = 0; i < signature.input_arg_size(); ++i) {
      scope.arguments[signature.input_arg(i).name()] = call.inputs[i];
    }
    for (const NodeRecord& part : callee.body) {
      scope.nodes[part.name] = {NewName(absl::StrCat(call.name, "/", part.name)), &part};
    }

    for (NodeRecord part : callee.body) {
      // The others wait through these.
      const bool first = std::ranges::all_of(part.inputs, [&](std::string_view input) {
        return IsControl(input) || scope.arguments.contains(input);
      });
      part.name = scope.nodes.at(part.name).first;
      for (std::string& input : part.inputs) input = Resolve(scope, input);
      if (first) part.inputs.insert(part.inputs.end(), controls.begin(), controls.end());
      if (part.device.empty()) part.device = call.device;
      part.attrs.erase("_class");  // It names nodes as the function does.
      for (auto& [name, attr] : part.attrs) {
        const auto given = call.attrs.find(Undecoded(attr).placeholder());
        if (given != call.attrs.end()) attr = given->second;
      }
      WEIR_RETURN_IF_ERROR(Add(std::move(part)));
    }

    NodeRecord effects{NewName(call.name + "/effects"), "NoOp", {controls.begin(), controls.end()}};
    for (const auto& [output, name] : callee.message->control_ret()) {
      effects.inputs.push_back(Resolve(scope, "^" + name));
    }
    std::ranges::sort(effects.inputs);  // A protobuf map has no fixed order.
    NodeRecord results{call.name, signature.output_arg().empty() ? "NoOp" : "IdentityN"};
    std::vector<DType> dtypes;
    for (const proto::OpDef::ArgDef& output : signature.output_arg()) {
      const auto result = callee.message->ret().find(output.name());
      results.inputs.push_back(
          Resolve(scope, result == callee.message->ret().end() ? output.name() : result->second));
      if (const Result<DType> dtype = DecodeDType(output.type()); dtype.ok())
        dtypes.push_back(*dtype);
    }
    if (!dtypes.empty()) results.attrs["T"] = std::move(dtypes);
    results.inputs.push_back("^" + effects.name);
    effects_["^" + call.name] = results.inputs.back();
    nodes_.push_back(std::move(effects));
    nodes_.push_back(std::move(results));
    return {};
  }

  absl::flat_hash_map<std::string_view, Function> functions_;
  absl::flat_hash_set<std::string> names_;
  absl::flat_hash_map<std::string, std::string> effects_;  // From "^call" to its node for those.
  std::vector<NodeRecord> nodes_;
  size_t limit_ = 0;
  size_t depth_ = 0;
};

}  // namespace

Result<std::vector<NodeRecord>> InlineCalls(std::vector<NodeRecord> nodes,
                                            const proto::FunctionDefLibrary& library) {
  if (library.function().empty()) return nodes;
  return Inliner(library).Run(std::move(nodes));
}

}  // namespace weir
