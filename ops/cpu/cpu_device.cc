#include "weir/ops/cpu/cpu_device.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "weir/ops/cpu/simd/chip.h"

namespace weir {
namespace {

class CpuDevice final : public Device {
 public:
  CpuDevice(std::shared_ptr<ThreadPool> pool, bool shortcuts,
            std::initializer_list<std::span<const CpuKernels>> families)
      : pool_(std::move(pool)), shortcuts_(shortcuts) {
    for (const std::span<const CpuKernels> family : families) {
      for (const CpuKernels& row : family) rows_[row.op].push_back(&row);
    }
  }

  const std::shared_ptr<Memory>& memory() const override { return HostMemory(); }

  Chip chip() const override { return cpu::ThisChip(pool_->threads()); }

  Result<std::unique_ptr<Queue>> NewQueue() override { return nullptr; }

  bool Supports(const Problem& problem) const override {
    return std::ranges::any_of(RowsFor(problem), [&](auto* row) { return Takes(*row, problem); });
  }

  Candidates CandidatesFor(const Problem& problem) override {
    Candidates candidates;
    for (const CpuKernels* row : RowsFor(problem)) {
      if (Takes(*row, problem)) row->offer(problem, *pool_, candidates);
    }
    if (!shortcuts_ || problem.keeps_ties)
      std::erase_if(candidates, std::mem_fn(&Candidate::shortcut));
    std::ranges::stable_sort(candidates, {}, &Candidate::cost);
    return candidates;
  }

 private:
  // A group's later operations are for `offer` to judge.
  static bool Takes(const CpuKernels& row, const Problem& problem) {
    const Operation& first = problem.operations[0];
    const auto listed = [&](int i) { return row.dtypes.contains(problem.operands[i].dtype); };
    return (row.fuses || problem.operations.size() == 1) &&
           std::ranges::all_of(first.inputs, listed) && std::ranges::all_of(first.outputs, listed);
  }

  std::span<const CpuKernels* const> RowsFor(const Problem& problem) const {
    const auto found = rows_.find(problem.compute == nullptr ? problem.op() : "");
    return found == rows_.end() ? std::span<const CpuKernels* const>() : found->second;
  }

  std::shared_ptr<ThreadPool> pool_;
  bool shortcuts_;
  absl::flat_hash_map<std::string_view, std::vector<const CpuKernels*>> rows_;
};

}  // namespace

std::shared_ptr<Device> MakeCpuDevice(std::shared_ptr<ThreadPool> pool, bool shortcuts,
                                      std::initializer_list<std::span<const CpuKernels>> families) {
  return std::make_shared<CpuDevice>(std::move(pool), shortcuts, families);
}

}  // namespace weir
