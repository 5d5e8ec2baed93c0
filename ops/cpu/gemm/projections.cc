// Several products of one input, for which the threads meet once. Each takes the same part of every
// product, and so can apply a gate to its own results. Each also normalises its rows for itself,
// which costs less than fetching them from another core.

#include <algorithm>
#include <vector>

#include "weir/core/errors.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/gemm/gemm.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/layer_norm_loops.h"
#include "weir/ops/fused/projections.h"

namespace weir::cpu {
namespace {

class ProjectionsKernel final : public Kernel {
 public:
  ProjectionsKernel(const Problem& problem, ThreadPool& pool)
      : pool_(pool),
        params_(problem.params<ProjectionsParams>()),
        depth_(problem.input(0).shape.sizes().back()),
        rows_(problem.input(0).shape.num_elements() / depth_) {}

  Status Prepare(const Problem& problem, bool paired) {
    int input = 1 + params_.norm_inputs;
    int64_t all_columns = 0;
    for (const auto [transposed, has_bias] : params_.layers) {
      const int64_t columns = problem.input(input).shape[!transposed];
      const GemmBatch batch = {.geometry = {rows_,
                                            depth_,
                                            columns,
                                            {depth_, 1},
                                            {transposed ? 1 : columns, transposed ? depth_ : 1}},
                               .alone = true};
      if (!batch.Suits()) return Unimplemented("a product over ", depth_, " elements is too deep");
      const GemmSchedule schedule = {.paired = paired &&
                                               batch.CanPair(problem.input(input).constant.get())};
      Part& part = parts_.emplace_back(Gemm(batch, pool_, schedule), batch.Results().columns, input,
                                       has_bias);
      WEIR_ASSIGN_OR_RETURN(const bool packed, part.gemm.Pack(*problem.input(input).constant));
      if (packed) needs_.unread_inputs.push_back(input);
      gemm_floats_ = std::max<int64_t>(
          gemm_floats_, RoundedUp(part.gemm.scratch_bytes() / sizeof(float), kCacheLine));
      all_columns += columns;
      input += 1 + has_bias;
    }
    const Grid all = {{rows_, 1}, {all_columns, parts_[0].columns.unit}};
    grid_ = all.SharedAmong(ThreadsFor(all, depth_, pool_));
    // Threads that divide the rows would each widen every weight.
    if (parts_[0].gemm.Widens() && rows_ < all_columns)
      grid_ = Shared(all, grid_.tasks(), Split::kColumns);
    for (Part& part : parts_) part.columns.parts = grid_.columns.parts;
    if (!params_.activation.empty()) activated_ = Sink::Applying({params_.activation});
    const int64_t band = grid_.rows.longest();
    normed_floats_ = params_.norm ? RoundedUp(band * depth_, kCacheLine) : 0;
    own_floats_ = gemm_floats_ + normed_floats_ +
                  (params_.gated ? RoundedUp(band * parts_[1].columns.length, kCacheLine) : 0);
    needs_.scratch_bytes = grid_.tasks() * own_floats_ * sizeof(float);
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    pool_.ParallelFor(static_cast<int>(grid_.tasks()), [&](int task) { RunTask(args, task); });
    return {};
  }

 private:
  struct Part {
    Gemm gemm;
    Cut columns;
    int weights;  // Among the inputs. Any bias follows.
    bool has_bias;
  };

  void RunTask(const KernelArgs& args, int task) const {
    float* const scratch = static_cast<float*>(args.scratch) + task * own_floats_;
    float* const normed = scratch + gemm_floats_;
    const Stretch rows = grid_.RowsOf(task);
    const float* x = args.input<float>(0) + rows.begin * depth_;
    if (const auto& norm = params_.norm) {
      const auto optional = [&](int i) {
        return i <= params_.norm_inputs ? args.input<float>(i) : nullptr;
      };
      for (int64_t first = 0; first < rows.size() * depth_; first += depth_)
        normalise_(x + first, optional(1), optional(2), normed + first, depth_, norm->epsilon,
                   norm->centred);
      x = normed;
    }
    for (int i = 0; i < std::ssize(parts_); ++i) {
      const Part& part = parts_[i];
      const Stretch columns = part.columns[task % grid_.columns.parts];
      if (columns.size() <= 0) continue;
      const bool is_gate = params_.gated && i == 1;
      const Strided<float> result =
          Strided<float>{args.output<float>(is_gate ? 0 : i), part.columns.length}.From(rows.begin,
                                                                                        0);
      Sink sink = i == 0 ? activated_ : Sink();
      sink.c = is_gate ? Strided<float>{normed + normed_floats_, part.columns.length} : result;
      if (part.has_bias) sink.epilogue.bias = args.input<float>(part.weights + 1);
      part.gemm.RunPart({x, args.input<float>(part.weights), 0, sink}, {0, rows.size()}, columns,
                        scratch);
      for (int64_t row = 0; is_gate && row < rows.size(); ++row) {
        float* own = result.From(row, columns.begin).data;
        times_(own, sink.c.From(row, columns.begin).data, own, columns.size());
      }
    }
  }

  ThreadPool& pool_;
  const ProjectionsParams params_;
  const int64_t depth_;
  const int64_t rows_;
  const LayerNormLoop normalise_ = FindLayerNormLoop();
  const BinaryLoop times_ = FindBinaryLoop("Mul", kFloat32, Repeated::kNeither);
  std::vector<Part> parts_;
  Sink activated_;
  Grid grid_;
  int64_t gemm_floats_ = 0;
  int64_t normed_floats_ = 0;
  int64_t own_floats_ = 0;  // For each task.
};

void OfferProjections(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  const auto prepare = [&](bool paired) -> Result<std::unique_ptr<Kernel>> {
    auto kernel = std::make_unique<ProjectionsKernel>(problem, pool);
    WEIR_RETURN_IF_ERROR(kernel->Prepare(problem, paired));
    return kernel;
  };
  candidates.push_back({"weir:projections", [=] { return prepare(false); }});
  const auto can_pair = [](const Operand& x) {
    return x.constant != nullptr && x.shape.rank() == 2 &&
           PairedWeights::Suit(*x.constant, x.shape[0], x.shape[1]);
  };
  if (std::ranges::any_of(problem.operands, can_pair))
    AddPairedTwin(candidates, [=] { return prepare(true); });
}

constexpr CpuKernels kProjectionsRows[] = {{"_Projections", OfferProjections, false, {kFloat32}}};

}  // namespace

std::span<const CpuKernels> ProjectionsKernels() { return kProjectionsRows; }

}  // namespace weir::cpu
