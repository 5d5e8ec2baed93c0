// The ops are stateful, so they are never merged, folded or reordered. They run on the host, and
// copy their inputs, so nothing that MPI points at belongs to a run.

#include "weir/mpi/ops.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>

#include "absl/strings/strip.h"
#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/mpi/job.h"
#include "weir/nn/shapes.h"
#include "weir/ops/gather.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/inputs.h"
#include "weir/ops/logic.h"
#include "weir/ops/op_rows.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"

namespace weir::mpi {
namespace {

using Kind = Collective::Kind;
using Tensors = std::span<const Tensor>;

constexpr DTypeSet kPlainDTypes = kNumbers | DTypeSet{kBool};

// The collectives that one op has started and another will wait for, by label. What a failed run
// leaves here, the next replaces.
struct Communicator final : Resource {
  static constexpr std::string_view kKind = "communicator";
  std::mutex mutex;
  std::map<std::string, Pending> started;
};

// An op's schema says which of these it has.
struct Options {
  std::string label;
  bool mean;
  int64_t root;
  DType dtype;
  std::vector<int64_t> sizes;
};

Params ParseOptions(AttrReader& attrs) {
  return Params::Of(Options{attrs.Get<std::string>("label"), attrs.Optional("mean", false),
                            attrs.Optional<int64_t>("root", 0), attrs.Optional("dtype", kFloat32),
                            attrs.Optional<std::vector<int64_t>>("sizes", {})});
}

// Shape rules.

Status InferAllReduce(Inference& node) {
  if (node.params<Options>().mean && !kFloats.contains(node.dtype(0))) {
    return InvalidArgument("a mean takes floats, not ", node.dtype(0));
  }
  return InferLikeInput(node);
}

Status InferBroadcast(Inference& node) {
  const int64_t root = node.params<Options>().root;
  if (root < 0 || root >= Size()) {
    return InvalidArgument("the root is ", root, ", but the job has ", Counted(Size(), "rank"));
  }
  return InferLikeInput(node);
}

Status CheckHasRows(const Shape& shape) {
  return shape.rank() != 0 ? Status() : InvalidArgument("a scalar has no axis to be joined along");
}

// The second output has the positions of this rank's rows among them all.
Status InferAllGather(Inference& node) {
  Shape shape = node.shape(0);
  WEIR_RETURN_IF_ERROR(CheckHasRows(shape));
  if (shape.has_rank()) shape.set(0, kAny);
  node.AddOutput(node.dtype(0), shape);
  node.AddOutput(kInt64, {node.shape(0)[0]});
  return {};
}

// A ticket has no elements. It only puts one node after another.
Status InferTicket(Inference& node) {
  node.AddOutput(kBool, {0});
  return {};
}

Status InferFinishMean(Inference& node) {
  const auto& options = node.params<Options>();
  for (const int64_t size : options.sizes) node.AddOutput(options.dtype, {size});
  return {};
}

// Kernels.

// Copies what a collective delivered to the outputs, a part to each.
Status Unpack(const Result<Delivery>& delivery, std::span<Tensor> outputs) {
  WEIR_RETURN_IF_ERROR(delivery.status());
  std::span rest(static_cast<const std::byte*>(delivery->data.data()), delivery->data.num_bytes());
  for (Tensor& output : outputs) {
    if (output.num_bytes() > rest.size()) return Internal("it was given another bucket's result");
    std::copy_n(rest.data(), output.num_bytes(), static_cast<std::byte*>(output.mutable_data()));
    rest = rest.subspan(output.num_bytes());
  }
  return {};
}

Status RunExchange(const Problem& problem, Tensors inputs, std::span<Tensor> outputs) {
  const auto& [label, mean, root, dtype, sizes] = problem.params<Options>();
  const Kind kind = problem.op() == "WeirBroadcast" ? Kind::kBroadcast
                    : mean                          ? Kind::kMean
                                                    : Kind::kSum;
  return Unpack(Perform({kind, label, inputs[0].CopyToHost(), static_cast<int>(root)}), outputs);
}

// No shape rule can know the size of the result, so this one makes its own outputs.
Status ApplyAllGather(const Params& params, std::span<Tensor> inputs, std::span<Tensor> outputs) {
  WEIR_RETURN_IF_ERROR(CheckHasRows(inputs[0].shape()));
  const std::string& label = params.as<Options>().label;
  WEIR_ASSIGN_OR_RETURN(Delivery all, Perform({Kind::kGather, label, inputs[0].CopyToHost()}));
  outputs[0] = std::move(all.data);
  outputs[1] = Tensor::Uninitialized(kInt64, {inputs[0].shape()[0]});
  WEIR_ASSIGN_OR_RETURN(const TensorView<int64_t> positions, outputs[1].mutable_view<int64_t>());
  std::iota(positions.begin(), positions.end(), all.first_row);
  return {};
}

// Starts a collective on all the `parts`, joined, and leaves it under the op's label.
Status Begin(const Problem& problem, Kind kind, std::string description, Tensors parts) {
  int64_t count = 0;
  for (const Tensor& part : parts) count += part.num_elements();
  Tensor packed = Tensor::Uninitialized(parts[0].dtype(), {count});
  WEIR_RETURN_IF_ERROR(packed.status());
  auto* next = static_cast<std::byte*>(packed.mutable_data());
  for (const Tensor& part : parts) {
    next = std::copy_n(static_cast<const std::byte*>(part.data()), part.num_bytes(), next);
  }
  auto& world = static_cast<Communicator&>(*problem.resource);
  const std::scoped_lock lock(world.mutex);
  world.started[problem.params<Options>().label] =
      Start({kind, std::move(description), std::move(packed)});
  return {};
}

Status RunStartMean(const Problem& problem, Tensors inputs, std::span<Tensor> /*outputs*/) {
  return Begin(problem, Kind::kMean, problem.params<Options>().label, inputs);
}

Status RunAnnounceStep(const Problem& problem, Tensors inputs, std::span<Tensor> /*outputs*/) {
  const int64_t count = *static_cast<const int64_t*>(inputs[0].data());
  const std::string& label = problem.params<Options>().label;
  return Begin(problem, Kind::kMeeting,
               absl::StrCat("the start of step ", count + 1, " of ", label), inputs.subspan(1));
}

Status RunFinishMean(const Problem& problem, Tensors /*inputs*/, std::span<Tensor> outputs) {
  const std::string& label = problem.params<Options>().label;
  auto& world = static_cast<Communicator&>(*problem.resource);
  std::unique_lock lock(world.mutex);
  auto bucket = world.started.extract(label);
  lock.unlock();
  if (bucket.empty()) return InvalidArgument("the run did not start ", label);
  return Unpack(Finish(std::move(bucket.mapped())), outputs);
}

// Gradients. Each rank's x may reach the loss of every rank.

std::vector<Output> AllReduceGradient(const Backward& op) {
  return {AllReduce(op.dy(), op.params<Options>().mean ? kMean : kSum)};
}

// Every rank builds the same nodes, and takes part in the sum, whether or not it is the root.
std::vector<Output> BroadcastGradient(const Backward& op) {
  const bool is_root = op.params<Options>().root == Rank();
  return {Select(Tensor::Scalar(is_root), AllReduce(op.dy(), kSum), 0)};
}

std::vector<Output> AllGatherGradient(const Backward& op) {
  return {Gather(AllReduce(op.dy(), kSum), op.y(1))};
}

constexpr OpDef Row(std::string_view name, Schema schema, Status (*infer)(Inference&),
                    HostFunction compute, GradientRule gradient = nullptr) {
  return {.name = name,
          .schema = schema,
          .parse = ParseOptions,
          .infer = infer,
          .traits = {.stateful = true},
          .gradient = gradient,
          .no_gradient = "it is part of a training step",
          .compute = compute,
          .resource = ResourceId::Of<Communicator>("world", "mpi")};
}

// They are not in the library's table, so a graph from a file cannot run them.
constexpr OpDef kOps[] = {
    {.name = "WeirAllGather",
     .schema = {"input: T -> output: T, own_rows: int64; label: string", kPlainDTypes},
     .parse = ParseOptions,
     .infer = InferAllGather,
     .traits = {.dynamic = true, .stateful = true},
     .gradient = AllGatherGradient,
     .apply = ApplyAllGather},
    Row("WeirAllReduce", {"input: T -> output: T; label: string, mean: bool", kNumbers},
        InferAllReduce, RunExchange, AllReduceGradient),
    Row("WeirAnnounceStep", "count: int64, rates: float64*N -> ticket: bool; label: string",
        InferTicket, RunAnnounceStep),
    Row("WeirBroadcast", {"input: T -> output: T; label: string, root: int", kPlainDTypes},
        InferBroadcast, RunExchange, BroadcastGradient),
    Row("WeirFinishMean", "ticket: bool -> means: dtype*N; label: string, sizes: [int]",
        InferFinishMean, RunFinishMean),
    Row("WeirStartMean",
        {"parts: T*N -> ticket: bool; label: string", DTypeSet{kFloat32, kFloat64}}, InferTicket,
        RunStartMean),
};

consteval const OpDef& Op(std::string_view name) { return OpNamed(kOps, name); }

// Unless `attrs` has a label, the ranks know the collective by its node's name.
Output AddCollective(const OpDef& op, const std::vector<Input>& inputs, Attrs attrs) {
  const Output* first = GraphAccess::OutputOf(inputs[0]);
  if (first == nullptr || !first->ok()) return AddNode(op, inputs);  // It says why not.
  const Graph graph = GraphOf(*first);
  GraphState& state = *GraphAccess::State(graph);
  const std::string prefix = state.scopes.back().prefix;
  const std::string name =
      state.UniqueName(absl::StrCat(prefix, absl::StripPrefix(op.name, "Weir")));
  const NodeOptions options{absl::StripPrefix(name, prefix), &graph,
                            GraphAccess::Location(inputs[0])};
  if (const Status status = CheckJoined(); !status.ok()) return FailNode(op, status, options);
  attrs.try_emplace("label", absl::StrCat("'", name, "'"));
  const DeviceScope host(graph, kCpu);
  return AddNode(op, inputs, std::move(attrs), options);
}

}  // namespace

Output AllReduce(const Input& x, Reduction reduction) {
  const Output* given = GraphAccess::OutputOf(x);
  if (given != nullptr && kHalves.contains(given->dtype())) {  // MPI cannot add those.
    const Input wide(nn::Widened(*given), GraphAccess::Location(x));
    return nn::InDType(AllReduce(wide, reduction), given->dtype());
  }
  return AddCollective(Op("WeirAllReduce"), {x}, {{"mean", reduction == kMean}});
}

Output Broadcast(const Input& x, int root) {
  return AddCollective(Op("WeirBroadcast"), {x}, {{"root", int64_t{root}}});
}

Output AllGather(const Input& x) { return AddCollective(Op("WeirAllGather"), {x}, {}); }

Output StartMean(const std::string& label, const std::vector<Output>& parts) {
  return AddCollective(Op("WeirStartMean"), Inputs(parts).items(),
                       {{"label", label}, {"N", std::ssize(parts)}});
}

std::vector<Output> FinishMean(const std::string& label, const std::vector<Output>& parts,
                               const Output& ticket) {
  std::vector<int64_t> sizes(parts.size());
  std::ranges::transform(parts, sizes.begin(),
                         [](const Output& part) { return part.shape().num_elements(); });
  const Attrs attrs = {
      {"label", label}, {"N", std::ssize(parts)}, {"dtype", parts[0].dtype()}, {"sizes", sizes}};
  std::vector<Output> means = AllOutputs(AddCollective(Op("WeirFinishMean"), {ticket}, attrs),
                                         static_cast<int>(parts.size()));
  for (size_t i = 0; i < parts.size(); ++i) means[i] = ReshapeLike(means[i], parts[i]);
  return means;
}

Output AnnounceStep(const std::string& label, const Output& count,
                    const std::vector<Output>& rates) {
  std::vector<Input> inputs = {count};
  inputs.insert(inputs.end(), rates.begin(), rates.end());
  return AddCollective(Op("WeirAnnounceStep"), inputs,
                       {{"label", label}, {"N", std::ssize(rates)}});
}

}  // namespace weir::mpi
