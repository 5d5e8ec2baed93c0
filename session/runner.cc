#include <algorithm>
#include <utility>

#include "weir/core/errors.h"
#include "weir/session/plan.h"
#include "weir/session/plan_state.h"

namespace weir {
namespace {

std::vector<Shape> FetchShapes(const Program& program, const Binding* binding,
                               const std::vector<Shape>& feed_shapes) {
  std::vector<Shape> shapes;
  for (const int value : program.fetches) {
    const Program::ValueInfo& info = program.values[value];
    Shape& shape = shapes.emplace_back(value < std::ssize(feed_shapes) ? feed_shapes[value]
                                                                       : info.known.shape);
    if (binding == nullptr) continue;
    const auto bound = std::ranges::find(binding->exports, info.port, &Binding::Export::port);
    if (bound != binding->exports.end()) shape = bound->shape;
  }
  return shapes;
}

// Whether hiding their upload is worth a second arena. Less than this takes a few microseconds.
bool TakeLongToUpload(std::span<const Tensor> inputs) {
  constexpr size_t kLeastBytes = 64 << 10;
  size_t bytes = 0;
  for (const Tensor& input : inputs) {
    if (input.ok() && input.device() == kCpu) bytes += input.num_bytes();
  }
  return bytes >= kLeastBytes;
}

}  // namespace

struct [[gnu::visibility("hidden")]] Runner::State {
  Status CheckShapes(std::span<const Tensor> inputs) const {
    for (size_t i = 0; i < std::min(inputs.size(), input_shapes.size()); ++i) {
      if (!inputs[i].ok() || inputs[i].shape() == input_shapes[i]) continue;
      return InvalidArgument("the runner is bound to ", input_shapes[i], " for '",
                             execution->program().feed_names[i], "', not to ", inputs[i].shape());
    }
    return {};
  }

  // Waits for all that is enqueued, and keeps the first error.
  void Finish() {
    for (Execution* each : {previous.get(), execution.get()}) {
      if (each == nullptr) continue;
      Status status = each->Wait();
      if (error.ok()) error = std::move(status);
    }
  }

  Status EnqueueOnCurrent(std::span<const Tensor> inputs, std::span<Tensor> outputs, void* stream) {
    return plan->WhileOutdated(execution, [&](Execution& current) {
      Status status = current.Enqueue(inputs, outputs, stream);
      if (current.outdated()) Finish();  // It is about to be replaced.
      return status;
    });
  }

  Status Enqueue(std::span<const Tensor> inputs, std::span<Tensor> outputs, void* stream) {
    // Host inputs are read at once, and not in the stream's order.
    const auto is_unfinished = [&](const Tensor& input) {
      return execution->backlog().Writes(input) || (previous && previous->backlog().Writes(input));
    };
    if (std::ranges::any_of(inputs, is_unfinished)) Finish();
    if (execution->backlog().empty() || !has_room || !TakeLongToUpload(inputs)) {
      return EnqueueOnCurrent(inputs, outputs, stream);
    }
    if (previous == nullptr) previous = plan->Take();
    std::swap(execution, previous);
    Status status = EnqueueOnCurrent(inputs, outputs, stream);
    if (!IsOutOfMemory(status)) return status;
    Finish();
    has_room = false;
    execution = std::move(previous);
    return EnqueueOnCurrent(inputs, outputs, stream);
  }

  std::shared_ptr<Plan::State> plan;
  std::unique_ptr<Execution> execution;
  std::vector<Shape> input_shapes;
  std::vector<Shape> output_shapes;

  // Enqueued runs take turns on two executions, so that one uploads while the other computes.
  std::unique_ptr<Execution> previous;
  bool has_room = true;  // For two.
  bool enqueued = false;
  Status error;  // For Wait.
};

Result<Runner> Plan::Bind(const std::vector<Shape>& shapes) const {
  return Within(*state_->budget, [&]() -> Result<Runner> {
    std::unique_ptr<Execution> execution = state_->Take();
    WEIR_ASSIGN_OR_RETURN(
        const Binding* binding,
        state_->WhileOutdated(execution, [&](Execution& e) { return e.Prepare(shapes); }));
    execution->TouchArena();
    std::vector<Shape> fetch_shapes = FetchShapes(execution->program(), binding, shapes);
    return Runner(std::make_unique<Runner::State>(state_, std::move(execution), shapes,
                                                  std::move(fetch_shapes)));
  });
}

Runner::Runner(std::unique_ptr<State> state) : state_(std::move(state)) {}
Runner::Runner(Runner&&) noexcept = default;
Runner& Runner::operator=(Runner&&) noexcept = default;
Runner::~Runner() = default;

const std::vector<Shape>& Runner::output_shapes() const { return state_->output_shapes; }

Status Runner::Run(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  WEIR_RETURN_IF_ERROR(state_->CheckShapes(inputs));
  return Within(*state_->plan->budget, [&] {
    if (std::exchange(state_->enqueued, false)) state_->Finish();
    return state_->plan->WhileOutdated(state_->execution,
                                       [&](Execution& e) { return e.Run(inputs, outputs); });
  });
}

Status Runner::Enqueue(std::span<const Tensor> inputs, std::span<Tensor> outputs, void* stream) {
  WEIR_RETURN_IF_ERROR(state_->CheckShapes(inputs));
  state_->enqueued = true;
  return Within(*state_->plan->budget, [&] { return state_->Enqueue(inputs, outputs, stream); });
}

Status Runner::Wait() {
  return UnlessOutOfMemory([&] {
    if (std::exchange(state_->enqueued, false)) state_->Finish();
    return std::exchange(state_->error, {});
  });
}

}  // namespace weir
