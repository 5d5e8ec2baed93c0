#include "weir/quantize/quantize.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "weir/core/budget.h"
#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/hints.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/fused/quantized.h"
#include "weir/ops/math.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/reduce.h"
#include "weir/ops/reshape.h"
#include "weir/quantize/layers.h"
#include "weir/quantize/weights.h"

namespace weir {
namespace {

// Fewer weights would save less than their scales and their nodes take.
constexpr int64_t kFewestWeights = 1024;

std::span<const float> NumbersIn(const Tensor& tensor) {
  return {static_cast<const float*>(tensor.data()), static_cast<size_t>(tensor.num_elements())};
}

// Adds the quantised forms beside the float ones in a graph of its own, measures them there, and
// only then puts them in their places.
class Quantizer {
 public:
  Quantizer(const Graph& frozen, const FreezeSpec& spec, const QuantizeOptions& options)
      : graph_(frozen), options_(options), spec_(spec) {
    for (auto* list : {&spec_.inputs, &spec_.outputs}) {
      for (NamedTensor& named : *list) named.tensor = named.name;
    }
  }

  Result<Quantized> Run() && {
    WEIR_RETURN_IF_ERROR(ChooseLayers());
    const std::vector<Edge> edges =
        options_.calibrate ? FindByteEdges(graph_, layers_) : std::vector<Edge>();
    WEIR_RETURN_IF_ERROR(Calibrate(edges));
    for (const WeightedLayer& layer : layers_)
      WEIR_RETURN_IF_ERROR(layer.weights.reader->Blame(AddWeights(layer)));
    WEIR_ASSIGN_OR_RETURN(std::vector<QuantizedLayer> report, Measure());

    for (const Edge& edge : edges) Rewire(edge, rounded_.at(edge.value()));
    for (size_t i = 0; i < layers_.size(); ++i) {
      Node& layer = Rewire(layers_[i].weights, weights_[i]);
      layer.attrs = AttrsFor(layer);
    }
    WEIR_ASSIGN_OR_RETURN(const Graph pruned, Freeze(Session(graph_), spec_));
    return Quantized{pruned, std::move(report)};
  }

 private:
  Status ChooseLayers() {
    layers_ = FindLayers(graph_, options_.calibrate ? 1 : kFewestWeights);
    if (layers_.empty())
      return InvalidArgument(
          "the model has no float32 layer with enough constant weights to quantise");
    for (const std::string& name : options_.keep_float) {
      const auto is_named = [&](const WeightedLayer& layer) {
        return layer.weights.reader->name == name;
      };
      if (std::erase_if(layers_, is_named) == 0)
        return NotFound("there is no layer named '", name, "' to keep in float32");
    }
    return {};
  }

  Result<Plan> PlanFor(const std::vector<Output>& fetches) const {
    return session_.Compile({std::views::transform(spec_.inputs, &NamedTensor::name), fetches});
  }

  // Adds the rounded form of each value that the edges or the layers read.
  Status Calibrate(const std::vector<Edge>& edges) {
    if (edges.empty()) return {};
    std::vector<Value> values;
    std::vector<Output> extremes;
    const auto watch = [&](Value value) {
      if (!rounded_.try_emplace(value).second) return;
      values.push_back(value);
      const Output all = Reshape(value.output(), {-1});
      extremes.push_back(Stack({-Min(all, 0), Max(all, 0)}));
    };
    for (const Edge& edge : edges) watch(edge.value());
    for (const WeightedLayer& layer : layers_) {
      if (!layer.is_embedding()) watch(layer.weights.reader->inputs[0]);
    }
    WEIR_ASSIGN_OR_RETURN(const Plan plan, PlanFor({Concat(extremes, 0)}));
    std::vector<float> reach(2 * values.size());  // Below zero and above it.
    for (size_t sample = 0; sample < options_.samples.size(); ++sample) {
      const Result<std::vector<Tensor>> found = plan.Run(options_.samples[sample]);
      WEIR_RETURN_IF_ERROR(found.status().WithContext(absl::StrCat("sample ", sample)));
      for (size_t i = 0; const float x : NumbersIn(found->front())) {
        if (!(x < INFINITY))
          return InvalidArgument("sample ", sample, " gives '", values[i / 2].name(),
                                 "' an element that is not finite");
        reach[i] = std::max(reach[i], x);
        ++i;
      }
    }
    for (size_t i = 0; i < values.size(); ++i) {
      const float step = reach[2 * i] / 255 + reach[2 * i + 1] / 255,
                  scale = std::isnormal(step) ? step : 1;
      const auto zero = static_cast<int>(std::nearbyint(reach[2 * i] / scale));
      rounded_[values[i]] =
          DequantizeLinear(QuantizeLinear(values[i].output(), scale, zero, kUInt8), scale, zero);
    }
    return {};
  }

  Status AddWeights(const WeightedLayer& layer) {
    const Value value = layer.weights.value();
    Output& shared = by_source_[{value, layer.first_channel}];
    if (!shared.ok()) {
      WEIR_ASSIGN_OR_RETURN(const std::vector<Tensor> floats, session_.Run({}, {value.output()}));
      // The sums of a product of bytes can have only one scale.
      const Grain grain = options_.calibrate && !layer.is_embedding() ? Grain::kBytesByChannel
                          : options_.weights == kInt4Weights          ? Grain::kNibbleBlocks
                                                                      : Grain::kByteBlocks;
      const NameScope scope(graph_, layer.weights.reader->name + "_weights");
      WEIR_ASSIGN_OR_RETURN(
          shared, InIntegers(graph_, floats[0], layer.first_channel, layer.end_channel, grain));
    }
    return weights_.emplace_back(shared).status();
  }

  Attrs AttrsFor(const Node& layer) const {
    Attrs attrs = layer.attrs;
    const bool rounds = options_.round_inputs || options_.weights == kInt4Weights;
    if (rounds && (layer.Is("MatMul") || layer.Is("BatchMatMulV2")))
      attrs.emplace(kMayRoundHint, true);
    return attrs;
  }

  Result<std::vector<QuantizedLayer>> Measure() const {
    std::vector<QuantizedLayer> report;
    std::vector<Output> errors;
    const auto energy = [](const Output& x) { return Sum(Square(Reshape(x, {-1})), 0); };
    for (size_t i = 0; i < layers_.size(); ++i) {
      const auto [layer, position] = layers_[i].weights;
      std::vector<Input> inputs;
      inputs.reserve(layer->inputs.size());
      for (const Value& input : layer->inputs) inputs.emplace_back(input.output());
      if (options_.calibrate && position == 1) inputs[0] = rounded_.at(layer->inputs[0]);
      inputs[position] = weights_[i];
      const Output exact = Value{layer}.output();
      errors.push_back(Sqrt(
          DivNoNan(energy(AddNodeLike(*layer, inputs, AttrsFor(*layer)) - exact), energy(exact))));
      report.push_back({layer->name});
    }
    if (options_.samples.empty() || errors.empty()) return report;
    WEIR_ASSIGN_OR_RETURN(const Plan plan, PlanFor({Stack(errors)}));
    WEIR_ASSIGN_OR_RETURN(const std::vector<Tensor> found, plan.Run(options_.samples[0]));
    for (size_t i = 0; const float error : NumbersIn(found[0]))
      report[i++].error = std::isnan(error) ? INFINITY : error;
    std::ranges::stable_sort(report, std::greater(), &QuantizedLayer::error);
    return report;
  }

  Node& Rewire(const Edge& edge, const Output& to) {
    Node& reader = GraphAccess::State(graph_)->node(edge.reader->id);
    reader.inputs[edge.input] = GraphAccess::ValueOf(to);
    return reader;
  }

  const Graph graph_;
  const Session session_{graph_};
  const QuantizeOptions& options_;
  FreezeSpec spec_;  // In the names of `graph_`.
  std::vector<WeightedLayer> layers_;
  std::vector<Output> weights_;  // For each layer.
  absl::flat_hash_map<std::pair<Value, int>, Output> by_source_;
  absl::flat_hash_map<Value, Output> rounded_;
};

}  // namespace

Result<Quantized> Quantize(const Session& session, const FreezeSpec& spec,
                           const QuantizeOptions& options) {
  if (options.calibrate && options.samples.empty())
    return InvalidArgument("calibrating needs at least one sample");
  if (options.calibrate && options.weights != kInt8Weights)
    return InvalidArgument("calibrating needs 8-bit weights");
  WEIR_ASSIGN_OR_RETURN(const Graph frozen, Freeze(session, spec));
  return UnlessOutOfMemory([&] { return Quantizer(frozen, spec, options).Run(); });
}

}  // namespace weir
