#include "weir/nn/optimizers.h"

#include "absl/container/flat_hash_set.h"
#include "weir/core/errors.h"
#include "weir/graph/hints.h"
#include "weir/graph/names.h"
#include "weir/graph/variable.h"
#include "weir/graph/variable_ops.h"
#include "weir/nn/consensus.h"
#include "weir/nn/initializers.h"
#include "weir/nn/master_weights.h"
#include "weir/nn/shapes.h"
#include "weir/nn/weight_gradient.h"
#include "weir/ops/control.h"
#include "weir/ops/descent.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/math.h"
#include "weir/ops/update.h"

namespace weir::nn {
namespace {

const Node& NodeOf(const Output& output) { return *GraphAccess::ValueOf(output).node; }

Status CheckSettings(const Sgd& sgd) {
  if (sgd.momentum >= 0 && sgd.weight_decay >= 0) return {};
  return InvalidArgument("the momentum and the weight decay cannot be negative");
}

Status CheckSettings(const auto& adam) {
  const auto is_share = [](double beta) { return 0 <= beta && beta < 1; };
  if (!is_share(adam.beta1) || !is_share(adam.beta2)) {
    return InvalidArgument("the betas, ", adam.beta1, " and ", adam.beta2, ", must be in [0, 1)");
  }
  if (adam.epsilon >= 0 && adam.weight_decay >= 0) return {};
  return InvalidArgument("epsilon and the weight decay cannot be negative");
}

Status Check(const std::vector<Output>& gradients, const std::vector<Output>& variables,
             const Optimizer& optimizer, const StepOptions& options) {
  if (variables.empty())
    return InvalidArgument(
        "there is no variable to train. For a loaded model, see MakeTrainable and AddLora.");
  if (gradients.size() != variables.size()) {
    return InvalidArgument("it has ", Counted(gradients.size(), "gradient"), " for ",
                           Counted(variables.size(), "variable"));
  }
  absl::flat_hash_set<const Node*> seen;
  for (size_t i = 0; i < variables.size(); ++i) {
    WEIR_RETURN_IF_ERROR(variables[i].status());
    WEIR_RETURN_IF_ERROR(gradients[i].status());
    const Node& node = NodeOf(variables[i]);
    if (!IsVariable(node) || !variables[i].shape().known()) {
      return InvalidArgument(node.Describe(), " is not a variable with a known shape");
    }
    if (!seen.insert(&node).second) return InvalidArgument("'", node.name, "' comes twice");
  }
  if (!(options.clip_value.value_or(1) > 0 && options.clip_norm.value_or(1) > 0)) {
    return InvalidArgument("a limit for clipping must be above 0");
  }
  if (options.accumulate < 1)
    return InvalidArgument("it must accumulate at least 1 run, not ", options.accumulate);
  if (options.name.empty()) return InvalidArgument("it needs a name");
  return std::visit([](const auto& settings) { return CheckSettings(settings); }, optimizer);
}

// Only plain descent adds up over rows that come twice, and leaves alone those that do not come.
bool IsLinear(const Optimizer& optimizer) {
  const Sgd* sgd = std::get_if<Sgd>(&optimizer);
  return sgd != nullptr && sgd->momentum == 0 && sgd->weight_decay == 0;
}

WeightGradient ForUpdate(const Output& weight, const Output& gradient, const Optimizer& optimizer,
                         const StepOptions& options) {
  const bool linear = IsLinear(optimizer);
  if (options.accumulate > 1 || (!linear && !NodeOf(weight).attrs.contains(kSparseUpdatesHint))) {
    return {weight, Widened(gradient)};
  }
  WeightGradient sparse = WeightGradient::Of(weight, gradient);
  if (options.clip_value || options.clip_norm || !linear) sparse.Coalesce();
  return sparse;
}

void Clip(std::span<WeightGradient> gradients, const StepOptions& options,
          const Consensus& consensus) {
  if (const std::optional<double> limit = options.clip_value) {
    for (WeightGradient& gradient : gradients) {
      gradient.values = ClipByValue(gradient.values, -*limit, *limit);
    }
  }
  if (!options.clip_norm) return;
  const Output factor = consensus.on_clipping(ClippingFactor(gradients, *options.clip_norm));
  for (WeightGradient& gradient : gradients) {
    gradient.values = gradient.values * Cast(factor, gradient.values.dtype());
  }
}

Output StateOf(const WeightGradient& gradient, std::string_view name) {
  const Graph graph = GraphOf(gradient.weight);
  const NameScope scope(graph, LegalName(InfoOf(NodeOf(gradient.weight)).name));
  // The zeros wait for nothing, and are in no branch.
  GraphAccess::State(graph)->scopes.back().controls.clear();
  GraphAccess::State(graph)->scopes.back().body = 0;
  const Output zeros = Filled(0)(graph, name, gradient.values.dtype(), gradient.weight.shape());
  return Variable(graph, name, zeros, {.trainable = false});
}

// Adds the updates of one step. For rows, which no fused op takes, they spell out its formula.
class StepBuilder {
 public:
  explicit StepBuilder(const Graph& graph)
      : count_(Variable(graph, "step", Tensor::Scalar<int64_t>(0), {.trainable = false})),
        step_(Cast(count_, kFloat64)),
        updates_{AssignAdd(count_, 1)} {}

  const std::vector<Output>& updates() const { return updates_; }

  void Add(const auto& settings, std::span<const WeightGradient> gradients,
           const Consensus& consensus) {
    const std::vector<Output> wide_rates = consensus.on_rates(count_, RatesOf(settings));
    for (const WeightGradient& gradient : gradients) {
      std::vector<Output> rates = wide_rates;
      for (Output& rate : rates) rate = Cast(rate, gradient.values.dtype());
      const Output& weight = gradient.weight;
      const Output next = Update(settings, rates, gradient, MasterOf(weight));
      updates_.push_back(
          next.dtype() == weight.dtype() ? next : Assign(weight, Cast(next, weight.dtype())));
    }
  }

 private:
  std::vector<Output> RatesOf(const Sgd& sgd) const { return {sgd.rate(step_)}; }

  // The rate, epsilon, and the share by which AdamW shrinks a weight. The corrections for the
  // averages' start at zero go into the first two.
  std::vector<Output> RatesOf(const auto& adam) const {
    const Output rate = adam.rate(step_);
    const Output correction = Sqrt(1 - Pow(adam.beta2, step_ + 1));
    return {rate * correction / (1 - Pow(adam.beta1, step_ + 1)), correction * adam.epsilon,
            rate * adam.weight_decay};
  }

  // These two return the last write to `master`.
  Output Update(const Sgd& sgd, std::span<const Output> rates, const WeightGradient& gradient,
                const Output& master) {
    const Output& rate = rates[0];
    const Output g = Decayed(gradient, master, sgd.weight_decay);
    if (sgd.momentum == 0) {
      return gradient.rows ? gradient.Subtract(master, g * rate)
                           : ApplyGradientDescent(master, rate, g);
    }
    const Output velocity = StateOf(gradient, "velocity");
    if (!gradient.rows) return ApplyMomentum(master, velocity, rate, g, sgd.momentum, sgd.nesterov);
    const Output v = gradient.PartOf(velocity) * sgd.momentum + g;
    updates_.push_back(gradient.Replace(velocity, v));
    return gradient.Subtract(master, (sgd.nesterov ? v * sgd.momentum + g : v) * rate);
  }

  template <typename Settings>
  Output Update(const Settings& adam, std::span<const Output> rates, const WeightGradient& gradient,
                Output master) {
    constexpr bool kDecoupled = std::same_as<Settings, AdamW>;
    const Output &rate = rates[0], &epsilon = rates[1], &shrink = rates[2];
    const Output g = Decayed(gradient, master, kDecoupled ? 0 : adam.weight_decay);
    const Output mean = StateOf(gradient, "m"), square = StateOf(gradient, "v");
    if (kDecoupled && adam.weight_decay != 0) {
      master = gradient.Subtract(master, gradient.PartOf(master) * shrink);
    }
    if (!gradient.rows) {
      return ApplyAdam(master, mean, square, {0, 0, rate, adam.beta1, adam.beta2, epsilon}, g);
    }
    const Output m = gradient.PartOf(mean) * adam.beta1 + g * (1 - adam.beta1);
    const Output v = gradient.PartOf(square) * adam.beta2 + Square(g) * (1 - adam.beta2);
    updates_.insert(updates_.end(), {gradient.Replace(mean, m), gradient.Replace(square, v)});
    return gradient.Subtract(master, m / (Sqrt(v) + epsilon) * rate);
  }

  static Output Decayed(const WeightGradient& gradient, const Output& master, double decay) {
    return decay == 0 ? gradient.values : gradient.PartOf(master) * decay + gradient.values;
  }

  Output count_;
  Output step_;
  std::vector<Output> updates_;
};

// Adds up the gradients of `runs` runs, and calls `update` with their means in the last of those.
std::vector<Output> Accumulated(
    std::vector<WeightGradient> gradients, int64_t runs,
    const std::function<std::vector<Output>(std::span<WeightGradient>)>& update) {
  const Graph graph = GraphOf(gradients[0].weight);
  const Output count = Variable(graph, "runs", Tensor::Scalar<int64_t>(0), {.trainable = false}),
               turn = FloorMod(count, runs);
  std::vector<Output> writes = {AssignAdd(count, 1)};
  for (WeightGradient& gradient : gradients) {
    const Output sum = StateOf(gradient, "sum");
    gradient.values = Select(Equal(turn, 0), 0, sum) + gradient.values / runs;
    writes.push_back(Assign(sum, gradient.values));
  }
  const auto last = [&] { return std::vector{Group(graph, update(gradients))}; };
  writes.push_back(
      If(Equal(turn, runs - 1), last, [&] { return std::vector{Group(graph, {})}; })[0]);
  return writes;
}

Output Failed(const StepOptions& options, const Status& error) {
  return Output(error.WithContext(absl::StrCat("the step '", options.name, "'")));
}

}  // namespace

Output ApplyGradientsWith(const Consensus& consensus, const std::vector<Output>& gradients,
                          const std::vector<Output>& variables, const Optimizer& optimizer,
                          const StepOptions& options) {
  if (const Status status = Check(gradients, variables, optimizer, options); !status.ok()) {
    return Failed(options, status);
  }
  const Graph graph = GraphOf(variables[0]);
  std::vector<Output> updates;
  {
    const NameScope scope(graph, options.name);
    std::vector<WeightGradient> all;
    for (size_t i = 0; i < variables.size(); ++i) {
      const Output gradient = AsGradientOf(GraphAccess::ValueOf(variables[i]), gradients[i]);
      if (!gradient.ok()) return Failed(options, gradient.status());
      all.push_back(ForUpdate(variables[i], gradient, optimizer, options));
    }
    const auto update = [&](std::span<WeightGradient> whole) {
      Clip(whole, options, consensus);
      StepBuilder step(graph);
      std::visit([&](const auto& settings) { step.Add(settings, whole, consensus); }, optimizer);
      return step.updates();
    };
    updates = options.accumulate == 1 ? update(all)
                                      : Accumulated(std::move(all), options.accumulate, update);
  }
  return TrainingStep(graph, updates, options.name);
}

Output ApplyGradients(const std::vector<Output>& gradients, const std::vector<Output>& variables,
                      const Optimizer& optimizer, const StepOptions& options) {
  return ApplyGradientsWith({}, gradients, variables, optimizer, options);
}

Output Minimize(const Output& loss, const std::vector<Output>& variables,
                const Optimizer& optimizer, const StepOptions& options) {
  if (!loss.ok()) return Output(loss.status());
  return ApplyGradients(
      Gradients({loss}, variables, {.phase = Phase::kTraining, .recompute = options.recompute}),
      variables, optimizer, options);
}

Output Minimize(const Output& loss, const Optimizer& optimizer, const StepOptions& options) {
  if (!loss.ok()) return Output(loss.status());
  const auto [gradients, variables] = GradientsOfTrainable(loss, options.recompute);
  return ApplyGradients(gradients, variables, optimizer, options);
}

}  // namespace weir::nn
