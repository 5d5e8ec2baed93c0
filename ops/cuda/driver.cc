#include "weir/ops/cuda/driver.h"

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "weir/core/errors.h"

namespace weir::cuda {

// Sends all the numbers that it draws in one copy, ahead of the recorded work.
class Stream::DrawingRecording final : public Recording {
 public:
  DrawingRecording(std::unique_ptr<Recording> work, std::vector<std::function<uint64_t()>> draws,
                   Stream& stream)
      : work_(std::move(work)), draws_(std::move(draws)), stream_(stream) {}

  Status Replay() override {
    constexpr size_t kMostUnsent = 1024;
    if (stream_.unsent_.size() == kMostUnsent) {
      WEIR_RETURN_IF_ERROR(stream_.Synchronize());
      stream_.unsent_.clear();
    }
    std::vector<uint64_t>& numbers = stream_.unsent_.emplace_back(draws_.size());
    for (size_t i = 0; i < draws_.size(); ++i) numbers[i] = draws_[i]();
    WEIR_RETURN_IF_ERROR(
        stream_.CopyFromHost(stream_.drawn(), numbers.data(), numbers.size() * sizeof(uint64_t)));
    return work_->Replay();
  }

 private:
  const std::unique_ptr<Recording> work_;
  const std::vector<std::function<uint64_t()>> draws_;
  Stream& stream_;
};

std::string Program::Source() const {
  return absl::StrCat("#include \"weir/ops/cuda/kernels/", file,
                      "\"\nusing namespace weir::cuda;\n", definitions, "\n");
}

std::span<const SourceFile> KernelSources() {
  static constexpr SourceFile kFiles[] = {
#include "ops/cuda/kernel_sources.inc"
  };
  return kFiles;
}

Result<std::unique_ptr<Recording>> Stream::Record(absl::FunctionRef<Status()> enqueue) {
  std::vector<std::function<uint64_t()>> draws;
  draws_ = &draws;
  const absl::Cleanup stop = [this] { draws_ = nullptr; };
  WEIR_ASSIGN_OR_RETURN(std::unique_ptr<Recording> work, Capture(enqueue));
  if (work == nullptr || draws.empty()) return work;
  if (draws.size() > kMostDraws) return nullptr;
  return std::make_unique<DrawingRecording>(std::move(work), std::move(draws), *this);
}

const uint64_t* Stream::DrawAtEachReplay(std::function<uint64_t()> draw) {
  if (draws_ == nullptr) return nullptr;
  draws_->push_back(std::move(draw));
  return drawn() + (draws_->size() - 1) % kMostDraws;  // Record drops a recording with more.
}

Status Stream::Wait() {
  BadIndex bad{};
  if (expects_bad_indices_) WEIR_RETURN_IF_ERROR(CopyToHost(&bad, bad_index(), sizeof(bad)));
  WEIR_RETURN_IF_ERROR(Synchronize());
  unsent_.clear();
  if (bad.kind == BadIndex::kNone) return {};
  WEIR_RETURN_IF_ERROR(Fill(bad_index(), 0, sizeof(bad)));
  if (bad.kind == BadIndex::kZeroDivisor)
    return InvalidArgument("integer division by zero on the GPU");
  if (bad.kind == BadIndex::kNegativeExponent)
    return InvalidArgument("an integer cannot be raised to a negative power");
  if (bad.kind == BadIndex::kWorded) {
    return InvalidArgument(
        absl::Substitute(std::string_view(bad.words), bad.position, bad.value, bad.limit));
  }
  constexpr std::string_view kPlaces[] = {"", "a gather or a scatter on the GPU: indices",
                                          "a cross-entropy on the GPU: labels",
                                          "a sum of segments on the GPU: ids"};
  return InvalidArgument(kPlaces[bad.kind], "[", bad.position, "] is ", bad.value, ", not in [0, ",
                         bad.limit, ")");
}

}  // namespace weir::cuda
