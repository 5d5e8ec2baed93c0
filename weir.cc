// The one table of ops, rules and devices, and the entry points that hand it to the layers above.

#include "weir/weir.h"

#include "weir/built_in.h"
#include "weir/formats/graph_def.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/families.h"
#include "weir/ops/rewrites/rewrites.h"

namespace weir {
namespace {

constexpr Rewrite kRewrites[] = {WidenHalves,    MoveChannelsLast, MergeTransposes, SinkTranspose,
                                 DropUnitFactor, FoldPadding,      FoldAffine,      RecogniseSwish};

constexpr Fusion kFusions[] = {FuseEpilogue, FuseElementwise};

std::shared_ptr<Device> MakeCpu(std::shared_ptr<ThreadPool> pool) {
  return MakeCpuDevice(
      std::move(pool),
      {CopyKernels(), ElementwiseKernels(), PartitionKernels(), ReduceKernels(), ScanKernels(),
       ShapeKernels(), SoftmaxKernels(), StitchKernels(), OnednnKernels(), ReferenceKernels()});
}

}  // namespace

const OpTable& BuiltInOps() {
  static const auto* const ops =
      new OpTable({BatchNormOps(), BlockOps(), ConvOps(), ElementwiseOps(), LogicOps(), LossOps(),
                   MathOps(), MatMulOps(), PartitionOps(), PoolOps(), RearrangeOps(), ReduceOps(),
                   RepeatOps(), ReshapeOps(), ScanOps(), SliceOps(), SplitOps()});
  return *ops;
}

Backend BuiltInBackend() { return {kRewrites, kFusions, MakeCpu, OpenCudaPlugin}; }

Session::Session(const Graph& graph, const SessionOptions& options)
    : Session(MakeSession(graph, options, BuiltInBackend())) {}

Result<Graph> Load(const std::filesystem::path& path) { return LoadGraphDef(path, BuiltInOps()); }

Result<Graph> LoadFromBytes(std::string_view bytes, GraphFormat format) {
  return ParseGraphDef(bytes, format, BuiltInOps());
}

}  // namespace weir
