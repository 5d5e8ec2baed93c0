#include "weir/ops/tune/trial.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <random>

#include "weir/core/dtype_table.h"
#include "weir/core/errors.h"
#include "weir/ops/geometry/group.h"

namespace weir::tune {
namespace {

std::span<const float> FloatsOf(const Tensor& tensor) {
  return {static_cast<const float*>(tensor.data()), static_cast<size_t>(tensor.num_elements())};
}

float LargestIn(const Tensor& tensor) {
  float largest = 0;
  for (const float x : FloatsOf(tensor))
    largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
  return largest;
}

// Floats are in [-1, 1], and bools are mostly true, as masks are.
Result<Tensor> Noise(const Operand& operand, std::minstd_rand& random) {
  const bool bools = operand.dtype == kBool;
  WEIR_ASSIGN_OR_RETURN(Tensor noise,
                        Allocate(HostMemory(), bools ? kBool : kFloat32, operand.shape));
  if (bools) {
    const bool whole_rows = operand.shape.rank() == 0 || operand.shape.sizes().back() == 1;
    std::generate_n(static_cast<bool*>(noise.mutable_data()), noise.num_elements(),
                    [&] { return whole_rows || random() % 16 != 0; });
  } else {
    std::generate_n(static_cast<float*>(noise.mutable_data()), noise.num_elements(),
                    [&] { return static_cast<float>(random()) * 0x1p-30F - 1; });
  }
  return noise;
}

// Each is some ten times the rounding that is to be expected, and below that of the next.
float ToleranceFor(const Problem& problem, Precision precision) {
  const auto has = [&](DType dtype) {
    return problem.factors == dtype ||
           std::ranges::count(problem.operands, dtype, &Operand::dtype) != 0;
  };
  return has(kBFloat16)                                            ? 3e-2F
         : has(kFloat16) || precision == Precision::kTensorFloat32 ? 4e-3F
                                                                   : 5e-5F;
}

// One operation of a problem, for a CPU. No weight is constant, so none is packed.
Problem InFloat32(const Problem& problem, const Operation& operation) {
  Problem alone = Alone(problem, operation);
  for (Operand& operand : alone.operands) {
    if (kFloats.contains(operand.dtype)) operand = {kFloat32, operand.shape};
  }
  return alone;
}

}  // namespace

Result<Trial> Trial::For(Device& device, Device& judge, const Problem& problem,
                         const Candidate& own, Precision precision) {
  Trial trial(device, problem);
  trial.tolerance_ = ToleranceFor(problem, precision);
  WEIR_ASSIGN_OR_RETURN(trial.queue_, device.NewQueue());
  WEIR_ASSIGN_OR_RETURN(std::vector<Tensor> values, trial.MakeInputs());
  size_t bytes = trial.inputs_[0].ok() ? trial.inputs_[0].num_bytes() : 0;
  for (int i = 0; i < problem.num_outputs(); ++i) {
    WEIR_ASSIGN_OR_RETURN(
        trial.outputs_.emplace_back(),
        Allocate(device.memory(), problem.output(i).dtype, problem.output(i).shape));
    bytes = std::max(bytes, trial.outputs_.back().num_bytes());
  }
  WEIR_ASSIGN_OR_RETURN(Tensor ones, Allocate(HostMemory(), kUInt8, {static_cast<int64_t>(bytes)}));
  std::memset(ones.mutable_data(), 0xff, bytes);  // That is a NaN of any width.
  WEIR_ASSIGN_OR_RETURN(trial.nans_, CopyTo(device.memory(), ones));

  if (judge.Supports(InFloat32(problem, problem.operations[0]))) {
    WEIR_RETURN_IF_ERROR(trial.AskJudge(judge, std::move(values)));
  } else {
    WEIR_ASSIGN_OR_RETURN(Call call, trial.Mount(own));
    WEIR_ASSIGN_OR_RETURN(trial.expected_, trial.ResultsOf(call));
    for (const Tensor& result : trial.expected_)
      trial.largest_ = std::max(trial.largest_, LargestIn(result));
  }
  return trial;
}

// Returns them on the host, with floats in float32 but rounded as they are stored.
Result<std::vector<Tensor>> Trial::MakeInputs() {
  std::minstd_rand random;
  std::vector<Tensor> values(problem_.operands.size());
  inputs_.resize(problem_.num_inputs);
  for (int i = 0; i < problem_.num_inputs; ++i) {
    const Operand& input = problem_.input(i);
    if (input.constant != nullptr) {
      WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tensor> value, input.constant->Load());
      values[i] = *value;
    } else {
      WEIR_ASSIGN_OR_RETURN(values[i], Noise(input, random));
    }
    WEIR_ASSIGN_OR_RETURN(const Tensor stored, StoredAs(input.dtype, values[i]));
    WEIR_ASSIGN_OR_RETURN(values[i], StoredAs(RowOf(input.dtype).computed_in, stored));
    if (input.constant != nullptr) continue;
    WEIR_ASSIGN_OR_RETURN(inputs_[i], CopyTo(device_.memory(), stored));
  }
  return values;
}

Status Trial::AskJudge(Device& judge, std::vector<Tensor> values) {
  for (const Operation& operation : problem_.operations) {
    const Problem alone = InFloat32(problem_, operation);
    std::vector<Tensor> inputs;
    inputs.reserve(operation.inputs.size());
    for (const int input : operation.inputs) inputs.push_back(std::exchange(values[input], {}));
    WEIR_ASSIGN_OR_RETURN(const PreparedKernel prepared, Prepare(judge, alone));
    WEIR_ASSIGN_OR_RETURN(expected_, RunOnce(judge, alone, *prepared.kernel, inputs));
    values[operation.outputs[0]] = expected_[0];
    largest_ = std::max(largest_, LargestIn(expected_[0]));
  }
  return {};
}

Result<Trial::Call> Trial::Mount(const Candidate& candidate) {
  Call call;
  WEIR_ASSIGN_OR_RETURN(call.kernel, candidate.prepare());
  const KernelNeeds& needs = call.kernel->needs();
  call.inputs.resize(problem_.num_inputs);
  for (int i = 0; i < problem_.num_inputs; ++i) {
    if (problem_.input(i).constant == nullptr) {
      call.inputs[i] = inputs_[i].data();
    } else if (std::ranges::count(needs.unread_inputs, i) == 0) {
      WEIR_ASSIGN_OR_RETURN(call.constants.emplace_back(),
                            Resident(problem_.input(i), device_.memory()));
      call.inputs[i] = call.constants.back()->data();
    }
  }
  for (Tensor& output : outputs_) call.outputs.push_back(output.mutable_data());
  WEIR_ASSIGN_OR_RETURN(call.scratch, Allocate(device_.memory(), kUInt8,
                                               {static_cast<int64_t>(needs.scratch_bytes)}));
  return call;
}

Status Trial::Launch(Call& call) {
  return call.kernel->Run({call.inputs.data(), call.outputs.data(), call.scratch.mutable_data(),
                           nullptr, queue_.get()});
}

Result<double> Trial::Clock(absl::FunctionRef<Status()> enqueue) {
  const auto start = std::chrono::steady_clock::now();
  const Status started = enqueue();
  WEIR_RETURN_IF_ERROR(queue_->Wait());
  WEIR_RETURN_IF_ERROR(started);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Result<std::vector<Tensor>> Trial::ResultsOf(Call& call) {
  WEIR_RETURN_IF_ERROR(Clock([&] {
                         for (Tensor& output : outputs_)
                           WEIR_RETURN_IF_ERROR(queue_->Copy(output.mutable_data(), nans_.data(),
                                                             output.num_bytes()));
                         return Launch(call);
                       }).status());
  std::vector<Tensor> results;
  for (const Tensor& output : outputs_) {
    const Tensor stored = output.CopyToHost();
    WEIR_RETURN_IF_ERROR(stored.status());
    WEIR_ASSIGN_OR_RETURN(results.emplace_back(), StoredAs(kFloat32, stored));
  }
  return results;
}

Status Trial::Check(Call& call) {
  WEIR_ASSIGN_OR_RETURN(const std::vector<Tensor> results, ResultsOf(call));
  const auto agree = [margin = tolerance_ * largest_](float a, float b) {
    return a == b || std::abs(a - b) <= margin || (std::isnan(a) && std::isnan(b));
  };
  for (size_t i = 0; i < results.size(); ++i) {
    if (std::ranges::equal(FloatsOf(results[i]), FloatsOf(expected_[i]), agree)) continue;
    return Error(StatusCode::kDataLoss, "its results are wrong");
  }
  return {};
}

// A library's ReLU may turn NaN into zero, which would hide what the ops themselves show.
Status Trial::CheckThatNanPasses(Call& call) {
  if (problem_.operations.size() == 1 || !inputs_[0].ok()) return {};
  const void* const numbers = std::exchange(call.inputs[0], nans_.data());
  const Result<std::vector<Tensor>> results = ResultsOf(call);
  call.inputs[0] = numbers;
  WEIR_RETURN_IF_ERROR(results.status());
  const bool passes =
      std::ranges::any_of(FloatsOf(results->front()), [](float x) { return std::isnan(x); });
  return passes ? Status() : Unimplemented("it turns NaN into a number");
}

Result<double> Trial::Time(const Candidate& candidate, double to_beat) {
  // A launch and a wait take up to this long, and a recording shares that among many runs.
  constexpr double kOverhead = 100e-6;
  constexpr int kMostRuns = 32, kRounds = 3;
  WEIR_ASSIGN_OR_RETURN(Call call, Mount(candidate));
  WEIR_RETURN_IF_ERROR(Check(call));
  WEIR_ASSIGN_OR_RETURN(const double rough, Clock([&] { return Launch(call); }));
  if (rough > 2 * to_beat + kOverhead) return rough;
  WEIR_RETURN_IF_ERROR(CheckThatNanPasses(call));

  const int runs = static_cast<int>(std::clamp(10 * kOverhead / rough, 1.0, double{kMostRuns}));
  const auto launch_all = [&] {
    for (int i = 0; i < runs; ++i) WEIR_RETURN_IF_ERROR(Launch(call));
    return Status();
  };
  WEIR_ASSIGN_OR_RETURN(const std::unique_ptr<Recording> recording, queue_->Record(launch_all));
  double best = INFINITY;
  for (int round = 0; round < kRounds; ++round) {
    WEIR_ASSIGN_OR_RETURN(const double seconds,
                          Clock([&] { return recording ? recording->Replay() : launch_all(); }));
    best = std::min(best, seconds / runs);
  }
  return best;
}

}  // namespace weir::tune
