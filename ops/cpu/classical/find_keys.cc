#include <cmath>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "weir/core/errors.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/geometry/forest.h"

namespace weir::cpu {
namespace {

int64_t KeyFor(int64_t integer) { return integer; }
int64_t KeyFor(double number) {
  return std::isnan(number) ? Forest::kLeast : Forest::KeyOf(number);
}
std::string_view KeyFor(std::string_view text) { return text; }

template <typename T>
class FindKeysKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:find_keys";

  FindKeysKernel(const Problem& problem, ThreadPool& /*pool*/)
      : count_(problem.input(0).shape.num_elements()) {}

  Status Prepare(const Problem& problem) {
    const ConstantPtr& given = problem.input(1).constant;
    if (given == nullptr) return Unimplemented("its keys must be a constant");
    WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tensor> keys, given->Load());
    positions_.reserve(keys->num_elements());
    for (int64_t i = 0; i < keys->num_elements(); ++i)
      positions_[KeyFor(static_cast<const T*>(keys->data())[i])] = i;
    needs_.unread_inputs = {1};
    needs_.hidden_bytes = positions_.capacity() * (sizeof(T) + sizeof(int64_t));
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    for (int64_t i = 0; i < count_; ++i) {
      const auto found = positions_.find(KeyFor(args.input<T>(0)[i]));
      args.output<int64_t>(0)[i] = found == positions_.end() ? -1 : found->second;
    }
    return {};
  }

 private:
  const int64_t count_;
  absl::flat_hash_map<std::conditional_t<std::same_as<T, std::string>, T, int64_t>, int64_t>
      positions_;
};

void OfferFindKeys(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  const DType dtype = problem.input(0).dtype;
  const auto offer = dtype == kString    ? OfferPrepared<FindKeysKernel<std::string>>
                     : dtype == kFloat64 ? OfferPrepared<FindKeysKernel<double>>
                                         : OfferPrepared<FindKeysKernel<int64_t>>;
  offer(problem, pool, candidates);
}

constexpr CpuKernels kFindKeysRows[] = {{"WeirFindKeys", OfferFindKeys}};

}  // namespace

std::span<const CpuKernels> FindKeysKernels() { return kFindKeysRows; }

}  // namespace weir::cpu
