#include "weir/nn/lora.h"

#include <cmath>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "weir/core/budget.h"
#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/hints.h"
#include "weir/graph/names.h"
#include "weir/graph/variable_ops.h"
#include "weir/nn/find_weights.h"
#include "weir/nn/layers.h"
#include "weir/nn/retrofit.h"
#include "weir/nn/shapes.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/matmul.h"
#include "weir/ops/reshape.h"

namespace weir::nn {
namespace {

struct Adapter {
  std::string name;
  Output a;  // [inputs, rank]
  Output b;  // [rank, outputs]
};

// Whether the layer multiplies rows by one matrix.
bool IsDense(const WeightUse& use) {
  return (use.layer->Is("MatMul") || use.layer->Is("BatchMatMulV2")) && use.input == 1 &&
         use.operand().shape().rank() == 2 && !use.layer->params.as<MatMulOptions>().transpose_a;
}

bool IsTransposed(const WeightUse& use) {
  return IsDense(use) && use.layer->params.as<MatMulOptions>().transpose_b;
}

class Adaptation {
 public:
  Adaptation(Editor& editor, const LoraOptions& options)
      : editor_(editor),
        options_(options),
        scale_(options.alpha / static_cast<double>(options.rank)) {}

  Status Add(const FoundWeight& weight, const WeightUse& use) {
    const Node& layer = *use.layer;
    if (!adapted_.insert(&layer).second) return {};
    // Layers that share their weights share an adapter.
    Adapter& adapter = adapters_[{Unnamed(use.operand()), IsTransposed(use)}];
    if (adapter.name.empty()) {
      WEIR_ASSIGN_OR_RETURN(adapter, NewAdapter(weight, use));
    }
    const bool factored = IsDense(use);
    const Output dropped =
        factored
            ? Dropout(
                  GraphAccess::State(editor_.graph())->UniqueName(adapter.name + "/lora_dropout"),
                  options_.dropout)(layer.input(0))
            : Output();
    const PartOfLayer scope(layer, "lora");
    if (!factored)
      return editor_.Redefine(layer, Identity(Merged(adapter, use, !weight.quantized)));
    const auto factor = [&](const Output& matrix) { return InDType(matrix, dropped.dtype()); };
    const Output change =
        BatchMatMul(BatchMatMul(dropped, factor(adapter.a)) * scale_, factor(adapter.b));
    Output sum = editor_.Duplicate(layer, absl::StrCat(LayerNameOf(layer), ">lora/base")) + change;
    if (!weight.quantized) {
      sum = AddNode(kIdentityNOp, {sum, Merged(adapter, use, true)},
                    {{"T", std::vector(2, sum.dtype())}, {std::string(kMergedHint), true}});
    }
    return editor_.Redefine(layer, Identity(sum));
  }

 private:
  // Any other kernel counts as a matrix whose columns are its last axis.
  Result<Adapter> NewAdapter(const FoundWeight& weight, const WeightUse& use) {
    const Shape& shape = use.operand().shape();
    const int64_t outputs = IsTransposed(use) ? shape[0] : shape.sizes().back(),
                  inputs = shape.num_elements() / outputs;
    const std::string legal = LegalName(LayerNameOf(*use.layer));
    const std::string base = legal.substr(std::min(legal.find_first_not_of("/_-"), legal.size()));
    const int earlier = counts_[base]++;
    Adapter adapter = {earlier == 0 && !base.empty()
                           ? base
                           : absl::StrCat(base.empty() ? "layer" : base, "_", earlier)};
    const Graph& graph = editor_.graph();
    if (GraphAccess::State(graph)->Find(adapter.name + "/lora_a") != nullptr)
      return InvalidArgument("the layer '", LayerNameOf(*use.layer), "' has an adapter already");
    const NameScope scope(graph, adapter.name);
    const DType dtype = RowOf(use.operand().dtype()).computed_in;
    const Initializer even = Uniform(1 / std::sqrt(static_cast<double>(inputs)));
    adapter.a = Variable(graph, "lora_a",
                         even(graph, adapter.name + "/lora_a", dtype, {inputs, options_.rank}));
    adapter.b = Variable(graph, "lora_b", Filled(0)(graph, "", dtype, {options_.rank, outputs}));
    for (const Output& matrix : {adapter.a, adapter.b}) {
      WEIR_RETURN_IF_ERROR(matrix.status());
      WEIR_RETURN_IF_ERROR(
          editor_.SetHint(*GraphAccess::ValueOf(matrix).node, kAdaptsHint, weight.source->name));
    }
    return adapter;
  }

  // The layer with the adapter added to its weights.
  Output Merged(const Adapter& adapter, const WeightUse& use, bool folds) const {
    const Output weights = use.operand().output();
    const Shape shape = weights.shape();
    const Output change = IsTransposed(use) ? MatMul(adapter.b, adapter.a, {true, true})
                                            : MatMul(adapter.a, adapter.b);
    const Output sum = Identity(InDType(
        Widened(weights) + Reshape(change * scale_, std::vector(shape.begin(), shape.end())),
        weights.dtype()));
    if (!sum.ok()) return Output(sum.status());
    if (const Status status =
            folds ? editor_.SetHint(*GraphAccess::ValueOf(sum).node, kFoldHint, true) : Status();
        !status.ok())
      return Output(status);
    std::vector<Input> inputs;
    inputs.reserve(use.layer->inputs.size());
    for (int i = 0; i < std::ssize(use.layer->inputs); ++i)
      inputs.emplace_back(i == use.input ? sum : use.layer->input(i));
    Attrs attrs = use.layer->attrs;
    attrs.erase(std::string(kOutputHint));
    return AddNodeLike(*use.layer, inputs, std::move(attrs));
  }

  Editor& editor_;
  const LoraOptions& options_;
  const double scale_;
  absl::flat_hash_set<const Node*> adapted_;
  absl::flat_hash_map<std::pair<Value, bool>, Adapter> adapters_;
  std::map<std::string, int> counts_;  // A fused layer has several products.
};

Result<Graph> Adapted(const Graph& graph, const Selection& layers, const LoraOptions& options) {
  if (options.rank < 1 || !std::isfinite(options.alpha))
    return InvalidArgument("the rank, ", options.rank,
                           ", must be at least 1, and alpha must be finite");
  WEIR_ASSIGN_OR_RETURN(const Graph in_floats, WithoutRoundedInputs(graph));
  WEIR_ASSIGN_OR_RETURN(Editor editor, Editor::Of(in_floats));
  const auto adaptable = [](const FoundWeight& weight, const WeightUse& use) {
    if (!use.is_kernel || Value{weight.source}.shape().rank() < 2) return false;
    return kFloats.contains(use.operand().dtype()) && use.operand().shape().rank() >= 2 &&
           use.operand().shape().num_elements() > 0;
  };
  WEIR_ASSIGN_OR_RETURN(
      const std::vector<FoundWeight> weights,
      SelectWeights(editor.graph(), layers, "layer that is a product or a convolution", adaptable));
  for (const Output& variable : TrainableVariables(editor.graph())) {
    const Node& node = *GraphAccess::ValueOf(variable).node;
    if (!node.attrs.contains(kAdaptsHint)) WEIR_RETURN_IF_ERROR(SetTrainable(editor, node, false));
  }
  Adaptation adaptation(editor, options);
  for (const FoundWeight& weight : weights) {
    for (const WeightUse& use : weight.uses) WEIR_RETURN_IF_ERROR(adaptation.Add(weight, use));
  }
  WEIR_ASSIGN_OR_RETURN(const Graph changed, editor.Finish());
  WEIR_RETURN_IF_ERROR(CheckGradientsPass(changed));
  return WithWholeLayers(changed);
}

}  // namespace

Result<Graph> AddLora(const Graph& graph, const Selection& layers, const LoraOptions& options) {
  const Result<Graph> result = UnlessOutOfMemory([&] { return Adapted(graph, layers, options); });
  return result.ok() ? result : result.status().WithContext("AddLora");
}

}  // namespace weir::nn
