#include "weir/session/run/backlog.h"

#include <algorithm>

#include "weir/core/overlap.h"

namespace weir {

// Each such run may have its fetches at new addresses, and a frame keeps recordings for them all.
bool Backlog::full() const {
  constexpr int kMostGrowths = 8;
  return growths_ >= kMostGrowths;
}

bool Backlog::Writes(const Tensor& tensor) const {
  return std::ranges::any_of(host_outputs_,
                             [&](const Tensor& output) { return Overlap(output, tensor); });
}

void Backlog::Add(std::span<const Tensor> ports, std::span<const Tensor> held,
                  std::span<const Tensor> outputs) {
  const size_t before = kept_.size() + host_outputs_.size();
  for (const std::span<const Tensor> tensors : {ports, held, outputs}) {
    for (const Tensor& tensor : tensors) {
      if (tensor.ok() && !tensor.borrowed()) kept_.try_emplace(tensor.data(), tensor);
    }
  }
  for (const Tensor& output : outputs) {
    if (!output.ok() || output.device() != kCpu) continue;
    if (std::ranges::count(host_outputs_, output.data(), &Tensor::data) == 0) {
      host_outputs_.push_back(output);
    }
  }
  growths_ += kept_.size() + host_outputs_.size() > before;
  empty_ = false;
}

void Backlog::Finish(Queue& queue) {
  Status status = queue.Wait();
  if (error_.ok()) error_ = std::move(status);
  empty_ = true;
  growths_ = 0;
  kept_.clear();
  host_outputs_.clear();
}

}  // namespace weir
