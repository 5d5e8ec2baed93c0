#include "weir/ops/tune/timing_harness.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <random>

#include "weir/core/errors.h"
#include "weir/core/intrinsics/processor.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/cut.h"

namespace weir::tune {
namespace {

using Form = std::shared_ptr<const Tensor>;

// On the host the noise should not displace much from the cache. Its length is prime, so that no
// stride sees it repeat. A device copies far more at once.
constexpr int64_t kHostNoise = 2039;
constexpr int64_t kDeviceNoise = 262'139;

void Flush(const Tensor& tensor) { processor::EvictFromCaches(tensor.data(), tensor.num_bytes()); }

// How many hold each form of the problem's constants.
std::map<Form, int64_t> HoldersOfForms(const Problem& problem) {
  std::map<Form, int64_t> holders;
  for (const Operand& operand : problem.operands) {
    if (operand.constant == nullptr) continue;
    for (Form& form : operand.constant->LiveForms()) holders.emplace(std::move(form), 0);
  }
  for (auto& [form, count] : holders) count = form.use_count();
  return holders;
}

}  // namespace

Result<TimingHarness> TimingHarness::For(Device& device, const Problem& problem) {
  TimingHarness harness(device, problem);
  WEIR_RETURN_IF_ERROR(harness.Allocate());
  return harness;
}

Status TimingHarness::Allocate() {
  const std::shared_ptr<Memory>& memory = device_.memory();
  const Chip chip = device_.chip();
  pool_ = ThreadPool::Shared(chip.threads);
  WEIR_ASSIGN_OR_RETURN(queue_, device_.NewQueue());

  std::vector<float> noise(queue_ ? kDeviceNoise : kHostNoise);
  std::minstd_rand random;
  for (float& value : noise) value = std::uniform_real_distribution<float>(-1, 1)(random);
  WEIR_ASSIGN_OR_RETURN(noise_, CopyTo(memory, Tensor::Borrow(noise.data(), {std::ssize(noise)})));

  inputs_.resize(problem_.num_inputs);
  for (int i = 0; i < problem_.num_inputs; ++i) {
    if (problem_.input(i).constant != nullptr) continue;
    WEIR_ASSIGN_OR_RETURN(inputs_[i], weir::Allocate(memory, kFloat32, problem_.input(i).shape));
  }
  WEIR_ASSIGN_OR_RETURN(output_, weir::Allocate(memory, kFloat32, problem_.output(0).shape));
  WEIR_ASSIGN_OR_RETURN(scratch_, weir::Allocate(memory, kFloat32, {1}));
  WEIR_ASSIGN_OR_RETURN(
      ballast_, weir::Allocate(memory, kUInt8, {2 * static_cast<int64_t>(chip.cache_bytes)}));
  return {};
}

Result<TimingHarness::Mounted> TimingHarness::Mount(const Candidate& candidate) {
  const std::map<Form, int64_t> before = HoldersOfForms(problem_);
  Mounted mounted;
  WEIR_ASSIGN_OR_RETURN(mounted.kernel, candidate.prepare());
  WEIR_ASSIGN_OR_RETURN(mounted.state, mounted.kernel->NewState());
  const KernelNeeds& needs = mounted.kernel->needs();
  mounted.constants.resize(problem_.num_inputs);
  for (int i = 0; i < problem_.num_inputs; ++i) {
    const ConstantPtr& constant = problem_.input(i).constant;
    if (constant == nullptr || std::ranges::count(needs.unread_inputs, i) != 0) continue;
    WEIR_ASSIGN_OR_RETURN(mounted.constants[i], Resident(problem_.input(i), device_.memory()));
  }
  // `before` is one more holder of the forms that it has.
  for (const auto& [form, count] : HoldersOfForms(problem_)) {
    const auto known = before.find(form);
    if (known == before.end() || count > known->second + 1) mounted.weights.push_back(form);
  }
  if (needs.scratch_bytes > scratch_.num_bytes()) {
    const Shape floats{cpu::Ceiling(static_cast<int64_t>(needs.scratch_bytes), sizeof(float))};
    WEIR_ASSIGN_OR_RETURN(scratch_, weir::Allocate(device_.memory(), kFloat32, floats));
    WEIR_RETURN_IF_ERROR(Fill(scratch_.mutable_data(), scratch_.num_bytes()));  // To map its pages.
    if (queue_) WEIR_RETURN_IF_ERROR(queue_->Wait());
  }
  return mounted;
}

Status TimingHarness::Fill(void* to, size_t bytes) {
  const auto total = static_cast<int64_t>(bytes), period = static_cast<int64_t>(noise_.num_bytes());
  const auto length = [&](int64_t piece) { return std::min(period, total - piece * period); };
  const int64_t pieces = cpu::Ceiling(total, period);
  if (queue_) {
    for (int64_t i = 0; i < pieces; ++i) {
      WEIR_RETURN_IF_ERROR(queue_->Copy(cpu::At(to, i, period), noise_.data(), length(i)));
    }
    return {};
  }
  // Even if there is little to do this wakes the workers, as an earlier layer would have.
  const WorkSplit split(*pool_, std::max<int64_t>(pieces, pool_->threads()), 1);
  split.Run(*pool_, [&](int, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < std::min(end, pieces); ++i) {
      std::copy_n(static_cast<const float*>(noise_.data()), length(i) / sizeof(float),
                  static_cast<float*>(cpu::At(to, i, period)));
    }
  });
  return {};
}

Status TimingHarness::Evict(const Mounted& mounted) {
  if (queue_) {
    const size_t half = ballast_.num_bytes() / 2;
    if (half == 0) return {};
    return queue_->Copy(ballast_.mutable_data(), cpu::At(ballast_.data(), 1, half), half);
  }
  for (const Form& form : mounted.weights) {
    if (form->device() == kCpu) Flush(*form);
  }
  return {};
}

Result<double> TimingHarness::Time(const Mounted& mounted) {
  void* output = output_.mutable_data();
  WEIR_RETURN_IF_ERROR(Evict(mounted));
  WEIR_RETURN_IF_ERROR(Fill(output, output_.num_bytes()));
  std::vector<const void*> inputs(inputs_.size());
  for (int i = problem_.num_inputs - 1; i >= 0; --i) {
    if (problem_.input(i).constant != nullptr) {
      if (mounted.constants[i] != nullptr) inputs[i] = mounted.constants[i]->data();
    } else if (mounted.kernel->needs().overwritten_input == i) {
      inputs[i] = output;  // It has the same noise.
    } else {
      WEIR_RETURN_IF_ERROR(Fill(inputs_[i].mutable_data(), inputs_[i].num_bytes()));
      inputs[i] = inputs_[i].data();
    }
  }
  if (queue_) WEIR_RETURN_IF_ERROR(queue_->Wait());

  const auto start = std::chrono::steady_clock::now();
  const Status started = mounted.kernel->Run(
      {inputs.data(), &output, scratch_.mutable_data(), mounted.state.get(), queue_.get()});
  if (queue_) WEIR_RETURN_IF_ERROR(queue_->Wait());
  WEIR_RETURN_IF_ERROR(started);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace weir::tune
