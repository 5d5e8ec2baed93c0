// The one table of ops, rules and devices, and the entry points that hand it to the layers above.

#include "weir/weir.h"

#include "weir/built_in.h"
#include "weir/formats/load.h"
#include "weir/formats/save.h"
#include "weir/graph/add_by_name.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/simd/roofline.h"
#include "weir/ops/families.h"
#include "weir/ops/fused/families.h"
#include "weir/ops/fused/flops.h"
#include "weir/ops/host/images/families.h"
#include "weir/ops/host/numeric/families.h"
#include "weir/ops/host/records/families.h"
#include "weir/ops/host/signals/families.h"
#include "weir/ops/host/sparse/families.h"
#include "weir/ops/host/tables/families.h"
#include "weir/ops/host/text/families.h"
#include "weir/ops/list_rows.h"
#include "weir/ops/rewrites/canonical/rules.h"
#include "weir/ops/rewrites/find_ties.h"
#include "weir/ops/rewrites/fuse/rules.h"
#include "weir/ops/rewrites/layout/rules.h"
#include "weir/ops/rewrites/quantized/rules.h"
#include "weir/ops/rewrites/recognise/rules.h"
#include "weir/ops/tune/tuner.h"
#include "weir/ops/tune/vetting.h"
#include "weir/ops/user_op_table.h"

namespace weir {
namespace {

constexpr Rewrite kRewrites[] = {
    SplitComplex,     SpellOutStrings, KeepRowSplits, MaskOnTheHost,  KeepPhaseFinite,
    MoveChannelsLast, MergeTransposes, SinkTranspose, IndexByGather,  DropUnitFactor,
    FoldPadding,      FoldAffine,      ExpandPower,   InlineOwnSizes, RecogniseChannelShuffle,
    HoistEpilogue,    DropWholeSlice,  DropTrueMask,  FoldKnownSizes, DropRoundTrip,
    DecideSelect,     DropUnreadSlopes};

constexpr Rewrite kSpecialisations[] = {
    RecogniseSwish,     RecogniseGelu,      RecogniseLayerNorm,  RecogniseAttention,
    RecogniseHardSwish, RecogniseTensordot, RecogniseInterleave, RecogniseRoll,
    ReadHeadsInPlace,   FlattenConcat,      ConcatInPlace,       RecogniseSqueezeExcite,
    HoistStride,        RecogniseQuantize,  RecogniseDequantize, Tabulate,
    StayInBytes,        MultiplyIntegers,   EncodeWeights,       ExpandOuterProduct};

constexpr Fusion kFusions[] = {FuseEpilogue,    FuseRescaling, FuseBottleneck,
                               FuseDestination, FusePrologue,  FuseElementwise};

constexpr Fusion kGpuFusions[] = {FuseEpilogue, FuseGenerated};

// Only the kernels for float32 take the others.
constexpr Fusion kReducedFusions[] = {FuseEpilogue, FuseRescaling, FuseBottleneck, FuseElementwise};

std::shared_ptr<Device> MakeCpu(std::shared_ptr<ThreadPool> pool, bool shortcuts, bool reduced) {
  // clang-format off
  return MakeCpuDevice(std::move(pool), shortcuts, {
      cpu::AttentionGradientKernels(),
      cpu::AttentionKernels(),
      cpu::AveragePoolKernels(),
      cpu::BatchNormKernels(),
      cpu::BottleneckKernels(),
      cpu::ByteConversionKernels(),
      cpu::ByteImageKernels(),
      cpu::CacheKernels(),
      cpu::CheckKernels(),
      cpu::ClassifierLossKernels(),
      cpu::CombineRowsKernels(),
      cpu::CopyKernels(),
      cpu::ElementwiseKernels(),
      cpu::EncodedGatherKernels(),
      cpu::FindKeysKernels(),
      cpu::FourierKernels(),
      cpu::GatherKernels(),
      cpu::GroupedAttentionKernels(),
      cpu::GroupedConvolutionKernels(),
      cpu::HostFunctionKernels(),
      cpu::IdleKernels(),
      cpu::ImageKernels(),
      cpu::IntegerKernels(),
      cpu::LayerNormKernels(),
      cpu::MaxPoolKernels(),
      cpu::NarrowConvolutionKernels(),
      cpu::OnednnIntegerKernels(),
      cpu::OnednnKernels(),
      cpu::PackedConvolutionKernels(),
      cpu::PartitionKernels(),
      cpu::PlaneKernels(),
      cpu::PositionalKernels(),
      cpu::ProductKernels(),
      cpu::ProjectionsKernels(),
      cpu::RandomKernels(),
      cpu::RecurrenceKernels(),
      cpu::ReduceKernels(),
      cpu::ReferenceKernels(),
      cpu::RotaryKernels(),
      cpu::ScanKernels(),
      cpu::SearchKernels(),
      cpu::ShapeKernels(),
      cpu::SoftmaxKernels(),
      cpu::StitchKernels(),
      cpu::TiledConvolutionKernels(),
      cpu::TreeKernels(),
      cpu::UpdateKernels(),
      cpu::WinogradKernels(),
      cpu::PackedWinogradKernels(),
      reduced ? cpu::ReducedProductKernels() : std::span<const CpuKernels>(),
  });
  // clang-format on
}

}  // namespace

const OpTable& BuiltInOps() {
  // clang-format off
  static const auto* const ops = new OpTable({
      ActivationGradOps(),
      ActivationOps(),
      AttentionOps(),
      BatchNormOps(),
      BlockOps(),
      CheckOps(),
      ClassicalOps(),
      ControlOps(),
      ConvOps(),
      EinsumOps(),
      ElementwiseOps(),
      FourierOps(),
      GatherOps(),
      HandleUpdateOps(),
      ImageOps(),
      LayerNormOps(),
      ListOps(),
      LogicOps(),
      LossOps(),
      MatMulOps(),
      MathOps(),
      OptionalOps(),
      PartitionOps(),
      PlaneOps(),
      PoolOps(),
      PositionalOps(),
      RandomOps(),
      RearrangeOps(),
      RecurrenceOps(),
      ReduceOps(),
      RepeatOps(),
      ReshapeOps(),
      ScanOps(),
      ScatterOps(),
      SearchOps(),
      SliceOps(),
      SplitOps(),
      TensorArrayOps(),
      UpdateOps(),
      host::BucketOps(),
      host::JoiningOps(),
      host::NumeralOps(),
      host::PatternOps(),
      host::PrintingOps(),
      host::SplittingOps(),
      host::StringOps(),
      host::UnicodeOps(),
      host::CsvOps(),
      host::ExampleOps(),
      host::RawOps(),
      host::FileOps(),
      host::LookupOps(),
      host::CountingOps(),
      host::CrossOps(),
      host::RaggedOps(),
      host::SparseOps(),
      host::SparseSumOps(),
      host::UnraggingOps(),
      host::ColourOps(),
      host::DecodingOps(),
      host::MaximaOps(),
      host::ResizingOps(),
      host::SuppressionOps(),
      host::WarpingOps(),
      host::ComplexOps(),
      host::SpeechOps(),
      host::TranscriptionOps(),
      host::TransformOps(),
      host::WavOps(),
      host::BlockLstmOps(),
      host::DiagonalOps(),
      host::SolverOps(),
      host::StepOps(),
  }, FindUserOp);
  // clang-format on
  return *ops;
}

Backend BuiltInBackend(const SessionOptions& options) {
  const bool shortcuts = !options.direct_convolution;
  const bool reduced =
      options.precision == Precision::kBFloat16 && !cpu::ReducedProductKernels().empty();
  const auto make_cpu = [=, tuning = options.tuning](std::shared_ptr<ThreadPool> pool) {
    return tune::Tuned(MakeCpu(std::move(pool), shortcuts, reduced), tuning);
  };
  const auto open_gpu = [tuning = options.tuning,
                         threads = options.threads](const DeviceOptions& wanted) {
    Result<std::shared_ptr<Device>> gpu = OpenCudaPlugin(wanted);
    if (!gpu.ok()) return gpu;
    const auto judge = MakeCpu(PoolFor(threads), /*shortcuts=*/false, /*reduced=*/false);
    *gpu = tune::Vetted(tune::Tuned(*gpu, tuning), judge, wanted.precision, tuning);
    return gpu;
  };
  return {.rewrites = kRewrites,
          .fusions = reduced ? std::span<const Fusion>(kReducedFusions) : kFusions,
          .make_cpu = make_cpu,
          .open_gpu = open_gpu,
          .gpu_fusions = kGpuFusions,
          .specialisations = kSpecialisations,
          .cast = [](const Output& x, DType dtype) { return Cast(x, dtype); },
          .count_flops = CountFlops,
          .count_rounds = CountRounds,
          .count_skipped_bytes = CountSkippedBytes,
          .find_ties = FindTies};
}

MachineLimits MeasureLimits(int threads) {
  const std::shared_ptr<ThreadPool> pool = PoolFor(threads);
  return {pool->threads(), cpu::MeasureFlopsPerSecond(*pool), cpu::MeasureBytesPerSecond(*pool)};
}

Session::Session(const Graph& graph, const SessionOptions& options)
    : Session(MakeSession(graph, options, BuiltInBackend(options))) {}

Status RegisterOp(UserOp op) { return AddUserOp(std::move(op), BuiltInOps()); }

std::vector<Output> AddOp(const Graph& graph, std::string_view op, const std::vector<Input>& inputs,
                          const AttrValues& attrs, const AddOpOptions& options,
                          std::source_location here) {
  const OpDef* found = BuiltInOps().Find(op);
  const bool registered = FindUserOp(op) != nullptr;
  if (found == nullptr || (op.starts_with('_') && !registered))
    return {Output(NotFound("there is no op named '", op, "'"))};
  return AddDescribed(*found, !registered, inputs, attrs, {options.name, &graph, here});
}

Result<Graph> Load(const std::filesystem::path& path) { return Load(path, {}); }

Result<Graph> Load(const std::filesystem::path& path, const LoadOptions& options) {
  return LoadModel(path, options, BuiltInOps(), BuiltInBackend());
}

Status Save(const Graph& graph, const std::filesystem::path& path) {
  return SaveModel(graph, path, BuiltInBackend());
}

Result<std::string> SaveToBytes(const Graph& graph, GraphFormat format) {
  return SerializeModel(graph, format, BuiltInBackend());
}

Result<Graph> LoadFromBytes(std::string_view bytes, GraphFormat format) {
  return LoadFromBytes(bytes, format, {});
}

Result<Graph> LoadFromBytes(std::string_view bytes, GraphFormat format, const Limits& limits) {
  return ParseModel(bytes, format, limits, BuiltInOps(), BuiltInBackend());
}

}  // namespace weir
