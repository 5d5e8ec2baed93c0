#include "weir/core/device.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "weir/core/budget.h"
#include "weir/core/errors.h"

namespace weir {
namespace {

// A kernel may repeat a long string many times, and no budget sees the characters. So this first
// checks that there would be room if every result were the longest of the inputs.
class StringKernel final : public Kernel {
 public:
  StringKernel(std::unique_ptr<Kernel> kernel, const Problem& problem)
      : kernel_(std::move(kernel)) {
    needs_ = kernel_->needs();
    for (int i = 0; i < std::ssize(problem.operands); ++i) {
      const Operand& operand = problem.operands[i];
      const int64_t count = operand.dtype == kString ? operand.shape.num_elements() : 0;
      if (i < problem.num_inputs) {
        strings_in_.push_back(count);
      } else if (count != kAny) {
        strings_out_ += count;
      }
    }
  }

  Result<std::unique_ptr<KernelState>> NewState() const override { return kernel_->NewState(); }

  Status Measure(const KernelArgs& args, std::span<Shape> shapes) const override {
    return kernel_->Measure(args, shapes);
  }

  Status Run(const KernelArgs& args) const override {
    int64_t longest = 0;
    for (int i = 0; i < std::ssize(strings_in_); ++i) {
      const std::string* strings = args.input<std::string>(i);
      for (int64_t j = 0; strings != nullptr && j < strings_in_[i]; ++j) {
        longest = std::max(longest, std::ssize(strings[j]));
      }
    }
    const Shape characters = {strings_out_, longest};
    WEIR_RETURN_IF_ERROR(CheckTensor(kUInt8, characters).WithContext("its strings may not fit"));
    WEIR_RETURN_IF_ERROR(Charge::For(characters.num_elements()).status());
    return kernel_->Run(args);
  }

 private:
  const std::unique_ptr<Kernel> kernel_;
  std::vector<int64_t> strings_in_;  // By input.
  int64_t strings_out_ = 0;
};

// A kernel has its object and some tables of offsets, each along an axis or a block of one.
size_t BytesOf(const Kernel& kernel, const Problem& problem) {
  constexpr int64_t kObjectBytes = 256, kLongestTable = 512;
  int64_t bytes = 0;
  for (const Operand& operand : problem.operands) {
    bytes += kObjectBytes;
    for (const int64_t size : operand.shape) bytes += std::clamp<int64_t>(size, 0, kLongestTable);
  }
  return bytes + kernel.needs().hidden_bytes;
}

}  // namespace

Result<PreparedKernel> Prepare(Device& device, const Problem& problem) {
  const NoFork no_fork;  // The tuner and the vendors' libraries have locks of their own.
  Status first_failure;
  for (Candidate& candidate : device.CandidatesFor(problem)) {
    Result<std::unique_ptr<Kernel>> kernel = candidate.prepare();
    if (kernel.ok()) {
      const auto outputs = std::span(problem.operands).subspan(problem.num_inputs);
      if (std::ranges::count(outputs, kString, &Operand::dtype) != 0) {
        *kernel = std::make_unique<StringKernel>(std::move(*kernel), problem);
      }
      const size_t bytes = BytesOf(**kernel, problem);
      return PreparedKernel{std::move(candidate.name), std::move(*kernel), bytes};
    }
    if (IsTemporary(kernel.status())) return kernel.status();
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

Result<std::shared_ptr<const Tensor>> Resident(const Operand& operand,
                                               const std::shared_ptr<Memory>& memory) {
  if (memory->type() == kCpu) return operand.constant->Load();
  // The copy keeps its memory alive, so the address names no other while the form exists.
  const std::string key = absl::StrCat(operand.dtype, " in ", absl::Hex(memory.get()));
  return operand.constant->Derived(key, [&](const Tensor& value) -> Result<Tensor> {
    WEIR_ASSIGN_OR_RETURN(const Tensor stored, StoredAs(operand.dtype, value));
    return CopyTo(memory, stored);
  });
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
