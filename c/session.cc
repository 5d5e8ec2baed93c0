// Sessions, on a graph or from a SavedModel.

#include <algorithm>
#include <chrono>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>

#include "absl/container/fixed_array.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "weir/built_in.h"
#include "weir/c/buffer.h"
#include "weir/c/config.h"
#include "weir/c/import.h"
#include "weir/c/status.h"
#include "weir/c/tensor.h"
#include "weir/core/cancel.h"
#include "weir/formats/tensorflow/saved_model.h"
#include "weir/proto/c_api.pb.h"
#include "weir/proto/saved_model.pb.h"
#include "weir/session/lru_cache.h"
#include "weir/session/runtime/runtime.h"

struct TF_Session {
  static constexpr size_t kCachedPlans = 64;

  const std::shared_ptr<weir::c_api::SharedGraph> graph;
  const TF_SessionOptions options;
  const weir::Session session;
  weir::LruCache<weir::Plan> plans{kCachedPlans};
  std::stop_source closing;
  const std::stop_token closed = closing.get_token();
};

namespace weir::c_api {
namespace {

// Up to this many feeds or fetches, a run keeps its lists on the stack.
constexpr size_t kFew = 8;

struct Endpoints {
  std::span<const TF_Output> feeds;
  std::span<const TF_Output> fetches;
  std::span<const TF_Operation* const> targets;
};

Status AddAll(const SharedGraph& graph, std::span<const TF_Output> outputs, const char* role,
              TensorRefs& refs) {
  for (int i = 0; const TF_Output& output : outputs) {
    Status status = graph.Check(output);
    if (status.ok() && TF_OperationOutputType(output) == TF_RESOURCE) {
      status = output.oper->Blame(Unimplemented("a handle cannot enter or leave a run"));
    }
    if (!status.ok()) return status.WithContext(absl::StrCat(role, " ", i));
    refs.push_back(ValueOf(output).output());
    ++i;
  }
  return {};
}

Result<Plan> Compile(const TF_Session& session, const Endpoints& request) {
  if (request.fetches.empty() && request.targets.empty()) {
    return InvalidArgument("a run needs a fetch or a target");
  }
  const SharedGraph& graph = *session.graph;
  const std::shared_lock lock(graph.mutex);
  WEIR_RETURN_IF_ERROR(graph.fault());
  PlanSpec spec;
  WEIR_RETURN_IF_ERROR(AddAll(graph, request.feeds, "feed", spec.feeds));
  WEIR_RETURN_IF_ERROR(AddAll(graph, request.fetches, "fetch", spec.fetches));
  for (const TF_Operation* target : request.targets) {
    WEIR_RETURN_IF_ERROR(graph.Check(target).WithContext("a target"));
    spec.targets.push_back(Value{target->node}.output());
  }
  return session.session.Compile(spec);
}

// The session keeps its operations alive, so their addresses identify them.
Result<Plan> PlanFor(TF_Session& session, const Endpoints& request) {
  const auto& [feeds, fetches, targets] = request;
  absl::FixedArray<uintptr_t> key(2 * (1 + feeds.size() + fetches.size()) + targets.size());
  uintptr_t* next = key.data();
  for (const std::span<const TF_Output> outputs : {feeds, fetches}) {
    *next++ = outputs.size();
    for (const auto& [operation, index] : outputs) {
      *next++ = reinterpret_cast<uintptr_t>(operation);
      *next++ = index;
    }
  }
  for (const TF_Operation* target : targets) *next++ = reinterpret_cast<uintptr_t>(target);
  return session.plans.Get({reinterpret_cast<const char*>(key.data()), key.memsize()},
                           [&] { return Compile(session, request); });
}

// Whether a fetch is only a feed that has been passed on, and so may share its memory.
bool IsForwardedFeed(const TF_Output& fetch, std::span<const TF_Output> feeds) {
  Value value = ValueOf(fetch);
  while (std::ranges::find(feeds, value, ValueOf) == feeds.end()) {
    if (!ForwardsInput(value.node->op)) return false;
    value = value.node->inputs[value.index];
  }
  return true;
}

Status Run(TF_Session& session, const Endpoints& request, TF_Tensor* const* values,
           TF_Tensor** results) {
  if (session.closed.stop_requested())
    return Error(static_cast<StatusCode>(TF_CANCELLED), "the session is closed");
  const Result<Plan> plan = PlanFor(session, request);
  if (!plan.ok()) return plan.status();
  absl::FixedArray<Tensor, kFew> inputs(request.feeds.size()), outputs(request.fetches.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    Result<Tensor> input = ToEngine(values[i]);
    if (!input.ok()) return request.feeds[i].oper->Blame(input.status());
    inputs[i] = std::move(*input);
  }
  WEIR_RETURN_IF_ERROR(plan->Run(inputs, outputs));
  absl::FixedArray<std::unique_ptr<TF_Tensor>, kFew> made(outputs.size());
  for (size_t i = 0; i < made.size(); ++i) {
    const bool may_share = IsForwardedFeed(request.fetches[i], request.feeds);
    WEIR_ASSIGN_OR_RETURN(made[i], FromEngine(std::move(outputs[i]), may_share));
  }
  for (std::unique_ptr<TF_Tensor>& tensor : made) *results++ = tensor.release();
  return {};
}

// Makes this thread's work stop when the session is closed or its time is up. Of the run's options,
// only the timeout applies.
Status Watch(const TF_Session& session, const TF_Buffer* run_options,
             std::optional<CancelScope>& scope) {
  int64_t timeout = session.options.timeout_in_ms;
  if (run_options != nullptr) {
    proto::RunOptions message;
    WEIR_RETURN_IF_ERROR(Parse(run_options, message));
    if (message.timeout_in_ms() > 0) timeout = message.timeout_in_ms();
  }
  if (timeout > 0) {
    scope.emplace(std::chrono::duration<double, std::milli>(timeout), session.closed);
  } else {
    scope.emplace(session.closed);
  }
  return {};
}

Result<std::unique_ptr<TF_Session>> Open(const TF_Graph* graph, const TF_SessionOptions* options) {
  if (graph == nullptr || options == nullptr) {
    return InvalidArgument("a session needs a graph and options, and one of them is null");
  }
  if (options->remote)
    return NotFound("Weir runs only in this process, so the target must be empty");
  return std::make_unique<TF_Session>(graph->shared, *options,
                                      OpenSession(graph->shared->engine(), *options));
}

bool AsksForGpu(const TF_Session& session) {
  const std::shared_lock lock(session.graph->mutex);
  return session.options.prefers_gpu ||
         std::ranges::any_of(session.graph->operations(), [](const auto& operation) {
           return absl::StrContainsIgnoreCase(operation->record.device, "gpu");
         });
}

Result<proto::MetaGraph> ReadMetaGraph(const std::filesystem::path& folder,
                                       std::span<const char* const> tags) {
  Result<proto::SavedModel> model = ReadSavedModel(folder);
  WEIR_RETURN_IF_ERROR(model.status().WithContext(kSavedModelFile));
  std::set<std::string_view> wanted;
  for (const char* tag : tags) wanted.insert(absl::NullSafeStringView(tag));
  std::vector<std::string> offered;
  for (proto::MetaGraph& meta : *model->mutable_meta_graphs()) {
    const auto& own = meta.meta_info_def().tags();
    if (wanted == std::set<std::string_view>(own.begin(), own.end())) return std::move(meta);
    offered.push_back(absl::StrJoin(own, ", "));
  }
  return NotFound("it has no meta graph with the tags {", absl::StrJoin(wanted, ", "),
                  "}, but only {", absl::StrJoin(offered, "} and {"), "}");
}

Status Load(const std::filesystem::path& folder, std::span<const char* const> tags,
            SharedGraph& graph, TF_Buffer* meta_graph_def) {
  const std::unique_lock lock(graph.mutex);
  if (!graph.operations().empty()) return InvalidArgument("the graph to load it in is not empty");
  WEIR_ASSIGN_OR_RETURN(proto::MetaGraph meta, ReadMetaGraph(folder, tags));
  OwnedBuffer bytes;
  if (meta_graph_def != nullptr) {
    WEIR_RETURN_IF_ERROR(CheckEmpty(meta_graph_def));
    WEIR_ASSIGN_OR_RETURN(bytes, Serialized(meta));
  }
  const auto restore = [&](std::vector<NodeRecord> nodes) {
    return RestoreVariables(std::move(nodes), meta, folder, BuiltInOps(), BuiltInBackend());
  };
  WEIR_RETURN_IF_ERROR(
      Import(graph, std::move(*meta.mutable_graph_def()), restore, kSavedModelFile));
  if (bytes != nullptr) *meta_graph_def = std::exchange(*bytes, {});
  return {};
}

}  // namespace

extern "C" {

TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* options, TF_Status* status) {
  return GuardOr<TF_Session*>(nullptr, status, [&]() -> Result<TF_Session*> {
    WEIR_ASSIGN_OR_RETURN(auto session, Open(graph, options));
    return session.release();
  });
}

TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* options,
                                         const TF_Buffer* run_options, const char* folder,
                                         const char* const* tags, int num_tags, TF_Graph* graph,
                                         TF_Buffer* meta_graph_def, TF_Status* status) {
  return GuardOr<TF_Session*>(nullptr, status, [&]() -> Result<TF_Session*> {
    if (folder == nullptr) return InvalidArgument("the folder of the SavedModel is null");
    WEIR_ASSIGN_OR_RETURN(const std::span wanted, ArrayOf(tags, num_tags, "tags"));
    WEIR_ASSIGN_OR_RETURN(auto session, Open(graph, options));
    std::optional<CancelScope> scope;
    WEIR_RETURN_IF_ERROR(Watch(*session, run_options, scope));
    WEIR_RETURN_IF_ERROR(Load(folder, wanted, *graph->shared, meta_graph_def).WithContext(folder));
    return session.release();
  });
}

void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options, const TF_Output* feeds,
                   TF_Tensor* const* values, int num_feeds, const TF_Output* fetches,
                   TF_Tensor** results, int num_fetches, const TF_Operation* const* targets,
                   int num_targets, TF_Buffer* run_metadata, TF_Status* status) {
  Guard(status, [&]() -> Status {
    WEIR_ASSIGN_OR_RETURN(const std::span room, ArrayOf(results, num_fetches, "results"));
    std::ranges::fill(room, nullptr);
    if (session == nullptr) return InvalidArgument("the session is null");
    std::optional<CancelScope> scope;
    WEIR_RETURN_IF_ERROR(Watch(*session, run_options, scope));
    if (run_metadata != nullptr) WEIR_RETURN_IF_ERROR(CheckEmpty(run_metadata));
    WEIR_RETURN_IF_ERROR(ArrayOf(values, num_feeds, "fed values").status());
    Endpoints request;
    WEIR_ASSIGN_OR_RETURN(request.feeds, ArrayOf(feeds, num_feeds, "feeds"));
    WEIR_ASSIGN_OR_RETURN(request.fetches, ArrayOf(fetches, num_fetches, "fetches"));
    WEIR_ASSIGN_OR_RETURN(request.targets, ArrayOf(targets, num_targets, "targets"));
    WEIR_RETURN_IF_ERROR(Run(*session, request, values, results));
    return run_metadata != nullptr ? Serialize(proto::RunMetadata(), run_metadata) : Status();
  });
}

void TF_ExtendSession(TF_Session*, TF_Status* status) { Report({}, status); }

void TF_CloseSession(TF_Session* session, TF_Status* status) {
  if (session != nullptr) session->closing.request_stop();
  Report({}, status);
}

void TF_DeleteSession(TF_Session* session, TF_Status* status) {
  delete session;
  Report({}, status);
}

TF_DeviceList* TF_SessionListDevices(TF_Session* session, TF_Status* status) {
  return GuardOr<TF_DeviceList*>(nullptr, status, [&]() -> Result<TF_DeviceList*> {
    if (session == nullptr) return InvalidArgument("the session is null");
    return NewDeviceList(AsksForGpu(*session) &&
                         SessionAccess::RuntimeOf(session->session)->OpenGpu().ok());
  });
}

}  // extern "C"
}  // namespace weir::c_api
