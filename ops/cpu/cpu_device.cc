#include "weir/ops/cpu/cpu_device.h"

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "weir/ops/cpu/chip.h"

namespace weir {
namespace {

class CpuDevice final : public Device {
 public:
  CpuDevice(std::shared_ptr<ThreadPool> pool,
            std::initializer_list<std::span<const CpuKernels>> families)
      : pool_(std::move(pool)) {
    for (const std::span<const CpuKernels> family : families) {
      for (const CpuKernels& row : family) rows_[row.op].push_back(&row);
    }
  }

  const std::shared_ptr<Memory>& memory() const override { return HostMemory(); }

  Chip chip() const override { return cpu::ThisChip(pool_->threads()); }

  Result<std::unique_ptr<Queue>> NewQueue() override { return nullptr; }

  bool Supports(const Problem& problem) const override { return rows_.contains(problem.op()); }

  Candidates CandidatesFor(const Problem& problem) override {
    Candidates candidates;
    auto found = rows_.find(problem.op());
    if (found == rows_.end()) found = rows_.find("");
    if (found == rows_.end()) return candidates;
    for (const CpuKernels* row : found->second) {
      if (row->fuses || problem.operations.size() == 1) row->offer(problem, *pool_, candidates);
    }
    return candidates;
  }

 private:
  std::shared_ptr<ThreadPool> pool_;
  absl::flat_hash_map<std::string_view, std::vector<const CpuKernels*>> rows_;
};

}  // namespace

std::shared_ptr<Device> MakeCpuDevice(std::shared_ptr<ThreadPool> pool,
                                      std::initializer_list<std::span<const CpuKernels>> families) {
  return std::make_shared<CpuDevice>(std::move(pool), families);
}

}  // namespace weir
