// The ops are stateful, so they are never merged, folded or reordered. They run on the host, and
// copy their inputs, so nothing that MPI points at belongs to a run.

#include "weir/mpi/ops.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "absl/strings/strip.h"
#include "weir/graph/builder.h"
#include "weir/mpi/job.h"
#include "weir/nn/shapes.h"
#include "weir/ops/gather.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"
#include "weir/ops/user_op_table.h"

namespace weir::mpi {
namespace {

using Kind = Collective::Kind;
using Tensors = std::span<const Tensor>;

constexpr DTypeSet kPlainDTypes = kNumbers | DTypeSet{kBool};

template <typename T>
const T& Get(const UserAttrs& attrs, std::string_view name) {
  return std::get<T>(attrs.find(name)->second);
}

const std::string& LabelIn(const UserAttrs& attrs) { return Get<std::string>(attrs, "label"); }

// Shape rules.

Status InferAllReduce(Inference& node) {
  if (Get<bool>(node.params<UserCall>().attrs, "mean") && !kFloats.contains(node.dtype(0))) {
    return InvalidArgument("a mean takes floats, not ", node.dtype(0));
  }
  return InferLikeInput(node);
}

Status InferBroadcast(Inference& node) {
  const int64_t root = Get<int64_t>(node.params<UserCall>().attrs, "root");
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
  const UserAttrs& attrs = node.params<UserCall>().attrs;
  for (const int64_t size : Get<std::vector<int64_t>>(attrs, "sizes")) {
    node.AddOutput(Get<DType>(attrs, "dtype"), {size});
  }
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

Tensor Pack(Tensors parts) {
  int64_t count = 0;
  for (const Tensor& part : parts) count += part.num_elements();
  Tensor packed = Tensor::Uninitialized(parts[0].dtype(), {count});
  if (!packed.ok()) return packed;
  auto* next = static_cast<std::byte*>(packed.mutable_data());
  for (const Tensor& part : parts) {
    next = std::copy_n(static_cast<const std::byte*>(part.data()), part.num_bytes(), next);
  }
  return packed;
}

Status RunAllReduce(Tensors inputs, std::span<Tensor> outputs, const UserAttrs& attrs) {
  const Kind kind = Get<bool>(attrs, "mean") ? Kind::kMean : Kind::kSum;
  return Unpack(Perform({kind, LabelIn(attrs), inputs[0].CopyToHost()}), outputs);
}

Status RunBroadcast(Tensors inputs, std::span<Tensor> outputs, const UserAttrs& attrs) {
  const int root = static_cast<int>(Get<int64_t>(attrs, "root"));
  return Unpack(Perform({Kind::kBroadcast, LabelIn(attrs), inputs[0].CopyToHost(), root}), outputs);
}

// No shape rule can know the size of the result, so this one makes its own outputs.
Status ApplyAllGather(const Params& params, std::span<Tensor> inputs, std::span<Tensor> outputs) {
  WEIR_RETURN_IF_ERROR(CheckHasRows(inputs[0].shape()));
  const std::string& label = LabelIn(params.as<UserCall>().attrs);
  WEIR_ASSIGN_OR_RETURN(Delivery all, Perform({Kind::kGather, label, inputs[0].CopyToHost()}));
  outputs[0] = std::move(all.data);
  outputs[1] = Tensor::Uninitialized(kInt64, {inputs[0].shape()[0]});
  WEIR_ASSIGN_OR_RETURN(const TensorView<int64_t> positions, outputs[1].mutable_view<int64_t>());
  std::iota(positions.begin(), positions.end(), all.first_row);
  return {};
}

// By label. All of a run's effects are on its caller's thread. What a failed run leaves here, the
// next replaces.
thread_local std::map<std::string, Pending, std::less<>> started_buckets;

Status RunStartMean(Tensors inputs, std::span<Tensor> /*outputs*/, const UserAttrs& attrs) {
  Tensor packed = Pack(inputs);
  WEIR_RETURN_IF_ERROR(packed.status());
  started_buckets[LabelIn(attrs)] = Start({Kind::kMean, LabelIn(attrs), std::move(packed)});
  return {};
}

Status RunFinishMean(Tensors /*inputs*/, std::span<Tensor> outputs, const UserAttrs& attrs) {
  auto bucket = started_buckets.extract(LabelIn(attrs));
  if (bucket.empty()) return InvalidArgument("the run did not start ", LabelIn(attrs));
  return Unpack(Finish(std::move(bucket.mapped())), outputs);
}

Status RunAnnounceStep(Tensors inputs, std::span<Tensor> /*outputs*/, const UserAttrs& attrs) {
  const int64_t count = *static_cast<const int64_t*>(inputs[0].data());
  Tensor rates = Pack(inputs.subspan(1));
  WEIR_RETURN_IF_ERROR(rates.status());
  std::string label = absl::StrCat("the start of step ", count + 1, " of ", LabelIn(attrs));
  started_buckets[LabelIn(attrs)] = Start({Kind::kMeeting, std::move(label), std::move(rates)});
  return {};
}

// Gradients. Each rank's x may reach the loss of every rank.

std::vector<Output> AllReduceGradient(const Backward& op) {
  return {AllReduce(op.dy(), Get<bool>(op.params<UserCall>().attrs, "mean") ? kMean : kSum)};
}

// Every rank builds the same nodes, and takes part in the sum, whether or not it is the root.
std::vector<Output> BroadcastGradient(const Backward& op) {
  const bool is_root = Get<int64_t>(op.params<UserCall>().attrs, "root") == Rank();
  return {Select(Tensor::Scalar(is_root), AllReduce(op.dy(), kSum), 0)};
}

std::vector<Output> AllGatherGradient(const Backward& op) {
  return {Gather(AllReduce(op.dy(), kSum), op.y(1))};
}

// The CPU calls a function for any op whose name has been registered, and finds that function in
// the node's params. The registered op itself could not be stateful, so it refuses to be used.
struct HostOp {
  HostOp(OpDef row, decltype(UserOp::kernel) kernel)
      : definition(row), call{.name = std::string(row.name), .kernel = std::move(kernel)} {
    definition.traits.stateful = true;
    UserOp name_only = call;
    name_only.shape_rule = [](auto&&...) -> Result<std::vector<TensorType>> {
      return Unimplemented("a collective must be built by mpi.h, and cannot come from a file");
    };
    if (call.kernel) registered = RegisterOp(std::move(name_only));
  }

  OpDef definition;
  UserOp call;
  Status registered;
};

struct HostOps {
  HostOp all_reduce{{.name = "WeirAllReduce",
                     .types = {{{"T", kNumbers, {0, 0}}}},
                     .infer = InferAllReduce,
                     .gradient = AllReduceGradient},
                    RunAllReduce};
  HostOp broadcast{{.name = "WeirBroadcast",
                    .types = {{{"T", kPlainDTypes, {0, 0}}}},
                    .infer = InferBroadcast,
                    .gradient = BroadcastGradient},
                   RunBroadcast};
  HostOp all_gather{{.name = "WeirAllGather",
                     .types = {{{"T", kPlainDTypes, {0, 0}}}},
                     .infer = InferAllGather,
                     .traits = {.dynamic = true},
                     .gradient = AllGatherGradient,
                     .apply = ApplyAllGather},
                    nullptr};
  HostOp start_mean{{.name = "WeirStartMean",
                     .arity = {1, Arity::kUnlimited},
                     .types = {{{"T", {kFloat32, kFloat64}, {0, -1}}}},
                     .infer = InferTicket},
                    RunStartMean};
  HostOp finish_mean{{.name = "WeirFinishMean", .infer = InferFinishMean}, RunFinishMean};
  HostOp announce_step{{.name = "WeirAnnounceStep",
                        .arity = {2, Arity::kUnlimited},
                        .types = {{{"", {kInt64}, {0, 0}}, {"", {kFloat64}, {1, -1}}}},
                        .infer = InferTicket},
                       RunAnnounceStep};
};

const HostOps& Ops() {
  static const auto* const ops = new HostOps;
  return *ops;
}

// Unless `attrs` has a label, the ranks know the collective by its node's name.
Output AddCollective(const HostOp& op, const std::vector<Input>& inputs, UserAttrs attrs) {
  const Output* first = GraphAccess::OutputOf(inputs[0]);
  if (first == nullptr || !first->ok()) return AddNode(op.definition, inputs);  // It says why not.
  const Graph graph = GraphOf(*first);
  GraphState& state = *GraphAccess::State(graph);
  const std::string prefix = state.scopes.back().prefix;
  const std::string name =
      state.UniqueName(absl::StrCat(prefix, absl::StripPrefix(op.definition.name, "Weir")));
  NodeOptions options{absl::StripPrefix(name, prefix), &graph, GraphAccess::Location(inputs[0])};
  if (const Status status = op.registered.ok() ? CheckJoined() : op.registered; !status.ok()) {
    return FailNode(op.definition, status, options);
  }
  attrs.try_emplace("label", absl::StrCat("'", name, "'"));
  options.params = Params::Of(UserCall{&op.call, std::move(attrs)});
  const DeviceScope host(graph, kCpu);
  return AddNode(op.definition, inputs, {}, options);
}

}  // namespace

Output AllReduce(const Input& x, Reduction reduction) {
  const Output* given = GraphAccess::OutputOf(x);
  if (given != nullptr && kHalves.contains(given->dtype())) {  // MPI cannot add those.
    const Input wide(nn::Widened(*given), GraphAccess::Location(x));
    return nn::InDType(AllReduce(wide, reduction), given->dtype());
  }
  return AddCollective(Ops().all_reduce, {x}, {{"mean", reduction == kMean}});
}

Output Broadcast(const Input& x, int root) {
  return AddCollective(Ops().broadcast, {x}, {{"root", int64_t{root}}});
}

Output AllGather(const Input& x) { return AddCollective(Ops().all_gather, {x}, {}); }

Output StartMean(const std::string& label, const std::vector<Output>& parts) {
  return AddCollective(Ops().start_mean, Inputs(parts).items(), {{"label", label}});
}

std::vector<Output> FinishMean(const std::string& label, const std::vector<Output>& parts,
                               const Output& ticket) {
  std::vector<int64_t> sizes(parts.size());
  std::ranges::transform(parts, sizes.begin(),
                         [](const Output& part) { return part.shape().num_elements(); });
  const UserAttrs attrs = {{"label", label}, {"dtype", parts[0].dtype()}, {"sizes", sizes}};
  std::vector<Output> means =
      AllOutputs(AddCollective(Ops().finish_mean, {ticket}, attrs), static_cast<int>(parts.size()));
  for (size_t i = 0; i < parts.size(); ++i) means[i] = ReshapeLike(means[i], parts[i]);
  return means;
}

Output AnnounceStep(const std::string& label, const Output& count,
                    const std::vector<Output>& rates) {
  std::vector<Input> inputs = {count};
  inputs.insert(inputs.end(), rates.begin(), rates.end());
  return AddCollective(Ops().announce_step, inputs, {{"label", label}});
}

}  // namespace weir::mpi
