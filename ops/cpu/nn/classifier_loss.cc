// A last product, its cross-entropy and their gradients, for a block of rows at a time.

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include "weir/core/errors.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/gemm/gemm.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/slope_loops.h"
#include "weir/ops/fused/classifier_loss.h"

namespace weir::cpu {
namespace {

using Classifier = ClassifierLossParams;

// Fewer rows would not pay for a pass over the weights. Within these bytes, more do no harm.
constexpr int64_t kFewestBlockRows = 128, kBlockLogitBytes = 16 << 20;

class ClassifierLossKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:classifier_loss";

  ClassifierLossKernel(const Problem& problem, ThreadPool& pool)
      : pool_(pool),
        params_(problem.params<Classifier>()),
        depth_(problem.input(Classifier::kX).shape[1]),
        classes_(problem.input(Classifier::kBias).shape[0]),
        blocks_(Cut::AtMost(
            std::max<int64_t>(kBlockLogitBytes / (classes_ * sizeof(float)), kFewestBlockRows),
            problem.input(Classifier::kX).shape[0], 1)) {}

  Status Prepare(const Problem& problem) {
    const ConstantPtr& weights = problem.input(Classifier::kWeights).constant;
    const std::array<int64_t, 2> by_row = {params_.transposed ? 1 : classes_,
                                           params_.transposed ? depth_ : 1};
    size_t scratch_bytes = 0;
    bool packed = weights != nullptr;
    const auto plan = [&](std::optional<Gemm>& gemm, const ProductGeometry& geometry,
                          bool by_weights) -> Status {
      if (!GemmBatch{geometry}.Suits())
        return Unimplemented("a product with ", classes_, " classes is too large");
      gemm.emplace(GemmBatch{geometry}, pool_);
      if (by_weights && weights != nullptr) {
        WEIR_ASSIGN_OR_RETURN(const bool done, gemm->Pack(*weights));
        packed &= done;
      }
      scratch_bytes = std::max(scratch_bytes, gemm->scratch_bytes());
      return {};
    };
    const int64_t longest = blocks_.parts > 0 ? blocks_.longest() : 0;
    for (int64_t rows = longest; rows > 0 && rows >= blocks_.length / blocks_.parts; --rows) {
      Products& products = products_[longest - rows];
      WEIR_RETURN_IF_ERROR(
          plan(products.logits, {rows, depth_, classes_, {depth_, 1}, by_row}, true));
      if (params_.slopes[0])
        WEIR_RETURN_IF_ERROR(plan(
            products.of_x, {rows, classes_, depth_, {classes_, 1}, {by_row[1], by_row[0]}}, true));
      const int64_t height = params_.transposed ? classes_ : depth_,
                    width = params_.transposed ? depth_ : classes_;
      if (params_.slopes[1])
        WEIR_RETURN_IF_ERROR(
            plan(products.of_weights, {height, rows, width, {1, height}, {width, 1}}, false));
    }
    if (packed) needs_.unread_inputs = {Classifier::kWeights};
    own_floats_ = RoundedUp(longest * (classes_ + 1), kCacheLine);
    needs_.scratch_bytes = own_floats_ * sizeof(float) + scratch_bytes;
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    for (int64_t row = 0; row < blocks_.length; ++row) {
      const int64_t label = args.input<int64_t>(Classifier::kLabels)[row];
      if (label < 0 || label >= classes_)
        return InvalidArgument("labels[", row, "] is ", label, ", not in [0, ", classes_, ")");
    }
    if (params_.slopes[2]) std::fill_n(args.output<float>(3), classes_, 0.0F);
    if (params_.slopes[1] && blocks_.length == 0)
      std::fill_n(args.output<float>(2), classes_ * depth_, 0.0F);
    double loss = 0;
    for (int64_t block = 0; block < blocks_.parts; ++block) loss += RunBlock(args, blocks_[block]);
    *args.output<float>(0) = static_cast<float>(loss);
    return {};
  }

 private:
  struct Products {
    std::optional<Gemm> logits;
    std::optional<Gemm> of_x;
    std::optional<Gemm> of_weights;
  };

  double RunBlock(const KernelArgs& args, Stretch rows) const {
    auto* const logits = static_cast<float*>(args.scratch);
    const auto multiply = [&](const std::optional<Gemm>& gemm, const float* a, const float* b,
                              const Sink& sink) {
      if (gemm)
        gemm->Run([&](int64_t) { return GemmOperands{a, b, 0, sink}; }, logits + own_floats_);
    };
    const Products& products = products_[blocks_.longest() - rows.size()];
    const float *const x = args.input<float>(Classifier::kX) + rows.begin * depth_,
                       *const weights = args.input<float>(Classifier::kWeights);
    multiply(products.logits, x, weights,
             {{logits, classes_}, {.bias = args.input<float>(Classifier::kBias)}});
    const double loss = TurnIntoSlopes(args, rows, logits);

    multiply(products.of_x, logits, weights,
             {Strided<float>{args.output<float>(1), depth_}.From(params_.slopes[0] ? rows.begin : 0,
                                                                 0)});
    Sink sums = {{args.output<float>(2), params_.transposed ? depth_ : classes_}};
    if (rows.begin > 0) sums.epilogue.term = {sums.c.data, sums.c.row_stride};
    multiply(products.of_weights, params_.transposed ? logits : x, params_.transposed ? x : logits,
             sums);
    if (params_.slopes[2]) {
      SplitByBytes(pool_, classes_, rows.size() * sizeof(float))
          .Run(pool_, [&](int, int64_t begin, int64_t end) {
            tiles_.add_up({logits + begin, classes_}, rows.size(), end - begin,
                          args.output<float>(3) + begin);
          });
    }
    return loss;
  }

  // Returns the sum of the rows' losses.
  double TurnIntoSlopes(const KernelArgs& args, Stretch rows, float* logits) const {
    const std::span losses(logits + rows.size() * classes_, rows.size());
    SplitByBytes(pool_, rows.size(), 4 * classes_ * sizeof(float))
        .Run(pool_, [&](int, int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) {
            const float share = args.input<float>(Classifier::kShares)[rows.begin + i];
            const int64_t label = args.input<int64_t>(Classifier::kLabels)[rows.begin + i];
            if (share == 0) std::fill_n(logits + i * classes_, classes_, 0.0F);
            losses[i] = share == 0 ? 0
                                   : share * slopes_.cross_entropy(logits + i * classes_, classes_,
                                                                   label, params_.smoothing, share);
          }
        });
    return std::accumulate(losses.begin(), losses.end(), 0.0);
  }

  ThreadPool& pool_;
  const TileLoops tiles_ = FindTileLoops();
  const SlopeLoops slopes_ = FindSlopeLoops();
  const Classifier params_;
  const int64_t depth_;
  const int64_t classes_;
  const Cut blocks_;
  std::array<Products, 2> products_;  // For the longest blocks, and for those with a row less.
  int64_t own_floats_ = 0;            // A block's logits and losses. The products' scratch follows.
};

constexpr CpuKernels kClassifierLossRows[] = {
    {"_ClassifierLoss", OfferPrepared<ClassifierLossKernel>, false, {kFloat32, kInt64}}};

}  // namespace

std::span<const CpuKernels> ClassifierLossKernels() { return kClassifierLossRows; }

}  // namespace weir::cpu
