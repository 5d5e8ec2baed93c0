// Convolution with a constant filter to one, two or three channels, as where a network makes a
// signal, a mask or a picture.

#include <memory>

#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/ops/cpu/conv/windows.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/gemm/layer.h"
#include "weir/ops/cpu/gemm/pieces.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/narrow_loops.h"

namespace weir::cpu {
namespace {

class NarrowKernel final : public Kernel {
 public:
  NarrowKernel(const Layer& layer, ThreadPool& pool, NarrowLoop multiply)
      : layer_(layer),
        pool_(pool),
        multiply_(multiply),
        windows_(layer.geometry),
        depth_(windows_.count() * windows_.length()),
        columns_(layer.geometry.out_channels),
        bands_(Cut::AtMost(kBandPixels, layer.geometry.batch * layer.geometry.out_pixels(), 1)),
        parts_(SplitByBytes(pool, bands_.parts, kBandPixels * depth_ * sizeof(float)).parts()) {
    needs_.unread_inputs = {layer.filter};
    needs_.overwritten_input = layer.ending.Overwritten(/*residual_too=*/true);
    needs_.scratch_bytes = parts_ * kBandPixels * windows_.count() * sizeof(float*);
  }

  Status Prepare(const Constant& filter) {
    const auto transpose = [&](const Tensor& value) {
      Result<Tensor> columns = Allocate(HostMemory(), kFloat32, {columns_, depth_});
      const Loop across{columns_, {1, depth_}}, down{depth_, {columns_, 1}};
      if (columns.ok())
        FindCopyLoop(kFloat32, across, down)(value.data(), columns->mutable_data(), across, down);
      return columns;
    };
    WEIR_ASSIGN_OR_RETURN(filter_, filter.Derived("narrow columns", transpose));
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    const Sink all = layer_.ending.In(args);
    Pieces::ForEach(pool_, parts_, bands_.parts, [&](int part, int64_t band) {
      const Stretch pixels = bands_[band];
      const Sink sink = all.From(pixels.begin, 0);
      const float** table =
          static_cast<const float**>(args.scratch) + part * kBandPixels * windows_.count();
      multiply_(windows_.Read(args.input<float>(0), pixels, table),
                static_cast<const float*>(filter_->data()), sink.epilogue, sink.c);
      sink.Activate(pixels.size(), columns_);
    });
    return {};
  }

 private:
  static constexpr int64_t kBandPixels = 128;

  const Layer layer_;
  ThreadPool& pool_;
  const NarrowLoop multiply_;
  const WindowRuns windows_;
  const int64_t depth_;
  const int64_t columns_;
  const Cut bands_;
  const int parts_;
  std::shared_ptr<const Tensor> filter_;
};

void OfferNarrow(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  const std::optional<Layer> layer = Layer::Of(problem, problem.operations);
  if (!layer || layer->geometry.groups != 1) return;
  const NarrowLoop loop =
      FindNarrowLoop(WindowRuns::LengthFor(layer->geometry), layer->geometry.out_channels);
  if (loop == nullptr) return;
  const auto prepare = [&, loop, layer = *layer]() -> Result<std::unique_ptr<Kernel>> {
    auto kernel = std::make_unique<NarrowKernel>(layer, pool, loop);
    WEIR_RETURN_IF_ERROR(kernel->Prepare(*problem.input(layer.filter).constant));
    return kernel;
  };
  candidates.push_back({"weir:narrow", prepare, nullptr, Cost::kSuited});
}

constexpr CpuKernels kNarrowRows[] = {{"Conv2D", OfferNarrow, true}};

}  // namespace

std::span<const CpuKernels> NarrowConvolutionKernels() { return kNarrowRows; }

}  // namespace weir::cpu
