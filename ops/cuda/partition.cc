// DynamicPartition and DynamicStitch. The data stays on the device. Only the outputs' sizes, and
// the place of a bad index, come to the host.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "weir/core/errors.h"
#include "weir/ops/cuda/families.h"
#include "weir/ops/cuda/launch.h"
#include "weir/ops/geometry/axes.h"

namespace weir::cuda {
namespace {

constexpr std::string_view kPartitionFile = "partition.cuh";

template <typename T>
Status ReadBack(Stream& stream, T* to, const void* from, size_t count = 1) {
  WEIR_RETURN_IF_ERROR(stream.CopyToHost(to, from, count * sizeof(T)));
  return stream.Wait();
}

int RowsOf(const Operand& indices) { return static_cast<int>(indices.shape.num_elements()); }

// A counting sort. Measure numbers each row within its part, and Run moves it there.
class PartitionKernel final : public Kernel {
 public:
  explicit PartitionKernel(const Problem& problem)
      : row_(AxesFrom(problem.input(0).shape, problem.input(1).shape.rank())),
        elements_(static_cast<int>(problem.input(0).shape.num_elements())) {
    // Short chunks keep more warps busy, but each has a count for every part.
    constexpr int kLeastChunk = 256;
    constexpr int kMostCounts = 1 << 20;
    const int rows = RowsOf(problem.input(1));
    const int parts = problem.num_outputs();
    const int chunk = std::max(kLeastChunk, CeilDiv(rows, std::min(kMostCounts / parts, 4096)));
    params_ = {rows, parts, Divisor(chunk), rows == 0 ? 0 : (rows - 1) / chunk + 1,
               Divisor(elements_ == 0 ? 1 : elements_ / rows)};
    needs_.scratch_bytes =
        sizeof(void*) * parts + sizeof(int) * (int64_t{1} + parts + parts * params_.chunks + rows);
  }

  Status Compile(const Problem& problem, Gpu& gpu) {
    const std::string move = absl::StrCat("Distribute<", StorageOf(problem.output(0).dtype), ">");
    WEIR_ASSIGN_OR_RETURN(rank_, gpu.FunctionFor({kPartitionFile, "RankRows"}));
    WEIR_ASSIGN_OR_RETURN(sum_, gpu.FunctionFor({kPartitionFile, "SumCounts"}));
    WEIR_ASSIGN_OR_RETURN(distribute_, gpu.FunctionFor({kPartitionFile, move}));
    return {};
  }

  Result<std::unique_ptr<KernelState>> NewState() const override {
    return std::make_unique<State>(params_.parts);
  }

  Status Measure(const KernelArgs& args, std::span<Shape> shapes) const override {
    std::ranges::fill(shapes, WithAxis(row_, 0, 0));
    if (params_.rows == 0) return {};
    Stream& stream = StreamOf(args);
    const Scratch at = Locate(args);
    const auto* partitions = args.input<int32_t>(1);
    WEIR_RETURN_IF_ERROR(stream.Fill(at.first_bad, 0xff, sizeof(int)));
    WEIR_RETURN_IF_ERROR(stream.Fill(at.counts, 0, sizeof(int) * params_.parts * params_.chunks));
    WEIR_RETURN_IF_ERROR(stream.Launch(*rank_, GridOf(32 * params_.chunks), params_, partitions,
                                       at.ranks, at.counts, at.first_bad));
    WEIR_RETURN_IF_ERROR(
        stream.Launch(*sum_, GridOf(32 * params_.parts), params_, at.counts, at.totals));

    std::vector<int>& summary = static_cast<State*>(args.state)->summary;
    WEIR_RETURN_IF_ERROR(ReadBack(stream, summary.data(), at.first_bad, summary.size()));
    if (const int bad = summary[0]; bad >= 0) {
      int32_t part = 0;
      WEIR_RETURN_IF_ERROR(ReadBack(stream, &part, partitions + bad));
      return InvalidArgument("partitions[", bad, "] is ", part, ", not in [0, ", params_.parts,
                             ")");
    }
    for (int part = 0; part < params_.parts; ++part) shapes[part].set(0, summary[1 + part]);
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    if (elements_ == 0) return {};
    Stream& stream = StreamOf(args);
    const Scratch at = Locate(args);
    std::vector<void*>& outputs = static_cast<State*>(args.state)->outputs;
    std::copy_n(args.outputs, outputs.size(), outputs.begin());
    WEIR_RETURN_IF_ERROR(stream.CopyFromHost(args.scratch, static_cast<void*>(outputs.data()),
                                             sizeof(void*) * outputs.size()));
    return stream.Launch(*distribute_, GridOf(elements_), params_, args.inputs[0], args.inputs[1],
                         at.ranks, at.counts, args.scratch);
  }

 private:
  // The host's side of the copies, which must last until the stream has made them.
  struct State final : KernelState {
    explicit State(int parts) : summary(1 + parts), outputs(parts) {}

    std::vector<int> summary;  // The first bad row, and then each part's rows.
    std::vector<void*> outputs;
  };

  // These follow the outputs' addresses.
  struct Scratch {
    int* first_bad;
    int* totals;
    int* counts;
    int* ranks;
  };

  Scratch Locate(const KernelArgs& args) const {
    int* first_bad = reinterpret_cast<int*>(static_cast<void**>(args.scratch) + params_.parts);
    int* counts = first_bad + 1 + params_.parts;
    return {first_bad, first_bad + 1, counts, counts + params_.parts * params_.chunks};
  }

  const Shape row_;
  const int elements_;
  PartitionParams params_;
  const Function* rank_ = nullptr;
  const Function* sum_ = nullptr;
  const Function* distribute_ = nullptr;
};

// Measure settles which index owns each row of the output, and Run lets only the owners write.
class StitchKernel final : public Kernel {
 public:
  explicit StitchKernel(const Problem& problem)
      : lists_(problem.num_inputs / 2),
        row_(AxesFrom(problem.input(problem.num_inputs / 2).shape, problem.input(0).shape.rank())),
        row_bytes_(row_.num_elements() * SizeOf(problem.output(0).dtype)) {}

  Status Compile(const Problem& problem, Gpu& gpu) {
    int64_t total = 0;
    for (int i = 0; i < std::ssize(lists_); ++i) total += RowsOf(problem.input(i));
    if (total > kMaxElements / 4) return TooLarge("the number of indices");
    // The table is at most half full.
    const int slot_bits = std::bit_width(static_cast<uint64_t>(total)) + 1;
    needs_.scratch_bytes = sizeof(StitchSummary) + (sizeof(StitchSlot) << slot_bits);
    const Divisor width(
        static_cast<int>(std::clamp<int64_t>(row_.num_elements(), 1, kMaxElements)));
    for (int i = 0, first = 0; i < std::ssize(lists_); first += lists_[i++].rows) {
      lists_[i] = {RowsOf(problem.input(i)), first, width, slot_bits};
    }
    const std::string move = absl::StrCat("Stitch<", StorageOf(problem.output(0).dtype), ">");
    WEIR_ASSIGN_OR_RETURN(claim_, gpu.FunctionFor({kPartitionFile, "ClaimRows"}));
    WEIR_ASSIGN_OR_RETURN(stitch_, gpu.FunctionFor({kPartitionFile, move}));
    return {};
  }

  Result<std::unique_ptr<KernelState>> NewState() const override {
    return std::make_unique<State>();
  }

  Status Measure(const KernelArgs& args, std::span<Shape> shapes) const override {
    Stream& stream = StreamOf(args);
    WEIR_RETURN_IF_ERROR(stream.Fill(args.scratch, 0xff, needs_.scratch_bytes));
    for (int i = 0; i < std::ssize(lists_); ++i) {
      if (lists_[i].rows == 0) continue;
      WEIR_RETURN_IF_ERROR(stream.Launch(*claim_, GridOf(lists_[i].rows), lists_[i], args.inputs[i],
                                         SlotsIn(args), args.scratch));
    }
    StitchSummary& summary = static_cast<State*>(args.state)->summary;
    WEIR_RETURN_IF_ERROR(ReadBack(stream, &summary, args.scratch));
    if (const auto bad = static_cast<int>(summary.first_negative); bad >= 0) {
      return Negative(args, bad);
    }
    shapes[0] = WithAxis(row_, 0, int64_t{summary.last_row} + 1);
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    const size_t rows = int64_t{static_cast<State*>(args.state)->summary.last_row} + 1;
    if (rows == 0 || row_bytes_ == 0) return {};
    Stream& stream = StreamOf(args);
    WEIR_RETURN_IF_ERROR(stream.Fill(args.outputs[0], 0, rows * row_bytes_));
    for (int i = 0; i < std::ssize(lists_); ++i) {
      const StitchParams& list = lists_[i];
      if (list.rows == 0) continue;
      WEIR_RETURN_IF_ERROR(stream.Launch(*stitch_, GridOf(list.rows * list.width.value()), list,
                                         args.inputs[i], args.inputs[lists_.size() + i],
                                         SlotsIn(args), args.outputs[0]));
    }
    return {};
  }

 private:
  struct State final : KernelState {
    StitchSummary summary;
  };

  static void* SlotsIn(const KernelArgs& args) {
    return static_cast<StitchSummary*>(args.scratch) + 1;
  }

  // `position` counts through all the lists.
  Status Negative(const KernelArgs& args, int position) const {
    int list = 0;
    while (position >= lists_[list].rows) position -= lists_[list++].rows;
    int32_t index = 0;
    WEIR_RETURN_IF_ERROR(ReadBack(StreamOf(args), &index, args.input<int32_t>(list) + position));
    return InvalidArgument("indices[", list, "][", position, "] is negative: ", index);
  }

  std::vector<StitchParams> lists_;
  const Shape row_;
  const size_t row_bytes_;
  const Function* claim_ = nullptr;
  const Function* stitch_ = nullptr;
};

template <typename K>
Result<std::unique_ptr<Kernel>> PrepareKernel(const Problem& problem, Gpu& gpu) {
  auto kernel = std::make_unique<K>(problem);
  WEIR_RETURN_IF_ERROR(kernel->Compile(problem, gpu));
  return kernel;
}

constexpr char kPartitionName[] = "weir:partition";
constexpr char kStitchName[] = "weir:stitch";

constexpr GpuKernels kPartitionRows[] = {
    {"DynamicPartition", GivesNoStrings, OfferOne<PrepareKernel<PartitionKernel>, kPartitionName>},
    {"DynamicStitch", GivesNoStrings, OfferOne<PrepareKernel<StitchKernel>, kStitchName>},
};

}  // namespace

std::span<const GpuKernels> PartitionKernels() { return kPartitionRows; }

}  // namespace weir::cuda
