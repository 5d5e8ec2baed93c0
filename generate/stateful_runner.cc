#include "weir/generate/stateful_runner.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/generate/grow_in_place.h"
#include "weir/generate/state_layout.h"
#include "weir/ops/geometry/axes.h"
#include "weir/session/plan_state.h"

namespace weir {
namespace {

using Kept = StateLayout::Kept;

// A host tensor with `size` positions along the axis: the first of `from`, and then zeros.
Result<Tensor> Resized(const Tensor& from, int axis, int64_t size) {
  Shape shape = from.shape();
  const int64_t old = shape[axis], lines = AxesOf(shape, 0, axis).num_elements();
  const int64_t row = AxesFrom(shape, axis + 1).num_elements() * SizeOf(from.dtype()),
                common = std::min(old, size) * row;
  shape.set(axis, size);
  WEIR_ASSIGN_OR_RETURN(Tensor to, Allocate(HostMemory(), from.dtype(), shape));
  for (int64_t line = 0; line < lines; ++line) {
    char* const own = static_cast<char*>(to.mutable_data()) + line * size * row;
    std::fill(std::copy_n(static_cast<const char*>(from.data()) + line * old * row, common, own),
              own + size * row, 0);
  }
  return to;
}

Result<Tensor> OnHost(const Tensor& tensor) {
  Tensor own = tensor.device() == kCpu ? tensor : tensor.CopyToHost();
  WEIR_RETURN_IF_ERROR(own.status());
  return own;
}

}  // namespace

struct [[gnu::visibility("hidden")]] StatefulRunner::State {
  State(std::shared_ptr<const StateLayout> own_layout, std::shared_ptr<Plan::State> own_plan)
      : layout(std::move(own_layout)),
        plan(std::move(own_plan)),
        execution(plan->Take()),
        inputs(layout->feed_shapes.size() + layout->kept.size()),
        outputs(layout->num_fetches + layout->kept.size()) {
    inputs.push_back(Tensor::Zeros(kInt64, {}));
    const int64_t growing = std::ranges::count_if(layout->kept, &Kept::grows);
    outputs.push_back(Tensor::Zeros(kInt64, {std::max<int64_t>(growing, 1)}));
  }

  Tensor& value(size_t kept) { return inputs[layout->feed_shapes.size() + kept]; }
  Tensor& next(size_t kept) { return outputs[layout->num_fetches + kept]; }
  int64_t& length() { return *static_cast<int64_t*>(inputs.back().mutable_data()); }

  // It takes over a host tensor that nothing else has.
  Result<Tensor> OnDevice(Tensor tensor) const {
    Runtime& runtime = *execution->program().runtime;
    if (runtime.options().device == kCpu || !runtime.OpenGpu().ok()) return tensor;
    return CopyTo(runtime.device(kGpu)->memory(), tensor);
  }

  // The tensor in which the runner keeps that value.
  Result<Tensor> Stored(const Kept& kept, const Tensor& given) const {
    WEIR_ASSIGN_OR_RETURN(Tensor tensor, OnHost(given));
    WEIR_ASSIGN_OR_RETURN(tensor, StoredAs(kept.stored_as, tensor));
    WEIR_ASSIGN_OR_RETURN(tensor, kept.grows() ? Resized(tensor, kept.axis, layout->capacity)
                                               : CopyTo(HostMemory(), tensor));
    return OnDevice(std::move(tensor));
  }

  Status Set(std::span<const Tensor> values) {
    if (values.size() != layout->kept.size())
      return InvalidArgument("the state has ", Counted(layout->kept.size(), "tensor"),
                             " but was given ", values.size());
    std::optional<int64_t> positions;
    std::vector<Tensor> stored(values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      const Kept& kept = layout->kept[i];
      WEIR_RETURN_IF_ERROR(values[i].status());
      Shape wanted = execution->program().values[layout->feed_shapes.size() + i].known.shape;
      if (kept.grows()) wanted.set(kept.axis, positions.value_or(kAny));
      if (values[i].dtype() != kept.dtype || !values[i].shape().CompatibleWith(wanted))
        return InvalidArgument("the state '", kept.name, "' must be ", kept.dtype, wanted, ", not ",
                               values[i].dtype(), values[i].shape());
      if (kept.grows()) positions = values[i].shape()[kept.axis];
      WEIR_RETURN_IF_ERROR(CheckRoom(0, positions.value_or(0)));
      WEIR_ASSIGN_OR_RETURN(stored[i], Stored(kept, values[i]));
    }
    for (size_t i = 0; i < values.size(); ++i) {
      value(i) = std::move(stored[i]);
      next(i) = layout->kept[i].grows() ? value(i) : Tensor();
    }
    length() = positions.value_or(0);
    return {};
  }

  Status Start() {
    std::vector<Tensor> zeros(layout->kept.size());
    for (size_t i = 0; i < zeros.size(); ++i)
      zeros[i] = Tensor::Zeros(layout->kept[i].dtype, layout->kept[i].shape);
    return Set(zeros);
  }

  Status CheckRoom(int64_t present, int64_t more) const {
    if (more <= layout->capacity - present) return {};
    return InvalidArgument(Counted(more, "position"), " after ", present,
                           " would pass the capacity of ", layout->capacity);
  }

  Status CheckSteps(std::span<const Tensor> given) {
    std::optional<int64_t> steps;
    const auto name = [&](int feed) { return layout->request.feeds[feed].name(); };
    for (const auto [feed, axis] : layout->steps) {
      if (!given[feed].ok() || !given[feed].shape().CompatibleWith(layout->feed_shapes[feed]))
        return {};  // The run says why.
      const int64_t own = given[feed].shape()[axis];
      if (steps.value_or(own) != own) {
        return InvalidArgument("'", name(layout->steps[0].feed), "' has ",
                               Counted(*steps, "position"), " but '", name(feed), "' has ", own,
                               ". Feed only the new ones of each.");
      }
      steps = own;
    }
    const bool accumulates = layout->kept.back().feed >= 0;
    return steps && accumulates ? CheckRoom(length(), *steps) : Status();
  }

  // State whose shape cannot change takes turns in two tensors.
  Status MakeSpares() {
    const Program& program = execution->program();
    for (size_t i = 0; i < layout->kept.size(); ++i) {
      if (layout->kept[i].grows() || (next(i).ok() && TensorAccess::Exclusive(next(i)))) continue;
      next(i) = Tensor();
      if (!IsSteady(i)) continue;
      WEIR_ASSIGN_OR_RETURN(next(i), Allocate(program.runtime->device(value(i).device())->memory(),
                                              value(i).dtype(), value(i).shape()));
    }
    return {};
  }

  Status Run(std::span<const Tensor> given, std::span<Tensor> wanted) {
    if (given.size() != layout->feed_shapes.size() || wanted.size() != layout->num_fetches) {
      return InvalidArgument("the runner takes ", Counted(layout->feed_shapes.size(), "input"),
                             " and ", Counted(layout->num_fetches, "output"), " but was given ",
                             given.size(), " and ", wanted.size());
    }
    WEIR_RETURN_IF_ERROR(CheckSteps(given));
    WEIR_RETURN_IF_ERROR(MakeSpares());
    std::ranges::copy(given, inputs.begin());
    std::ranges::copy(wanted, outputs.begin());
    const absl::Cleanup forget = [&] {
      std::fill_n(inputs.begin(), given.size(), Tensor());
      std::fill_n(outputs.begin(), wanted.size(), Tensor());
      for (size_t i = 0; i < layout->kept.size(); ++i) {
        if (!layout->kept[i].grows() && !IsSteady(i)) next(i) = Tensor();
      }
    };
    WEIR_RETURN_IF_ERROR(plan->WhileOutdated(execution, [&](Execution& current) {
      return current.RunInPlace(inputs, outputs, wanted.size());
    }));
    WEIR_RETURN_IF_ERROR(Advance());
    std::copy_n(outputs.begin(), wanted.size(), wanted.begin());
    return {};
  }

  bool IsSteady(size_t kept) {
    const Program& program = execution->program();
    return program.values[program.fetches[layout->num_fetches + kept]].known.shape ==
           value(kept).shape();
  }

  // Nothing has changed before this but positions beyond the length.
  Status Advance() {
    const std::span lengths(static_cast<const int64_t*>(outputs.back().data()),
                            outputs.back().num_elements());
    const auto [least, most] = std::ranges::minmax(lengths);
    if (least != most)
      return InvalidArgument("the run would leave one cache with ", Counted(least, "position"),
                             " and another with ", most);
    WEIR_RETURN_IF_ERROR(CheckRoom(length(), most - length()));
    for (size_t i = 0; i < layout->kept.size(); ++i) {
      // It may be a view of the caller's own feed or fetch.
      if (layout->kept[i].grows() || TensorAccess::Exclusive(next(i))) continue;
      WEIR_ASSIGN_OR_RETURN(next(i), Stored(layout->kept[i], next(i)));
    }
    for (size_t i = 0; i < layout->kept.size(); ++i) {
      if (!layout->kept[i].grows()) std::swap(value(i), next(i));
    }
    length() = most;
    return {};
  }

  std::vector<Shape> AllShapes(std::vector<Shape> shapes) const {
    for (const Tensor& input : std::span(inputs).subspan(layout->feed_shapes.size()))
      shapes.push_back(input.shape());
    return shapes;
  }

  const std::shared_ptr<const StateLayout> layout;
  const std::shared_ptr<Plan::State> plan;
  std::unique_ptr<Execution> execution;
  // Those of the plan. The user's are set only during a run, and a cache is in both.
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
};

Result<StatefulRunner> StatefulRunner::Create(const Session& session, const PlanSpec& spec,
                                              const StateOptions& options) {
  return StatefulRunner::Create(session, spec, options, [](WorkingGraph&) { return Status(); });
}

Result<StatefulRunner> StatefulRunner::Create(const Session& session, const PlanSpec& spec,
                                              const StateOptions& options,
                                              Status (*edit)(WorkingGraph&)) {
  const std::shared_ptr<Runtime>& runtime = SessionAccess::RuntimeOf(session);
  return Within(runtime->budget(), [&]() -> Result<StatefulRunner> {
    WEIR_ASSIGN_OR_RETURN(StateLayout made, StateLayout::Of(runtime->graph(), spec, options));
    const auto layout = std::make_shared<const StateLayout>(std::move(made));
    Request request = layout->request;
    request.edit = [layout, edit](WorkingGraph& working) {
      WEIR_RETURN_IF_ERROR(edit(working));
      return GrowInPlace(*layout, working);
    };
    WEIR_ASSIGN_OR_RETURN(std::shared_ptr<Plan::State> plan,
                          Plan::State::Compile(runtime, std::move(request)));
    auto state = std::make_unique<State>(layout, std::move(plan));
    WEIR_RETURN_IF_ERROR(state->Start());
    return StatefulRunner(std::move(state));
  });
}

StatefulRunner::StatefulRunner(std::unique_ptr<State> state) : state_(std::move(state)) {}
StatefulRunner::StatefulRunner(StatefulRunner&&) noexcept = default;
StatefulRunner& StatefulRunner::operator=(StatefulRunner&&) noexcept = default;
StatefulRunner::~StatefulRunner() = default;

Status StatefulRunner::Run(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  return Within(*state_->plan->budget, [&] { return state_->Run(inputs, outputs); });
}

Result<std::vector<Tensor>> StatefulRunner::Run(std::span<const Tensor> inputs) {
  return Within(*state_->plan->budget, [&]() -> Result<std::vector<Tensor>> {
    std::vector<Tensor> outputs(state_->layout->num_fetches);
    WEIR_RETURN_IF_ERROR(state_->Run(inputs, outputs));
    return outputs;
  });
}

Status StatefulRunner::Bind(const std::vector<Shape>& shapes) {
  return Within(*state_->plan->budget, [&] {
    const std::vector<Shape> all = state_->AllShapes(shapes);
    WEIR_RETURN_IF_ERROR(
        state_->plan->WhileOutdated(state_->execution, [&](Execution& e) { return e.Prepare(all); })
            .status());
    return state_->MakeSpares();
  });
}

Result<std::string> StatefulRunner::Describe(const std::vector<Shape>& shapes) const {
  return Plan(state_->plan).Describe(state_->AllShapes(shapes));
}

int64_t StatefulRunner::length() const { return state_->length(); }

Status StatefulRunner::Reset() {
  if (std::ranges::all_of(state_->layout->kept, &Kept::grows)) return Truncate(0);
  return Within(*state_->plan->budget, [&] { return state_->Start(); });
}

Status StatefulRunner::Truncate(int64_t length) {
  if (length < 0 || length > state_->length())
    return InvalidArgument("the length ", length, " is not in [0, ", state_->length(), "]");
  const auto replaced = std::ranges::find_if_not(state_->layout->kept, &Kept::grows);
  if (replaced != state_->layout->kept.end())
    return Error(StatusCode::kFailedPrecondition, "each run replaces the state '", replaced->name,
                 "', so it cannot go back. Fork the runner beforehand.");
  state_->length() = length;
  return {};
}

Result<StatefulRunner> StatefulRunner::Fork() const {
  return Within(*state_->plan->budget, [&]() -> Result<StatefulRunner> {
    WEIR_ASSIGN_OR_RETURN(const std::vector<Tensor> values, GetState());
    auto state = std::make_unique<State>(state_->layout, state_->plan);
    WEIR_RETURN_IF_ERROR(state->Set(values));
    return StatefulRunner(std::move(state));
  });
}

std::vector<std::string> StatefulRunner::state_names() const {
  std::vector<std::string> names(state_->layout->kept.size());
  std::ranges::transform(state_->layout->kept, names.begin(), &Kept::name);
  return names;
}

Result<std::vector<Tensor>> StatefulRunner::GetState() const {
  return Within(*state_->plan->budget, [&]() -> Result<std::vector<Tensor>> {
    std::vector<Tensor> values;
    for (const Kept& kept : state_->layout->kept) {
      WEIR_ASSIGN_OR_RETURN(Tensor value, OnHost(state_->value(values.size())));
      WEIR_ASSIGN_OR_RETURN(
          value, kept.grows() ? Resized(value, kept.axis, length()) : CopyTo(HostMemory(), value));
      WEIR_ASSIGN_OR_RETURN(value, StoredAs(kept.dtype, value));
      values.push_back(std::move(value));
    }
    return values;
  });
}

Status StatefulRunner::SetState(std::span<const Tensor> values) {
  return Within(*state_->plan->budget, [&] { return state_->Set(values); });
}

}  // namespace weir
