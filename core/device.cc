#include "weir/core/device.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "weir/core/errors.h"

namespace weir {

Result<PreparedKernel> Prepare(Device& device, const Problem& problem) {
  Status first_failure;
  for (Candidate& candidate : device.CandidatesFor(problem)) {
    Result<std::unique_ptr<Kernel>> kernel = candidate.prepare();
    if (kernel.ok()) return PreparedKernel{std::move(candidate.name), std::move(*kernel)};
    if (first_failure.ok()) first_failure = kernel.status();
  }
  if (!first_failure.ok()) return first_failure;
  const auto format = [](std::string* out, const Operand& operand) {
    absl::StrAppend(out, operand.dtype, operand.shape);
  };
  return Unimplemented(
      "no kernel on the ", NameOf(device.memory()->type()), " takes ",
      absl::StrJoin(std::span(problem.operands).first(problem.num_inputs), ", ", format));
}

Result<std::vector<Tensor>> RunOnce(Device& device, const Problem& problem, const Kernel& kernel,
                                    std::span<const Tensor> inputs) {
  const std::shared_ptr<Memory>& memory = device.memory();
  const bool on_host = memory->type() == kCpu;
  const KernelNeeds& needs = kernel.needs();

  std::vector<Tensor> resident(inputs.size());
  std::vector<const void*> input_data(inputs.size());
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (std::ranges::count(needs.unread_inputs, i) != 0) continue;
    if (on_host && needs.overwritten_input != i) {
      resident[i] = inputs[i];
    } else {
      WEIR_ASSIGN_OR_RETURN(resident[i], CopyTo(memory, inputs[i]));
    }
    input_data[i] = resident[i].data();
  }

  WEIR_ASSIGN_OR_RETURN(Tensor scratch,
                        Allocate(memory, kUInt8, {static_cast<int64_t>(needs.scratch_bytes)}));
  WEIR_ASSIGN_OR_RETURN(const std::unique_ptr<KernelState> state, kernel.NewState());
  WEIR_ASSIGN_OR_RETURN(const std::unique_ptr<Queue> queue, device.NewQueue());
  std::vector<void*> output_data(problem.num_outputs());
  const KernelArgs args{input_data.data(), output_data.data(), scratch.mutable_data(), state.get(),
                        queue.get()};

  std::vector<Shape> shapes(problem.num_outputs());
  for (int i = 0; i < problem.num_outputs(); ++i) shapes[i] = problem.output(i).shape;
  WEIR_RETURN_IF_ERROR(kernel.Measure(args, shapes));
  std::vector<Tensor> outputs(shapes.size());
  for (int i = 0; i < problem.num_outputs(); ++i) {
    if (i == 0 && needs.overwritten_input) {
      outputs[i] = resident[*needs.overwritten_input].Reshaped(shapes[i]);
    } else {
      WEIR_ASSIGN_OR_RETURN(outputs[i], Allocate(memory, problem.output(i).dtype, shapes[i]));
    }
    output_data[i] = outputs[i].mutable_data();
  }

  const Status started = kernel.Run(args);
  const Status finished = queue ? queue->Wait() : Status();
  WEIR_RETURN_IF_ERROR(started);
  WEIR_RETURN_IF_ERROR(finished);
  for (Tensor& output : outputs) {
    if (!on_host) output = output.CopyToHost();
    WEIR_RETURN_IF_ERROR(output.status());
  }
  return outputs;
}

}  // namespace weir
